//! The table from handles to objects.
//!
//! Finding an object takes no lock and writes nothing. A slot's handle changes its generation
//! each time the slot is used, and freed slots wait in a queue, so a stale handle finds nothing.
//! Slots come in chunks that never move or go away.

use std::any::Any;
use std::collections::VecDeque;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use pmrt_mpi::{Result, check, error};

use super::{Common, Object, Payload};
use crate::abi::Handle;
use crate::memory;

const CHUNK_LEN: usize = 2048;
/// How many freed slots wait before the oldest is used again.
const QUARANTINE: usize = 1024;
const ROOM_FOR_AN_OBJECT: usize = 2048;

type Shared = Arc<Object<dyn Any + Send + Sync>>;

#[derive(Default)]
struct Slot {
    handle: AtomicU32,
    object: AtomicPtr<Common>,
}

struct Owner {
    object: Shared,
    /// The user's handles, and the uses by other objects that must keep the handle valid.
    references: usize,
}

struct Owners {
    by_slot: Vec<Option<Owner>>,
    predefined: Vec<Shared>,
    /// The handles that free slots will have next.
    free: VecDeque<Handle>,
}

static PREDEFINED: [AtomicPtr<Common>; Handle::PREDEFINED_LIMIT] =
    [const { AtomicPtr::new(ptr::null_mut()) }; Handle::PREDEFINED_LIMIT];
static CHUNKS: [OnceLock<Box<[Slot; CHUNK_LEN]>>; Handle::SLOT_LIMIT / CHUNK_LEN] =
    [const { OnceLock::new() }; Handle::SLOT_LIMIT / CHUNK_LEN];
static OWNERS: Mutex<Owners> =
    Mutex::new(Owners { by_slot: Vec::new(), predefined: Vec::new(), free: VecDeque::new() });

#[inline(always)]
fn slot(handle: Handle) -> Option<&'static Slot> {
    Some(&CHUNKS[handle.slot() / CHUNK_LEN].get()?[handle.slot() % CHUNK_LEN])
}

#[inline(always)]
pub fn find(handle: Handle) -> Option<NonNull<Common>> {
    if let Some(place) = PREDEFINED.get(handle.bits() as usize) {
        return NonNull::new(place.load(Acquire)).or_else(|| {
            super::install_predefined(handle)?;
            NonNull::new(place.load(Acquire))
        });
    }
    let slot = slot(handle).filter(|slot| slot.handle.load(Acquire) == handle.bits())?;
    NonNull::new(slot.object.load(Relaxed))
}

fn address<T>(object: &Arc<Object<T>>) -> *mut Common {
    Arc::as_ptr(object).cast_mut().cast()
}

impl Owners {
    fn of(&mut self, handle: Handle) -> Option<&mut Owner> {
        self.by_slot.get_mut(handle.slot())?.as_mut().filter(|owner| owner.object.handle == handle)
    }

    fn vacancy(&mut self) -> Result<Handle> {
        if self.free.len() > QUARANTINE || self.by_slot.len() == Handle::SLOT_LIMIT {
            let full = || error!(NoMem, "{} objects exist, and no more can", Handle::SLOT_LIMIT);
            return self.free.pop_front().ok_or_else(full);
        }
        memory::reserve(&mut self.by_slot, 1)?;
        // Freeing cannot fail, so the queue has room for every slot.
        let slots = self.by_slot.len() + 1;
        let grown = self.free.try_reserve(slots - self.free.len());
        grown.map_err(|_| memory::exhausted(slots * size_of::<Handle>()))?;
        if self.by_slot.len().is_multiple_of(CHUNK_LEN) {
            // The objects themselves are small, and their allocations abort. So a chunk is begun
            // only while there is room to fill it.
            let mut trial = Vec::<[u8; ROOM_FOR_AN_OBJECT]>::new();
            memory::reserve(&mut trial, CHUNK_LEN)?;
            std::hint::black_box(trial);
        }
        self.by_slot.push(None);
        Ok(Handle::of_slot(self.by_slot.len() - 1))
    }
}

/// Makes an object, with one reference: the handle that goes to the user.
pub fn insert<T: Payload>(value: T) -> Result<Arc<Object<T>>> {
    let handle = OWNERS.lock().vacancy()?;
    let object = Object::new(handle, value);
    OWNERS.lock().by_slot[handle.slot()] = Some(Owner { object: object.clone(), references: 1 });
    let chunk = CHUNKS[handle.slot() / CHUNK_LEN]
        .get_or_init(|| Box::new(std::array::from_fn(|_| Slot::default())));
    let slot = &chunk[handle.slot() % CHUNK_LEN];
    slot.object.store(address(&object), Relaxed);
    slot.handle.store(handle.bits(), Release);
    if let Some(noun) = super::noun_of_leak(T::KIND).filter(|_| check::is_on()) {
        check::leaks::made(handle.bits(), noun);
    }
    Ok(object)
}

/// Gives a predefined handle its object, unless it has one.
pub fn install<T: Payload>(handle: Handle, value: T) {
    let (object, place) = (Object::new(handle, value), &PREDEFINED[handle.bits() as usize]);
    let mut owners = OWNERS.lock();
    if place.load(Relaxed).is_null() {
        place.store(address(&object), Release);
        owners.predefined.push(object);
    }
}

pub fn uninstall(handle: Handle) {
    PREDEFINED[handle.bits() as usize].store(ptr::null_mut(), Release);
    let removed: Vec<_> =
        OWNERS.lock().predefined.extract_if(.., |object| object.handle == handle).collect();
    drop(removed);
}

/// Adds a reference to a handle, as when it is given to the user once more.
pub fn retain(handle: Handle) -> Handle {
    if let Some(owner) = OWNERS.lock().of(handle) {
        owner.references += 1;
    }
    handle
}

/// Takes a reference away. With the last one the handle becomes invalid.
pub fn release(handle: Handle) {
    let mut owners = OWNERS.lock();
    let (Some(owner), Some(slot)) = (owners.of(handle), slot(handle)) else { return };
    owner.references -= 1;
    if owner.references == 0 {
        slot.handle.store(Handle::INVALID.bits(), Release);
        owners.free.push_back(handle.next_generation());
        let last = owners.by_slot[handle.slot()].take();
        // The object may release handles of its own as it goes.
        drop(owners);
        if check::is_on() {
            check::leaks::freed(handle.bits());
        }
        drop(last);
    }
}

pub fn references(handle: Handle) -> usize {
    OWNERS.lock().of(handle).map_or(0, |owner| owner.references)
}

/// Every object of one kind that has a handle.
pub fn all<T: Payload>() -> Vec<Arc<Object<T>>> {
    let owners = OWNERS.lock();
    let made = owners.by_slot.iter().flatten().map(|owner| &owner.object);
    let of_kind = owners.predefined.iter().chain(made).filter(|object| object.kind == T::KIND);
    // SAFETY: the kind tells the type, and the reference that `into_raw` leaks is the one taken up.
    of_kind.map(|object| unsafe { Arc::from_raw(Arc::into_raw(object.clone()).cast()) }).collect()
}

/// Keeps an object beyond the call, whatever becomes of its handle.
pub fn share<T: Payload>(object: &Object<T>) -> Arc<Object<T>> {
    // SAFETY: `Object::new` is the only maker of objects, and it puts each in an `Arc`.
    unsafe {
        Arc::increment_strong_count(object);
        Arc::from_raw(object)
    }
}
