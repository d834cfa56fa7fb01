//! Distributed reconfiguration: propagation of a spanning tree, collection, distribution.
//!
//! A switch that sees a link change becomes the root of a new epoch, stronger than any it has been
//! part of, and every switch drops what it is doing for a stronger epoch. So an epoch that a change
//! has made stale is always overtaken, whether or not its root lives, and the strongest one finishes.
//! Messages may be lost, repeated or reordered: whoever waits asks again.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Map, MapEntry, Port, Ports, SwitchId};

/// One attempt to reconfigure. The higher number is the stronger, and then the lower root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u64,
    pub root: SwitchId,
}

impl Ord for Epoch {
    fn cmp(&self, other: &Epoch) -> Ordering {
        (self.number, Reverse(self.root)).cmp(&(other.number, Reverse(other.root)))
    }
}

impl PartialOrd for Epoch {
    fn partial_cmp(&self, other: &Epoch) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Control {
    /// The sender is in this tree at `depth`, and not as the receiver's child. With `again`, it has
    /// missed the receiver's answer.
    Invite { epoch: Epoch, depth: u16, again: bool },
    /// The sender's subtree, for its parent.
    Report(Arc<Map>),
    /// The whole network, for a child.
    Distribute(Arc<Map>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// In a tree, waiting for each neighbour to decline or to report its subtree.
    Collecting,
    /// Waiting for the map.
    Reported,
    Settled,
}

/// What the rest of the switch has to do.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Send(Port, Control),
    Joined(Epoch),
    Install(Arc<Map>),
}

#[derive(Clone, Debug)]
enum State {
    Collecting(Vec<MapEntry>),
    Reported(Arc<Map>),
    Settled(Arc<Map>),
}

#[derive(Clone, Debug)]
pub(crate) struct Reconfiguration {
    me: SwitchId,
    /// In the order of their ports.
    neighbours: Vec<SwitchId>,
    live: Ports,
    epoch: Epoch,
    depth: u16,
    parent: Option<Port>,
    children: Ports,
    unanswered: Ports,
    state: State,
}

impl Reconfiguration {
    /// A switch that knows only itself.
    pub fn new(me: SwitchId) -> (Reconfiguration, Arc<Map>) {
        let epoch = Epoch { number: 0, root: me };
        let alone = MapEntry { id: me, depth: 0, neighbours: Vec::new() };
        let map = Arc::new(Map { epoch, members: vec![alone] });
        let reconfiguration = Reconfiguration {
            me,
            neighbours: Vec::new(),
            live: Ports::NONE,
            epoch,
            depth: 0,
            parent: None,
            children: Ports::NONE,
            unanswered: Ports::NONE,
            state: State::Settled(map.clone()),
        };
        (reconfiguration, map)
    }

    pub fn add_neighbour(&mut self, neighbour: SwitchId) {
        self.neighbours.push(neighbour);
    }

    pub fn neighbours(&self) -> &[SwitchId] {
        &self.neighbours
    }

    pub fn phase(&self) -> Phase {
        match self.state {
            State::Collecting(_) => Phase::Collecting,
            State::Reported(_) => Phase::Reported,
            State::Settled(_) => Phase::Settled,
        }
    }

    /// The ports whose neighbours may not know of this epoch yet.
    pub fn unanswered(&self) -> Ports {
        self.unanswered
    }

    pub fn links_changed(&mut self, live: Ports, steps: &mut Vec<Step>) {
        self.live = live;
        let epoch = Epoch { number: self.epoch.number.saturating_add(1), root: self.me };
        self.join(epoch, None, 0, steps);
    }

    pub fn receive(&mut self, port: Port, control: Control, steps: &mut Vec<Step>) {
        let from_parent = self.parent == Some(port);
        match (control, &mut self.state) {
            (Control::Invite { epoch, depth, .. }, _) if epoch > self.epoch => {
                self.join(epoch, Some(port), depth.saturating_add(1), steps);
            }
            (Control::Invite { epoch, again, .. }, state) if epoch == self.epoch => {
                match state {
                    State::Reported(subtree) if again && from_parent => {
                        steps.push(Step::Send(port, Control::Report(subtree.clone())));
                    }
                    _ if again && !from_parent => steps.push(self.invitation(port, false)),
                    _ => {}
                }
                self.answered(port, steps);
            }
            (Control::Report(subtree), State::Collecting(members))
                if subtree.epoch == self.epoch && self.unanswered.contains(port) =>
            {
                members.extend_from_slice(&subtree.members);
                self.children.set(port, true);
                self.answered(port, steps);
            }
            (Control::Report(subtree), State::Settled(map)) if subtree.epoch == self.epoch => {
                steps.push(Step::Send(port, Control::Distribute(map.clone())));
            }
            (Control::Distribute(map), State::Reported(_)) if map.epoch == self.epoch => {
                self.settle(map, steps);
            }
            _ => {}
        }
    }

    /// Asks again for whatever is missing.
    pub fn resend(&self, steps: &mut Vec<Step>) {
        steps.extend(self.unanswered.iter().map(|port| self.invitation(port, true)));
        if let (State::Reported(subtree), Some(parent)) = (&self.state, self.parent) {
            steps.push(Step::Send(parent, Control::Report(subtree.clone())));
        }
    }

    fn invitation(&self, port: Port, again: bool) -> Step {
        Step::Send(port, Control::Invite { epoch: self.epoch, depth: self.depth, again })
    }

    fn join(&mut self, epoch: Epoch, parent: Option<Port>, depth: u16, steps: &mut Vec<Step>) {
        let neighbours = self.live.iter().map(|port| self.neighbours[port.index() - 1]).collect();
        self.state = State::Collecting(vec![MapEntry { id: self.me, depth, neighbours }]);
        (self.epoch, self.parent, self.depth) = (epoch, parent, depth);
        self.children = Ports::NONE;
        self.unanswered = self.live - parent.map_or(Ports::NONE, Ports::only);
        steps.push(Step::Joined(epoch));
        steps.extend(self.unanswered.iter().map(|port| self.invitation(port, false)));
        self.report_if_complete(steps);
    }

    fn answered(&mut self, port: Port, steps: &mut Vec<Step>) {
        self.unanswered.set(port, false);
        self.report_if_complete(steps);
    }

    fn report_if_complete(&mut self, steps: &mut Vec<Step>) {
        let State::Collecting(members) = &mut self.state else { return };
        if !self.unanswered.is_empty() {
            return;
        }
        members.sort_by_key(|member| member.id);
        let subtree = Arc::new(Map { epoch: self.epoch, members: std::mem::take(members) });
        match self.parent {
            Some(parent) => {
                steps.push(Step::Send(parent, Control::Report(subtree.clone())));
                self.state = State::Reported(subtree);
            }
            None => self.settle(subtree, steps),
        }
    }

    fn settle(&mut self, map: Arc<Map>, steps: &mut Vec<Step>) {
        let distribute = |child| Step::Send(child, Control::Distribute(map.clone()));
        steps.extend(self.children.iter().map(distribute));
        steps.push(Step::Install(map.clone()));
        self.state = State::Settled(map);
    }
}
