//! What becomes of a failed call: its error code, and the handler that is told.

use std::io::Write;
use std::sync::atomic::Ordering;

use pmrt_mpi::Error;
use pmrt_runtime::Process;

use crate::abi::{self, Face, Handle, Kind};
use crate::call::{Call, Failure};
use crate::codes;
use crate::objects::errhandler::{Errhandler, FILE_DEFAULT, THROWER};

/// Runs the error handler, and gives what the call returns.
#[cold]
#[inline(never)]
pub fn raise(call: &Call, error: Error) -> i32 {
    let failure = call.take_failure();
    let code = match failure {
        Some(Failure::Return(code)) => return code,
        Some(Failure::Signal(code)) => code,
        // The tool interface has codes of its own, and no handlers.
        None if call.name.starts_with("MPI_T_") => return abi::T_ERR_INVALID.of(call.face) as i32,
        None => codes::record(call, &error),
    };
    let is_users = failure.is_some() || error.callback_code().is_some();
    let (object, errhandler) = responsible(call);
    match call.object::<Errhandler>(errhandler).map(|errhandler| &errhandler.value) {
        Some(Errhandler::Return) => {}
        Some(Errhandler::Throw) => {
            if let (Face::OpenMpi, Some(throw)) = (call.face, THROWER.get()) {
                // SAFETY: the C++ library gave the function for this.
                unsafe { throw(code) }
            }
        }
        Some(Errhandler::User { kind, face, callback, in_fortran }) => {
            let object = if object == errhandler { Handle::null(*kind) } else { object };
            let code = if is_users { code } else { codes::translate(call.face, code, *face) };
            let object = match in_fortran.load(Ordering::Relaxed) {
                true => object.encode_for_fortran(*face),
                false => object.encode(*face),
            };
            let settles = callback.settles() && face.descriptor().handlers_settle;
            // As in MPICH, a handler that writes MPI_SUCCESS over the code has dealt with it.
            if callback.run(*kind, object, code, call.name) == 0 || settles {
                return 0;
            }
        }
        Some(Errhandler::Fatal) | None => {
            let what = match is_users {
                false => abi::class_name(error.class()).into(),
                true => codes::string(call.face, code).unwrap_or("not an error code".into()),
            };
            let class = codes::class(call.face, code).unwrap_or(code).max(1);
            fatal(class, &format!("{}: {error} ({})", call.name, String::from_utf8_lossy(&what)));
        }
    }
    if matches!(failure, Some(Failure::Signal(_))) { 0 } else { code }
}

/// The object that the error is raised on, and its handler.
fn responsible(call: &Call) -> (Handle, Handle) {
    match call.common(call.context()) {
        Some(handler) if handler.kind == Kind::Errhandler => (handler.handle, handler.handle),
        Some(object)
            if matches!(object.kind, Kind::Comm | Kind::File | Kind::Session | Kind::Win) =>
        {
            (object.handle, object.errhandler.get())
        }
        _ if call.context() == Handle::FILE_NULL || call.name.starts_with("MPI_File_") => {
            (Handle::FILE_NULL, FILE_DEFAULT.get())
        }
        // MPI 4 says MPI_COMM_SELF and MPI 3 said MPI_COMM_WORLD: whichever the program has set.
        _ => [Handle::COMM_SELF, Handle::COMM_WORLD]
            .into_iter()
            .filter_map(|comm| Some((comm, call.common(comm)?.errhandler.get())))
            .find(|&(_, errhandler)| errhandler != Handle::ERRORS_ARE_FATAL)
            .unwrap_or((Handle::COMM_SELF, Handle::ERRORS_ARE_FATAL)),
    }
}

/// Says why, in one write, and ends the job.
pub fn fatal(status: i32, message: &str) -> ! {
    let line = format!("pmrt: rank {}: {message}\n", Process::rank_for_messages());
    // With no standard error there is nobody to tell.
    let _ = std::io::stderr().write_all(line.as_bytes());
    Process::abort(status)
}
