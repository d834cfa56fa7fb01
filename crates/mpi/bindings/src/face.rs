//! The ABIs that libpmrt speaks, and what the generators must know of each.

/// An ABI. They are in the order of the columns of `table/constants`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Face {
    Mpich,
    Standard,
    OpenMpi,
}

pub struct Descriptor {
    /// What restricts a row of functions to this ABI.
    pub mark: &'static str,
    /// What its entry points in libpmrt begin with, if a library of its own holds MPI's names.
    pub prefix: Option<&'static str>,
    /// Whether a handle is a pointer. If not, it is an `int`.
    pub wide_handles: bool,
}

impl Face {
    pub const ALL: [Face; 3] = [Face::Mpich, Face::Standard, Face::OpenMpi];

    pub const fn descriptor(self) -> Descriptor {
        match self {
            Face::Mpich => Descriptor { mark: "mpich", prefix: None, wide_handles: false },
            Face::Standard => {
                Descriptor { mark: "standard", prefix: Some("pmrt_abi_"), wide_handles: true }
            }
            Face::OpenMpi => {
                Descriptor { mark: "openmpi", prefix: Some("pmrt_ompi_"), wide_handles: true }
            }
        }
    }

    pub fn marked(mark: &str) -> Option<Face> {
        Face::ALL.into_iter().find(|face| face.descriptor().mark == mark)
    }
}
