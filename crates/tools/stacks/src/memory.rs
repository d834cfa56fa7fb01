//! Memory in which a read may fail.

use std::fs::File;
use std::os::unix::fs::FileExt;

pub(crate) trait Memory {
    fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()>;

    fn bytes(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.fill(address, &mut bytes).map(|()| bytes)
    }

    #[inline]
    fn read<const LEN: usize>(&self, address: u64) -> Option<[u8; LEN]> {
        let mut bytes = [0; LEN];
        self.fill(address, &mut bytes).map(|()| bytes)
    }

    #[inline]
    fn word(&self, address: u64) -> Option<u64> {
        self.read(address).map(u64::from_ne_bytes)
    }
}

/// `/proc/PID/mem`.
impl Memory for File {
    fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.read_exact_at(bytes, address).ok()
    }
}

/// What was at `start` when it was copied.
pub(crate) struct Copied<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl Memory for Copied<'_> {
    fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let rest = self.bytes.get(address.checked_sub(self.start)? as usize..)?;
        bytes.copy_from_slice(rest.get(..bytes.len())?);
        Some(())
    }
}
