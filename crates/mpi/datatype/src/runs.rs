//! Walks the runs of bytes that a datatype selects, from any packed offset.

use std::ops::Range;

use crate::Datatype;
use crate::layout::{Form, Layout, Part, part_at};

/// Consecutive bytes, `offset` from the origin of the first item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub offset: isize,
    pub len: usize,
}

/// The iterator of [`Datatype::runs`]. Runs that touch come as one; none is empty.
#[derive(Clone)]
pub struct Runs<'a> {
    /// What is still to come at each level above `next`.
    levels: Vec<Level<'a>>,
    next: Run,
    remaining: usize,
}

#[derive(Clone)]
enum Level<'a> {
    Loop { item: &'a Layout, origin: isize, stride: isize, left: usize },
    List { parts: &'a [Part], origin: isize },
    Cells { len: usize, offsets: &'a [isize], origin: isize },
}

impl Datatype {
    /// The runs that hold the bytes `packed` of as many items as that takes.
    pub fn runs(&self, packed: Range<usize>) -> Runs<'_> {
        let remaining = if self.size() == 0 { 0 } else { packed.len() };
        let all =
            Run { offset: self.true_lb().wrapping_add_unsigned(packed.start), len: remaining };
        let mut runs = Runs { levels: Vec::new(), next: all, remaining };
        if remaining > 0 && !self.is_gapless() {
            runs.enter_loop(self.layout(), 0, self.extent(), usize::MAX, packed.start);
        }
        runs
    }
}

impl<'a> Runs<'a> {
    fn enter_loop(
        &mut self,
        item: &'a Layout,
        at: isize,
        stride: isize,
        count: usize,
        skip: usize,
    ) {
        let index = skip / item.size;
        let origin = at.wrapping_add(stride.wrapping_mul(index as isize));
        self.levels.push(Level::Loop { item, origin, stride, left: count - index - 1 });
        self.enter(item, origin, skip % item.size);
    }

    /// Descends to the run that holds packed byte `skip` of `layout`.
    fn enter(&mut self, layout: &'a Layout, origin: isize, skip: usize) {
        let origin = origin.wrapping_add(layout.offset);
        match &layout.form {
            Form::Run => {
                self.next =
                    Run { offset: origin.wrapping_add_unsigned(skip), len: layout.size - skip };
            }
            Form::Loop { count, stride, item } => {
                self.enter_loop(item, origin, *stride, *count, skip)
            }
            Form::Cells { len, offsets } => {
                let (len, index, skip) = (*len, skip / len, skip % len);
                self.levels.push(Level::Cells { len, offsets: &offsets[index + 1..], origin });
                let offset = origin.wrapping_add(offsets[index]).wrapping_add_unsigned(skip);
                self.next = Run { offset, len: len - skip };
            }
            Form::List(parts) => {
                let index = part_at(parts, skip);
                self.levels.push(Level::List { parts: &parts[index + 1..], origin });
                self.enter(&parts[index].layout, origin, skip - parts[index].start);
            }
        }
    }

    fn advance(&mut self) {
        while let Some(level) = self.levels.last_mut() {
            let (layout, origin) = match level {
                Level::Loop { item, origin, stride, left } if *left > 0 => {
                    *left -= 1;
                    *origin = origin.wrapping_add(*stride);
                    (*item, *origin)
                }
                Level::List { parts, origin } if !parts.is_empty() => {
                    let first = &parts[0];
                    *parts = &parts[1..];
                    (&first.layout, *origin)
                }
                Level::Cells { len, offsets, origin } if !offsets.is_empty() => {
                    self.next = Run { offset: origin.wrapping_add(offsets[0]), len: *len };
                    *offsets = &offsets[1..];
                    return;
                }
                _ => {
                    self.levels.pop();
                    continue;
                }
            };
            return self.enter(layout, origin, 0);
        }
    }
}

impl Iterator for Runs<'_> {
    type Item = Run;

    fn next(&mut self) -> Option<Run> {
        let mut run = Run { offset: self.next.offset, len: 0 };
        while self.remaining > 0 && self.next.offset == run.offset.wrapping_add_unsigned(run.len) {
            let len = self.next.len.min(self.remaining);
            run.len += len;
            self.remaining -= len;
            self.advance();
        }
        (run.len > 0).then_some(run)
    }
}
