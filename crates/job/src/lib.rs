//! What ranks, `pmrun` and daemons share and say to each other.

pub mod addresses;
pub mod block;
pub mod debug;
pub mod doorbell;
pub mod family;
pub mod gate;
pub mod journal;
pub mod memory;
pub mod mistake;
pub mod peer;
pub mod pmi;
pub mod rank;
pub mod ranks;
pub mod stack;
pub mod sync;
pub mod traffic;
pub mod wait_report;
pub mod wait_state;

pub use block::{JobBlock, JobSpec};
pub use doorbell::Doorbell;
pub use peer::JobId;
pub use rank::{Api, Phase, RankCell};
