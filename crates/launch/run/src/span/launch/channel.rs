//! The launch channel: lines on the standard streams of a launch agent.
//!
//! Each side sends a greeting and a public key. Every later line is sealed JSON, in hexadecimal, since
//! `srun` and its kin carry their streams in the clear. This module does no I/O.

use anyhow::{Context, Result, ensure};
use pmrt_handshake::{KeyPair, Session};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Changes with any message between hosts. The greeting keeps its form in every version.
const PROTOCOL: u32 = 3;
const GREETING: &str = "pmrt-launch ";
const FOREIGN: &str = "the launch channel carries something that is not pmrt's";

/// A channel whose other end has yet to be heard.
pub struct Opening {
    keys: Option<KeyPair>,
    has_greeted: bool,
}

impl Opening {
    /// Also returns the lines to send.
    pub fn new() -> Result<(Opening, Vec<u8>)> {
        let keys = KeyPair::generate()?;
        let lines = [format!("{GREETING}{}\n", version()).into_bytes(), to_line(keys.public())];
        Ok((Opening { keys: Some(keys), has_greeted: false }, lines.concat()))
    }

    /// Skips the noise of login scripts. Another version's greeting is an error.
    pub fn hear(&mut self, line: &[u8]) -> Result<Option<Channel>> {
        if let Some(keys) = self.keys.take_if(|_| self.has_greeted) {
            return Ok(Some(Channel(keys.agree(&from_line(line)?, "pmrt launch channel")?)));
        }
        if let Some((_, theirs)) = String::from_utf8_lossy(line).split_once(GREETING) {
            let (theirs, ours) = (theirs.trim(), version());
            ensure!(
                theirs == ours,
                "it has version {} of pmrt, and not {ours}",
                theirs.escape_debug()
            );
            self.has_greeted = true;
        }
        Ok(None)
    }
}

pub struct Channel(Session);

impl Channel {
    pub fn encode(&mut self, message: &impl Serialize) -> Vec<u8> {
        let json = serde_json::to_vec(message).expect("these messages hold no maps and no paths");
        to_line(&self.0.seal(json))
    }

    pub fn decode<T: DeserializeOwned>(&mut self, line: &[u8]) -> Result<T> {
        serde_json::from_slice(&self.0.open(from_line(line)?).context(FOREIGN)?).context(FOREIGN)
    }
}

fn version() -> String {
    format!("{} (protocol {PROTOCOL})", pmrt_system::VERSION)
}

fn to_line(bytes: &[u8]) -> Vec<u8> {
    (hex::encode(bytes) + "\n").into_bytes()
}

fn from_line(line: &[u8]) -> Result<Vec<u8>> {
    hex::decode(line.trim_ascii()).ok().context(FOREIGN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_is_skipped_and_another_version_is_named() {
        let ((mut here, ours), (mut there, theirs)) =
            (Opening::new().unwrap(), Opening::new().unwrap());
        let open = |opening: &mut Opening, text: &[u8]| {
            text.split(|&byte| byte == b'\n').find_map(|line| opening.hear(line).unwrap()).unwrap()
        };
        let mut here = open(&mut here, &[b"Welcome to \xff\nno newline", &theirs[..]].concat());
        assert_eq!(open(&mut there, &ours).decode::<u8>(&here.encode(&7)).unwrap(), 7);

        let refusal = Opening::new().unwrap().0.hear(b"pmrt-launch 9.0.0 (protocol 7)\r\n");
        let refusal = refusal.err().unwrap().to_string();
        assert!(refusal.contains("9.0.0 (protocol 7)") && refusal.contains(pmrt_system::VERSION));
    }
}
