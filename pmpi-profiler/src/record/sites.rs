//! The places from which the program calls, each with its totals.
//!
//! A call that comes through a Fortran or C++ layer returns into that layer. Its stack is unwound
//! once, to learn where in the layer's frame the next return address lies; later calls read it there.

use std::ffi::{c_int, c_void};

use super::spread;
use crate::entry::Frame;
use crate::function::COUNT;
use crate::objects;

/// Calls from further places count for their function, at an unknown place.
const MOST_SITES: usize = 4096;
const SLOT_BITS: u32 = 13;
const LAYERS: [&[u8]; 8] = [
    b"libpmrt-fortran",
    b"libmpi_mpifh",
    b"libmpi_usempi",
    b"libmpi_cxx",
    b"libmpifort",
    b"libmpichfort",
    b"libmpicxx",
    b"libmpichcxx",
];
/// A return address is read no further up the stack than this many words, all of which exist.
const FURTHEST_HOP: usize = 256;
const MOST_HOPS: usize = 4;

#[derive(Clone, Default)]
pub struct Site {
    pub function: usize,
    /// The return address, or 0 if the place is unknown.
    pub address: usize,
    pub count: u64,
    pub ticks: u64,
    pub bytes: u64,
    /// For a place in a layer, where on the stack its caller's address is.
    hop: Option<u16>,
}

pub struct Sites {
    /// It starts with the unknown place of each function.
    pub all: Vec<Site>,
    /// Open addressing into `all`, never more than half full. 0 is a free slot.
    slots: Box<[u16; 1 << SLOT_BITS]>,
}

impl Default for Sites {
    fn default() -> Sites {
        let all = (0..COUNT).map(|function| Site { function, ..Site::default() }).collect();
        Sites { all, slots: Box::new([0; 1 << SLOT_BITS]) }
    }
}

impl Sites {
    /// The index of the site that made this call.
    #[inline]
    pub fn of(&mut self, function: usize, frame: &Frame) -> usize {
        let mut site = self.at(function, frame.return_address, frame);
        for _ in 0..MOST_HOPS {
            let Some(hop) = self.all[site].hop else { break };
            // SAFETY: the word is on this thread's stack, at most FURTHEST_HOP above a call.
            let caller = unsafe { frame.stack().add(hop.into()).read_volatile() };
            site = self.at(function, caller, frame);
        }
        site
    }

    #[inline]
    fn at(&mut self, function: usize, address: usize, frame: &Frame) -> usize {
        let mut slot = spread(address.wrapping_add(function), SLOT_BITS);
        loop {
            match usize::from(self.slots[slot]) {
                0 => return self.add(slot, function, address, frame),
                at if self.all[at].address == address && self.all[at].function == function => {
                    return at;
                }
                _ => slot = (slot + 1) % self.slots.len(),
            }
        }
    }

    #[cold]
    fn add(&mut self, slot: usize, function: usize, address: usize, frame: &Frame) -> usize {
        if self.all.len() == COUNT + MOST_SITES {
            return function;
        }
        let is_layer = objects::around(address)
            .is_some_and(|object| LAYERS.iter().any(|layer| object.file_name().starts_with(layer)));
        let hop = is_layer.then(|| hop(address, frame)).flatten();
        self.slots[slot] = self.all.len() as u16;
        self.all.push(Site { function, address, hop, ..Site::default() });
        self.all.len() - 1
    }
}

type Step = unsafe extern "C" fn(context: *mut c_void, walk: *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(step: Step, walk: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// For each frame, from the innermost: its address in the code, and its stack pointer.
type Walk = Vec<(usize, usize)>;

/// Where on the stack the function that holds `address` keeps its return address.
fn hop(address: usize, frame: &Frame) -> Option<u16> {
    const DEEPEST: usize = 32;
    unsafe extern "C" fn step(context: *mut c_void, walk: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a valid context, and hands on the walk that it was given.
        let (walk, found) = unsafe {
            (&mut *walk.cast::<Walk>(), (_Unwind_GetIP(context), _Unwind_GetCFA(context)))
        };
        walk.push(found);
        c_int::from(walk.len() == DEEPEST)
    }
    let mut walk = Walk::new();
    // SAFETY: `step` takes the walk as what it is.
    unsafe { _Unwind_Backtrace(step, (&raw mut walk).cast()) };
    let &(caller, top) = walk.iter().skip_while(|&&(code, _)| code != address).nth(1)?;
    let words = top.checked_sub(frame.stack().addr())? / size_of::<usize>();
    // SAFETY: these words lie between two frames of this thread.
    let is_caller = |&at: &usize| unsafe { frame.stack().add(at).read_volatile() } == caller;
    (0..words).rev().find(is_caller).filter(|&at| at < FURTHEST_HOP).map(|at| at as u16)
}
