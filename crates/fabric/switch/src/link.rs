//! The sending side of a switch's links: which are up, which are busy, and credit flow control.
//!
//! A credit states the receiver's free room as of a numbered packet instead of adding to a count, so
//! the next one makes good any that was lost, and a lost packet's room as well.

use crate::{Channel, Config, Lane, Nanos, Port, Ports};

#[derive(Clone, Copy, Debug)]
struct Credit {
    /// The number of the last packet sent.
    sequence: u32,
    room: u8,
    /// When a packet last moved into or out of the buffer at the far end.
    active: Nanos,
}

#[derive(Clone, Debug)]
pub(crate) struct Links {
    lanes: usize,
    buffer: u8,
    credits: Vec<Credit>,
    /// The host's port is in none of these three.
    pub live: Ports,
    pub adaptive_room: Ports,
    pub escape_room: Ports,
    /// Sending a packet now.
    pub busy: Ports,
}

impl Links {
    pub fn new(config: &Config) -> Links {
        Links {
            lanes: config.lanes(),
            buffer: config.buffer,
            credits: Vec::new(),
            live: Ports::NONE,
            adaptive_room: Ports::NONE,
            escape_room: Ports::NONE,
            busy: Ports::NONE,
        }
    }

    pub fn add_port(&mut self) {
        let unused = Credit { sequence: 0, room: 0, active: 0 };
        self.credits.resize(self.credits.len() + self.lanes, unused);
    }

    pub fn set_live(&mut self, now: Nanos, port: Port, live: bool) {
        self.live.set(port, live);
        let room = if live { self.buffer } else { 0 };
        for credit in &mut self.credits[port.index() * self.lanes..][..self.lanes] {
            (credit.room, credit.active) = (room, now);
        }
        self.summarize(port);
    }

    /// Uses up one place at the far end, and returns the number of the packet that takes it.
    #[inline]
    pub fn spend(&mut self, now: Nanos, channel: Channel) -> u32 {
        let credit = self.credit_mut(channel);
        credit.sequence = credit.sequence.wrapping_add(1);
        credit.room -= 1;
        credit.active = now;
        let sequence = credit.sequence;
        self.summarize(channel.port);
        sequence
    }

    /// The far end had `free` places when the last packet that it had seen was `sequence`.
    #[inline]
    pub fn grant(&mut self, now: Nanos, channel: Channel, sequence: u32, free: u8) {
        let free = u32::from(free.min(self.buffer));
        let credit = self.credit_mut(channel);
        let room = free.saturating_sub(credit.sequence.wrapping_sub(sequence)) as u8;
        if room > credit.room {
            (credit.room, credit.active) = (room, now);
            self.summarize(channel.port);
        }
    }

    /// The adaptive channel of `port` with the most room.
    #[inline]
    pub fn roomiest_adaptive(&self, port: Port) -> Lane {
        let credits = self.of_port(port);
        Lane((1..self.lanes).max_by_key(|&lane| credits[lane].room).unwrap_or(0) as u8)
    }

    /// The adaptive channels of the first set of ports, and the escape channels of the second.
    pub fn channels(
        &self,
        adaptive: Ports,
        escape: Ports,
    ) -> impl Iterator<Item = Channel> + use<> {
        let lanes = self.lanes as u8;
        let of_port = move |port| (1..lanes).map(move |lane| Channel { port, lane: Lane(lane) });
        let escapes = escape.iter().map(|port| Channel { port, lane: Lane::ESCAPE });
        adaptive.iter().flat_map(of_port).chain(escapes)
    }

    pub fn last_active(&self, channel: Channel) -> Nanos {
        self.of_port(channel.port)[channel.lane.index()].active
    }

    /// The channels that are owed half their credit or more, each with the number of its last packet.
    pub fn owed(&self) -> impl Iterator<Item = (Channel, u32)> {
        self.channels(self.live, self.live).filter_map(|channel| {
            let credit = self.of_port(channel.port)[channel.lane.index()];
            (credit.room <= self.buffer / 2).then_some((channel, credit.sequence))
        })
    }

    #[inline]
    fn of_port(&self, port: Port) -> &[Credit] {
        &self.credits[port.index() * self.lanes..][..self.lanes]
    }

    #[inline]
    fn credit_mut(&mut self, channel: Channel) -> &mut Credit {
        &mut self.credits[channel.port.index() * self.lanes + channel.lane.index()]
    }

    #[inline]
    fn summarize(&mut self, port: Port) {
        let credits = self.of_port(port);
        let escape = credits[0].room > 0;
        let adaptive = credits[1..].iter().any(|credit| credit.room > 0);
        self.escape_room.set(port, escape);
        self.adaptive_room.set(port, adaptive);
    }
}
