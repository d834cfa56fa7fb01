//! The backend's socket, at which ranks halt and prompts connect. Each visitor gets a thread.

use std::io::{BufReader, Read};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc;

use pmrt_job::debug::Halt;

use super::{Event, bring, spawn};
use crate::protocol::{self, GREETING, Reply};
use pmrt_daemon::address::own_peer;

pub fn receive_visitors(listener: &UnixListener) {
    for (number, socket) in (0..).zip(listener.incoming().map_while(Result::ok)) {
        if let Some(pid) = own_peer(&socket) {
            let _ = spawn(move || drop(admit(socket, number, pid)));
        }
    }
}

fn admit(mut socket: UnixStream, number: u64, pid: u32) -> std::io::Result<()> {
    let mut greeting = [0; 4];
    socket.read_exact(&mut greeting)?;
    if let Some(halt) = Halt::decode(greeting) {
        bring(Event::Halted(halt, pid, socket));
        return Ok(());
    }
    if greeting != GREETING {
        let why = "its pmrun is another version of pmrt; use the pmrt that is installed with it";
        return protocol::write(&mut socket, &Reply::Refused(why.into()));
    }
    // A prompt that is stopped must not hold the backend up.
    let ((replies, queue), mut writer) = (mpsc::channel::<Reply>(), socket.try_clone()?);
    spawn(move || {
        let _ = queue.iter().try_for_each(|reply| protocol::write(&mut writer, &reply));
        let _ = writer.shutdown(Shutdown::Both);
    })?;
    bring(Event::Visitor { number, pid, replies });
    let mut reader = BufReader::new(socket);
    while let Some(request) = protocol::read(&mut reader) {
        bring(Event::Asked(number, request));
    }
    bring(Event::HungUp(number));
    Ok(())
}
