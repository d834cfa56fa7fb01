//! `include/mpi.h`: `table/mpi.h.in` with the constants and prototypes filled in.

use crate::Face;
use crate::constant::{Family, sections};
use crate::function::{Function, Variant, chapters};

const WIDTH: usize = 100;

pub fn header() -> String {
    include_str!("../../table/mpi.h.in")
        .replace("@MPICH_CONSTANTS@\n", &constants(Face::Mpich))
        .replace("@STANDARD_CONSTANTS@\n", &constants(Face::Standard))
        .replace("@PROTOTYPES@\n", &prototypes())
}

fn constants(face: Face) -> String {
    let mut out = String::new();
    for section in sections() {
        out.push('\n');
        for constant in &section.constants {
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
            chapter.functions.iter().filter(|f| !f.hidden).partition(|f| f.mpich_only);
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
