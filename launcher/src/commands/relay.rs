//! `pmrt daemon relay`: answers a monitor on another host, which has come in through ssh.
//!
//! It passes on only the questions of a monitor, so a key that is restricted to this command can
//! look at jobs and do nothing else.

use std::io::{self, Read, Write};

use anyhow::Result;
use pmrt_nanos::frame::{Decoder, LONGEST_REQUEST, encode};
use pmrt_sched_protocol::{Reply, Request};

use pmrt_daemon::session;

pub fn serve() -> Result<()> {
    let say = |bytes: &[u8]| io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
    say(pmrt_nanos::GREETING.as_bytes())?;
    let (mut decoder, mut bytes) = (Decoder::new(LONGEST_REQUEST), [0; 1024]);
    loop {
        match io::stdin().read(&mut bytes)? {
            0 => return Ok(()),
            length => decoder.feed(&bytes[..length]),
        }
        while let Some(request) = decoder.take()? {
            let reply = match request {
                Request::Host | Request::Details => session::ask_a_new_one_if_need_be(&request),
                _ => Ok(Reply::Refused("a monitor may only look".into())),
            };
            say(&encode(&reply.unwrap_or_else(|cause| Reply::Refused(format!("{cause:#}")))))?;
        }
    }
}
