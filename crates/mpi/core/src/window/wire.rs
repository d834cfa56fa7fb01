//! The messages of windows that share no memory. Numbers are little-endian 64-bit words.

use std::borrow::Cow;
use std::ops::Range;

use pmrt_datatype::{Named, Operator};

use super::Lock;
use super::operation::Action;

/// Names a request in its answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Token(pub usize);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Message<'a> {
    /// A piece that ends at packed byte `end` of its operation. It is answered if it fetches.
    Access {
        token: Token,
        end: usize,
        action: Action,
        runs: Cow<'a, [Range<usize>]>,
        operand: &'a [u8],
    },
    /// Answered after everything that came before it.
    Flush(Token),
    /// Answered when it is granted.
    Lock(Token, Lock),
    Unlock(Token),
    Answer {
        token: Token,
        end: usize,
        data: &'a [u8],
    },
    /// A piece touched this run, which is not attached.
    Refusal(Range<usize>),
}

const WORD: usize = size_of::<u64>();

impl<'a> Message<'a> {
    /// The longest head of a message with this many runs.
    pub const fn head_len(runs: usize) -> usize {
        (8 + 2 * runs) * WORD
    }

    /// The head of the message, and the payload that follows it.
    pub fn encode(&self) -> (Vec<u8>, &'a [u8]) {
        let mut head = Vec::with_capacity(Message::head_len(1));
        let mut put = |words: &[usize]| {
            words.iter().for_each(|&word| head.extend((word as u64).to_le_bytes()));
        };
        let mut payload: &[u8] = &[];
        match *self {
            Message::Access { token, end, action, ref runs, operand } => {
                put(&[0, token.0, end]);
                match action {
                    Action::Write => put(&[0]),
                    Action::Read => put(&[1]),
                    Action::CompareAndSwap => put(&[2]),
                    Action::Combine { operator, named, fetch } => {
                        put(&[3 + usize::from(fetch), operator as usize, named as usize]);
                    }
                }
                put(&[runs.len()]);
                runs.iter().for_each(|run| put(&[run.start, run.len()]));
                payload = operand;
            }
            Message::Flush(token) => put(&[1, token.0]),
            Message::Lock(token, Lock::Shared) => put(&[2, token.0]),
            Message::Lock(token, Lock::Exclusive) => put(&[3, token.0]),
            Message::Unlock(token) => put(&[4, token.0]),
            Message::Answer { token, end, data } => {
                put(&[5, token.0, end]);
                payload = data;
            }
            Message::Refusal(ref run) => put(&[6, run.start, run.len()]),
        }
        (head, payload)
    }

    /// `None` unless the message is well formed, and touches at most `most_bytes`.
    pub fn decode(bytes: &'a [u8], most_bytes: usize) -> Option<Message<'a>> {
        let mut reader = Reader(bytes);
        Some(match reader.word()? {
            0 => {
                let (token, end, action) = (reader.token()?, reader.word()?, reader.action()?);
                let runs: Vec<_> =
                    (0..reader.word()?).map(|_| reader.run()).collect::<Option<_>>()?;
                let len = runs.iter().try_fold(0usize, |len, run| len.checked_add(run.len()))?;
                if len > most_bytes || action.operand_len(len) != reader.0.len() {
                    return None;
                }
                Message::Access { token, end, action, runs: runs.into(), operand: reader.0 }
            }
            1 => Message::Flush(reader.token()?),
            2 => Message::Lock(reader.token()?, Lock::Shared),
            3 => Message::Lock(reader.token()?, Lock::Exclusive),
            4 => Message::Unlock(reader.token()?),
            5 => {
                let (token, end) = (reader.token()?, reader.word()?);
                (reader.0.len() <= end).then_some(Message::Answer { token, end, data: reader.0 })?
            }
            6 => Message::Refusal(reader.run()?),
            _ => return None,
        })
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn word(&mut self) -> Option<usize> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        u64::from_le_bytes(*word).try_into().ok()
    }

    fn token(&mut self) -> Option<Token> {
        self.word().map(Token)
    }

    fn run(&mut self) -> Option<Range<usize>> {
        let start = self.word()?;
        Some(start..start.checked_add(self.word()?)?)
    }

    fn action(&mut self) -> Option<Action> {
        Some(match self.word()? {
            0 => Action::Write,
            1 => Action::Read,
            2 => Action::CompareAndSwap,
            code @ (3 | 4) => Action::Combine {
                operator: *Operator::ALL.get(self.word()?)?,
                named: *Named::ALL.get(self.word()?)?,
                fetch: code == 4,
            },
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples() -> Vec<Message<'static>> {
        let token = Token(7);
        let access = |action, operand| Message::Access {
            token,
            end: 8,
            action,
            runs: vec![64..68, 80..84].into(),
            operand,
        };
        vec![
            access(Action::Write, &[1; 8]),
            access(Action::Read, &[]),
            access(Action::CompareAndSwap, &[2; 16]),
            access(
                Action::Combine { operator: Operator::Bxor, named: Named::Int, fetch: true },
                &[3; 8],
            ),
            Message::Flush(token),
            Message::Lock(token, Lock::Shared),
            Message::Lock(token, Lock::Exclusive),
            Message::Unlock(token),
            Message::Answer { token, end: 4, data: &[4; 4] },
            Message::Refusal(16..32),
        ]
    }

    fn bytes(message: &Message<'_>) -> Vec<u8> {
        let (head, payload) = message.encode();
        [&head, payload].concat()
    }

    #[test]
    fn messages_come_back_as_they_were() {
        for message in samples() {
            assert_eq!(Message::decode(&bytes(&message), 8), Some(message));
        }
    }

    #[test]
    fn a_damaged_message_is_refused_or_read_faithfully() {
        let (mut rng, samples) = (fastrand::Rng::with_seed(2), samples());
        for _ in 0..20_000 {
            let mut damaged = bytes(&samples[rng.usize(..samples.len())]);
            let at = rng.usize(..damaged.len());
            match rng.u8(..3) {
                0 => damaged.truncate(at),
                1 => damaged[at] = rng.u8(..8),
                _ => damaged[at] = rng.u8(..),
            }
            if let Some(message) = Message::decode(&damaged, 64) {
                assert!(damaged.starts_with(&bytes(&message)), "{message:?}");
            }
        }
    }
}
