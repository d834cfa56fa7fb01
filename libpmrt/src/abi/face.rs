//! The three ABIs, each with one descriptor: what sets it apart, beyond the values of its constants.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Face {
    Mpich,
    Standard,
    OpenMpi,
}

/// How handles are written. [`super::Handle`] has the details.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handles {
    /// An `int`, with MPICH's numbers for the predefined ones.
    Int,
    /// A pointer that holds our own number.
    Number,
    /// A pointer, which for a predefined one is the address of an object.
    Address,
}

/// Where the fields of a status are, in `int`s.
#[derive(Clone, Copy)]
pub struct StatusLayout {
    pub len: usize,
    /// The source, which the tag and the error follow.
    pub public: usize,
    /// The low half of the byte count, which the high half follows.
    pub bytes: usize,
    /// The cancelled flag. Without a field of its own it is the lowest bit of that high half.
    pub cancelled: Option<usize>,
}

pub struct Descriptor {
    pub handles: Handles,
    pub status: StatusLayout,
    /// What `MPI_Get_version` gives, which programs compare with their header's.
    pub version: (i32, i32),
    /// What follows our name and version in `MPI_Get_library_version`.
    pub label: &'static str,
    pub longest_info_key: usize,
    pub longest_info_value: usize,
    /// The first error code or class that a program adds.
    pub first_added_code: i32,
    /// A failed call returns its bare class, and programs compare the two.
    pub codes_are_classes: bool,
    /// A call returns success once a handler of the C++ library or of an extension has run.
    pub handlers_settle: bool,
    /// Every call that completes several requests sets their `MPI_ERROR`, even if none has failed.
    pub sets_error_fields: bool,
    /// A read that meets the end of the file moves the file pointer by all that it asked for.
    pub short_read_advances_fully: bool,
    /// `MPI_Wtime` counts from its first call, and programs keep it in a `float`.
    pub clock_starts_at_zero: bool,
    /// `MPI_Dims_create` deals out the prime factors, rather than searching for the best balance.
    pub deals_factors: bool,
    /// A reduction whose two buffers are the same is done in place, and not refused.
    pub reduces_aliased_buffers: bool,
}

const MPICH: Descriptor = Descriptor {
    handles: Handles::Int,
    status: StatusLayout { len: 5, public: 2, bytes: 0, cancelled: None },
    version: (5, 0),
    label: "",
    longest_info_key: pmrt_mpi::info::MAX_KEY_LEN,
    longest_info_value: pmrt_mpi::info::MAX_VALUE_LEN,
    first_added_code: 0x4000_0000,
    codes_are_classes: false,
    handlers_settle: true,
    sets_error_fields: false,
    short_read_advances_fully: false,
    clock_starts_at_zero: false,
    deals_factors: false,
    reduces_aliased_buffers: false,
};

const STANDARD: Descriptor = Descriptor {
    handles: Handles::Number,
    status: StatusLayout { len: 8, public: 0, bytes: 3, cancelled: None },
    label: ", standard ABI",
    short_read_advances_fully: true,
    ..MPICH
};

const OPEN_MPI: Descriptor = Descriptor {
    handles: Handles::Address,
    status: StatusLayout { len: 6, public: 0, bytes: 4, cancelled: Some(3) },
    version: (3, 1),
    label: ", ABI of Open MPI v4.1 and v5.0",
    longest_info_key: super::MAX_INFO_KEY.of(Face::OpenMpi) as usize - 1,
    longest_info_value: super::MAX_INFO_VAL.of(Face::OpenMpi) as usize - 1,
    first_added_code: super::ERR_LASTCODE.of(Face::OpenMpi) as i32 + 1,
    codes_are_classes: true,
    handlers_settle: false,
    sets_error_fields: true,
    short_read_advances_fully: true,
    clock_starts_at_zero: true,
    deals_factors: true,
    reduces_aliased_buffers: true,
};

impl Face {
    pub const ALL: [Face; 3] = [Face::Mpich, Face::Standard, Face::OpenMpi];

    #[inline(always)]
    pub const fn descriptor(self) -> &'static Descriptor {
        const DESCRIPTORS: &[Descriptor; Face::ALL.len()] = &[MPICH, STANDARD, OPEN_MPI];
        &DESCRIPTORS[self as usize]
    }
}
