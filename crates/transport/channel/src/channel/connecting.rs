//! Making a channel reach the processes of other jobs. One port of a process can.

use super::Channel;
use crate::connected::Connected;
use crate::net::joint::{JointNetwork, JointPort};
use crate::shm::pair::{PairRing, RingFile};
use pmrt_job::memory::Segment;
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;

impl Channel {
    /// Makes the rings from those of `senders` that are near and have none. Returns the descriptor
    /// of the file in which they find them.
    pub fn listen_to(&mut self, senders: &[Arc<Connected>]) -> io::Result<RawFd> {
        let file = match &mut self.ring_file {
            Some(file) => file,
            none => none.insert(RingFile::create()?),
        };
        for sender in senders {
            if let Some(near) = &sender.near
                && let Some(ring) = file.allot(sender.peer, &near.block)?
            {
                self.own.inlets.add_pair(sender.endpoint, ring);
            }
        }
        Ok(file.fd())
    }

    /// Takes the ring that `receiver` has made in its `file`, if it is near and has none yet.
    pub fn lead_to(&mut self, receiver: &Connected, file: RawFd) -> io::Result<()> {
        if let Some(near) = &receiver.near
            && self.own.outlets.longest_body_of_pair(receiver.endpoint).is_none()
        {
            let (me, file) = (self.endpoints.me(), Segment::open_in(near.pid, file)?);
            let ring = PairRing::find(&file, self.endpoints.peer(me), receiver.peer, &near.block)?;
            self.own.outlets.add_pair(receiver.endpoint, ring);
        }
        Ok(())
    }

    pub fn lacks_route(&self, process: &Connected) -> bool {
        process.near.is_none() && self.routes.get(process.endpoint).is_none()
    }

    /// From now on the channel reads the network, and sends through it to members that had no route.
    pub fn add_network(&mut self, network: Arc<JointNetwork>) {
        self.others.push(Box::new(JointPort::open(network.clone(), self.port)));
        for member in network.members() {
            self.routes.get_or_insert_with(member.endpoint, || self.others.len());
        }
        self.joints.push(network);
    }

    /// Closes the networks in which nothing is unread, and all of whose members are `done_with`.
    pub fn close_networks(&mut self, done_with: impl Fn(&Connected) -> bool) {
        let first = self.others.len() - self.joints.len();
        for nth in (0..self.joints.len()).rev() {
            let medium = first + nth + 1;
            if self.joints[nth].members().all(|member| done_with(member))
                && self.others[medium - 1].unread() == 0
            {
                self.others.remove(medium - 1);
                self.joints.remove(nth);
                for endpoint in Vec::from_iter(self.routes.endpoints()) {
                    match self.routes.get_mut(endpoint) {
                        Some(route) if *route == medium => drop(self.routes.remove(endpoint)),
                        Some(route) if *route > medium => *route -= 1,
                        _ => {}
                    }
                }
            }
        }
    }

    /// Takes a process that has ended out of the table, unless something holds its entry or a frame
    /// of its is unread. Returns whether it did.
    pub fn forget(&mut self, process: Arc<Connected>) -> bool {
        let (peer, endpoint) = (process.peer, process.endpoint);
        let has_unread = process.near.is_some() && self.source_of(endpoint).is_some();
        if has_unread || !self.endpoints.remove(process) {
            return false;
        }
        self.own.inlets.remove_pair(endpoint);
        self.own.outlets.remove_pair(endpoint);
        self.ring_file.iter_mut().for_each(|file| file.free(peer));
        true
    }
}
