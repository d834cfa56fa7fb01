//! Loading libfabric, and keeping the program from noticing.

use crate::sys::{Fabric, FabricAttr, Info, Opaque};
use parking_lot::RwLock;
use pmrt_base::settings;
use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::OnceLock;
use std::time::Duration;
use std::{io, mem, ptr};

const OLDEST: u32 = 1 << 16 | 9;
/// The version of the interface by whose manual this crate is written.
const NEWEST: u32 = 1 << 16 | 17;
/// Some providers' libraries take these over as they load.
const SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT, libc::SIGINT, libc::SIGTERM];

/// What libfabric is told through its environment, unless the user has set the variable.
const PARAMETERS: [(&CStr, &CStr); 2] = [
    // Its own cache of registrations would patch the C library's allocation calls.
    (c"FI_MR_CACHE_MAX_COUNT", c"0"),
    // Over `tcp`, `ofi_rxm` would cut each packet into 16 KiB, with a system call and two copies for each.
    (c"FI_OFI_RXM_ENABLE_PASSTHRU", c"1"),
];

static IS_EXITING: RwLock<bool> = RwLock::new(false);

type Text = *const c_char;

pub(crate) struct Library {
    pub version: u32,
    pub getinfo: unsafe extern "C" fn(u32, Text, Text, u64, *const Info, *mut *mut Info) -> c_int,
    pub dupinfo: unsafe extern "C" fn(*const Info) -> *mut Info,
    pub freeinfo: unsafe extern "C" fn(*mut Info),
    pub fabric: unsafe extern "C" fn(*mut FabricAttr, *mut *mut Fabric, Opaque) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> Text,
}

impl Library {
    pub fn get() -> io::Result<&'static Library> {
        static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
        let loaded = LIBRARY.get_or_init(|| unnoticed(load)).as_ref();
        loaded.map_err(|cause| io::Error::new(io::ErrorKind::NotFound, cause.clone()))
    }

    pub fn interface_version(&self) -> u32 {
        self.version.min(NEWEST)
    }

    /// `status` is what the function `call` has returned.
    pub fn check(&self, call: &str, status: c_int) -> io::Result<()> {
        if status >= 0 {
            return Ok(());
        }
        // SAFETY: it returns a static string for any number.
        let cause = unsafe { text((self.strerror)(-status)) };
        let cause = match -status {
            libc::EMFILE => pmrt_base::limits::named(io::Error::from_raw_os_error(-status)),
            _ => io::Error::other(cause),
        };
        Err(io::Error::other(format!("{call}: {cause}")))
    }
}

pub(crate) fn version_text(version: u32) -> String {
    format!("{}.{}", version >> 16, version & 0xffff)
}

/// # Safety
/// `start` is null or a C string.
pub(crate) unsafe fn text(start: Text) -> String {
    // SAFETY: the caller's promise.
    let text = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

/// Runs `action` so that the threads that it starts take no signal, and the handlers stay as they are.
/// They inherit a name that marks them as the runtime's: one of the program's might yet end a deadlock.
pub(crate) fn unnoticed<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: the structures are plain data, and each is filled before it is put back.
    unsafe {
        let (mut all, mut mask) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::sigdelset(&mut all, libc::SIGSEGV);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut mask);
        let handlers = SIGNALS.map(|signal| {
            let mut handler = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut handler);
            (signal, handler)
        });
        let mut name = [0u8; 16];
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        libc::prctl(libc::PR_SET_NAME, c"pmrt-libfabric".as_ptr());
        let outcome = action();
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        for (signal, handler) in handlers {
            libc::sigaction(signal, &handler, ptr::null_mut());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
        outcome
    }
}

/// For a thread that would otherwise be inside libfabric while `exit` runs that library's destructor.
pub fn unless_exiting<T>(action: impl FnOnce() -> T) -> Option<T> {
    let is_exiting = IS_EXITING.read();
    (!*is_exiting).then(action)
}

extern "C" fn note_exit() {
    // In a forked child the lock may be held by a thread that is not there.
    if let Some(mut is_exiting) = IS_EXITING.try_write_for(Duration::from_millis(100)) {
        *is_exiting = true;
    }
}

fn load() -> Result<Library, String> {
    let name = settings::OFI_LIBRARY.text();
    let path = CString::new(name.clone()).map_err(|cause| cause.to_string())?;
    // SAFETY: the strings outlive the calls, and each symbol has the type of its field.
    unsafe {
        for (name, value) in PARAMETERS {
            libc::setenv(name.as_ptr(), value.as_ptr(), 0);
        }
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        if handle.is_null() {
            let cause = text(libc::dlerror());
            return Err(format!(
                "cannot load libfabric: {cause}; PMRT_OFI_LIBRARY says where it is"
            ));
        }
        libc::atexit(note_exit);
        let version = symbol::<unsafe extern "C" fn() -> u32>(handle, c"fi_version")?();
        if version < OLDEST {
            let [version, oldest] = [version, OLDEST].map(version_text);
            return Err(format!("{name} is libfabric {version}, and {oldest} or later is needed"));
        }
        Ok(Library {
            version,
            getinfo: symbol(handle, c"fi_getinfo")?,
            dupinfo: symbol(handle, c"fi_dupinfo")?,
            freeinfo: symbol(handle, c"fi_freeinfo")?,
            fabric: symbol(handle, c"fi_fabric")?,
            strerror: symbol(handle, c"fi_strerror")?,
        })
    }
}

/// # Safety
/// `F` is the type of the function, and `library` is open.
unsafe fn symbol<F>(library: Opaque, name: &CStr) -> Result<F, String> {
    // SAFETY: the caller's promise.
    let address = unsafe { libc::dlsym(library, name.as_ptr()) };
    if address.is_null() {
        return Err(format!(
            "{} is not libfabric: it lacks {name:?}",
            settings::OFI_LIBRARY.text()
        ));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { mem::transmute_copy(&address) })
}
