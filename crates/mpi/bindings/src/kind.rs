//! The semantic kinds of parameters, and the C type that each has.

use crate::Face;

/// What a parameter means. Its C type follows from that.
#[derive(Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    c_type: &'static str,
    /// The C type in the large-count twin.
    large_c_type: &'static str,
    storage: Storage,
}

/// How a value of a kind lies in a register or in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Storage {
    Int,
    Word,
    /// An `int`, and a word in the large-count twin.
    Widening,
    /// An `int` in MPICH's ABI, and a pointer in the others.
    Handle,
}

const fn row(name: &'static str, c_type: &'static str, storage: Storage) -> Kind {
    Kind { name, c_type, large_c_type: c_type, storage }
}

const fn int(name: &'static str) -> Kind {
    row(name, "int", Storage::Int)
}

pub const KINDS: &[Kind] = &[
    int("int"),
    int("flag"),
    int("length"), // of an array of requests
    int("rank"),   // of whatever group the function says
    int("dest"),   // a rank of the communicator or window, or MPI_PROC_NULL
    int("source"), // the same, or MPI_ANY_SOURCE
    int("root"),
    int("tag"),
    int("recv_tag"), // a tag, or MPI_ANY_TAG
    int("keyval"),
    int("weight"),
    int("range"), // comes in threes: first, last, stride
    row("fint", "MPI_Fint", Storage::Int),
    Kind { large_c_type: "MPI_Count", ..row("count", "int", Storage::Widening) },
    Kind { large_c_type: "MPI_Count", ..row("stride", "int", Storage::Widening) },
    Kind { large_c_type: "MPI_Aint", ..row("displacement", "int", Storage::Widening) },
    Kind { large_c_type: "MPI_Count", ..row("bytes", "MPI_Aint", Storage::Word) },
    row("aint", "MPI_Aint", Storage::Word),
    row("offset", "MPI_Offset", Storage::Word),
    row("large", "MPI_Count", Storage::Word),
    row("double", "double", Storage::Word),
    row("comm", "MPI_Comm", Storage::Handle),
    row("datatype", "MPI_Datatype", Storage::Handle),
    row("errhandler", "MPI_Errhandler", Storage::Handle),
    row("file", "MPI_File", Storage::Word),
    row("group", "MPI_Group", Storage::Handle),
    row("info", "MPI_Info", Storage::Handle),
    row("message", "MPI_Message", Storage::Handle),
    row("op", "MPI_Op", Storage::Handle),
    row("request", "MPI_Request", Storage::Handle),
    row("session", "MPI_Session", Storage::Handle),
    row("win", "MPI_Win", Storage::Handle),
    row("buffer", "void", Storage::Word),
    row("string", "char", Storage::Word),
    row("status", "MPI_Status", Storage::Word),
    row("f_status", "MPI_Fint", Storage::Word),
    row("f08_status", "MPI_F08_status", Storage::Word),
    row("pointer", "void *", Storage::Word),
    row("const_pointer", "const void *", Storage::Word),
    row("argv", "char **", Storage::Word),
    row("argv_ref", "char ***", Storage::Word),
    row("argv_list", "char ***", Storage::Word),
    row("fn", "", Storage::Word), // written fn.User for MPI_User_function
    row("t_cb_safety", "MPI_T_cb_safety", Storage::Int),
    row("t_source_order", "MPI_T_source_order", Storage::Int),
    row("t_enum", "MPI_T_enum", Storage::Word),
    row("t_cvar_handle", "MPI_T_cvar_handle", Storage::Word),
    row("t_pvar_handle", "MPI_T_pvar_handle", Storage::Word),
    row("t_pvar_session", "MPI_T_pvar_session", Storage::Word),
    row("t_event_instance", "MPI_T_event_instance", Storage::Word),
    row("t_event_registration", "MPI_T_event_registration", Storage::Word),
];

impl Kind {
    pub fn named(name: &str) -> Option<&'static Kind> {
        KINDS.iter().find(|kind| kind.name == name)
    }

    pub fn c_type(&self, large: bool) -> &'static str {
        if large { self.large_c_type } else { self.c_type }
    }

    /// Whether a value is as wide as a pointer. If not, it is an `int`.
    pub fn is_wide(&self, face: Face, large: bool) -> bool {
        match self.storage {
            Storage::Int => false,
            Storage::Word => true,
            Storage::Widening => large,
            Storage::Handle => face.descriptor().wide_handles,
        }
    }

    /// Whether C passes it by address even when the function only reads it.
    pub fn is_referenced(&self) -> bool {
        matches!(self.name, "buffer" | "string" | "status" | "f_status" | "f08_status")
    }

    /// Whether it names one of MPI's objects. MPICH's files are pointers, unlike its other handles.
    pub fn is_handle(&self) -> bool {
        self.storage == Storage::Handle || self.name == "file"
    }

    /// Whether objects of this kind have an error handler.
    pub fn has_errhandler(&self) -> bool {
        matches!(self.name, "comm" | "file" | "session" | "win")
    }
}
