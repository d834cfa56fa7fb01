//! Which blocks a `v` or `w` form merges between hosts, going by the calls before it.
//!
//! No rank knows all lengths, and to ask takes as long as a short call. So ranks try merging in the first
//! call of a series and now and then afterwards, and go on for as long as it pays. Both ends reach the same
//! verdict, because the calls of a series take their turns here in the order in which they were made.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Mutex, PoisonError};
use std::task::{Poll, Waker};

/// Calls from one try among all to the next.
const PERIOD: u64 = 64;

/// The history of calls that all ranks first poll in one order.
#[derive(Default)]
pub struct Merging(Mutex<BTreeMap<Series, State>>);

/// An operation, with its root.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Series {
    Gatherv(usize),
    Scatterv(usize),
    Alltoallv,
}

#[derive(Default)]
struct State {
    begun: u64,
    ended: u64,
    paid: Vec<usize>,
    waiting: Vec<(u64, Waker)>,
}

/// A call's turn. The next call of its series waits until it has ended.
#[must_use]
pub(super) struct Turn<'a> {
    merging: &'a Merging,
    series: Series,
    /// The ranks or hosts for which it paid in the last call, ascending. `None` stands for all.
    tried: Option<Vec<usize>>,
}

impl Merging {
    fn with<T>(&self, series: Series, work: impl FnOnce(&mut State) -> T) -> T {
        work(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(series).or_default())
    }

    pub(super) async fn turn(&self, series: Series) -> Turn<'_> {
        let call = self.with(series, |state| {
            state.begun += 1;
            state.begun - 1
        });
        let look = |state: &mut State, waker: &Waker| {
            if state.ended == call {
                return Poll::Ready(std::mem::take(&mut state.paid));
            }
            state.waiting.push((call, waker.clone()));
            Poll::Pending
        };
        let paid = poll_fn(|context| self.with(series, |it| look(it, context.waker()))).await;
        Turn { merging: self, series, tried: (!call.is_multiple_of(PERIOD)).then_some(paid) }
    }
}

impl Turn<'_> {
    pub fn tries(&self, rank_or_host: usize) -> bool {
        self.tried.as_ref().is_none_or(|tried| tried.binary_search(&rank_or_host).is_ok())
    }

    pub fn end(self, paid: impl Iterator<Item = usize>) {
        let mut paid = Vec::from_iter(paid);
        paid.sort_unstable();
        let woken = self.merging.with(self.series, |state| {
            (state.ended, state.paid) = (state.ended + 1, paid);
            Vec::from_iter(state.waiting.extract_if(.., |(call, _)| *call == state.ended))
        });
        woken.into_iter().for_each(|(_, waker)| waker.wake());
    }
}
