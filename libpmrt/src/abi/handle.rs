//! Handles, and their values in each ABI.
//!
//! | Value | Handle |
//! |---|---|
//! | below `0x400` | Predefined, numbered as in the standard ABI and translated for MPICH's |
//! | `0x7000_0000` and up | A slot of the object table, with its generation; the same in both ABIs |
//! | `0x8000_0000` and up | A request, with the core's id; the same in both ABIs |
//!
//! All fit an `int`, so conversion to an integer or to Fortran needs no table.

use super::{Face, Kind, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub(super) u32);

const GENERATION_BITS: u32 = 6;
const DYNAMIC: u32 = 0x7000_0000;

impl Handle {
    /// What a value that cannot be a handle decodes to. No object has it.
    pub const INVALID: Handle = Handle(0);
    pub const PREDEFINED_LIMIT: usize = 0x400;
    pub const SLOT_LIMIT: usize = 1 << 22;

    pub const fn from_bits(bits: u32) -> Handle {
        Handle(bits)
    }

    pub const fn bits(self) -> u32 {
        self.0
    }

    /// As the owner word of a communicator or a request, by which a failure finds its handler.
    pub const fn owner(self) -> u64 {
        self.0 as u64
    }

    pub const fn of_owner(owner: u64) -> Handle {
        Handle(owner as u32)
    }

    /// The first handle of a slot.
    pub fn of_slot(slot: usize) -> Handle {
        Handle(DYNAMIC | slot as u32)
    }

    /// The handle that this one's slot has when it is used next.
    pub fn next_generation(self) -> Handle {
        let mask = (Handle::SLOT_LIMIT << GENERATION_BITS) as u32 - 1;
        Handle(DYNAMIC | ((self.0 + Handle::SLOT_LIMIT as u32) & mask))
    }

    #[inline(always)]
    pub fn slot(self) -> usize {
        self.0 as usize % Handle::SLOT_LIMIT
    }

    #[inline(always)]
    pub fn is_predefined(self) -> bool {
        (self.0 as usize) < Handle::PREDEFINED_LIMIT
    }

    /// Whether the value has an object is for the object table to say.
    #[inline(always)]
    pub fn decode(face: Face, kind: Kind, word: Word) -> Handle {
        let bits = word as u32;
        if kind.is_wide(face, false) && word != Word::from(bits) {
            Handle::INVALID
        } else if face == Face::Standard || bits & 0xf000_0000 == DYNAMIC {
            Handle(bits)
        } else {
            Handle::predefined_in_mpich(kind, bits)
        }
    }

    #[inline(always)]
    pub fn encode(self, face: Face) -> Word {
        match face {
            Face::Mpich => Word::from(self.value_in_mpich() as i32),
            Face::Standard => Word::from(self.0),
        }
    }
}
