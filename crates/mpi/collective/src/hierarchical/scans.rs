//! Scans that keep the bits of the fixed tree. Only the totals of [runs](super::reductions) travel.
//!
//! A prefix is that within its run, to which the totals of the subtrees on the run's left are joined,
//! nearest first. There is one such subtree for each set bit in the run's number.

use pmrt_datatype::Buffer;

use super::local::spread;
use super::reductions::{Partials, Runs};
use super::{Hosts, Row, share_row};
use crate::exchange::{Exchange, Operands, distances};
use crate::scan::{self, Prefix};
use crate::workspace::{Packed, Workspace};
use crate::{Link, shared};

pub(crate) async fn scan<L: Link>(
    link: &L,
    hosts: &Hosts,
    partials: Partials,
    operands: Operands<'_>,
    is_inclusive: bool,
) -> Result<(), L::Error> {
    let (Operands { reduction, mine, out }, runs) = (operands, Runs::new(link, hosts, 0));
    let (subtrees, len) = (runs.number().count_ones() as usize, mine.len());
    let totals = Packed::new(subtrees * len);
    let mut outcome = match partials {
        Partials::AmongRuns => totals_among_runs(link, hosts, &runs, operands, &totals).await,
        Partials::Bundled => totals_from_bundles(link, hosts, &runs, operands, &totals).await,
    };
    let on_board = match runs.board(link, hosts) {
        Some(board) => shared::scan(board, reduction, (mine, out), is_inclusive).await,
        None => Ok(false),
    };
    outcome = outcome.and(match on_board {
        Ok(false) => scan::among(Exchange::among(link, &runs.own), operands, is_inclusive).await,
        done => done.map(drop),
    });
    let has_begun = is_inclusive || link.rank() != runs.own[0];
    let (mut prefix, mut room) = (Prefix { reduction, out, has_begun }, Workspace::new());
    let total = room.like(out);
    for nth in 0..subtrees {
        total.copy_from(&totals.blocks(nth..nth + 1, len));
        prefix.prepend(&total);
    }
    outcome
}

async fn totals_among_runs<L: Link>(
    link: &L,
    hosts: &Hosts,
    runs: &Runs,
    Operands { reduction, mine, .. }: Operands<'_>,
    totals: &Packed,
) -> Result<(), L::Error> {
    let mut room = Workspace::new();
    let total = (link.rank() == runs.own[0]).then(|| room.like(mine));
    let mut outcome = runs.reduce(link, hosts, (reduction, mine, total.as_ref())).await;
    let totals = totals.whole();
    if let Some(total) = &total {
        let (leaders, mut done) = (runs.leaders(), 0);
        let mut exchange = Exchange::among(link, &leaders);
        let keep = |theirs: &Buffer| {
            totals.elements(done, theirs.len()).copy_from(theirs);
            done += theirs.len();
        };
        scan::double(&mut exchange, reduction, total, keep).await;
        outcome = outcome.and(exchange.outcome());
    }
    outcome.and(match runs.board(link, hosts) {
        _ if runs.number() == 0 => Ok(()),
        Some(_) => spread(link, hosts, &totals, runs.own[0]).await,
        None => crate::broadcast::among(Exchange::among(link, &runs.own), &totals, 0).await,
    })
}

async fn totals_from_bundles<L: Link>(
    link: &L,
    hosts: &Hosts,
    runs: &Runs,
    Operands { reduction, mine, .. }: Operands<'_>,
    totals: &Packed,
) -> Result<(), L::Error> {
    let (row, leader) = (Row::new(hosts, runs.len_of(mine.len())), hosts.beside(link.rank())[0]);
    let led = (link.rank() == leader).then_some(&row);
    let mut outcome = runs.reduce_host(link, hosts, (reduction, mine), led).await;
    if let Some(row) = led {
        outcome = outcome.and(share_row(link, hosts, row).await);
    }
    outcome = outcome.and(spread(link, hosts, &row.packed.whole(), leader).await);
    let (mut room, leaders, mut end) = (Workspace::new(), runs.leaders(), runs.number());
    let total = room.like(mine);
    let widths = distances(leaders.len()).filter(|width| runs.number() & width != 0);
    for (nth, width) in widths.enumerate() {
        row.fold(&leaders[end - width..end], reduction, &total);
        totals.blocks(nth..nth + 1, total.len()).copy_from(&total);
        end -= width;
    }
    outcome
}
