//! The two queues of MPI's matching: receives that wait for a message, and messages that wait for a
//! receive. The oldest candidate always wins.
//!
//! Most programs match at or near the front, so each queue is a plain list. A search that would go
//! deeper moves the list into a hash index, whose entries are thus all older than the list's. Every
//! entry moves once, which makes matching linear in the number of messages whatever their order.
//! So is cancelling: the first cancellation in the index has it keep track of where each entry is.

use crate::envelope::Envelope;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::hash::Hash;

/// How far a list is searched.
const DEPTH: usize = 32;

pub(crate) struct Posted<T> {
    list: VecDeque<(Envelope, T)>,
    /// By pattern, each with its age. A withdrawn receive leaves a gap, but none at the front.
    index: FxHashMap<Envelope, VecDeque<(u64, Option<T>)>>,
    indexed: u64,
    /// The ages of all receives in the index, or of none.
    ages: FxHashMap<T, u64>,
    withdrawn_since_sweep: usize,
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        let (list, index, ages) = Default::default();
        Posted { list, index, indexed: 0, ages, withdrawn_since_sweep: 0 }
    }
}

impl<T: Copy + Eq + Hash> Posted<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.index.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, receive: T) {
        self.list.push_back((pattern, receive));
    }

    #[inline(always)]
    pub fn take(&mut self, message: &Envelope) -> Option<T> {
        if self.index.is_empty() && self.list.front()?.0.accepts(message) {
            return self.list.pop_front().map(|(_, receive)| receive);
        }
        self.search(message)
    }

    /// Returns whether the receive was still waiting.
    pub fn withdraw(&mut self, pattern: &Envelope, receive: &T) -> bool {
        if let Some(at) = find_near_ends(&self.list, |entry| entry.1 == *receive) {
            return self.list.remove(at).is_some();
        }
        self.spill();
        if self.ages.is_empty() {
            let all = self.index.values().flatten();
            self.ages.extend(all.filter_map(|&(age, receive)| Some((receive?, age))));
        }
        let place = |age| self.index.get(pattern)?.binary_search_by_key(age, |entry| entry.0).ok();
        let Some(at) = self.ages.get(receive).and_then(place) else { return false };
        self.remove_indexed(*pattern, at);
        self.withdrawn_since_sweep += 1;
        if self.withdrawn_since_sweep > self.ages.len() {
            self.withdrawn_since_sweep = 0;
            self.index.values_mut().for_each(|bucket| bucket.retain(|entry| entry.1.is_some()));
            self.index.shrink_to_fit();
        }
        true
    }

    #[inline(never)]
    fn search(&mut self, message: &Envelope) -> Option<T> {
        if let Some(receive) = self.take_indexed(message) {
            return Some(receive);
        }
        match self.list.iter().take(DEPTH).position(|(pattern, _)| pattern.accepts(message)) {
            Some(at) => self.list.remove(at).map(|(_, receive)| receive),
            None if self.list.len() <= DEPTH => None,
            None => {
                self.spill();
                self.take_indexed(message)
            }
        }
    }

    fn spill(&mut self) {
        for (pattern, receive) in self.list.drain(..) {
            self.indexed += 1;
            self.index.entry(pattern).or_default().push_back((self.indexed, Some(receive)));
            if !self.ages.is_empty() {
                self.ages.insert(receive, self.indexed);
            }
        }
    }

    fn take_indexed(&mut self, message: &Envelope) -> Option<T> {
        let oldest_of = |pattern| Some((self.index.get(&pattern)?.front()?.0, pattern));
        let (_, pattern) =
            message.patterns().into_iter().filter_map(oldest_of).min_by_key(|(age, _)| *age)?;
        self.remove_indexed(pattern, 0)
    }

    fn remove_indexed(&mut self, pattern: Envelope, at: usize) -> Option<T> {
        let Entry::Occupied(mut bucket) = self.index.entry(pattern) else { return None };
        let receive = bucket.get_mut().get_mut(at)?.1.take()?;
        if !self.ages.is_empty() {
            self.ages.remove(&receive);
        }
        while bucket.get().front().is_some_and(|entry| entry.1.is_none()) {
            bucket.get_mut().pop_front();
        }
        if bucket.get().is_empty() {
            bucket.remove();
        }
        Some(receive)
    }
}

fn find_near_ends<T>(list: &VecDeque<T>, wanted: impl Fn(&T) -> bool) -> Option<usize> {
    let ends = (0..list.len().div_ceil(2).min(DEPTH)).flat_map(|at| [at, list.len() - 1 - at]);
    ends.into_iter().find(|&at| wanted(&list[at]))
}

/// A message that its sender may ask back.
pub(crate) trait Named {
    type Name: Eq + Hash;

    fn name(&self) -> Option<Self::Name>;
}

pub(crate) struct Unexpected<T: Named> {
    list: VecDeque<(Envelope, T)>,
    by_age: FxHashMap<u64, (Envelope, T)>,
    /// The ages of the messages that each pattern accepts. Taking a message leaves its age in the
    /// other patterns' buckets, to be skipped later or swept out.
    index: FxHashMap<Envelope, VecDeque<u64>>,
    indexed: u64,
    taken_since_sweep: usize,
    /// The ages of all messages in the index that have a name, from the first withdrawal on.
    ages: Option<FxHashMap<T::Name, u64>>,
}

impl<T: Named> Default for Unexpected<T> {
    fn default() -> Self {
        let (list, by_age, index) = Default::default();
        Unexpected { list, by_age, index, indexed: 0, taken_since_sweep: 0, ages: None }
    }
}

#[derive(Clone, Copy)]
enum Place {
    Listed(usize),
    Indexed(u64),
}

impl<T: Named> Unexpected<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.list.len() + self.by_age.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.by_age.is_empty()
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &(Envelope, T)> {
        self.list.iter().chain(self.by_age.values())
    }

    pub fn push(&mut self, envelope: Envelope, message: T) {
        self.list.push_back((envelope, message));
    }

    pub fn peek(&mut self, pattern: &Envelope) -> Option<&(Envelope, T)> {
        match self.find(pattern)? {
            Place::Listed(at) => self.list.get(at),
            Place::Indexed(age) => self.by_age.get(&age),
        }
    }

    #[inline(always)]
    pub fn take(&mut self, pattern: &Envelope) -> Option<(Envelope, T)> {
        if self.is_empty() {
            return None;
        }
        let place = self.find(pattern)?;
        self.remove(place)
    }

    pub fn withdraw(&mut self, name: T::Name) -> Option<T> {
        self.spill();
        let named = |(&age, (_, message)): (&u64, &(Envelope, T))| Some((message.name()?, age));
        let ages = self.ages.get_or_insert_with(|| self.by_age.iter().filter_map(named).collect());
        let age = *ages.get(&name)?;
        self.remove(Place::Indexed(age)).map(|(_, message)| message)
    }

    fn find(&mut self, pattern: &Envelope) -> Option<Place> {
        if let Some(place) = self.find_indexed(pattern) {
            return Some(place);
        }
        match self.list.iter().take(DEPTH).position(|(envelope, _)| pattern.accepts(envelope)) {
            Some(at) => Some(Place::Listed(at)),
            None if self.list.len() <= DEPTH => None,
            None => {
                self.spill();
                self.find_indexed(pattern)
            }
        }
    }

    fn find_indexed(&mut self, pattern: &Envelope) -> Option<Place> {
        let bucket = self.index.get_mut(pattern)?;
        while !self.by_age.contains_key(bucket.front()?) {
            bucket.pop_front();
        }
        Some(Place::Indexed(bucket[0]))
    }

    fn spill(&mut self) {
        for (envelope, message) in self.list.drain(..) {
            self.indexed += 1;
            for pattern in envelope.patterns() {
                self.index.entry(pattern).or_default().push_back(self.indexed);
            }
            if let Some(ages) = &mut self.ages {
                ages.extend(message.name().map(|name| (name, self.indexed)));
            }
            self.by_age.insert(self.indexed, (envelope, message));
        }
    }

    fn remove(&mut self, place: Place) -> Option<(Envelope, T)> {
        let age = match place {
            Place::Listed(at) => return self.list.remove(at),
            Place::Indexed(age) => age,
        };
        let message = self.by_age.remove(&age);
        if let (Some(ages), Some((_, message))) = (&mut self.ages, &message) {
            message.name().map(|name| ages.remove(&name));
        }
        self.taken_since_sweep += 1;
        if self.taken_since_sweep > self.by_age.len() {
            self.sweep();
        }
        message
    }

    fn sweep(&mut self) {
        self.taken_since_sweep = 0;
        self.ages = None;
        self.index.retain(|_, bucket| {
            bucket.retain(|age| self.by_age.contains_key(age));
            !bucket.is_empty()
        });
        // A sweep visits the whole table, so that has to shrink with its contents.
        self.index.shrink_to_fit();
        self.by_age.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::envelope::{Context, Tag};

    impl Named for u32 {
        type Name = u32;

        fn name(&self) -> Option<u32> {
            Some(*self)
        }
    }

    fn take_first(
        model: &mut Vec<(Envelope, u32)>,
        wanted: impl Fn(&Envelope, u32) -> bool,
    ) -> Option<u32> {
        let at = model.iter().position(|(envelope, id)| wanted(envelope, *id))?;
        Some(model.remove(at).1)
    }

    /// Phases of growth and of decline take both queues into the index and out of it again.
    #[test]
    fn both_queues_agree_with_a_plain_list() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
            let (mut receives, mut messages) = (Vec::new(), Vec::new());
            for id in 0..4000 {
                let (context, source, tag) =
                    (Context(random.u64(..2)), random.u32(..4), Tag(random.u32(..9)));
                let message = Envelope { context, source, tag };
                let pattern = message.patterns()[random.usize(..8).saturating_sub(4)];
                if random.u32(..10) < if id / 500 % 2 == 0 { 7 } else { 1 } {
                    posted.push(pattern, id);
                    receives.push((pattern, id));
                    unexpected.push(message, id);
                    messages.push((message, id));
                } else if let (0, Some(&(pattern, old)), Some(&(_, older))) =
                    (random.u32(..9), random.choice(&receives), random.choice(&messages))
                {
                    assert!(posted.withdraw(&pattern, &old) && !posted.withdraw(&pattern, &old));
                    take_first(&mut receives, |_, id| id == old);
                    let withdrawn = unexpected.withdraw(older);
                    assert_eq!(withdrawn, take_first(&mut messages, |_, id| id == older));
                } else {
                    let receive = take_first(&mut receives, |pattern, _| pattern.accepts(&message));
                    assert_eq!(posted.take(&message), receive, "seed {seed}");
                    let found = take_first(&mut messages, |message, _| pattern.accepts(message));
                    assert_eq!(
                        unexpected.peek(&pattern).map(|entry| entry.1),
                        found,
                        "seed {seed}"
                    );
                    assert_eq!(
                        unexpected.take(&pattern).map(|entry| entry.1),
                        found,
                        "seed {seed}"
                    );
                }
            }
            assert!(
                unexpected.index.values().map(VecDeque::len).sum::<usize>() <= 8 * messages.len()
            );
        }
    }
}
