//! The collective calls. Each is a barrier at which all processes must show the same call.

use crate::{Result, failure};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Call {
    Startup {
        base: usize,
        page_size: usize,
        statistics: bool,
    },
    Barrier {
        manager: u32,
    },
    /// `item` is `None` for `sms_alloc`, which counts bytes.
    Alloc {
        count: usize,
        item: Option<usize>,
        manager: u32,
        first_page: u32,
    },
    Free {
        address: usize,
        first_page: u32,
    },
    /// It meets twice, and the new manager has fetched the pages before the second time.
    PageManager {
        address: usize,
        size: usize,
        manager: u32,
        fetched: Option<(u32, u32)>,
    },
    /// It meets twice too, since the token may move until all have come the first time.
    LockManager {
        lock: u32,
        manager: u32,
        is_at_rest: bool,
    },
    Shutdown,
}

impl Call {
    /// The process that manages the call's barrier.
    pub fn manager(&self) -> u32 {
        match self {
            Call::Barrier { manager } => *manager,
            _ => 0,
        }
    }

    /// Fails unless the two processes, each given with its call, make the same one.
    pub(crate) fn compare(one: (u32, &Call), other: (u32, &Call)) -> Result {
        let what = match (one.1, other.1) {
            (first, second) if first == second => return Ok(()),
            (Call::Barrier { .. }, Call::Barrier { .. }) => "barrier managers",
            (Call::Alloc { .. }, Call::Alloc { .. }) => "allocations",
            _ => "collective calls",
        };
        let (low, high) = if one.0 < other.0 { (one, other) } else { (other, one) };
        Err(failure!(
            "{what} differ between processes: process {} calls {}, and process {} calls {}",
            low.0,
            low.1,
            high.0,
            high.1
        ))
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Call::Startup { base, page_size, statistics } => write!(
                out,
                "sms_startup with pages of {page_size} bytes from {base:#x}, and statistics {}",
                if *statistics { "on" } else { "off" }
            ),
            Call::Barrier { manager } => write!(out, "sms_barrier({manager})"),
            Call::Alloc { count, item: None, manager, .. } => {
                write!(out, "sms_alloc({count}, {manager})")
            }
            Call::Alloc { count, item: Some(item), manager, .. } => {
                write!(out, "sms_calloc({count}, {item}, {manager})")
            }
            Call::Free { address, .. } => write!(out, "sms_free({address:#x})"),
            Call::PageManager { address, size, manager, .. } => {
                write!(out, "sms_change_page_manager({address:#x}, {size}, {manager})")
            }
            Call::LockManager { lock, manager, .. } => {
                write!(out, "sms_change_lock_manager({lock}, {manager})")
            }
            Call::Shutdown => out.write_str("sms_shutdown"),
        }
    }
}
