//! One use of every CPU: a matching of CPUs to holders, each within its mask.

use std::cmp::Reverse;

use pmrt_sched_protocol::CpuSet;

use super::Machine;

/// CPUs are known by their places in the machine's sites.
#[derive(Clone)]
pub(super) struct Layer<'a> {
    machine: &'a Machine,
    masks: &'a [CpuSet],
    owners: Vec<Option<usize>>,
    /// Each holder's places, the oldest first.
    held: Vec<Vec<usize>>,
    free: usize,
}

impl<'a> Layer<'a> {
    pub fn new(machine: &'a Machine, masks: &'a [CpuSet]) -> Layer<'a> {
        let free = machine.sites.len();
        Layer {
            machine,
            masks,
            owners: vec![None; free],
            held: vec![Vec::new(); masks.len()],
            free,
        }
    }

    pub fn count(&self, holder: usize) -> usize {
        self.held[holder].len()
    }

    pub fn cpus_of(&self, holder: usize) -> Vec<usize> {
        self.held[holder].iter().map(|&place| self.machine.sites[place].cpu).collect()
    }

    /// Gives the holder the first `most` of `cpus` that it can have.
    pub fn keep(&mut self, holder: usize, cpus: &[usize], most: usize) {
        for &cpu in cpus {
            let place = self.machine.sites.iter().position(|site| site.cpu == cpu);
            let place = place.filter(|&place| self.is_open(holder, place));
            if let Some(place) = place.filter(|_| self.count(holder) < most) {
                self.give(holder, place);
            }
        }
    }

    /// Gives the holder `count` CPUs, or changes nothing.
    pub fn take_all(&mut self, holder: usize, count: usize) -> bool {
        if self.free < count {
            return false;
        }
        let mut tried = self.clone();
        let fits = (0..count).all(|_| tried.take_any(holder));
        if fits {
            *self = tried;
        }
        fits
    }

    /// Gives the holder one more CPU, if need be by moving others within their masks.
    pub fn take_any(&mut self, holder: usize) -> bool {
        self.free > 0 && self.augment(holder, &mut vec![false; self.masks.len()])
    }

    /// Like `take_any`, but it chooses the nearest. The holder is to have `goal` in the end.
    pub fn take_near(&mut self, holder: usize, goal: usize) -> bool {
        let nearest = match self.held[holder].first() {
            Some(&home) => (self.open_places(holder))
                .min_by_key(|&place| (self.machine.distance(home, place), Reverse(place))),
            None => self.find_home(holder, goal),
        };
        nearest.map(|place| self.give(holder, place)).is_some() || self.take_any(holder)
    }

    /// The start of the stretch of `goal` free CPUs whose ends are nearest to each other.
    fn find_home(&self, holder: usize, goal: usize) -> Option<usize> {
        let open: Vec<usize> = self.open_places(holder).collect();
        let stretches = open.windows(goal.min(open.len()).max(1));
        let width =
            |stretch: &&[usize]| self.machine.distance(stretch[0], stretch[stretch.len() - 1]);
        stretches.min_by_key(width).map(|stretch| stretch[0])
    }

    fn augment(&mut self, holder: usize, asked: &mut [bool]) -> bool {
        asked[holder] = true;
        let open = self.open_places(holder).next();
        if let Some(place) = open {
            self.give(holder, place);
            return true;
        }
        for place in 0..self.owners.len() {
            let owner =
                self.owners[place].filter(|&owner| !asked[owner] && self.may_use(holder, place));
            if let Some(owner) = owner.filter(|&owner| self.augment(owner, asked)) {
                self.held[owner].retain(|&held| held != place);
                self.free += 1;
                self.give(holder, place);
                return true;
            }
        }
        false
    }

    fn give(&mut self, holder: usize, place: usize) {
        self.owners[place] = Some(holder);
        self.held[holder].push(place);
        self.free -= 1;
    }

    fn open_places(&self, holder: usize) -> impl Iterator<Item = usize> {
        (0..self.owners.len()).filter(move |&place| self.is_open(holder, place))
    }

    fn is_open(&self, holder: usize, place: usize) -> bool {
        self.owners[place].is_none() && self.may_use(holder, place)
    }

    fn may_use(&self, holder: usize, place: usize) -> bool {
        self.masks[holder].contains(self.machine.sites[place].cpu)
    }
}
