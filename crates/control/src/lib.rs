//! What ranks, `pmrun` and daemons share and say to each other.

pub mod block;
#[cfg(feature = "daemon")]
pub mod daemon;
pub mod debug;
pub mod doorbell;
pub mod gate;
pub mod memory;
pub mod peer;
pub mod pmi;
pub mod rank;
pub mod ranks;
pub mod settings;
pub mod sync;
pub mod testimony;
pub mod traffic;
pub mod vigil;
pub mod wiring;

pub use block::{JobBlock, JobSpec};
pub use doorbell::Doorbell;
pub use peer::{JobId, Peer};
pub use rank::{Api, Phase, RankCell};
