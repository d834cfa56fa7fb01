//! What a C function of the table looks like from Fortran.
//!
//! Most arguments follow from their kind. The exceptions that the standard makes are all in
//! [`role`].

use pmrt_bindings::Face;
use pmrt_bindings::function::{Direction, Form, Function, Parameter, Variant};

use crate::Dialect;

/// What an argument is in Fortran, as far as that decides its declaration or its conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An integer of the size that it has in C.
    Number,
    Logical,
    /// An `MPI_Aint` that is a default integer in Fortran, in the calls that MPI 3.0 removed.
    Narrowed,
    /// A place in an array of requests. Fortran counts from 1.
    Index,
    Ranges,
    Weights,
    Handle,
    Status,
    /// A status as an array, or as a derived type, whatever the dialect.
    StatusAs(Dialect),
    /// A buffer of any type.
    Choice,
    Text,
    /// How many characters a text may get, without a terminator.
    Room,
    /// The arguments or the error codes of programs to spawn.
    Spawned,
    /// Memory that MPI provides: an address, or a `C_PTR`.
    Memory,
    /// A buffer that is detached. Only `mpi_f08` learns its address.
    Detached,
    /// An attribute or extra state: an integer that C holds as a pointer. MPI 1's are narrow.
    Cached {
        narrow: bool,
    },
    Callback(&'static str),
    /// Only C has it.
    Absent,
}

/// How a call uses a buffer that is an array section with gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// It works on a contiguous copy, and is over when it returns.
    Copied,
    /// A collective whose copy lives as long as its request. Its buffers may share one datatype.
    Staged,
    /// The count and the datatype that follow give way to a datatype that has the gaps.
    Described,
    /// The same for each partition.
    Partitioned,
    /// It keeps the memory as one block, and refuses gaps.
    Refused,
    /// Only the address of the first element matters.
    Address,
}

pub struct Procedure<'a> {
    pub variant: Variant<'a>,
    /// In the order of the C function.
    pub roles: Vec<Role>,
}

/// The procedures of these functions, large-count twins included.
pub fn procedures(functions: &[Function]) -> Vec<Procedure<'_>> {
    let variants = functions.iter().filter(|f| has_binding(f)).flat_map(Function::variants);
    variants.map(Procedure::new).filter(|procedure| !procedure.is_redundant()).collect()
}

fn has_binding(function: &Function) -> bool {
    let converts_handle = function.body.starts_with("handle_");
    let converts_c_status = function.parameters.iter().any(|p| p.name == "c_status");
    !(function.hidden
        || function.name.starts_with("MPI_T_")
        || converts_handle
        || converts_c_status)
}

/// MPI 1's calls for attributes, whose values are default integers.
fn has_narrow_attributes(function: &Function) -> bool {
    function.name.starts_with("MPI_Attr_") || function.name.starts_with("MPI_Keyval_")
}

/// Whether MPI 3.0 removed it.
fn is_removed(function: &Function) -> bool {
    let is_other = ["MPI_Status_", "MPIX_"].iter().any(|prefix| function.name.starts_with(prefix));
    !function.is_in(Face::Standard) && !is_other
}

fn role(function: &Function, parameter: &Parameter) -> Role {
    let has = |name| function.parameters.iter().any(|other| other.name == name);
    match (parameter.kind.name, parameter.name) {
        (_, "argc" | "argv") if has("argc") => Role::Absent,
        ("argv" | "argv_list", _) | (_, "array_of_errcodes") => Role::Spawned,
        (_, "index" | "array_of_indices") if has("array_of_requests") => Role::Index,
        (_, "valuelen" | "buflen" | "pset_len") if parameter.direction != Direction::Out => {
            Role::Room
        }
        (_, "attribute_val" | "extra_state") => {
            Role::Cached { narrow: has_narrow_attributes(function) }
        }
        (_, "baseptr") => Role::Memory,
        (_, "buffer_addr") => Role::Detached,
        ("buffer" | "pointer" | "const_pointer", _) => Role::Choice,
        ("aint", _) if is_removed(function) => Role::Narrowed,
        ("flag", _) => Role::Logical,
        ("range", _) => Role::Ranges,
        ("weight", _) => Role::Weights,
        ("status", _) => Role::Status,
        ("f_status", _) => Role::StatusAs(Dialect::Integers),
        ("f08_status", _) => Role::StatusAs(Dialect::Types),
        ("string", _) => Role::Text,
        _ if parameter.kind.is_handle() => Role::Handle,
        _ => parameter.callback.map_or(Role::Number, Role::Callback),
    }
}

impl<'a> Procedure<'a> {
    pub fn new(variant: Variant<'a>) -> Procedure<'a> {
        let roles = variant.parameters.iter().map(|p| role(variant.function, p)).collect();
        Procedure { variant, roles }
    }

    /// The C function's parameters, each with its role.
    pub fn parameters(&self) -> impl Iterator<Item = (&Parameter, Role)> {
        self.variant.parameters.iter().zip(self.roles.iter().copied())
    }

    /// Those that Fortran passes, without `ierror`.
    pub fn arguments(&self) -> impl Iterator<Item = (&Parameter, Role)> {
        self.parameters().filter(|&(_, role)| role != Role::Absent)
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    pub fn has_ierror(&self) -> bool {
        self.variant.function.returns.is_none() && !self.variant.function.variadic
    }

    /// What becomes of a section that is given for this buffer.
    pub fn section(&self, buffer: &Parameter) -> Section {
        let Variant { function, name, form, parameters, .. } = &self.variant;
        let has = |kind| parameters.iter().any(|parameter| parameter.kind.name == kind);
        match (buffer.kind.name, &*function.body) {
            (_, "get_address" | "free_mem" | "win_detach") => Section::Address,
            (_, "compare_and_swap" | "fetch_and_op") => Section::Address,
            _ if name.ends_with("_end") => Section::Address,
            ("pointer", _) => Section::Refused,
            (_, "psend_init" | "precv_init") => Section::Partitioned,
            _ if *form != Form::Blocking => Section::Staged,
            _ if has("request") || has("win") || function.name.ends_with("_begin") => {
                Section::Described
            }
            _ => Section::Copied,
        }
    }

    /// Whether the dialect's module passes its buffers by C descriptors. `mpi` does so only where
    /// a copy that the compiler made for the length of the call would lose data.
    pub fn takes_descriptors(&self, dialect: Dialect) -> bool {
        let mut buffers = self.parameters().filter(|&(_, role)| role == Role::Choice);
        let matters = |buffer| match self.section(buffer) {
            _ if dialect == Dialect::Types => true,
            Section::Copied => false,
            Section::Address => self.variant.name.ends_with("_end") || self.has_datatype(),
            _ => true,
        };
        let takes_logicals = self.variant.name.ends_with("_booleans");
        self.is_declared_in(dialect)
            && !takes_logicals
            && buffers.any(|(buffer, _)| matters(buffer))
    }

    fn has_datatype(&self) -> bool {
        self.variant.parameters.iter().any(|parameter| parameter.kind.name == "datatype")
    }

    /// Whether a compiler can tell this twin from the other by the kinds of its integers.
    fn widens(&self) -> bool {
        let is_wide = |parameter: &Parameter, large| parameter.kind.is_wide(Face::Mpich, large);
        self.variant.parameters.iter().any(|p| is_wide(p, true) != is_wide(p, false))
    }

    fn is_redundant(&self) -> bool {
        let has_callback = self.roles.iter().any(|role| matches!(role, Role::Callback(_)));
        self.variant.large && !self.widens() && !has_callback
    }

    /// Whether the library has it for programs of this dialect.
    pub fn is_in(&self, dialect: Dialect) -> bool {
        let function = self.variant.function;
        match dialect {
            Dialect::Integers => !self.variant.large,
            Dialect::Types => !is_removed(function) && !has_narrow_attributes(function),
        }
    }

    /// Whether the dialect's module declares it. Removed calls are left to implicit interfaces,
    /// as old programs expect.
    pub fn is_declared_in(&self, dialect: Dialect) -> bool {
        self.is_in(dialect) && !is_removed(self.variant.function)
    }

    /// The name that a program calls.
    pub fn generic_name(&self) -> &str {
        let name = &self.variant.name;
        name.strip_suffix("_c").filter(|_| self.widens()).unwrap_or(name)
    }

    /// The name that the linker sees, before the compiler adds underscores.
    pub fn specific_name(&self, dialect: Dialect) -> String {
        let suffix = if dialect == Dialect::Types { "_f08" } else { "" };
        format!("{}{suffix}", self.variant.name)
    }

    /// Open MPI 5's `mpi_f08` declares the partitioned calls without their `info`.
    pub fn lacks_info(&self, face: Face, dialect: Dialect) -> bool {
        let is_partitioned = matches!(&*self.variant.function.body, "psend_init" | "precv_init");
        is_partitioned && face == Face::OpenMpi && dialect == Dialect::Types
    }

    /// The dialects that have it, grouped by the C function that can serve them.
    pub fn sharing_dialects(&self, face: Face) -> Vec<Vec<Dialect>> {
        let dialects = [Dialect::Integers, Dialect::Types].into_iter();
        let dialects: Vec<_> = dialects.filter(|&dialect| self.is_in(dialect)).collect();
        let differ = self.has(Role::Detached) || self.lacks_info(face, Dialect::Types);
        let sharing = if differ { 1 } else { dialects.len() };
        dialects.chunks(sharing).map(<[_]>::to_vec).collect()
    }

    /// All specific names in these dialects, as gfortran spells them but for the underscores.
    pub fn linker_names(&self, dialects: &[Dialect], prefix: &str) -> Vec<String> {
        let name = |&dialect| format!("{prefix}{}", self.specific_name(dialect)).to_lowercase();
        let mut names: Vec<_> = dialects.iter().map(name).collect();
        if self.has(Role::Memory) && dialects[0] == Dialect::Integers {
            names.push(format!("{}_cptr", names[0]));
        }
        names
    }

    /// The name that the linker sees if it takes descriptors.
    pub fn descriptor_name(&self, dialect: Dialect) -> String {
        let suffix = if dialect == Dialect::Types { "_f08ts" } else { "_fts" };
        format!("{}{suffix}", self.variant.name)
    }
}
