//! Sets of CPUs, written as the kernel writes them: `0-3,8`.

use std::fmt;
use std::ops::{BitAnd, BitOr};

use serde::{Deserialize, Serialize};

const WORDS: usize = CpuSet::CAPACITY / 64;

/// CPUs of one host, by the kernel's numbers.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<usize>", try_from = "Vec<usize>")]
pub struct CpuSet([u64; WORDS]);

impl CpuSet {
    /// CPU numbers are below this, as in the C library's `cpu_set_t`.
    pub const CAPACITY: usize = 1024;

    pub fn contains(&self, cpu: usize) -> bool {
        self.0.get(cpu / 64).is_some_and(|word| word >> (cpu % 64) & 1 == 1)
    }

    /// Makes this the affinity of a thread, unless that has ended. Thread 0 is the caller.
    pub fn bind(&self, thread: u32) {
        // SAFETY: the words are laid out as a `cpu_set_t`, and the call only reads them.
        unsafe {
            libc::sched_setaffinity(thread as i32, size_of::<CpuSet>(), self.0.as_ptr().cast())
        };
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0 == [0; WORDS]
    }

    pub fn overlaps(&self, other: &CpuSet) -> bool {
        !(*self & *other).is_empty()
    }

    /// The members, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> + use<> {
        self.0.into_iter().enumerate().flat_map(|(index, mut word)| {
            std::iter::from_fn(move || {
                let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
                word &= word - 1;
                Some(index * 64 + bit)
            })
        })
    }
}

/// Leaves out numbers beyond [`CpuSet::CAPACITY`].
impl FromIterator<usize> for CpuSet {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> CpuSet {
        let mut set = CpuSet::default();
        for cpu in cpus.into_iter().filter(|&cpu| cpu < CpuSet::CAPACITY) {
            set.0[cpu / 64] |= 1 << (cpu % 64);
        }
        set
    }
}

impl BitAnd for CpuSet {
    type Output = CpuSet;
    fn bitand(self, other: CpuSet) -> CpuSet {
        CpuSet(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }
}

impl BitOr for CpuSet {
    type Output = CpuSet;
    fn bitor(self, other: CpuSet) -> CpuSet {
        CpuSet(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }
}

impl From<CpuSet> for Vec<usize> {
    fn from(set: CpuSet) -> Vec<usize> {
        set.iter().collect()
    }
}

impl TryFrom<Vec<usize>> for CpuSet {
    type Error = String;
    fn try_from(cpus: Vec<usize>) -> Result<CpuSet, String> {
        match cpus.iter().find(|&&cpu| cpu >= CpuSet::CAPACITY) {
            Some(cpu) => Err(format!("there is no CPU {cpu}")),
            None => Ok(cpus.into_iter().collect()),
        }
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let starts = self.iter().filter(|&cpu| cpu == 0 || !self.contains(cpu - 1));
        let ends = self.iter().filter(|&cpu| !self.contains(cpu + 1));
        let run = |(first, last)| match first == last {
            true => format!("{first}"),
            false => format!("{first}-{last}"),
        };
        out.pad(&starts.zip(ends).map(run).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for CpuSet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{{{self}}}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_folded_across_words() {
        let set: CpuSet = [0, 2, 3, 4, 63, 64, 1023, 1024].into_iter().collect();
        assert_eq!(set.to_string(), "0,2-4,63-64,1023");
        assert_eq!(set.len(), 7);
    }

    #[test]
    fn a_cpu_beyond_the_capacity_is_refused_on_the_wire() {
        assert!(CpuSet::try_from(vec![1023]).is_ok());
        assert!(CpuSet::try_from(vec![1024]).is_err());
    }
}
