//! Where a datatype's bytes lie, in the order in which they are packed.
//!
//! A layout is normalized as it is built: neighbouring runs merge, nested loops that continue
//! each other become one, and a list with a regular pattern becomes a loop. No part is empty.
//! Offsets wrap; the bounds in the datatype's `Shape` prove that their sums do not.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Where the first packed byte lies. The form's offsets count from there.
    pub offset: isize,
    pub size: usize,
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Run,
    Loop {
        count: usize,
        stride: isize,
        item: Arc<Layout>,
    },
    List(Arc<[Part]>),
    /// Runs of one length, which may touch. They copy without a branch for each.
    Cells {
        len: usize,
        offsets: Arc<[isize]>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    /// The packed bytes of the list that come before this part.
    pub start: usize,
    pub layout: Layout,
}

/// The index of the part that holds packed byte `skip`.
pub(crate) fn part_at(parts: &[Part], skip: usize) -> usize {
    parts.partition_point(|part| part.start <= skip) - 1
}

impl Layout {
    pub const fn run(offset: isize, size: usize) -> Layout {
        Layout { offset, size, form: Form::Run }
    }

    pub fn is_run(&self) -> bool {
        matches!(self.form, Form::Run)
    }

    pub fn shifted(self, by: isize) -> Layout {
        Layout { offset: self.offset.wrapping_add(by), ..self }
    }

    pub fn repeated(self, count: usize, stride: isize) -> Layout {
        let (offset, size) = (self.offset, self.size * count);
        let form = match self.form {
            _ if size == 0 => Form::Run,
            form if count == 1 => form,
            Form::Run if stride == self.size as isize => Form::Run,
            Form::Loop { count: inner, stride: step, item }
                if step.checked_mul(inner as isize) == Some(stride) =>
            {
                Form::Loop { count: count * inner, stride: step, item }
            }
            _ => Form::Loop { count, stride, item: Arc::new(Layout { offset: 0, ..self }) },
        };
        Layout { offset, size, form }
    }
}

/// Collects layouts that follow each other.
#[derive(Default)]
pub(crate) struct Sequence {
    parts: Vec<Part>,
    size: usize,
}

impl Sequence {
    pub fn push(&mut self, next: Layout) {
        let start = self.size;
        self.size += next.size;
        match self.parts.last_mut() {
            _ if next.size == 0 => {}
            Some(Part { layout: last, .. })
                if last.is_run()
                    && next.is_run()
                    && last.offset.wrapping_add_unsigned(last.size) == next.offset =>
            {
                last.size += next.size;
            }
            _ => self.parts.push(Part { start, layout: next }),
        }
    }

    pub fn finish(mut self) -> Layout {
        let Some(first) = self.parts.first().map(|part| part.layout.clone()) else {
            return Layout::run(0, 0);
        };
        let stride =
            self.parts.get(1).map_or(0, |next| next.layout.offset.wrapping_sub(first.offset));
        let regular = self.parts.windows(2).all(|pair| {
            let (a, b) = (&pair[0].layout, &pair[1].layout);
            b.offset.wrapping_sub(a.offset) == stride && a.size == b.size && a.form == b.form
        });
        if regular {
            return first.repeated(self.parts.len(), stride);
        }
        for part in &mut self.parts {
            part.layout.offset = part.layout.offset.wrapping_sub(first.offset);
        }
        let form = self.as_cells().unwrap_or_else(|| Form::List(self.parts.into()));
        Layout { offset: first.offset, size: self.size, form }
    }

    /// Cuts a long list of runs into cells, if those take no more memory than the list.
    fn as_cells(&self) -> Option<Form> {
        const FEWEST_PARTS: usize = 16;
        let runs = || self.parts.iter().map(|part| &part.layout);
        if self.parts.len() < FEWEST_PARTS || !runs().all(Layout::is_run) {
            return None;
        }
        let len = runs().map(|run| run.size).reduce(greatest_common_divisor)?;
        let cells = |run: &Layout| {
            let offset = run.offset;
            (0..run.size).step_by(len).map(move |at| offset.wrapping_add_unsigned(at))
        };
        (self.size / len <= size_of_val(self.parts.as_slice()) / size_of::<isize>())
            .then(|| Form::Cells { len, offsets: runs().flat_map(cells).collect() })
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
