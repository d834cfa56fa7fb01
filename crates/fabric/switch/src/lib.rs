//! A switch for any irregular network, which reconfigures under traffic.
//!
//! Nothing here reads a clock or touches a socket. A driver hands a [`Switch`] each [`Event`] with the
//! time, carries out the [`Action`]s that come back, and calls again by [`Switch::deadline`]. Where
//! links have no carrier to lose, a [`LinkWatch`] for each port says when they go and come.

mod config;
pub mod file;
mod forward;
mod link;
mod port;
mod reconfigure;
mod routes;
mod switch;
mod topology;
mod watch;

pub use config::{Config, Detector, Mode};
pub use port::{Channel, Lane, Port, Ports};
pub use reconfigure::{Control, Epoch, Phase};
pub use routes::{Map, MapEntry, Route, Routes};
pub use switch::{Action, Discard, Event, Frame, Packet, Partition, Switch};
pub use topology::{MAX_LINKS, MAX_SWITCHES, SwitchId, Topology};
pub use watch::{Hello, LinkState, LinkWatch, WatchAction, WatchConfig};

/// A span in nanoseconds, or a moment counted from an origin of the driver's choice.
pub type Nanos = u64;
