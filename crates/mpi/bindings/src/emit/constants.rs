//! Kinds and constants as Rust, for libpmrt's module `abi`.

use std::collections::BTreeSet;

use crate::constant::{Constant, Family, Section, sections};
use crate::kind::KINDS;
use crate::{Face, camel_case};

pub fn rust() -> String {
    let sections = sections();
    let mut out = kinds() + &handles(&sections);
    for Section { family, constants } in &sections {
        match family {
            Family::Handles(_) => {}
            Family::Classes => out += &classes(constants),
            Family::Enum { name, prefix } => {
                put!(out, "enumeration! {{ {name}:");
                for constant in constants {
                    let variant = camel_case(&constant.name.replacen(prefix, "", 1));
                    put!(out, "    {variant} = {:?},", numbers(constant));
                }
                put!(out, "}}");
            }
            Family::Integers | Family::Cast(_) => {
                for constant @ Constant { name, .. } in constants {
                    put!(out, "pub const {name}: Constant = Constant({:?});", numbers(constant));
                }
            }
        }
    }
    out
}

fn numbers(constant: &Constant) -> [i64; Face::ALL.len()] {
    Face::ALL.map(|face| constant.number(face))
}

fn kinds() -> String {
    let mut out = String::from("kinds! {\n");
    for kind in KINDS {
        let wide = |face| [false, true].map(|large| kind.is_wide(face, large));
        let widths = Face::ALL.map(wide);
        put!(out, "    {} = {widths:?},", camel_case(kind.name));
    }
    out + "}\n"
}

fn handles(sections: &[Section]) -> String {
    let (mut out, mut aliases) = (String::from("handles! {\n"), String::from("impl Handle {\n"));
    let mut seen = BTreeSet::new();
    for Section { family, constants } in sections {
        let Family::Handles(kind) = family else { continue };
        put!(out, "    {} (null {}) {{", camel_case(kind.name), constants[0].name);
        for constant @ Constant { name, .. } in constants {
            let [mpich, standard, fortran] = numbers(constant);
            // MPI_2INT becomes PAIR_INT, since no identifier starts with a digit.
            let name =
                name.strip_prefix('2').map_or((*name).to_owned(), |rest| format!("PAIR_{rest}"));
            if seen.insert(standard) {
                let c_name = constant.c_name();
                put!(out, "        {name} = ({mpich:#x}, {standard:#x}, {fortran}, {c_name:?}),");
            } else {
                put!(aliases, "    pub const {name}: Handle = Handle({standard:#x});");
            }
        }
        put!(out, "    }}");
    }
    format!("{out}}}\n{aliases}}}\n")
}

fn classes(constants: &[Constant]) -> String {
    let mut out = String::from("classes! {\n");
    for constant @ Constant { name, .. } in constants {
        let variant = camel_case(name.trim_start_matches("MPIX_").trim_start_matches("ERR_"));
        put!(out, "    {variant} = ({:?}, {:?}),", numbers(constant), constant.c_name());
    }
    out + "}\n"
}
