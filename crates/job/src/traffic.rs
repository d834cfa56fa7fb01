//! What a rank's network transport shows of itself in the rank's cell, and what the host's switch
//! tells it there.

use crate::sync::{AtomicU32, AtomicU64, Ordering};

/// The most hosts of a job that has switches.
pub const MAX_SWITCHED_HOSTS: usize = 1024;
const WORDS: usize = MAX_SWITCHED_HOSTS / 64;

#[repr(C, align(128))]
#[derive(Default)]
pub struct Traffic {
    in_flight: AtomicU32,
    /// Datagrams that were malformed, forged, or for another job or rank.
    pub strangers: AtomicU64,
    /// Genuine datagrams that had come before.
    pub repeats: AtomicU64,
    /// Datagrams that the rank had to send again.
    pub lost: AtomicU64,
    pub route_table: RouteTable,
}

/// Which hosts a rank reaches through its host's switch, and which the switch has to watch for it.
/// It stays blank in a job without switches.
#[repr(C)]
#[derive(Default)]
pub struct RouteTable {
    edition: AtomicU32,
    port: AtomicU32,
    datagram_size: AtomicU32,
    has_long_keep_alive: AtomicU32,
    detours: [AtomicU64; WORDS],
    talks: [AtomicU64; WORDS],
}

/// Where a host's switch takes datagrams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gateway {
    pub port: u16,
    /// The largest that it can pass on.
    pub datagram_size: usize,
}

/// Hosts by their numbers. Those from [`MAX_SWITCHED_HOSTS`] on are never in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostSet([u64; WORDS]);

impl HostSet {
    pub fn set(&mut self, host: usize, is_member: bool) {
        if let Some(word) = self.0.get_mut(host / 64) {
            *word = *word & !bit(host) | if is_member { bit(host) } else { 0 };
        }
    }

    pub fn contains(&self, host: usize) -> bool {
        self.0.get(host / 64).is_some_and(|word| word & bit(host) != 0)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let used = (0..WORDS).filter(|&nth| self.0[nth] != 0);
        used.flat_map(|nth| nth * 64..(nth + 1) * 64).filter(|&host| self.contains(host))
    }
}

#[inline]
fn bit(host: usize) -> u64 {
    1 << (host % 64)
}

impl RouteTable {
    /// Changes whenever a way through the fabric may have.
    #[inline]
    pub fn edition(&self) -> u32 {
        self.edition.load(Ordering::Acquire)
    }

    /// `None` if datagrams for `host` take the direct path.
    pub fn gateway_to(&self, host: usize) -> Option<Gateway> {
        let word = self.detours.get(host / 64)?.load(Ordering::Relaxed);
        (word & bit(host) != 0).then(|| Gateway {
            port: self.port.load(Ordering::Relaxed) as u16,
            datagram_size: self.datagram_size.load(Ordering::Relaxed) as usize,
        })
    }

    /// Returns the port of the switch, if that would not notice soon enough without being woken.
    #[inline]
    pub fn note_talk(&self, host: usize) -> Option<u16> {
        let word = self.talks.get(host / 64)?;
        if word.load(Ordering::Relaxed) & bit(host) != 0 {
            return None;
        }
        word.fetch_or(bit(host), Ordering::Relaxed);
        let has_long_keep_alive = self.has_long_keep_alive.load(Ordering::Relaxed) != 0;
        has_long_keep_alive.then(|| self.port.load(Ordering::Relaxed) as u16)
    }

    /// For the switch, which says so well before it begins to look rarely.
    pub fn set_long_keep_alive(&self, has_long_keep_alive: bool) {
        self.has_long_keep_alive.store(has_long_keep_alive.into(), Ordering::Relaxed);
    }

    /// For the switch: adds the hosts that were talked to since it last asked.
    pub fn take_talks(&self, hosts: &mut HostSet) {
        for (word, all) in self.talks.iter().zip(&mut hosts.0) {
            if word.load(Ordering::Relaxed) != 0 {
                *all |= word.swap(0, Ordering::Relaxed);
            }
        }
    }

    /// For the switch.
    pub fn publish(&self, gateway: Gateway, detours: &HostSet) {
        self.port.store(gateway.port.into(), Ordering::Relaxed);
        self.datagram_size.store(gateway.datagram_size as u32, Ordering::Relaxed);
        for (word, &hosts) in self.detours.iter().zip(&detours.0) {
            word.store(hosts, Ordering::Relaxed);
        }
        self.edition.fetch_add(1, Ordering::Release);
    }
}

/// The counters of a [`Traffic`] at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Counts {
    pub strangers: u64,
    pub repeats: u64,
    pub lost: u64,
}

impl Traffic {
    pub fn counts(&self) -> Counts {
        let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        Counts {
            strangers: read(&self.strangers),
            repeats: read(&self.repeats),
            lost: read(&self.lost),
        }
    }

    /// Whether all that the rank has sent is acknowledged. Until then it is not idle.
    ///
    /// A receiver rings its own bell before it acknowledges, so a message is never out of sight.
    pub fn is_drained(&self) -> bool {
        self.in_flight.load(Ordering::Acquire) == 0
    }

    pub fn set_drained(&self, drained: bool) {
        self.in_flight.store((!drained).into(), Ordering::Release);
    }
}
