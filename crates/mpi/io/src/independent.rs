//! One rank's access to the bytes that a selection names.
//!
//! Reads of runs that are short and close together are *sieved*: one call fetches the whole stretch
//! around them. A sieved write would put back bytes that are not its own, and undo what anyone else
//! wrote there meanwhile. So writes are sieved only on request, and only where all hold locks.

use std::io::{self, IoSlice};
use std::ops::Range;

use pmrt_datatype::Buffer;

use crate::hints::{Hints, Switch};
use crate::lock::Sharing;
use crate::mapped;
use crate::selection::{Image, Selection};
use crate::stage::Stage;
use crate::storage::{FileSystem, Locking, RangeLock, Storage};

/// The most that is sieved or staged at a time. It fits the second-level cache.
const PIECE: usize = 256 << 10;

/// Copying this many bytes costs about as much as a system call.
const CALL_COST: usize = 4096;

/// Mapping a stretch of the file costs about as much as this many writes, and each page this many more.
const MAPPING_COST: usize = 16;
const PAGE_COST: usize = 4;

/// How a rank reaches the file during one call.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub storage: &'a Storage,
    pub hints: Hints,
    /// Whether the whole transfer happens under one lock.
    pub atomic: bool,
}

/// Bytes to write at the positions of a selection from `position` on.
pub(crate) struct Contribution<'a> {
    pub selection: &'a Selection,
    pub position: usize,
    pub bytes: &'a [u8],
}

impl Contribution<'_> {
    fn positions(&self) -> Range<usize> {
        self.position..self.position + self.bytes.len()
    }

    /// Each run's offset and bytes.
    fn runs(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut rest = self.bytes;
        self.selection.runs(self.positions()).map(move |(offset, len)| {
            let run;
            (run, rest) = rest.split_at(len);
            (offset, run)
        })
    }
}

fn worth_sieving(switch: Switch, span: &Range<u64>, runs: usize) -> bool {
    runs > 2 && switch.or(span.end - span.start < (runs * CALL_COST) as u64)
}

/// Cuts a transfer into ranges of positions, each small enough to sieve or stage if it needs that.
fn pieces(
    selection: &Selection,
    position: usize,
    data: &Buffer,
) -> impl Iterator<Item = Range<usize>> {
    let (mut start, end) = (position, position + data.len());
    let longest = if data.contiguous().is_some() { usize::MAX } else { PIECE };
    std::iter::from_fn(move || {
        let stop = match start {
            _ if start == end => return None,
            _ if is_sievable(selection) => {
                selection.position_at(selection.offset_of(start) + PIECE as u64)
            }
            _ => start.saturating_add(longest),
        };
        Some(std::mem::replace(&mut start, stop.min(end))..start)
    })
}

fn is_sievable(selection: &Selection) -> bool {
    selection.ascending && selection.mean_run < CALL_COST
}

impl Access<'_> {
    /// Returns the bytes read, which are fewer than asked for at the end of the file.
    pub fn read(&self, selection: &Selection, position: usize, into: &Buffer) -> io::Result<usize> {
        let _lock = self.lock(selection, position, into, Sharing::Shared)?;
        let (mut stage, mut image) = (Stage::for_pieces(into, PIECE)?, Image::default());
        for piece in pieces(selection, position, into) {
            let done = piece.start - position;
            let target = stage.target(into, done..done + piece.len());
            let len = self.read_piece(selection, &piece, target, &mut image)?;
            stage.deliver(into, done..done + len);
            if len < piece.len() {
                return Ok(done + len);
            }
        }
        Ok(into.len())
    }

    fn read_piece(
        &self,
        selection: &Selection,
        piece: &Range<usize>,
        target: &mut [u8],
        image: &mut Image,
    ) -> io::Result<usize> {
        let runs = selection.run_count(piece.len());
        let span = is_sievable(selection).then(|| selection.span(piece));
        if let Some(span) = span.filter(|span| worth_sieving(self.hints.sieve_reads, span, runs)) {
            let present = span.start..image.load(self.storage, span)?;
            let len = selection.clip(piece, &present).len();
            image.gather(selection, piece.start, &mut target[..len]);
            return Ok(len);
        }
        let mut done = 0;
        for (offset, len) in selection.runs(piece.clone()) {
            let found = self.storage.read(offset, &mut target[done..done + len])?;
            done += found;
            if found < len {
                break;
            }
        }
        Ok(done)
    }

    pub fn write(&self, selection: &Selection, position: usize, data: &Buffer) -> io::Result<()> {
        let _lock = self.lock(selection, position, data, Sharing::Exclusive)?;
        let (mut stage, mut image) = (Stage::for_pieces(data, PIECE)?, Image::default());
        for piece in pieces(selection, position, data) {
            let bytes = stage.source(data, piece.start - position..piece.end - position);
            let only = [Contribution { selection, position: piece.start, bytes }];
            self.write_locked(&only, selection.span(&piece), &mut image)?;
        }
        Ok(())
    }

    /// Writes contributions, none of them empty, with as few calls as their runs allow.
    pub fn write_together(&self, all: &[Contribution<'_>], image: &mut Image) -> io::Result<()> {
        let spans = all.iter().map(|each| each.selection.span(&each.positions()));
        let Some(span) = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
            return Ok(());
        };
        let _lock = self.storage.lock_if_needed(span.clone(), Sharing::Exclusive)?;
        self.write_locked(all, span, image)
    }

    fn write_locked(
        &self,
        all: &[Contribution<'_>],
        span: Range<u64>,
        image: &mut Image,
    ) -> io::Result<()> {
        let runs = all.iter().map(|each| each.selection.run_count(each.bytes.len())).sum();
        let is_dense = all.iter().all(|each| is_sievable(each.selection))
            && worth_sieving(Switch::Automatic, &span, runs);
        let sieve = self.hints.sieve_writes == Switch::Enable
            && self.storage.locking != Locking::Never
            && self.storage.readable;
        if is_dense && (sieve || cover(all, &span, image)?) {
            if sieve {
                image.load(self.storage, span)?;
            }
            all.iter().for_each(|each| image.scatter(each.selection, each.position, each.bytes));
            return image.store(self.storage);
        }
        if is_dense && self.is_worth_mapping(&span, runs) {
            return all.iter().try_for_each(|each| self.write_mapped(each));
        }
        match all {
            [only] => self.write_runs(only),
            _ => self.write_merged(all),
        }
    }

    fn is_worth_mapping(&self, span: &Range<u64>, runs: usize) -> bool {
        self.storage.system == FileSystem::Local
            && self.storage.readable
            && self.hints.sieve_writes != Switch::Disable
            && runs > MAPPING_COST + PAGE_COST * (span.end - span.start).div_ceil(4096) as usize
    }

    fn write_mapped(&self, one: &Contribution<'_>) -> io::Result<()> {
        let span = one.selection.span(&one.positions());
        // A mapping cannot lengthen the file, and truncating could cut off another's bytes.
        self.storage.write(span.end - 1, &one.bytes[one.bytes.len() - 1..])?;
        let runs = one.selection.runs(one.positions());
        let is_stored = mapped::store(&*self.storage.file()?, &span, runs, one.bytes);
        if is_stored { Ok(()) } else { self.write_runs(one) }
    }

    fn write_runs(&self, one: &Contribution<'_>) -> io::Result<()> {
        one.runs().try_for_each(|(offset, run)| self.storage.write(offset, run))
    }

    fn write_merged(&self, all: &[Contribution<'_>]) -> io::Result<()> {
        let mut runs: Vec<(u64, &[u8])> = all.iter().flat_map(Contribution::runs).collect();
        runs.sort_by_key(|run| run.0);
        runs.chunk_by(|a, b| a.0 + a.1.len() as u64 == b.0).try_for_each(|stretch| {
            let mut pieces: Vec<_> = stretch.iter().map(|run| IoSlice::new(run.1)).collect();
            self.storage.write_gathered(stretch[0].0, &mut pieces)
        })
    }

    /// Locks a whole transfer, if atomic mode or the file system asks for that.
    fn lock(
        &self,
        selection: &Selection,
        position: usize,
        data: &Buffer,
        sharing: Sharing,
    ) -> io::Result<Option<RangeLock<'_>>> {
        let span = || selection.span(&(position..position + data.len()));
        match (self.atomic, self.storage.locking) {
            _ if data.is_empty() => Ok(None),
            (true, _) => self.storage.lock(span(), sharing).map(Some),
            (false, Locking::Never) => Ok(None),
            (false, _) => self.storage.lock_if_needed(span(), sharing),
        }
    }
}

/// Whether the contributions leave no byte of `span` out. If so, `image` is left over that span.
fn cover(all: &[Contribution<'_>], span: &Range<u64>, image: &mut Image) -> io::Result<bool> {
    if all.iter().map(|each| each.bytes.len() as u64).sum::<u64>() < span.end - span.start {
        return Ok(false);
    }
    // They may overlap, so their lengths do not tell.
    image.clear(span.clone())?;
    all.iter().for_each(|each| image.mark(each.selection, each.positions()));
    Ok(image.is_all_marked())
}
