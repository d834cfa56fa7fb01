//! Peers that have left, fall silent or cannot be reached.

use super::Ofi;
use pmrt_net::Trouble;
use std::time::Duration;

/// The silence after which a peer that has left counts as ended.
const FAREWELL: Duration = Duration::from_millis(100);
/// How long the launcher has to report a peer's death, which is the better explanation of a failure.
const GRACE: Duration = Duration::from_secs(5);
/// The silence after which the user hears of it.
const WORRYING: Duration = Duration::from_secs(15);
/// The same for giving up on a peer that has sent its card, and nothing over libfabric.
const HOPELESS: Duration = Duration::from_secs(60);

impl Ofi {
    /// Whether nothing that was meant for `peer` can still arrive.
    pub fn is_settled(&self, peer: usize, has_left: impl FnOnce() -> bool) -> bool {
        self.known(peer).is_none_or(|contact| {
            let is_gone =
                contact.failure.is_some() || self.last_turn - contact.silent_since > FAREWELL;
            contact.is_drained() || (is_gone && has_left())
        })
    }

    /// Something that has gone wrong and has not been told. Peers that `has_left` may well be silent.
    pub fn take_trouble(&mut self, has_left: impl Fn(usize) -> bool) -> Option<Trouble> {
        if let found @ Some(_) =
            self.troubles.pop().or_else(|| self.sockets.take_trouble(&has_left))
        {
            return found;
        }
        let (peer, fatal, what) = self.busy.iter().find_map(|&peer| {
            let contact = self.contacts[peer].as_mut()?;
            let silence = self.last_turn - contact.silent_since;
            // Until its card has come, the sockets judge it.
            if (silence < GRACE && contact.failure.is_none())
                || contact.route.is_none()
                || contact.is_drained()
                || has_left(peer)
            {
                return None;
            }
            if let Some((cause, since)) = &contact.failure {
                return (self.last_turn - *since > GRACE).then(|| (peer, true, cause.clone()));
            }
            let fatal = silence > HOPELESS && !contact.has_answered;
            let is_news = silence > WORRYING && !std::mem::replace(&mut contact.has_warned, true);
            (fatal || is_news)
                .then(|| (peer, fatal, format!("no answer for {} s", silence.as_secs())))
        })?;
        let (peer, provider) = (self.name_of(peer), &self.endpoint.provider);
        let (name, domain) = (&provider.name, &provider.domain);
        let text = format!("cannot reach {peer} over libfabric's {name} on {domain}: {what}");
        Some(if fatal { Trouble::fatal(text) } else { Trouble::warning(text + "; still trying") })
    }

    pub(super) fn name_of(&self, peer: usize) -> String {
        format!("rank {peer} on {}", self.table.hosts[self.table.ranks[peer].host].name)
    }
}
