//! Questions about types whose bytes are packed in address order, as those of a file view are.

use crate::Datatype;
use crate::layout::{Form, Layout};

impl Datatype {
    /// Whether every packed byte of any number of items lies above the one before it.
    pub fn is_ascending(&self) -> bool {
        self.size() == 0 || self.layout().ascent().is_some_and(|reach| reach <= self.extent())
    }

    /// How many packed bytes of an endless row of items lie below `displacement`.
    /// The type must be ascending.
    pub fn bytes_below(&self, displacement: isize) -> usize {
        match self.size() {
            0 => 0,
            _ => self.layout().row_below(self.extent(), displacement),
        }
    }

    /// The mean length of a run in a long row of items.
    pub fn mean_run(&self) -> usize {
        if self.is_gapless() { usize::MAX } else { self.size() / self.layout().run_count() }
    }
}

impl Layout {
    /// The distance from the first byte to the end of the last, if the bytes ascend.
    fn ascent(&self) -> Option<isize> {
        match &self.form {
            Form::Run => Some(self.size as isize),
            Form::Loop { count, stride, item } => {
                let reach = item.ascent().filter(|reach| reach <= stride)?;
                Some(stride * (*count as isize - 1) + reach)
            }
            Form::Cells { len, offsets } => {
                offsets.iter().try_fold(0, |end, &at| (at >= end).then(|| at + *len as isize))
            }
            Form::List(parts) => parts.iter().try_fold(0, |end, part| {
                let reach = part.layout.ascent().filter(|_| part.layout.offset >= end)?;
                Some(part.layout.offset + reach)
            }),
        }
    }

    fn row_below(&self, stride: isize, limit: isize) -> usize {
        let whole = limit.saturating_sub(self.offset).max(0) / stride;
        whole as usize * self.size + self.below(limit - whole * stride)
    }

    fn below(&self, limit: isize) -> usize {
        let limit = limit.saturating_sub(self.offset).max(0);
        match &self.form {
            Form::Run => self.size.min(limit as usize),
            Form::Loop { stride, item, .. } => self.size.min(item.row_below(*stride, limit)),
            Form::Cells { len, offsets } => {
                let index = offsets.partition_point(|&at| at <= limit) - 1;
                index * len + ((limit - offsets[index]) as usize).min(*len)
            }
            Form::List(parts) => {
                let part = &parts[parts.partition_point(|part| part.layout.offset <= limit) - 1];
                part.start + part.layout.below(limit)
            }
        }
    }

    fn run_count(&self) -> usize {
        match &self.form {
            Form::Run => 1,
            Form::Loop { count, item, .. } => count * item.run_count(),
            Form::Cells { offsets, .. } => offsets.len(),
            Form::List(parts) => parts.iter().map(|part| part.layout.run_count()).sum(),
        }
    }
}
