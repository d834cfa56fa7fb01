//! One host's share in what concerns all hosts of a job. It takes cues to its daemon, inquiries to
//! its ranks and commands' questions to [`Queries`], and merges its children's answers with its own.

use std::time::{Duration, Instant};

use anyhow::Result;
use pmrt_job::JobBlock;
use pmrt_sched::Conductor;
use pmrt_sched::tree::{Gathering, HostId};
use pmrt_sched_protocol::{Call, Cue, Stance};

use super::overlay::Overlay;
use super::queries::Queries;
use crate::message::{Message, Notice, Order, Quiescence};
use pmrt_daemon::Client;
use pmrt_debug::backend;
use pmrt_watch::ranks::{LocalRanks, Ranks};

/// After this much silence of a neighbour, the job steps aside rather than hold other jobs up.
const OUT_OF_TOUCH: Duration = Duration::from_secs(2);

pub struct Aggregator<'a> {
    queries: Queries,
    cue: Cue,
    stances: Gathering<Stance>,
    /// pmrun's last cue, while we have stepped aside on our own.
    overruled: Option<Cue>,
    ranks: LocalRanks<'a>,
    quiescences: Gathering<Quiescence>,
    /// The stamp at the last look, and what was made of it.
    stamp: Option<u64>,
    quiescence: Quiescence,
    inquiry: u64,
}

impl<'a> Aggregator<'a> {
    /// It starts a thread, so call it after the keeper was forked.
    pub fn new(block: &'a JobBlock, overlay: &Overlay) -> Result<Aggregator<'a>> {
        let (tree, host) = (overlay.tree(), overlay.host());
        Ok(Aggregator {
            queries: Queries::open(overlay)?,
            cue: Conductor::first_cue(overlay.job()),
            stances: Gathering::new(tree, host),
            overruled: None,
            ranks: LocalRanks::new(block),
            quiescences: Gathering::new(tree, host),
            stamp: None,
            quiescence: Quiescence(None),
            inquiry: 0,
        })
    }

    /// Gives back a message that is not for it.
    pub fn take(
        &mut self,
        from: HostId,
        message: Message,
        overlay: &mut Overlay,
        daemon: &mut Client,
    ) -> Option<Message> {
        match message {
            Message::Order(Order::Cue(cue)) => {
                self.overruled.take_if(|_| from != overlay.host());
                self.cue = cue;
            }
            Message::Order(Order::Inquire(number)) => {
                self.inquiry = number;
                self.ranks.inquire();
            }
            Message::Order(Order::Announce(announcement)) => self.ranks.announce(announcement),
            Message::Order(Order::Steer(steering)) => daemon.steer(steering),
            Message::Order(Order::Ask(query)) => self.queries.answer(query, overlay),
            Message::Stance(stance) => self.stances.hear(from, stance),
            Message::Quiescence(quiescence) => self.quiescences.hear(from, quiescence),
            Message::Answer { serial, text } => self.queries.pass_on(serial, text),
            Message::Debug(parcel) => backend::deliver(from, parcel),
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
        let is_asleep =
            self.quiescence.0.is_some() || stillness.is_some_and(|still| still.is_asleep);
        self.quiescence = Quiescence(stamp.filter(|_| has_lasted && is_asleep));
    }

    /// Call it after the messages of each wake-up.
    pub fn report(&mut self, overlay: &mut Overlay, daemon: &mut Client) {
        let (host, parent) = (overlay.host(), overlay.parent());
        self.mind_silence(overlay, parent);
        daemon.cue(self.cue);
        daemon.stance().into_iter().for_each(|stance| self.stances.hear(host, stance));
        self.quiescences.hear(host, self.quiescence);
        // The ranks of a lost host wake nobody.
        let lost = overlay.tree().children(host).filter(|&child| overlay.has_lost(child));
        self.quiescences.stand_in(lost.map(|child| (child, Quiescence(Some(0)))));
        let (stance, quiescence) = (self.stances.news(), self.quiescences.news());
        let news = match parent {
            Some(_) => [stance.map(Message::Stance), quiescence.map(Message::Quiescence)],
            None => [stance.map(Notice::Stance), quiescence.map(Notice::Quiescence)]
                .map(|n| n.map(Message::Notice)),
        };
        news.into_iter()
            .flatten()
            .for_each(|message| overlay.send(parent.unwrap_or(host), message));
        if let Some(part) = self.ranks.collection() {
            overlay.notify(Notice::Collected { inquiry: self.inquiry, part });
        }
        self.queries.serve(overlay);
        backend::outgoing().into_iter().for_each(|(to, it)| overlay.send(to, Message::Debug(it)));
    }

    fn mind_silence(&mut self, overlay: &mut Overlay, parent: Option<HostId>) {
        let silent = overlay.silent_since(Instant::now() - OUT_OF_TOUCH);
        let stand_in = |child| {
            let (is_away, stance) = (silent.contains(&child), Stance::indifferent(self.cue.round));
            (is_away || overlay.has_lost(child)).then_some((child, Stance { is_away, ..stance }))
        };
        self.stances.stand_in(overlay.tree().children(overlay.host()).filter_map(stand_in));
        match parent.is_some_and(|parent| silent.contains(&parent)) {
            true if self.overruled.is_none() => {
                self.overruled = Some(self.cue);
                overlay.order(Order::Cue(Cue { call: Call::Aside, ..self.cue }));
            }
            true => {}
            false => {
                self.overruled.take().into_iter().for_each(|cue| overlay.order(Order::Cue(cue)))
            }
        }
    }
}
