//! Handles, and their values in each ABI.
//!
//! | Value | Handle |
//! |---|---|
//! | below `0x400` | Predefined, numbered as in the standard ABI and translated for the others |
//! | `0x7000_0000` and up | A slot of the object table, with its generation |
//! | `0x8000_0000` and up | A request, with the core's id |
//!
//! All fit an `int`, so conversion to an integer or to Fortran needs no table. In Open MPI's ABI a
//! predefined handle is an address, and any other is twice its value plus one, which no such address is.

use super::{Face, Handles, Kind, Word, addresses};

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
        match face.descriptor().handles {
            _ if kind == Kind::Keyval => Handle(bits),
            Handles::Address if word & 1 == 0 => addresses::handle_at(word),
            Handles::Address => u32::try_from(word >> 1).map_or(Handle::INVALID, Handle),
            _ if kind.is_wide(face, false) && word != Word::from(bits) => Handle::INVALID,
            Handles::Int if bits & 0xf000_0000 != DYNAMIC => {
                Handle::predefined_in_mpich(kind, bits)
            }
            _ => Handle(bits),
        }
    }

    /// The handle as C has it. This is not for a keyval, which is an `int` in every ABI.
    #[inline(always)]
    pub fn encode(self, face: Face) -> Word {
        match face.descriptor().handles {
            Handles::Int => Word::from(self.value_in_mpich() as i32),
            Handles::Number => Word::from(self.0),
            Handles::Address => addresses::address_of(self).unwrap_or(Word::from(self.0) << 1 | 1),
        }
    }

    /// The handle as Fortran has it.
    pub fn encode_for_fortran(self, face: Face) -> Word {
        match face.descriptor().handles {
            Handles::Address => self.in_open_mpi_fortran().into(),
            _ => self.encode(face),
        }
    }
}
