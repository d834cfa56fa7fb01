//! The three forms of a collective, which share one body.

use pmrt_mpi::Result;
use pmrt_mpi::info::Info;

use super::{Out, shape};
use crate::abi::{Kind, Word};
use crate::call::Call;

#[derive(Clone, Copy)]
pub enum Form<'c> {
    /// With the address to which it returns.
    Blocking(usize),
    /// With where the request goes.
    Nonblocking(Out<'c>),
    Persistent(Out<'c>),
}

impl<'c> Form<'c> {
    pub const BLOCKING: Word = 0;
    pub const NONBLOCKING: Word = 1;
    pub const PERSISTENT: Word = 2;

    /// No hint changes a collective, so `info` is only checked.
    #[inline(always)]
    pub fn new(call: &'c Call, form: Word, info: Word, request: Word) -> Result<Self> {
        let request = call.arg::<shape::Output>("request", Kind::Request, request);
        match form {
            Form::BLOCKING => Ok(Form::Blocking(call.site)),
            Form::NONBLOCKING => request.get().map(Form::Nonblocking),
            _ => {
                call.arg::<shape::Value>("info", Kind::Info, info).get::<Info>()?;
                request.get().map(Form::Persistent)
            }
        }
    }
}
