//! Which call of the application a waiting thread is in, read off its stack.
//!
//! So a call costs nothing for being nameable. Turning addresses into lines is the observer's work.

use pmrt_job::stack::{Frame, Stack, public_name};
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_void};

const DEEPEST: usize = 96;
const CALLERS_KEPT: usize = 40;
/// Asks `dladdr1` for the object's link map.
const RTLD_DL_LINKMAP: c_int = 2;

#[derive(Clone, Default)]
pub struct Callers {
    pub call: Option<String>,
    pub stack: Stack,
}

/// The public start of the loader's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

struct Place {
    object: &'static LinkMap,
    symbol: Option<&'static CStr>,
}

/// The return addresses on this thread's stack, innermost first.
#[inline(always)]
pub fn return_addresses() -> Vec<usize> {
    let mut addresses = [std::ptr::null_mut(); DEEPEST];
    // SAFETY: the array has room for as many addresses as are asked for.
    let depth = unsafe { libc::backtrace(addresses.as_mut_ptr(), DEEPEST as c_int) };
    addresses[..depth.max(0) as usize].iter().map(|address| address.addr()).collect()
}

impl Callers {
    pub fn capture() -> Callers {
        Callers::at(&return_addresses())
    }

    /// `addresses` are those of the calls that this thread is in now.
    pub fn at(addresses: &[usize]) -> Callers {
        // A return address may lie just past its function, and one less is inside the call.
        let calls = addresses.iter().map(|address| address.wrapping_sub(1));
        let mut places =
            calls.filter_map(|address| Some((address, Place::of(address)?))).peekable();

        let ours = Place::of(Place::of as *const () as usize)
            .map(|place| std::ptr::from_ref(place.object));
        let mut call = None;
        // Skips libc's own frame or a sanitizer's, and then ours up to the entry point.
        while places.next_if(|(_, place)| Some(std::ptr::from_ref(place.object)) != ours).is_some()
        {
        }
        while let Some((_, place)) =
            places.next_if(|(_, place)| Some(std::ptr::from_ref(place.object)) == ours)
        {
            call = place.symbol.and_then(|symbol| public_name(symbol.to_str().ok()?)).or(call);
        }
        let mut paths = HashMap::new();
        let frame = |(address, Place { object, .. }): (usize, Place)| Frame {
            object: paths.entry(object.name).or_insert_with(|| object.path()).clone(),
            address: address.wrapping_sub(object.bias) as u64,
        };
        let native = places.take(CALLERS_KEPT).map(frame).collect();
        Callers {
            call: call.map(String::from),
            stack: Stack { thread: crate::thread::id(), native, ..Stack::default() },
        }
    }
}

impl Place {
    fn of(address: usize) -> Option<Place> {
        // SAFETY: the loader fills both results, and what they point to stays while the object has
        // code on this thread's stack.
        unsafe {
            let (mut info, mut object) =
                (std::mem::zeroed::<libc::Dl_info>(), std::ptr::null_mut());
            if libc::dladdr1(address as *const c_void, &mut info, &mut object, RTLD_DL_LINKMAP) == 0
            {
                return None;
            }
            let symbol = (!info.dli_sname.is_null()).then(|| CStr::from_ptr(info.dli_sname));
            Some(Place { object: object.cast::<LinkMap>().as_ref()?, symbol })
        }
    }
}

impl LinkMap {
    fn path(&self) -> String {
        // SAFETY: the loader keeps a C string there, which is empty for the executable.
        let name = unsafe { CStr::from_ptr(self.name) }.to_string_lossy();
        let path = std::fs::canonicalize(if name.is_empty() { "/proc/self/exe" } else { &name });
        path.map_or_else(|_| name.to_string(), |path| path.to_string_lossy().into_owned())
    }
}
