//! Collective access in two phases: ranks trade data so that a few of them, the *aggregators*,
//! can each read or write one window of the file at a time in long calls.
//!
//! Aggregators get every rank's filetype once. From then on both ends of a message work out its
//! size for themselves, so the rounds carry nothing but data and need no barrier.

use std::io;
use std::ops::Range;

use pmrt_datatype::Buffer;
use pmrt_mpi::{Result, error};

use crate::Direction;
use crate::hints::Switch;
use crate::independent::{Access, Contribution};
use crate::lock::Sharing;
use crate::selection::{Image, Selection};
use crate::stage::Stage;
use crate::team::{self, Team, Transfers};

/// From this mean length on, a rank writes its own runs faster than it could hand them over.
const LONG_WRITE: u64 = 64 << 10;
/// The same for reading, which ranks can do side by side.
const LONG_READ: u64 = 2 << 10;
/// Ranks read for themselves unless that would go over the same bytes this many times.
const REREADS: u64 = 4;
/// With less than one byte in this many accessed, windows hold too little to merge.
const SPARSE: u64 = 16;

/// One rank's part in a collective access.
struct Share {
    selection: Selection,
    positions: Range<usize>,
}

impl Share {
    fn within(&self, window: &Range<u64>) -> Range<usize> {
        self.selection.clip(&self.positions, window)
    }

    /// The same bytes, counted from the start of the rank's buffer.
    fn buffer_range(&self, window: &Range<u64>) -> Range<usize> {
        let part = self.within(window);
        part.start - self.positions.start..part.end - self.positions.start
    }
}

/// How the ranks divide a stretch of the file. All ranks compute the same plan.
pub(crate) struct Plan {
    span: Range<u64>,
    window: u64,
    aggregators: Vec<usize>,
    mine: Share,
    /// The positions that each rank accesses.
    positions: Vec<Range<usize>>,
}

/// What the ranks learn by comparing their accesses.
pub(crate) struct Comparison {
    /// `None` if each does better on its own.
    pub plan: Option<Plan>,
    /// Whether one starts before that of the rank below has ended.
    pub interleaved: bool,
}

/// All the memory that a rank needs for the rounds.
struct Buffers {
    /// For each aggregator.
    own: Vec<Stage>,
    /// For each rank that this one serves.
    theirs: Vec<Stage>,
    image: Image,
}

/// What a rank tells the others of its access.
struct Summary {
    positions: Range<usize>,
    span: Range<u64>,
    runs: u64,
    willing: Switch,
    aggregators: usize,
    window: u64,
}

impl Summary {
    fn to_words(&self) -> [u64; 8] {
        let Summary { positions, span, runs, willing, aggregators, window } = self;
        let (first, end) = (positions.start as u64, positions.end as u64);
        [first, end, span.start, span.end, *runs, *willing as u64, *aggregators as u64, *window]
    }

    fn from_words(
        [first, end, low, high, runs, willing, aggregators, window]: [u64; 8],
    ) -> Summary {
        Summary {
            positions: first as usize..end as usize,
            span: low..high,
            runs,
            willing: Switch::ALL[willing as usize],
            aggregators: aggregators as usize,
            window,
        }
    }
}

impl Plan {
    pub async fn compare(
        team: &impl Team,
        access: &Access<'_>,
        direction: Direction,
        selection: &Selection,
        positions: Range<usize>,
    ) -> Result<Comparison> {
        let (hints, idle) = (access.hints, positions.is_empty());
        let willing = match direction {
            _ if access.atomic || !(idle || selection.ascending) => Switch::Disable,
            Direction::Read => hints.aggregate_reads,
            Direction::Write => hints.aggregate_writes,
        };
        let summary = Summary {
            span: if idle || !selection.ascending { 0..0 } else { selection.span(&positions) },
            runs: if idle { 0 } else { selection.run_count(positions.len()) as u64 },
            positions: positions.clone(),
            willing,
            aggregators: hints.aggregators,
            window: hints.window as u64,
        };
        let all = team::gather(team, summary.to_words()).await?;
        let all: Vec<Summary> = all.into_iter().map(Summary::from_words).collect();
        let interleaved = (all.windows(2))
            .any(|pair| !pair[1].span.is_empty() && pair[1].span.start + 1 < pair[0].span.end);
        let Some(span) = shared_span(&all, direction) else {
            return Ok(Comparison { plan: None, interleaved });
        };

        // Hints ought to agree; where they do not, the first rank's count.
        let Summary { aggregators, window, .. } = all[0];
        let plan = Plan {
            span: span.start - span.start % window..span.end,
            window,
            aggregators: (0..aggregators).map(|index| index * team.size() / aggregators).collect(),
            mine: Share { selection: selection.clone(), positions },
            positions: all.into_iter().map(|summary| summary.positions).collect(),
        };
        Ok(Comparison { plan: Some(plan), interleaved })
    }

    /// For each round, each aggregator with its window.
    fn rounds(&self) -> impl Iterator<Item = Vec<(usize, Range<u64>)>> {
        let (step, end) = (self.window as usize, self.span.end);
        self.span.clone().step_by(step * self.aggregators.len()).map(move |start| {
            let windows = (start..end).step_by(step).map(|at| at..end.min(at + step as u64));
            self.aggregators.iter().copied().zip(windows).collect()
        })
    }

    /// Gives an aggregator the shares of the other ranks that have any.
    async fn trade_shares(&self, team: &impl Team) -> Result<Vec<(usize, Share)>> {
        let (me, active) = (team.rank(), !self.mine.positions.is_empty());
        let encoded = if active { self.mine.selection.encode() } else { Vec::new() };
        let lengths = team::gather(team, [encoded.len() as u64]).await?;
        let wanted =
            |&rank: &usize| rank != me && lengths[rank] != [0] && self.aggregators.contains(&me);
        let room = |rank: usize| (rank, vec![0; lengths[rank][0] as usize]);
        let mut received: Vec<_> = (0..team.size()).filter(wanted).map(room).collect();
        let mut transfers = Transfers::new(team);
        // SAFETY: neither `received` nor `encoded` is touched before the transfers finish.
        unsafe {
            received.iter_mut().for_each(|(rank, room)| transfers.receive(*rank, room));
            let others = self.aggregators.iter().filter(|&&rank| active && rank != me);
            others.for_each(|&rank| transfers.send(rank, &encoded));
        }
        transfers.finish().await?;
        let share = |(rank, bytes): (usize, Vec<u8>)| {
            let selection = Selection::decode(&bytes)
                .map_err(|cause| error!(Intern, "the view of rank {rank} is unusable: {cause}"))?;
            Ok((rank, Share { selection, positions: self.positions[rank].clone() }))
        };
        received.into_iter().map(share).collect()
    }

    /// Takes memory before the first round, while all ranks can still give up together.
    async fn allocate(
        &self,
        team: &impl Team,
        others: &[(usize, Share)],
        data: &Buffer,
    ) -> Result<io::Result<Buffers>> {
        let (mut own, mut theirs) = (vec![0; self.aggregators.len()], vec![0; others.len()]);
        let mut longest = 0;
        for round in self.rounds() {
            for (most, (_, window)) in own.iter_mut().zip(&round) {
                *most = self.mine.within(window).len().max(*most);
            }
            let Some(window) = window_of(team.rank(), &round) else { continue };
            longest = longest.max((window.end - window.start) as usize);
            for (most, (_, share)) in theirs.iter_mut().zip(others) {
                *most = share.within(window).len().max(*most);
            }
        }
        let allocate = || {
            let own = own.into_iter().map(|len| Stage::for_pieces(data, len));
            let own = own.collect::<io::Result<_>>()?;
            let theirs = theirs.into_iter().map(Stage::with_room).collect::<io::Result<_>>()?;
            let mut image = Image::default();
            image.reserve(longest).map(|()| Buffers { own, theirs, image })
        };
        team::agree(team, allocate()).await
    }

    /// Writes every rank's data. A failure of the file on any rank is returned on all.
    pub async fn write(
        &self,
        team: &impl Team,
        access: &Access<'_>,
        data: &Buffer,
    ) -> Result<io::Result<()>> {
        let others = self.trade_shares(team).await?;
        let Buffers { own: mut own_stages, theirs: mut their_stages, mut image } =
            match self.allocate(team, &others, data).await? {
                Ok(buffers) => buffers,
                Err(cause) => return Ok(Err(cause)),
            };
        let mut outcome = Ok(());
        for round in self.rounds() {
            let (mut transfers, mut parts) = (Transfers::new(team), Vec::new());
            let mut arriving = Vec::new();
            if let Some(window) = window_of(team.rank(), &round) {
                for ((rank, share), stage) in others.iter().zip(&mut their_stages) {
                    let part = share.within(window);
                    if !part.is_empty() {
                        let room = stage.room(part.len());
                        // SAFETY: the room is next used after the transfers finish.
                        unsafe { transfers.receive(*rank, room) };
                        arriving.push((&share.selection, part.start, room));
                    }
                }
            }
            for ((rank, window), stage) in round.iter().zip(&mut own_stages) {
                match stage.source(data, self.mine.buffer_range(window)) {
                    [] => {}
                    bytes if *rank == team.rank() => {
                        let position = self.mine.within(window).start;
                        parts.push(Contribution {
                            selection: &self.mine.selection,
                            position,
                            bytes,
                        });
                    }
                    // SAFETY: the stage is next used in the following round.
                    bytes => unsafe { transfers.send(*rank, bytes) },
                }
            }
            transfers.finish().await?;
            for (selection, position, bytes) in arriving {
                parts.push(Contribution { selection, position, bytes });
            }
            outcome = outcome.and_then(|()| access.write_together(&parts, &mut image));
        }
        team::agree(team, outcome).await
    }

    /// Reads every rank's data; returns this rank's bytes that lie before the end of the file.
    pub async fn read(
        mut self,
        team: &impl Team,
        access: &Access<'_>,
        into: &Buffer,
    ) -> Result<io::Result<usize>> {
        let size = access.storage.size();
        let [end_of_file] = team::greatest(team, [*size.as_ref().unwrap_or(&0)]).await?;
        self.span.end = self.span.end.min(end_of_file);
        let others = self.trade_shares(team).await?;
        let Buffers { own: mut own_stages, theirs: mut their_stages, mut image } =
            match self.allocate(team, &others, into).await? {
                Ok(buffers) => buffers,
                Err(cause) => return Ok(Err(cause)),
            };
        let mut outcome = size.map(drop);
        for round in self.rounds() {
            let mut transfers = Transfers::new(team);
            if let Some(window) = window_of(team.rank(), &round) {
                let lock = access.storage.lock_if_needed(window.clone(), Sharing::Shared);
                let loaded = image.load(access.storage, window.clone());
                outcome = outcome.and(lock.and(loaded).map(drop));
                for ((rank, share), stage) in others.iter().zip(&mut their_stages) {
                    let part = share.within(window);
                    if !part.is_empty() {
                        let room = stage.room(part.len());
                        image.gather(&share.selection, part.start, room);
                        // SAFETY: the stage is next used in the following round.
                        unsafe { transfers.send(*rank, room) };
                    }
                }
            }
            for ((rank, window), stage) in round.iter().zip(&mut own_stages) {
                match stage.target(into, self.mine.buffer_range(window)) {
                    [] => {}
                    room if *rank == team.rank() => {
                        image.gather(&self.mine.selection, self.mine.within(window).start, room);
                    }
                    // SAFETY: the target is next used after the transfers finish.
                    room => unsafe { transfers.receive(*rank, room) },
                }
            }
            transfers.finish().await?;
            for ((_, window), stage) in round.iter().zip(&own_stages) {
                stage.deliver(into, self.mine.buffer_range(window));
            }
        }
        team::agree(team, outcome.map(|()| self.mine.within(&(0..end_of_file)).len())).await
    }
}

fn window_of(rank: usize, round: &[(usize, Range<u64>)]) -> Option<&Range<u64>> {
    round.iter().find(|(aggregator, _)| *aggregator == rank).map(|(_, window)| window)
}

/// The stretch of the file that the ranks access, if two phases pay there.
fn shared_span(all: &[Summary], direction: Direction) -> Option<Range<u64>> {
    if all.iter().any(|summary| summary.willing == Switch::Disable) {
        return None;
    }
    let active = || all.iter().filter(|summary| !summary.positions.is_empty());
    let span =
        active().map(|each| each.span.start).min()?..active().map(|each| each.span.end).max()?;
    let total = |measure: fn(&Summary) -> u64| active().map(measure).fold(0, u64::saturating_add);
    let (bytes, runs) = (total(|each| each.positions.len() as u64), total(|each| each.runs));
    let (visited, len) = (total(|each| each.span.end - each.span.start), span.end - span.start);
    let pays = match direction {
        Direction::Write => visited > len && bytes / runs < LONG_WRITE,
        Direction::Read => visited / REREADS >= len && bytes / runs < LONG_READ,
    };
    (bytes >= len / SPARSE && all[0].willing.or(pays)).then_some(span)
}
