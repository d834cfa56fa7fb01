//! The headers: the templates in `table/`, with the constants and prototypes filled in.

use crate::Face;
use crate::constant::{Family, sections};
use crate::function::{Function, Variant, chapters, functions};

const WIDTH: usize = 100;

const COMMON: &str = include_str!("../../table/common.h.in");

/// `include/mpi.h`.
pub fn header() -> String {
    include_str!("../../table/mpi.h.in")
        .replace("@MPICH_CONSTANTS@\n", &constants(Face::Mpich))
        .replace("@STANDARD_CONSTANTS@\n", &constants(Face::Standard))
        .replace("@COMMON@\n", COMMON)
        .replace("@PROTOTYPES@\n", &prototypes())
}

/// The header that our own libraries of Open MPI's ABI are compiled with.
pub fn open_mpi_header() -> String {
    let functions = functions();
    let declared = functions.iter().filter(|f| f.is_in(Face::OpenMpi) && !f.hidden);
    let prototypes: String = declared.flat_map(Function::variants).map(|v| prototype(&v)).collect();
    include_str!("../../table/openmpi.h.in")
        .replace("@CONSTANTS@\n", &constants(Face::OpenMpi))
        .replace("@COMMON@\n", COMMON)
        .replace("@PROTOTYPES@\n", &prototypes)
}

fn constants(face: Face) -> String {
    let mut out = String::new();
    for section in sections() {
        out.push('\n');
        for constant in &section.constants {
            if let (Face::OpenMpi, Family::Handles(kind), Some(object)) =
                (face, section.family, constant.object())
            {
                let (name, c_type) = (constant.c_name(), kind.c_type(false));
                put!(out, "extern char {object}[];\n#define {name} (({c_type})(void *){object})");
                continue;
            }
            let Some(value) = constant.value(face) else { continue };
            let text = match section.family {
                Family::Handles(kind) => format!("(({}){value:#x})", kind.c_type(false)),
                Family::Cast(c_type) => format!("(({c_type}){value})"),
                _ if value < 0 => format!("({value})"),
                _ if value > 0xffff => format!("{value:#x}"),
                _ => value.to_string(),
            };
            put!(out, "#define {} {text}", constant.c_name());
        }
    }
    out
}

fn prototypes() -> String {
    let mut out = String::new();
    for chapter in chapters() {
        let (mpich_only, common): (Vec<_>, Vec<_>) =
            chapter.functions.iter().filter(|f| !f.hidden).partition(|f| !f.is_in(Face::Standard));
        let declare = |functions: &[&Function]| -> String {
            functions.iter().flat_map(|f| f.variants()).map(|v| prototype(&v)).collect()
        };
        if !common.is_empty() {
            put!(out, "/* {} */\n\n{}", chapter.title, declare(&common));
        }
        if !mpich_only.is_empty() {
            put!(out, "#ifndef MPI_ABI\n{}#endif\n", declare(&mpich_only));
        }
    }
    out
}

fn prototype(variant: &Variant) -> String {
    let (returns, parameters) = (variant.c_return_type(), variant.c_parameters());
    ["", "P"]
        .map(|prefix| wrap(format!("{returns} {prefix}{}(", variant.name), &parameters))
        .concat()
}

fn wrap(mut out: String, parameters: &[String]) -> String {
    let mut column = out.len();
    for (index, parameter) in parameters.iter().enumerate() {
        if index > 0 {
            let fits = column + parameter.len() + ", );".len() <= WIDTH;
            out += if fits { ", " } else { ",\n    " };
            column = if fits { column + 2 } else { 4 };
        }
        out += parameter;
        column += parameter.len();
    }
    out + ");\n"
}
