//! Which hosts a switch has links to.

use pmrt_switch::SwitchId;

/// Up to so many hosts, each is linked to all others.
const FULL_MESH: usize = 7;

#[derive(Clone, Debug)]
pub enum Cabling {
    /// Any host may reach any other directly. A few of those paths serve as links.
    Open,
    /// This host reaches these, and no others.
    Fixed(Vec<usize>),
}

impl Cabling {
    /// In an open network they form a ring with two kinds of chord, so that a host has six links at
    /// most, and the longest way grows with the cube root of the number of hosts.
    pub(crate) fn neighbours(&self, host: usize, hosts: usize) -> Vec<SwitchId> {
        let mut all = match self {
            Cabling::Fixed(neighbours) => neighbours.clone(),
            Cabling::Open if hosts <= FULL_MESH => Vec::from_iter(0..hosts),
            Cabling::Open => {
                let root = (hosts as f64).cbrt().round() as usize;
                let steps = [1, root, root * root].into_iter();
                steps
                    .flat_map(|step| [host + step, host + hosts - step])
                    .map(|to| to % hosts)
                    .collect()
            }
        };
        all.retain(|&other| other != host && other < hosts);
        all.sort_unstable();
        all.dedup();
        all.into_iter().map(|other| SwitchId(other as u16)).collect()
    }
}
