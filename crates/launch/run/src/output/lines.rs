//! Merges many streams of bytes into one without mixing their lines. It owns no descriptor and no clock.
//!
//! Whole lines pass at once. The start of a line is held back briefly and then shown, since it may be a prompt;
//! from then on its stream has the floor, and the others wait, for a bounded time, until the line is finished.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::pattern::{Origin, Pattern};

/// How long the start of a line waits for its end.
const PROMPT_DELAY: Duration = Duration::from_millis(30);
/// The same, where the line was evidently cut by a full stdio buffer.
const CUT_LINE_DELAY: Duration = Duration::from_secs(10);
const STDIO_BUFFER: usize = 4096;
/// How long other streams wait for the one that has the floor.
const PATIENCE: Duration = Duration::from_secs(1);
/// A longer start of a line is shown at once.
const LONGEST_HELD_LINE: usize = 1 << 16;
/// A stream with more than this waiting takes the floor by force.
const LONGEST_BACKLOG: usize = 16 << 20;

#[derive(Default)]
pub struct Merger {
    streams: Vec<Stream>,
    /// The streams that hold bytes.
    holding: BTreeSet<usize>,
    floor: Option<Floor>,
    /// The merged bytes, for the caller to take.
    pub merged: Vec<u8>,
}

#[derive(Default)]
struct Stream {
    label: Pattern,
    origin: Origin,
    held: Vec<u8>,
    /// When the held bytes are to be shown, finished or not.
    due: Option<Instant>,
    closed: bool,
}

/// The last thing shown is an unfinished line.
struct Floor {
    stream: usize,
    last_shown: Instant,
    /// Binary data gets no newline of ours when it is interrupted.
    is_text: bool,
}

impl Merger {
    /// Adds a stream whose lines start with `label`, and returns its number.
    pub fn add(&mut self, label: Pattern, origin: Origin) -> usize {
        self.streams.push(Stream { label, origin, ..Stream::default() });
        self.streams.len() - 1
    }

    pub fn push(&mut self, number: usize, bytes: &[u8], now: Instant) {
        let stream = &mut self.streams[number];
        stream.held.extend_from_slice(bytes);
        let has_newline = bytes.contains(&b'\n');
        stream.due.get_or_insert(now + PROMPT_DELAY);
        if has_newline {
            stream.due = Some(stream.due.map_or(now, |due| due.min(now)));
        }
        self.holding.insert(number);
        let cut = has_newline && bytes.len().is_multiple_of(STDIO_BUFFER);
        self.show(number, now, if cut { CUT_LINE_DELAY } else { PROMPT_DELAY });
    }

    pub fn close(&mut self, number: usize, now: Instant) {
        let stream = &mut self.streams[number];
        stream.closed = true;
        stream.due = stream.due.map(|due| due.min(now));
    }

    /// Shows everything held, and then `text`, on lines of its own.
    pub fn interject(&mut self, text: &str, now: Instant) {
        for number in
            self.floor.as_ref().map(|floor| floor.stream).into_iter().chain(self.holding.clone())
        {
            self.emit(number, self.streams[number].held.len(), now);
            self.streams[number].due = None;
        }
        self.holding.clear();
        if !text.is_empty() {
            self.break_line();
            self.merged.extend_from_slice(text.as_bytes());
        }
    }

    /// Shows what has become due, and returns when to call again.
    pub fn advance(&mut self, now: Instant) -> Option<Instant> {
        for number in self.holding.clone() {
            self.show(number, now, PROMPT_DELAY);
        }
        let turn = |&number: &usize| {
            Some(self.streams[number].due?.max(self.floor_free(number).unwrap_or(now)))
        };
        self.holding.iter().filter_map(turn).min()
    }

    /// When stream `number` may interrupt another's line; `None` if there is nothing to wait for.
    fn floor_free(&self, number: usize) -> Option<Instant> {
        let floor = self
            .floor
            .as_ref()
            .filter(|floor| floor.stream != number && !self.streams[floor.stream].closed)?;
        let stream = &self.streams[number];
        (stream.held.len() <= LONGEST_BACKLOG)
            .then_some(floor.last_shown.min(stream.due?) + PATIENCE)
    }

    /// Shows what stream `number` may show now. A line that is left unfinished becomes due after `delay`.
    fn show(&mut self, number: usize, now: Instant, delay: Duration) {
        if self.floor_free(number).is_some_and(|free| free > now) {
            return;
        }
        let stream = &self.streams[number];
        let has_floor = self.floor.as_ref().is_some_and(|floor| floor.stream == number);
        let length = match stream.held.iter().rposition(|&byte| byte == b'\n') {
            _ if stream.closed => stream.held.len(),
            Some(newline) => newline + 1,
            None if has_floor
                || stream.held.len() > LONGEST_HELD_LINE
                || stream.due <= Some(now) =>
            {
                stream.held.len()
            }
            None => return,
        };
        self.emit(number, length, now);
        let stream = &mut self.streams[number];
        stream.due = (!stream.held.is_empty()).then_some(now + delay);
        if stream.held.is_empty() {
            self.holding.remove(&number);
        }
    }

    fn emit(&mut self, number: usize, length: usize, now: Instant) {
        if length == 0 {
            return;
        }
        let continued = self.floor.take_if(|floor| floor.stream == number);
        self.break_line();
        let Stream { label, origin, held, .. } = &mut self.streams[number];
        let bytes = &held[..length];
        if label.is_empty() {
            self.merged.extend_from_slice(bytes);
        } else {
            for (nth, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
                if nth > 0 || continued.is_none() {
                    label.write(origin, &mut self.merged);
                }
                self.merged.extend_from_slice(line);
            }
        }
        if !bytes.ends_with(b"\n") {
            let is_text = !label.is_empty()
                || (continued.is_none_or(|floor| floor.is_text) && is_text(bytes));
            self.floor = Some(Floor { stream: number, last_shown: now, is_text });
        }
        held.drain(..length);
    }

    fn break_line(&mut self) {
        if self.floor.take().is_some_and(|floor| floor.is_text) {
            self.merged.push(b'\n');
        }
    }
}

/// A character that is cut off at the end still counts as text.
fn is_text(bytes: &[u8]) -> bool {
    !bytes.contains(&0)
        && str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_streams() -> (Merger, Instant) {
        let mut merger = Merger::default();
        merger.add(Pattern::default(), Origin::default());
        merger.add(Pattern::default(), Origin::default());
        (merger, Instant::now())
    }

    #[test]
    fn a_prompt_is_shown_and_others_wait_for_its_line() {
        let (mut merger, start) = two_streams();
        merger.push(0, b"name? ", start);
        assert_eq!(merger.advance(start), Some(start + PROMPT_DELAY));
        assert_eq!(merger.merged, b"");
        let shown = start + PROMPT_DELAY;
        assert_eq!(merger.advance(shown), None);
        merger.push(1, b"other\n", shown);
        assert_eq!(merger.advance(shown), Some(shown + PATIENCE));
        merger.push(0, b"ok\n", shown);
        merger.advance(shown);
        assert_eq!(merger.merged, b"name? ok\nother\n");
    }

    #[test]
    fn an_endless_line_cannot_starve_the_others() {
        let (mut merger, start) = two_streams();
        merger.push(0, b".", start);
        let mut now = start + PROMPT_DELAY;
        merger.advance(now);
        merger.push(1, b"other\n", now);
        for _ in 0..2 {
            now += PATIENCE / 2;
            merger.push(0, b".", now);
            merger.advance(now);
        }
        assert_eq!(merger.merged, b"...\nother\n");
    }

    #[test]
    fn a_last_line_without_newline_is_set_apart_unless_it_is_binary() {
        for (last, expected) in [(&b"end"[..], &b"end\nnext\n"[..]), (b"\0\x01", b"\0\x01next\n")] {
            let (mut merger, now) = two_streams();
            merger.push(0, last, now);
            merger.close(0, now);
            merger.advance(now);
            merger.push(1, b"next\n", now);
            assert_eq!(merger.merged, expected);
        }
    }

    #[test]
    fn lines_stay_whole_and_in_order_however_they_are_cut() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut merger = Merger::default();
            let mut text = |stream| -> String {
                (0..12)
                    .map(|line| format!("{stream} {line} {}\n", "x".repeat(random.usize(..60))))
                    .collect()
            };
            let texts = [text(0), text(1), text(2)];
            let mut unsent: Vec<_> = texts
                .iter()
                .map(|text| (merger.add("> ".into(), Origin::default()), text.as_bytes()))
                .collect();
            let mut now = Instant::now();
            while !unsent.is_empty() {
                let pick = random.usize(..unsent.len());
                let (stream, rest) = &mut unsent[pick];
                let length = random.usize(1..50).min(rest.len());
                merger.push(*stream, rest.split_off(..length).unwrap(), now);
                unsent.retain(|(_, rest)| !rest.is_empty());
                now += Duration::from_millis(random.u64(..20));
                merger.advance(now);
            }
            merger.interject("", now);
            let merged = String::from_utf8(merger.merged).unwrap();
            for (stream, text) in texts.iter().enumerate() {
                let own = merged
                    .split_inclusive('\n')
                    .filter(|line| line.starts_with(&format!("> {stream} ")));
                assert_eq!(own.map(|line| &line[2..]).collect::<String>(), *text, "seed {seed}");
            }
        }
    }
}
