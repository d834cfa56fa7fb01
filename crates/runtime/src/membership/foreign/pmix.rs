//! A launcher that speaks PMIx, such as `srun --mpi=pmix` or Open MPI's `mpirun`.
//!
//! libpmix is loaded when it is needed. The types and numbers here are those of the PMIx standard's
//! ABI, which versions 2 to 6 of the library share.

use super::Launcher;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::{fs, io, ptr};

const LIBRARY: &str = "libpmix.so.2";
const ANY_RANK: u32 = u32::MAX - 1;
const GLOBAL_SCOPE: u8 = 3;
const BOOL: u16 = 1;
const UINT32: u16 = 14;
const BYTE_OBJECT: u16 = 27;

#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [c_char; 256],
    rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    bytes: Bytes,
    widest: [usize; 3],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Bytes {
    start: *const u8,
    length: usize,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    fn set(name: &str) -> Info {
        let (mut key, mut data) = ([0; 512], Data { widest: [0; 3] });
        key[..name.len()].copy_from_slice(name.as_bytes());
        data.flag = true;
        Info { key, flags: 0, value: Value { kind: BOOL, data } }
    }
}

struct Functions {
    init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(
        *const Process,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

pub struct Pmix {
    call: Functions,
    own: Process,
}

impl Pmix {
    /// Also returns our rank and the job's size.
    pub fn open() -> io::Result<(Pmix, usize, usize)> {
        let mut pmix = Pmix { call: load()?, own: Process { namespace: [0; 256], rank: 0 } };
        // SAFETY: it fills in the process, and takes no directives.
        let status = unsafe { (pmix.call.init)(&mut pmix.own, ptr::null(), 0) };
        pmix.check("PMIx_Init", status)?;
        let (rank, size) = (pmix.own.rank, pmix.number(ANY_RANK, c"pmix.job.size")?);
        Ok((pmix, rank as usize, size as usize))
    }

    fn number(&self, rank: u32, key: &CStr) -> io::Result<u32> {
        // SAFETY: `read` has checked the value's type.
        self.read(rank, key, UINT32, |data| unsafe { data.number })
    }

    /// `take` gets the data of a value of this `kind`, and must free what that points to.
    fn read<T>(
        &self,
        rank: u32,
        key: &CStr,
        kind: u16,
        take: impl FnOnce(&Data) -> T,
    ) -> io::Result<T> {
        let (owner, mut value) = (Process { rank, ..self.own }, ptr::null_mut());
        // SAFETY: the pointers are valid for the call, which allocates the value with malloc.
        let status = unsafe { (self.call.get)(&owner, key.as_ptr(), ptr::null(), 0, &mut value) };
        self.check(&format!("PMIx_Get of {key:?}"), status)?;
        // SAFETY: the value is ours, and is not used after it is freed.
        let taken = unsafe {
            let taken =
                value.as_ref().filter(|value| value.kind == kind).map(|value| take(&value.data));
            libc::free(value.cast());
            taken
        };
        taken.ok_or_else(|| io::Error::other(format!("the value of {key:?} has another type")))
    }

    fn check(&self, call: &str, status: c_int) -> io::Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a static string for any number.
        let cause = unsafe { CStr::from_ptr((self.call.error_string)(status)) };
        Err(io::Error::other(format!("{call}: {}", cause.to_string_lossy())))
    }
}

impl Launcher for Pmix {
    fn program(&mut self) -> io::Result<Option<u32>> {
        Ok(self.number(self.own.rank, c"pmix.appnum").ok())
    }

    fn put(&mut self, key: &str, bytes: &[u8]) -> io::Result<()> {
        let (key, mut data) = (CString::new(key)?, Data { widest: [0; 3] });
        data.bytes = Bytes { start: bytes.as_ptr(), length: bytes.len() };
        // SAFETY: the library copies the key and the bytes.
        let status = unsafe {
            (self.call.put)(GLOBAL_SCOPE, key.as_ptr(), &Value { kind: BYTE_OBJECT, data })
        };
        self.check("PMIx_Put", status)
    }

    fn get(&mut self, owner: usize, key: &str) -> io::Result<Vec<u8>> {
        // SAFETY: `read` has checked the value's type. Its bytes came from malloc, and are ours.
        self.read(owner as u32, &CString::new(key)?, BYTE_OBJECT, |data| unsafe {
            let Bytes { start, length } = data.bytes;
            let copy =
                ptr::slice_from_raw_parts(start, length).as_ref().unwrap_or_default().to_vec();
            libc::free(start.cast_mut().cast());
            copy
        })
    }

    fn barrier(&mut self) -> io::Result<()> {
        // Under Slurm, a fence that collects nothing new from a host fails.
        self.put("pmrt-fence", &[0])?;
        // SAFETY: it takes no argument.
        self.check("PMIx_Commit", unsafe { (self.call.commit)() })?;
        let (all, collect) = (Process { rank: ANY_RANK, ..self.own }, Info::set("pmix.collect"));
        // SAFETY: each pointer leads to one element.
        self.check("PMIx_Fence", unsafe { (self.call.fence)(&all, 1, &collect, 1) })
    }

    fn finalize(&mut self) {
        // SAFETY: it takes no directives.
        unsafe { (self.call.finalize)(ptr::null(), 0) };
    }

    fn abort(&mut self, code: i32) {
        // SAFETY: no list of processes stands for the whole job.
        unsafe { (self.call.abort)(code, c"a rank has aborted the job".as_ptr(), ptr::null(), 0) };
    }
}

fn load() -> io::Result<Functions> {
    let open = |name: String| {
        let name = CString::new(name).ok()?;
        // SAFETY: the name is a C string. The library stays loaded, since it runs a thread.
        Some(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) })
            .filter(|handle| !handle.is_null())
    };
    let library = launchers_library().and_then(open).or_else(|| open(LIBRARY.into()));
    let library = library.ok_or_else(|| {
        // SAFETY: dlopen has just failed on this thread, so there is a message.
        let cause = unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy();
        io::Error::other(format!(
            "{LIBRARY} is needed ({cause}); install it, or start the program with pmrun or srun --mpi=pmi2"
        ))
    })?;
    // SAFETY: each field has the type that the standard gives its function.
    unsafe {
        Ok(Functions {
            init: function(library, c"PMIx_Init")?,
            finalize: function(library, c"PMIx_Finalize")?,
            abort: function(library, c"PMIx_Abort")?,
            put: function(library, c"PMIx_Put")?,
            commit: function(library, c"PMIx_Commit")?,
            fence: function(library, c"PMIx_Fence")?,
            get: function(library, c"PMIx_Get")?,
            error_string: function(library, c"PMIx_Error_string")?,
        })
    }
}

/// # Safety
/// `library` came from dlopen, and `F` is the type of a pointer to its function `name`.
unsafe fn function<F>(library: *mut c_void, name: &CStr) -> io::Result<F> {
    // SAFETY: the caller vouches for the handle and the type, and the address is not null.
    unsafe {
        match libc::dlsym(library, name.as_ptr()) {
            address if address.is_null() => {
                Err(io::Error::other(format!("{LIBRARY} has no {name:?}")))
            }
            address => Ok(std::mem::transmute_copy(&address)),
        }
    }
}

/// The copy that the nearest ancestor has loaded. Open MPI often brings its own, outside the loader's
/// path.
fn launchers_library() -> Option<String> {
    let parent = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent).find_map(|pid| {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
        let line = maps.lines().find(|line| line.contains(&format!("/{LIBRARY}")))?;
        Some(line[line.find('/')?..].to_owned())
    })
}
