//! The swap of cards, which is all that the sockets carry.

use super::Ofi;
use crate::contact::{Contact, Route};
use crate::wire::{Card, NoCard};
use pmrt_net::Trouble;
use std::time::{Duration, Instant};

/// How long a card can wait while the program polls the endpoint.
const SOCKETS_INTERVAL: Duration = Duration::from_micros(500);

impl Ofi {
    /// Makes the contact with `peer`, and sends it our card.
    pub(super) fn introduce(&mut self, peer: usize) {
        self.contacts.resize_with(self.contacts.len().max(peer + 1), || None);
        self.contacts[peer] = Some(Box::new(Contact::new()));
        let card = Card {
            provider: self.endpoint.provider.name.clone(),
            abilities: self.endpoint.provider.abilities,
            name: self.endpoint.name.clone(),
            token: self.token,
        };
        if peer == self.rank {
            self.take_card(peer, &card.encode());
        } else {
            self.sockets.connection(peer).write(&card.encode());
            self.sockets.flush(peer, Instant::now());
        }
    }

    /// Returns whether anything came.
    pub(super) fn read_sockets(&mut self, now: Instant) -> bool {
        if now < self.sockets_due && self.sockets.busy().is_empty() {
            return false;
        }
        self.sockets_due = now + SOCKETS_INTERVAL;
        let mut pieces = Vec::new();
        let heard = self.sockets.receive(now, |peer, bytes| pieces.push((peer, bytes.to_vec())));
        pieces.into_iter().for_each(|(peer, bytes)| self.take_card(peer, &bytes));
        heard
    }

    fn take_card(&mut self, peer: usize, bytes: &[u8]) {
        let (endpoint, contact) = (self.endpoint, self.contact(peer));
        contact.card.extend(bytes);
        let own = (&endpoint.provider.name, endpoint.provider.abilities);
        let complaint = match Card::decode(&contact.card) {
            Ok(None) => return,
            Err(NoCard) => "has another value of PMRT_TRANSPORT".into(),
            Ok(Some(Card { provider, abilities, .. })) if (&provider, abilities) != own => format!(
                "uses libfabric's {provider} ({}), and this rank {} ({}); set FI_PROVIDER for all",
                abilities.text(),
                own.0,
                own.1.text()
            ),
            Ok(Some(Card { name, token, .. })) => match endpoint.insert(&name) {
                Ok(address) => {
                    contact.route = Some(Route { address, token });
                    contact.silent_since = Instant::now();
                    self.last_event = Instant::now();
                    return;
                }
                Err(cause) => format!("has an address that libfabric does not take: {cause}"),
            },
        };
        self.troubles.push(Trouble::fatal(format!("{} {complaint}", self.name_of(peer))));
    }
}
