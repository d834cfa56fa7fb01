//! Finds the OpenMP runtime that a call would have gone to without this library.
//!
//! That is the next in the global scope or, as under Python, one that only the caller's object sees.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int, c_void};
use std::io::Write;
use std::mem::transmute;
use std::sync::{OnceLock, PoisonError, RwLock};

use crate::entry::{COUNT, ENTRIES};

pub type Query = extern "C" fn() -> c_int;
type ThreadNumber = extern "C" fn(site: usize) -> c_int;
type Push = extern "C" fn(site: usize, thread: c_int, threads: c_int);

#[derive(Clone, Copy)]
pub struct Runtime {
    pub target: usize,
    pub queries: Option<Queries>,
    clause: Option<(ThreadNumber, Push)>,
}

#[derive(Clone, Copy)]
pub struct Queries {
    pub max_threads: Query,
    pub thread_number: Query,
    pub level: Query,
    pub active_level: Query,
    pub max_active_levels: Query,
    pub team_size: extern "C" fn(level: c_int) -> c_int,
}

static GLOBAL: [OnceLock<Runtime>; COUNT] = [const { OnceLock::new() }; COUNT];
/// By slot and site.
static LOCAL: RwLock<BTreeMap<(usize, usize), Runtime>> = RwLock::new(BTreeMap::new());

impl Runtime {
    /// `site` and `return_address` lead to the caller's object.
    #[inline]
    pub fn of(slot: usize, site: usize, return_address: usize) -> Runtime {
        let local =
            || LOCAL.read().unwrap_or_else(PoisonError::into_inner).get(&(slot, site)).copied();
        let known = GLOBAL[slot].get().copied().or_else(local);
        known.unwrap_or_else(|| Runtime::find(slot, site, return_address))
    }

    /// As a `num_threads` clause would.
    pub fn push_threads(&self, site: usize, threads: usize) {
        if let Some((thread_number, push)) = self.clause {
            push(site, thread_number(site), threads as c_int);
        }
    }

    /// No lock of ours is held while the loader takes its own.
    #[cold]
    fn find(slot: usize, site: usize, return_address: usize) -> Runtime {
        let name = CString::new(ENTRIES[slot].0).unwrap_or_default();
        if let Some(target) = look_up(libc::RTLD_NEXT, &name) {
            let runtime = Runtime::around(target);
            return *GLOBAL[slot].get_or_init(|| runtime);
        }
        let ours = look_up(libc::RTLD_DEFAULT, &name);
        let seen_from =
            |address| look_up(object_around(address)?, &name).filter(|&found| Some(found) != ours);
        let Some(target) = seen_from(site).or_else(|| seen_from(return_address)) else {
            let _ =
                writeln!(std::io::stderr(), "pmrt: no OpenMP runtime of this process has {name:?}");
            std::process::abort();
        };
        let runtime = Runtime::around(target);
        LOCAL.write().unwrap_or_else(PoisonError::into_inner).insert((slot, site), runtime);
        runtime
    }

    /// A process may have several runtimes, so all functions are taken from the object of `target`.
    fn around(target: usize) -> Runtime {
        let object = object_around(target);
        let find = |name| {
            object
                .and_then(|object| look_up(object, name))
                .or_else(|| look_up(libc::RTLD_NEXT, name))
        };
        // SAFETY: each name has this signature in OpenMP, or in LLVM's runtime.
        unsafe {
            let query = |name| find(name).map(|address| transmute::<usize, Query>(address));
            let queries = || {
                Some(Queries {
                    max_threads: query(c"omp_get_max_threads")?,
                    thread_number: query(c"omp_get_thread_num")?,
                    level: query(c"omp_get_level")?,
                    active_level: query(c"omp_get_active_level")?,
                    max_active_levels: query(c"omp_get_max_active_levels")?,
                    team_size: transmute::<usize, extern "C" fn(c_int) -> c_int>(find(
                        c"omp_get_team_size",
                    )?),
                })
            };
            let clause = find(c"__kmpc_global_thread_num").zip(find(c"__kmpc_push_num_threads"));
            let clause = clause.map(|(number, push)| {
                (transmute::<usize, ThreadNumber>(number), transmute::<usize, Push>(push))
            });
            Runtime { target, queries: queries(), clause }
        }
    }
}

/// A handle that is never closed, so that what is found through it stays loaded.
fn object_around(address: usize) -> Option<*mut c_void> {
    // SAFETY: `dladdr` only fills `found`, and with RTLD_NOLOAD nothing is loaded or run.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(std::ptr::without_provenance(address), &mut found) != 0;
        let handle =
            is_known.then(|| libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD));
        handle.filter(|handle| !handle.is_null())
    }
}

fn look_up(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is open or one of the loader's own. A failure is kept from the program's
    // next `dlerror`.
    unsafe {
        let found = Some(libc::dlsym(handle, name.as_ptr())).filter(|found| !found.is_null());
        libc::dlerror();
        found.map(|found| found.expose_provenance())
    }
}
