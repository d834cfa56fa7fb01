//! The buffers in which packets and short operands travel. Each is registered at its first use.

use crate::endpoint::Endpoint;
use crate::region::Region;
use crate::sys::{self, Opaque};
use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::{io, slice};

pub(crate) const SMALL: usize = 8 << 10;
/// It holds the longest frame with all that goes before it.
pub(crate) const LARGE: usize = 68 << 10;
/// Of each size.
const MOST_SPARES: usize = 32;
const ALIGNMENT: usize = 4096;

pub(crate) struct Buffer {
    start: NonNull<u8>,
    layout: Layout,
    region: Option<Region>,
}

impl Buffer {
    fn new(size: usize) -> Buffer {
        let layout = Layout::from_size_align(size, ALIGNMENT).expect("the size is a constant");
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        let start = start.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        Buffer { start, layout, region: None }
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn size(&self) -> usize {
        self.layout.size()
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory is ours, and has no uninitialized byte.
        unsafe { slice::from_raw_parts_mut(self.start(), self.size()) }
    }

    pub fn descriptor(&mut self, endpoint: &'static Endpoint) -> io::Result<Opaque> {
        if self.region.is_none() && endpoint.demands(sys::MR_LOCAL) {
            let start = self.start().expose_provenance();
            let access = sys::SEND | sys::RECV | sys::READ | sys::WRITE;
            // SAFETY: peers get no access.
            let region = unsafe { Region::register(endpoint, start..start + self.size(), access) };
            let explain = |cause| io::Error::other(format!("{cause} (see ulimit -l)"));
            self.region = Some(region.map_err(explain)?);
        }
        Ok(self.region.as_ref().map_or(ptr::null_mut(), Region::descriptor))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.region = None;
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.start(), self.layout) };
    }
}

#[derive(Default)]
pub(crate) struct Pool {
    /// Small ones, and large ones.
    spares: [Vec<Buffer>; 2],
}

impl Pool {
    /// A buffer that holds `len` bytes, or else a large one.
    pub fn take(&mut self, len: usize) -> Buffer {
        let size = if len > SMALL { LARGE } else { SMALL };
        self.spares[usize::from(size == LARGE)].pop().unwrap_or_else(|| Buffer::new(size))
    }

    pub fn give_back(&mut self, buffer: Buffer) {
        let spares = &mut self.spares[usize::from(buffer.size() == LARGE)];
        if spares.len() < MOST_SPARES {
            spares.push(buffer);
        }
    }
}
