//! What every host does for its job, pmrun's as well as a deputy's: it takes cues to its daemon,
//! inquiries to its ranks and questions to its desk, and sends the answers on their way.

use std::time::{Duration, Instant};

use anyhow::Result;
use pmrt_job::{JobBlock, Phase};
use pmrt_sched::Conductor;
use pmrt_sched::tree::{Gathering, HostId};
use pmrt_sched_protocol::{Call, Cue, Stance};

use super::canvass::Lull;
use super::desk::Desk;
use super::message::{Message, Notice, Order};
use super::station::Station;
use crate::daemon::Client;
use crate::debug::attendant;
use crate::watch::ranks::{LocalRanks, Ranks};

/// After this much silence of a neighbour, the job steps aside rather than hold other jobs up.
const OUT_OF_TOUCH: Duration = Duration::from_secs(2);

pub struct Duties<'a> {
    block: &'a JobBlock,
    desk: Desk,
    cue: Cue,
    stances: Gathering<Stance>,
    /// pmrun's last cue, while we have stepped aside on our own.
    overruled: Option<Cue>,
    ranks: LocalRanks<'a>,
    lulls: Gathering<Lull>,
    /// The stamp at the last look, and what was made of it.
    stamp: Option<u64>,
    lull: Lull,
    inquiry: u64,
}

impl<'a> Duties<'a> {
    /// It starts a thread, so call it after the keeper was forked.
    pub fn new(block: &'a JobBlock, station: &Station) -> Result<Duties<'a>> {
        let (tree, host) = (station.tree(), station.host());
        Ok(Duties {
            block,
            desk: Desk::open(station)?,
            cue: Conductor::first_cue(station.job()),
            stances: Gathering::new(tree, host),
            overruled: None,
            ranks: LocalRanks::new(block),
            lulls: Gathering::new(tree, host),
            stamp: None,
            lull: Lull(None),
            inquiry: 0,
        })
    }

    /// Gives back a message that is not for these duties.
    pub fn take(
        &mut self,
        from: HostId,
        message: Message,
        station: &mut Station,
        daemon: &mut Client,
    ) -> Option<Message> {
        match message {
            Message::Order(Order::Cue(cue)) => {
                self.overruled.take_if(|_| from != station.host());
                self.cue = cue;
            }
            Message::Order(Order::Inquire(number)) => {
                self.inquiry = number;
                self.ranks.inquire();
            }
            Message::Order(Order::Announce(announcement)) => self.ranks.announce(announcement),
            Message::Order(Order::Condition(condition)) => daemon.report(condition),
            Message::Order(Order::Steer(steering)) => daemon.steer(steering),
            Message::Order(Order::Ask(query)) => self.desk.answer(query, station),
            Message::Order(Order::Departed(ranks)) => {
                let is_far = |&rank: &usize| rank < self.block.size() && !self.block.is_local(rank);
                for rank in ranks.into_iter().filter(is_far) {
                    self.block.rank(rank).set_phase(Phase::Left);
                }
            }
            Message::Stance(stance) => self.stances.hear(from, stance),
            Message::Lull(lull) => self.lulls.hear(from, lull),
            Message::Answer { serial, text } => self.desk.pass_on(serial, text),
            Message::Debug(parcel) => attendant::deliver(from, parcel),
            message => return Some(message),
        }
        None
    }

    /// Call it at intervals. Only a stillness that lasts from one call to the next is passed on, so a
    /// busy job causes no traffic.
    pub fn look(&mut self, has_ended: impl Fn(usize) -> bool) {
        self.ranks.observe(has_ended);
        let stillness = self.ranks.stillness();
        let stamp = stillness.map(|stillness| stillness.stamp);
        let has_lasted = std::mem::replace(&mut self.stamp, stamp) == stamp;
        let is_asleep = self.lull.0.is_some() || stillness.is_some_and(|still| still.is_asleep);
        self.lull = Lull(stamp.filter(|_| has_lasted && is_asleep));
    }

    /// Call it after the messages of each wake-up.
    pub fn report(&mut self, station: &mut Station, daemon: &mut Client) {
        let (host, parent) = (station.host(), station.parent());
        self.mind_silence(station, parent);
        daemon.cue(self.cue);
        daemon.stance().into_iter().for_each(|stance| self.stances.hear(host, stance));
        self.lulls.hear(host, self.lull);
        let (stance, lull) = (self.stances.news(), self.lulls.news());
        let news = match parent {
            Some(_) => [stance.map(Message::Stance), lull.map(Message::Lull)],
            None => {
                [stance.map(Notice::Stance), lull.map(Notice::Lull)].map(|n| n.map(Message::Notice))
            }
        };
        news.into_iter()
            .flatten()
            .for_each(|message| station.send(parent.unwrap_or(host), message));
        if let Some(part) = self.ranks.collection() {
            station.notify(Notice::Collected { inquiry: self.inquiry, part });
        }
        self.desk.serve(station);
        attendant::outgoing().into_iter().for_each(|(to, it)| station.send(to, Message::Debug(it)));
    }

    fn mind_silence(&mut self, station: &mut Station, parent: Option<HostId>) {
        let silent = station.silent_since(Instant::now() - OUT_OF_TOUCH);
        let stand_in = |child| {
            let (is_away, stance) = (silent.contains(&child), Stance::indifferent(self.cue.round));
            (is_away || station.has_lost(child)).then_some((child, Stance { is_away, ..stance }))
        };
        self.stances.stand_in(station.tree().children(station.host()).filter_map(stand_in));
        match parent.is_some_and(|parent| silent.contains(&parent)) {
            true if self.overruled.is_none() => {
                self.overruled = Some(self.cue);
                station.order(Order::Cue(Cue { call: Call::Aside, ..self.cue }));
            }
            true => {}
            false => {
                self.overruled.take().into_iter().for_each(|cue| station.order(Order::Cue(cue)))
            }
        }
    }
}
