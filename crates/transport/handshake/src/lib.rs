//! A key exchange, for secrets that must cross a channel that others can read, such as the streams
//! of `srun` or a launcher's PMI store.
//!
//! Each side sends an ephemeral X25519 key (RFC 7748). HKDF (RFC 5869) makes one AES-256-GCM key for
//! each direction. Nobody is authenticated: whoever can alter the channel could start any program
//! through it anyway.

use std::io;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::agreement::{EphemeralPrivateKey, UnparsedPublicKey, X25519, agree_ephemeral};
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::rand::SystemRandom;

/// One side's half of one exchange.
pub struct KeyPair {
    private: EphemeralPrivateKey,
    public: Vec<u8>,
}

impl KeyPair {
    pub fn generate() -> io::Result<KeyPair> {
        let failed = |_| io::Error::other("the kernel gives no random numbers for a key");
        let private =
            EphemeralPrivateKey::generate(&X25519, &SystemRandom::new()).map_err(failed)?;
        let public = private.compute_public_key().map_err(failed)?.as_ref().to_vec();
        Ok(KeyPair { private, public })
    }

    pub fn public(&self) -> &[u8] {
        &self.public
    }

    /// `peer` is the other side's public key. Both sides must name the same `purpose`.
    pub fn agree(self, peer: &[u8], purpose: &str) -> io::Result<Session> {
        let KeyPair { private, public } = self;
        let derive = |shared: &[u8]| {
            let secret = Salt::new(HKDF_SHA256, purpose.as_bytes()).extract(shared);
            let direction = |label: [&[u8]; 2]| {
                let key = UnboundKey::from(secret.expand(&label, &AES_256_GCM).ok()?);
                Some(Direction { key: LessSafeKey::new(key), count: 0 })
            };
            Some(Session { out: direction([&public, peer])?, back: direction([peer, &public])? })
        };
        let session = agree_ephemeral(private, &UnparsedPublicKey::new(&X25519, peer), derive);
        // An echo of our own key would give both directions the same key and nonces.
        let session = session.ok().flatten().filter(|_| peer != public);
        session.ok_or_else(|| io::Error::other("the other side has sent no usable public key"))
    }
}

/// Messages must be opened in the order in which they were sealed.
pub struct Session {
    out: Direction,
    back: Direction,
}

struct Direction {
    key: LessSafeKey,
    count: u64,
}

impl Direction {
    fn next_nonce(&mut self) -> Nonce {
        self.count += 1;
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.count.to_le_bytes());
        Nonce::assume_unique_for_key(nonce)
    }
}

impl Session {
    pub fn seal(&mut self, mut message: Vec<u8>) -> Vec<u8> {
        let nonce = self.out.next_nonce();
        let sealed = self.out.key.seal_in_place_append_tag(nonce, Aad::empty(), &mut message);
        sealed.expect("a message is shorter than 64 GiB");
        message
    }

    pub fn open(&mut self, mut message: Vec<u8>) -> io::Result<Vec<u8>> {
        let nonce = self.back.next_nonce();
        let opened = self.back.key.open_in_place(nonce, Aad::empty(), &mut message);
        let length =
            opened.map_err(|_| io::Error::other("a message was altered on its way"))?.len();
        message.truncate(length);
        Ok(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sessions(purposes: [&str; 2]) -> (Session, Session) {
        let (a, b) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let of_a = a.public().to_vec();
        (a.agree(b.public(), purposes[0]).unwrap(), b.agree(&of_a, purposes[1]).unwrap())
    }

    #[test]
    fn only_the_peer_opens_a_message_and_only_once() {
        let (mut a, mut b) = sessions(["test"; 2]);
        let sealed = a.seal(b"secret".into());
        assert!(!sealed.starts_with(b"secret"));
        assert_ne!(b.seal(b"secret".into()), sealed);
        assert_eq!(b.open(sealed.clone()).unwrap(), b"secret");
        assert!(b.open(sealed.clone()).is_err());
        assert!(a.open(sealed.clone()).is_err());
        assert!(sessions(["test"; 2]).1.open(sealed).is_err());
        let (mut a, mut b) = sessions(["one", "other"]);
        assert!(b.open(a.seal(Vec::new())).is_err());
    }

    #[test]
    fn an_echo_and_a_weak_key_are_refused() {
        let own = KeyPair::generate().unwrap();
        let echo = own.public().to_vec();
        assert!(own.agree(&echo, "test").is_err());
        for weak in [&[0; 32][..], &[9; 31]] {
            assert!(KeyPair::generate().unwrap().agree(weak, "test").is_err());
        }
    }
}
