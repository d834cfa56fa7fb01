//! How long the parent or a child of a host has been silent, and what follows from that.

use std::time::{Duration, Instant};

use pmrt_base::settings::HOST_TIMEOUT;

/// The silence that is borne once the launch channel has closed.
const AFTER_HANG_UP: Duration = Duration::from_millis(700);

#[derive(Debug, PartialEq, Eq)]
pub enum Health {
    Fine,
    /// It has just passed half of the silence that is borne.
    Missed,
    Lost,
}

pub struct Neighbour {
    pub last_heard: Instant,
    /// What its launch agent said when it ended.
    pub exit_reason: Option<String>,
    /// When its launch channel closed.
    hung_up: Option<Instant>,
    /// The length of its stream when it was last reviewed.
    heard: u64,
    is_missed: bool,
    patience: Duration,
    after_hang_up: Duration,
}

impl Neighbour {
    /// Under a topology a launch channel also closes when a host between the two dies, and the fabric
    /// then needs time to find another way.
    pub fn new(now: Instant, is_cabled: bool) -> Neighbour {
        Neighbour {
            last_heard: now,
            exit_reason: None,
            hung_up: None,
            heard: 0,
            is_missed: false,
            patience: HOST_TIMEOUT.duration(),
            after_hang_up: AFTER_HANG_UP * if is_cabled { 2 } else { 1 },
        }
    }

    pub fn hang_up(&mut self, exit_reason: Option<String>) {
        self.hung_up.get_or_insert(Instant::now());
        self.exit_reason = exit_reason;
    }

    pub fn was_heard(&self) -> bool {
        self.heard > 0
    }

    pub fn is_missed(&self) -> bool {
        self.is_missed
    }

    /// One that hangs up after a long silence has only given up first.
    pub fn has_died(&self) -> bool {
        self.seems_dead() && self.last_heard.elapsed() < self.patience / 2
    }

    /// `heard` is the length of its stream by now. Silence does not count for the time that we have
    /// `overslept`, nor while it `is_excused` and has not hung up.
    pub fn review(
        &mut self,
        now: Instant,
        heard: u64,
        overslept: Duration,
        is_excused: bool,
    ) -> Health {
        let is_alive = std::mem::replace(&mut self.heard, heard) < heard;
        self.last_heard = match is_alive || is_excused && !self.seems_dead() {
            true => now,
            false => now.min(self.last_heard + overslept),
        };
        let silence = now - self.last_heard;
        let was_missed = std::mem::replace(&mut self.is_missed, silence >= self.patience / 2);
        if silence >= if self.seems_dead() { self.after_hang_up } else { self.patience } {
            Health::Lost
        } else if self.is_missed && !was_missed {
            Health::Missed
        } else {
            Health::Fine
        }
    }

    /// One that is heard well after it has hung up has only lost its ssh.
    fn seems_dead(&self) -> bool {
        self.hung_up.is_some_and(|moment| self.last_heard < moment + AFTER_HANG_UP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn silence_counts_unless_we_were_stopped_or_it_is_excused() {
        let start = Instant::now();
        let mut neighbour = Neighbour { patience: 30 * SECOND, ..Neighbour::new(start, false) };
        let mut at = |seconds, overslept, is_excused| {
            neighbour.review(start + seconds * SECOND, 0, overslept * SECOND, is_excused)
        };
        assert_eq!(at(100, 0, true), Health::Fine);
        assert_eq!(at(200, 99, false), Health::Fine);
        assert_eq!(at(214, 0, false), Health::Missed);
        assert_eq!(at(228, 0, false), Health::Fine);
        assert_eq!(at(229, 0, false), Health::Lost);
    }

    #[test]
    fn a_hang_up_shortens_the_wait_until_it_is_heard_again() {
        let start = Instant::now();
        for (heard, outcome) in [(0, Health::Lost), (1, Health::Fine)] {
            let mut neighbour = Neighbour { hung_up: Some(start), ..Neighbour::new(start, false) };
            neighbour.review(start + SECOND, heard, Duration::ZERO, false);
            assert_eq!(neighbour.review(start + 3 * SECOND, heard, Duration::ZERO, true), outcome);
        }
    }
}
