//! Decides whether a link works, from the greetings that cross it.
//!
//! A link is up only while each end hears the other and trusts it, so both come to agree, also when
//! one direction alone fails. Each failure doubles the time for which the link must then work before
//! it is trusted, so a flapping link causes ever fewer reconfigurations.

use serde::{Deserialize, Serialize};

use crate::Nanos;

const MILLISECOND: Nanos = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct WatchConfig {
    /// Between greetings.
    pub interval: Nanos,
    /// Without a greeting, after which the link has failed.
    pub silence: Nanos,
    /// How long a link must work after its first failure.
    pub first_probation: Nanos,
    pub longest_probation: Nanos,
    /// Each such span that the link stays up halves its probation.
    pub forgiveness: Nanos,
}

impl Default for WatchConfig {
    fn default() -> WatchConfig {
        WatchConfig {
            interval: 40 * MILLISECOND,
            silence: 150 * MILLISECOND,
            first_probation: 200 * MILLISECOND,
            longest_probation: 30_000 * MILLISECOND,
            forgiveness: 10_000 * MILLISECOND,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// Differs each time that the sender is started.
    pub incarnation: u64,
    /// Counts the sender's greetings on this link, so that one that was overtaken is ignored.
    pub serial: u64,
    /// The receiver's incarnation, if the sender hears it and is willing to use the link.
    pub trusts: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchAction {
    Send(Hello),
    Up,
    Down,
}

/// What one end makes of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkState {
    Up,
    /// Nothing comes from the other end.
    Silent,
    /// The other end is heard, and does not hear or trust this one.
    Spurned,
    /// The other end is heard, and the link is on probation.
    Damped,
    Drained,
}

#[derive(Clone, Copy, Debug)]
struct Contact {
    hello: Hello,
    /// Of an unbroken run of greetings.
    first: Nanos,
    last: Nanos,
    is_pardoned: bool,
}

#[derive(Clone, Debug)]
pub struct LinkWatch {
    config: WatchConfig,
    incarnation: u64,
    contact: Option<Contact>,
    probation: Nanos,
    drained: bool,
    /// Restarts whenever the probation is halved.
    up_since: Option<Nanos>,
    /// The last greeting's `trusts`.
    announced: Option<u64>,
    serial: u64,
    next_hello: Nanos,
}

impl LinkWatch {
    pub fn new(config: WatchConfig, incarnation: u64) -> LinkWatch {
        LinkWatch {
            config,
            incarnation,
            contact: None,
            probation: 0,
            drained: false,
            up_since: None,
            announced: None,
            serial: 0,
            next_hello: 0,
        }
    }

    pub fn is_up(&self) -> bool {
        self.up_since.is_some()
    }

    pub fn state(&self) -> LinkState {
        match self.contact {
            _ if self.drained => LinkState::Drained,
            None => LinkState::Silent,
            Some(_) if self.announced.is_none() => LinkState::Damped,
            Some(_) if self.is_up() => LinkState::Up,
            Some(_) => LinkState::Spurned,
        }
    }

    /// When to call [`LinkWatch::poll`] next.
    pub fn deadline(&self) -> Nanos {
        let expiry = self.contact.map(|contact| contact.last + self.config.silence);
        expiry.map_or(self.next_hello, |expiry| expiry.min(self.next_hello))
    }

    pub fn receive(&mut self, now: Nanos, hello: Hello, actions: &mut Vec<WatchAction>) {
        match self.contact.map(|contact| contact.hello) {
            // A neighbour that was restarted has forgotten its epoch, so the switch must see a change.
            Some(last) if last.incarnation != hello.incarnation => {
                self.lose_contact();
                self.poll(now, actions);
            }
            Some(last) if last.serial >= hello.serial => return,
            _ => {}
        }
        let new = Contact { hello, first: now, last: now, is_pardoned: false };
        self.contact = Some(Contact { hello, last: now, ..self.contact.unwrap_or(new) });
        self.poll(now, actions);
    }

    /// Changes how often it greets, and how long it waits for a greeting. If that is shorter, it greets
    /// at once, and the other end gets the whole of the new `silence` to follow suit.
    pub fn set_pace(&mut self, now: Nanos, interval: Nanos, silence: Nanos) {
        if silence < self.config.silence {
            self.contact.iter_mut().for_each(|contact| contact.last = now);
            self.next_hello = now;
        }
        self.config = WatchConfig { interval, silence, ..self.config };
    }

    /// Ends a probation that is under way, for a link without which the network would be in pieces.
    pub fn pardon(&mut self, now: Nanos, actions: &mut Vec<WatchAction>) {
        self.contact.iter_mut().for_each(|contact| contact.is_pardoned = true);
        self.poll(now, actions);
    }

    /// Takes the link out of use, or back. Neither end counts that as a failure.
    pub fn set_drained(&mut self, now: Nanos, drained: bool, actions: &mut Vec<WatchAction>) {
        self.drained = drained;
        self.poll(now, actions);
    }

    pub fn poll(&mut self, now: Nanos, actions: &mut Vec<WatchAction>) {
        if self.contact.is_some_and(|contact| now >= contact.last + self.config.silence) {
            self.lose_contact();
        }
        if self.up_since.is_some_and(|since| now - since >= self.config.forgiveness) {
            (self.probation, self.up_since) = (self.probation / 2, Some(now));
        }
        let proven = |contact: &Contact| {
            contact.is_pardoned || contact.last - contact.first >= self.probation
        };
        let trusted = self.contact.filter(proven).filter(|_| !self.drained);
        let trusts = trusted.map(|contact| contact.hello.incarnation);
        if now >= self.next_hello || trusts != self.announced {
            self.serial += 1;
            let hello = Hello { incarnation: self.incarnation, serial: self.serial, trusts };
            actions.push(WatchAction::Send(hello));
            // All watches of a switch keep one beat, so that it wakes once for them all.
            let beat = (now + 1).next_multiple_of(self.config.interval);
            (self.announced, self.next_hello) = (trusts, beat);
        }
        let up = trusted.is_some_and(|contact| contact.hello.trusts == Some(self.incarnation));
        if up != self.is_up() {
            self.up_since = up.then_some(now);
            actions.push(if up { WatchAction::Up } else { WatchAction::Down });
        }
    }

    fn lose_contact(&mut self) {
        let WatchConfig { first_probation, longest_probation, .. } = self.config;
        // Falling silent on probation only restarts it: no reconfiguration came of that.
        if self.announced.is_some() {
            self.probation = (2 * self.probation).max(first_probation).min(longest_probation);
        }
        self.contact = None;
    }
}
