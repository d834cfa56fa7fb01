//! Error codes: their classes and their strings.
//!
//! The code of a failed call is its class, with a serial number above it that finds its message
//! among the recent ones. In Open MPI's ABI it is the bare class, which finds the latest message of
//! that class. Codes that users add lie above `MPI_ERR_LASTCODE`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicI32, Ordering};

use parking_lot::Mutex;
use pmrt_mpi::{Error, ErrorClass, Result, error};

use crate::abi::{self, Face};
use crate::call::Call;

const CLASS_BITS: u32 = 7;
/// With the class they stay above the standard ABI's `MPI_T_ERR_` codes and below its last code.
const SERIALS: Range<i32> = 8..127;

/// What `MPI_LASTUSEDCODE` points to, for each face.
pub static LAST_USED: [AtomicI32; Face::ALL.len()] = [
    AtomicI32::new(abi::ERR_LASTCODE.of(Face::Mpich) as i32),
    AtomicI32::new(abi::ERR_LASTCODE.of(Face::Standard) as i32),
    AtomicI32::new(abi::ERR_LASTCODE.of(Face::OpenMpi) as i32),
];

struct Added {
    class: i32,
    string: Option<Vec<u8>>,
}

struct Codes {
    /// By serial number.
    recent: BTreeMap<i32, (ErrorClass, String)>,
    next_serial: i32,
    /// By class, where that is all of the code.
    latest: BTreeMap<i32, String>,
    added: BTreeMap<i32, Added>,
}

static CODES: Mutex<Codes> = Mutex::new(Codes {
    recent: BTreeMap::new(),
    next_serial: SERIALS.start,
    latest: BTreeMap::new(),
    added: BTreeMap::new(),
});

fn value(class: ErrorClass, face: Face) -> i32 {
    abi::class_value(class).of(face) as i32
}

/// The class and the serial number of a code of our own.
fn parse(face: Face, code: i32) -> Option<(ErrorClass, i32)> {
    let (serial, number) = match face.descriptor().codes_are_classes {
        true => (0, code),
        false => (code >> CLASS_BITS, code & ((1 << CLASS_BITS) - 1)),
    };
    let class = abi::CLASSES.iter().find(|&&class| value(class, face) == number)?;
    (serial == 0 || SERIALS.contains(&serial)).then_some((*class, serial))
}

fn is_plain_code(face: Face, code: i32) -> bool {
    PLAIN_CODES.iter().any(|(constant, _)| constant.of(face) == i64::from(code))
}

/// The code for a failure of this call.
pub fn record(call: &Call, error: &Error) -> i32 {
    if let Some(code) = error.callback_code() {
        return code;
    }
    let class = value(error.class(), call.face);
    // Programs compare with these two directly, as the standard lets them.
    if matches!(error.class(), ErrorClass::InStatus | ErrorClass::Pending) {
        return class;
    }
    let (mut codes, message) = (CODES.lock(), format!("{}: {error}", call.name));
    if call.face.descriptor().codes_are_classes {
        codes.latest.insert(class, message);
        return class;
    }
    let serial = codes.next_serial;
    codes.next_serial = if SERIALS.contains(&(serial + 1)) { serial + 1 } else { SERIALS.start };
    codes.recent.insert(serial, (error.class(), message));
    serial << CLASS_BITS | class
}

pub fn translate(from: Face, code: i32, to: Face) -> i32 {
    match parse(from, code) {
        Some((class, _)) if to.descriptor().codes_are_classes => value(class, to),
        Some((class, serial)) => serial << CLASS_BITS | value(class, to),
        None => code,
    }
}

pub fn class(face: Face, code: i32) -> Option<i32> {
    let own_class =
        code == 0 || is_plain_code(face, code) || abi::ERR_LASTCODE.of(face) == i64::from(code);
    match parse(face, code) {
        _ if own_class => Some(code),
        Some((class, _)) => Some(value(class, face)),
        None => CODES.lock().added.get(&code).map(|added| added.class),
    }
}

pub fn string(face: Face, code: i32) -> Option<Vec<u8>> {
    let codes = CODES.lock();
    if let Some((_, meaning)) =
        PLAIN_CODES.iter().find(|(constant, _)| constant.of(face) == i64::from(code))
    {
        return Some((*meaning).into());
    }
    let Some((class, serial)) = parse(face, code) else {
        return match code {
            0 => Some("MPI_SUCCESS: no error".into()),
            _ if abi::ERR_LASTCODE.of(face) == i64::from(code) => Some("MPI_ERR_LASTCODE".into()),
            _ => codes.added.get(&code).map(|added| added.string.clone().unwrap_or_default()),
        };
    };
    let message = match codes.recent.get(&serial) {
        _ if face.descriptor().codes_are_classes => codes.latest.get(&code),
        recent => recent.filter(|(recent, _)| *recent == class).map(|(_, message)| message),
    };
    let message = message.map_or(meaning(class), String::as_str);
    Some(format!("{}: {message}", abi::class_name(class)).into())
}

/// The codes that are added through this face. Those of the others are valid in it too.
fn added_range(face: Face) -> Range<i32> {
    let first = |face: Face| face.descriptor().first_added_code;
    let next = Face::ALL.into_iter().map(first).filter(|&other| other > first(face)).min();
    first(face)..next.unwrap_or(i32::MAX)
}

/// Adds a code of a class, or a class of its own.
pub fn add(face: Face, class: Option<i32>) -> i32 {
    let (mut codes, range) = (CODES.lock(), added_range(face));
    let code =
        codes.added.range(range.clone()).next_back().map_or(range.start, |(last, _)| last + 1);
    codes.added.insert(code, Added { class: class.unwrap_or(code), string: None });
    codes.publish_last_class();
    code
}

pub fn set_string(code: i32, string: Option<&[u8]>) -> Result<()> {
    let mut codes = CODES.lock();
    let added = codes.find(code)?;
    if string.is_none() && added.string.is_none() {
        return Err(error!(Arg, "the error code {code} has no string"));
    }
    added.string = string.map(Vec::from);
    Ok(())
}

pub fn remove(code: i32, is_class: bool) -> Result<()> {
    let mut codes = CODES.lock();
    let added = codes.find(code)?;
    let problem = if is_class != (added.class == code) {
        if is_class { "is not a class" } else { "is a class" }
    } else if added.string.is_some() {
        "still has a string"
    } else if codes.added.iter().any(|(&other, added)| added.class == code && other != code) {
        "still has codes"
    } else {
        codes.added.remove(&code);
        codes.publish_last_class();
        return Ok(());
    };
    Err(error!(Arg, "the error code {code} {problem}"))
}

impl Codes {
    fn find(&mut self, code: i32) -> Result<&mut Added> {
        self.added.get_mut(&code).ok_or_else(|| error!(Arg, "{code} is not an added error code"))
    }

    fn publish_last_class(&self) {
        for face in Face::ALL {
            let mut own = self.added.range(added_range(face));
            let last = own.rfind(|&(&code, added)| added.class == code);
            let last = last.map_or(abi::ERR_LASTCODE.of(face) as i32, |(&code, _)| code);
            LAST_USED[face as usize].store(last, Ordering::Relaxed);
        }
    }
}

/// Codes that are their own class, and come with no message.
const PLAIN_CODES: &[(abi::Constant, &str)] = &[
    (abi::T_ERR_CANNOT_INIT, "the tool interface cannot be initialized"),
    (abi::T_ERR_NOT_ACCESSIBLE, "that is not accessible now"),
    (abi::T_ERR_NOT_INITIALIZED, "the tool interface is not initialized"),
    (abi::T_ERR_NOT_SUPPORTED, "the tool interface does not support that"),
    (abi::T_ERR_MEMORY, "the tool interface is out of memory"),
    (abi::T_ERR_INVALID, "invalid use of the tool interface"),
    (abi::T_ERR_INVALID_INDEX, "invalid index"),
    (abi::T_ERR_INVALID_ITEM, "invalid item of an enumeration"),
    (abi::T_ERR_INVALID_SESSION, "invalid session of performance variables"),
    (abi::T_ERR_INVALID_HANDLE, "invalid handle of the tool interface"),
    (abi::T_ERR_INVALID_NAME, "nothing has that name"),
    (abi::T_ERR_OUT_OF_HANDLES, "the tool interface is out of handles"),
    (abi::T_ERR_OUT_OF_SESSIONS, "the tool interface is out of sessions"),
    (abi::T_ERR_CVAR_SET_NOT_NOW, "the control variable cannot be set now"),
    (abi::T_ERR_CVAR_SET_NEVER, "the control variable cannot be set"),
    (abi::T_ERR_PVAR_NO_WRITE, "the performance variable cannot be written"),
    (abi::T_ERR_PVAR_NO_STARTSTOP, "the performance variable cannot be started or stopped"),
    (abi::T_ERR_PVAR_NO_ATOMIC, "the performance variable cannot be read and reset at once"),
];

fn meaning(class: ErrorClass) -> &'static str {
    use ErrorClass::*;
    match class {
        Abi => "the ABI is used wrongly",
        ProcFailed => "a process has failed",
        ProcFailedPending => "a process that could have matched has failed",
        Revoked => "the communicator is revoked",
        Access => "permission denied",
        Amode => "invalid access mode",
        Arg => "invalid argument",
        Assert => "invalid assertion",
        BadFile => "invalid file name",
        Base => "invalid base address",
        Buffer => "invalid buffer",
        Comm => "invalid communicator",
        Conversion => "a conversion function failed",
        Count => "invalid count",
        Dims => "invalid dimensions",
        Disp => "invalid displacement",
        DupDatarep => "the data representation is registered already",
        Errhandler => "invalid error handler",
        File => "invalid file handle",
        FileExists => "the file exists",
        FileInUse => "the file is in use",
        Group => "invalid group",
        InStatus => "the errors are in the statuses",
        Info => "invalid info object",
        InfoKey => "invalid info key",
        InfoNokey => "the info key is not set",
        InfoValue => "invalid info value",
        Intern => "internal error",
        Io => "input or output failed",
        Keyval => "invalid attribute key",
        Locktype => "invalid lock type",
        Name => "the service name is not published",
        NoMem => "out of memory",
        NoSpace => "no space is left",
        NoSuchFile => "no such file",
        NotSame => "the ranks gave different arguments",
        Op => "invalid reduction operator",
        Other => "an error of no other class",
        Pending => "the request is still pending",
        Port => "invalid port name",
        ProcAborted => "a peer has aborted",
        Quota => "the quota is exceeded",
        Rank => "invalid rank",
        ReadOnly => "the file or its file system is read-only",
        Request => "invalid request",
        RmaAttach => "the memory cannot be attached",
        RmaConflict => "accesses to a window conflict",
        RmaFlavor => "the window is of the wrong flavor",
        RmaRange => "the access lies outside the window",
        RmaShared => "the memory cannot be shared",
        RmaSync => "wrong synchronization of a window",
        Root => "invalid root",
        Service => "invalid service name",
        Session => "invalid session",
        Size => "invalid size",
        Spawn => "processes could not be started",
        Tag => "invalid tag",
        Topology => "invalid topology",
        Truncate => "the message is longer than the buffer",
        Type => "invalid datatype",
        Unknown => "unknown error",
        UnsupportedDatarep => "unsupported data representation",
        UnsupportedOperation => "unsupported operation",
        ValueTooLarge => "a value does not fit its argument",
        Win => "invalid window",
    }
}
