//! Tells a true deadlock from congestion, by looking at all switches at once.
//!
//! A packet is stuck for good, under the present tables, if every buffer that it can wait for, directly
//! or through the first packets of those buffers, is full and itself waiting.

use std::collections::BTreeSet;

use pmrt_switch::{Channel, SwitchId};

use crate::network::SimulatedSwitch;

pub enum Verdict {
    OnCycle,
    BehindCycle,
    Congested,
}

/// Judges the first packet of the buffer `input` of `switch`.
pub fn judge(nodes: &[SimulatedSwitch], switch: SwitchId, input: Channel) -> Verdict {
    let suspect = (switch, input);
    let mut awaited = BTreeSet::new();
    let mut frontier = vec![suspect];
    while let Some((switch, input)) = frontier.pop() {
        let node = &nodes[switch.index()];
        let Some(wanted) = node.switch.wanted(input) else { return Verdict::Congested };
        for Channel { port, lane } in wanted {
            let wire = node.wire(port);
            let buffer = Channel { port: wire.far_port, lane };
            if !nodes[wire.far_switch.index()].switch.is_full(buffer) {
                return Verdict::Congested;
            }
            if awaited.insert((wire.far_switch, buffer)) {
                frontier.push((wire.far_switch, buffer));
            }
        }
    }
    if awaited.contains(&suspect) { Verdict::OnCycle } else { Verdict::BehindCycle }
}
