//! What an info handle stands for, and what `MPI_INFO_ENV` holds.

use std::env;
use std::os::unix::ffi::OsStringExt;

use parking_lot::Mutex;
use pmrt_mpi::Result;
use pmrt_mpi::info::{Info, MAX_VALUE_LEN};

use super::{Object, Payload};
use crate::abi::Kind;
use crate::args::{Arg, FromArg, Out};
use crate::system;

pub type InfoObject = Object<Mutex<Info>>;

// SAFETY: the only payload of its kind.
unsafe impl Payload for Mutex<Info> {
    const KIND: Kind = Kind::Info;
}

/// The hints as they are now, since MPI reads them before the call returns.
impl FromArg<'_> for Info {
    fn from_arg(arg: Arg<'_>) -> Result<Info> {
        let object: Option<&InfoObject> = arg.get()?;
        Ok(object.map(|object| object.value.lock().clone()).unwrap_or_default())
    }
}

impl Out<'_> {
    /// Gives the user a new info object, without the keys that the caller's ABI has no room for.
    pub fn create_info(self, mut info: Info) -> Result<()> {
        let keys = info.entries().map(|(key, _)| key);
        let too_long = keys.filter(|key| key.len() > self.face().descriptor().longest_info_key);
        for key in too_long.map(Vec::from).collect::<Vec<_>>() {
            info.delete(&key)?;
        }
        self.create(Mutex::new(info))
    }
}

/// What communicators, windows, files and sessions report: pmrt knows no device memory.
pub fn memory_kinds() -> Info {
    Info::new().with("mpi_memory_alloc_kinds", "mpi,system")
}

pub fn environment() -> Info {
    environment_of(env::args_os().map(OsStringExt::into_vec).collect())
}

/// How this process was started, given its command line.
pub fn environment_of(arguments: Vec<Vec<u8>>) -> Info {
    let directory = env::current_dir().unwrap_or_default().into_os_string().into_vec();
    let entries = [
        ("command", arguments.first().cloned().unwrap_or_default()),
        ("argv", arguments.get(1..).unwrap_or_default().join(&b' ')),
        ("maxprocs", env::var("PMI_SIZE").unwrap_or_else(|_| "1".into()).into_bytes()),
        ("host", system::host_name()),
        ("arch", env::consts::ARCH.into()),
        ("wdir", directory),
    ];
    let mut info = Info::new();
    for (key, value) in entries.iter().filter(|(_, value)| !value.is_empty()) {
        let value = &value[..value.len().min(MAX_VALUE_LEN)];
        info.set(key.as_bytes(), value).expect("both are within the limits");
    }
    info
}
