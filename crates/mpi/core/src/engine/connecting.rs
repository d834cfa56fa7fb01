//! The engine and the processes of other jobs.

use super::Engine;
use pmrt_transport::{Channel, State};

impl Engine {
    pub fn channel(&mut self) -> &mut Channel {
        &mut self.channel
    }

    /// Whether no process of another job waits for something that is still here.
    pub fn has_served_other_jobs(&self) -> bool {
        let endpoints = self.process.endpoints();
        let mut peers = self.backlogged.iter().copied().chain(self.transfers.receivers());
        peers
            .all(|peer| endpoints.own_rank(peer).is_some() || endpoints.state(peer) != State::Alive)
    }

    /// Frees what is kept for the processes that have finalized and ended, if nothing refers to them.
    pub fn forget_the_departed(&mut self) {
        let mut departed = self.process.endpoints().all_connected();
        departed.retain(|other| {
            let peer = other.endpoint;
            other.has_ended()
                && other.state() == State::Left
                && !other.is_tied()
                && !self.backlogged.contains(&peer)
                && !self.transfers.involves(peer)
                && self.unexpected.iter().all(|(_, arrival)| arrival.from != peer)
        });
        self.channel.close_networks(|member| departed.iter().any(|it| it.peer == member.peer));
        for other in departed {
            let peer = other.endpoint;
            if self.channel.forget(other) {
                self.outboxes.remove(peer);
            }
        }
    }
}
