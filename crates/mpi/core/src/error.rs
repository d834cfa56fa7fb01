//! Failures of MPI operations: the standard's class, and a message that names the cause.

use std::fmt;

/// The standard's error classes, named after `MPI_ERR_*`. Each ABI numbers them its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorClass {
    Buffer,
    Count,
    Type,
    Tag,
    Comm,
    Rank,
    Request,
    Root,
    Group,
    Op,
    Topology,
    Dims,
    Arg,
    Unknown,
    Truncate,
    Other,
    Intern,
    Pending,
    InStatus,
    Access,
    Amode,
    Assert,
    BadFile,
    Base,
    Conversion,
    Disp,
    DupDatarep,
    FileExists,
    FileInUse,
    File,
    InfoKey,
    InfoNokey,
    InfoValue,
    Info,
    Io,
    Keyval,
    Locktype,
    Name,
    NoMem,
    NotSame,
    NoSpace,
    NoSuchFile,
    Port,
    Quota,
    ReadOnly,
    RmaAttach,
    RmaConflict,
    RmaRange,
    RmaShared,
    RmaSync,
    Service,
    Size,
    Spawn,
    UnsupportedDatarep,
    UnsupportedOperation,
    Win,
    RmaFlavor,
    ProcAborted,
    ValueTooLarge,
    Session,
    Errhandler,
    Abi,
    ProcFailed,
    ProcFailedPending,
    Revoked,
}

/// One word wide, so that a `Result` costs nothing on the path that succeeds.
#[derive(Clone, Debug)]
pub struct Error(Box<Cause>);

#[derive(Clone, Debug)]
struct Cause {
    class: ErrorClass,
    message: String,
    callback_code: Option<i32>,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub fn new(class: ErrorClass, message: fmt::Arguments<'_>) -> Error {
        Error(Box::new(Cause { class, message: message.to_string(), callback_code: None }))
    }

    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// Turns what a callback of the user's returned into a result.
    pub fn check_callback(code: i32, callback: &str) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let message = format!("the {callback} returned {code}");
        Err(Error(Box::new(Cause { class: ErrorClass::Other, message, callback_code: Some(code) })))
    }

    /// The code that goes back to the user as it is, if a callback failed.
    pub fn callback_code(&self) -> Option<i32> {
        self.0.callback_code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`]: `error!(Rank, "dest = {dest} is outside the communicator")`.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorClass::$class, format_args!($($message)+))
    };
}
