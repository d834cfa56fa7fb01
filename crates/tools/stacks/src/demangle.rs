//! The names of functions as their authors wrote them.

/// What GCC appends to the name of a function's copy or part.
const CLONES: [&str; 5] = [".cold", ".constprop", ".isra", ".part", ".lto_priv"];

/// Only in Fortran is a trailing underscore the compiler's.
pub fn demangle(symbol: &str, is_fortran: bool) -> String {
    let end = CLONES.iter().filter_map(|suffix| symbol.find(suffix)).min();
    let symbol = &symbol[..end.unwrap_or(symbol.len())];
    // As gfortran, flang and Intel's compilers name the procedures of modules.
    let in_module = (symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_")))
        .or_else(|| symbol.strip_prefix("_QM")?.split_once('P'))
        .or_else(|| symbol.strip_suffix('_')?.split_once("_mp_"));
    match (in_module, symbol.strip_suffix('_')) {
        (Some((module, procedure)), _) => format!("{module}::{procedure}"),
        _ if symbol == "MAIN__" || symbol == "_QQmain" => "the main program".into(),
        (_, Some(name)) if is_fortran => name.into(),
        _ => addr2line::demangle_auto(symbol.into(), None).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_gets_its_names_back() {
        for (symbol, is_fortran, name) in [
            ("_ZN4grid4Cell6updateEi", false, "grid::Cell::update(int)"),
            ("__heat_MOD_step.constprop.0", false, "heat::step"),
            ("_QMheatPstep", false, "heat::step"),
            ("heat_mp_step_", false, "heat::step"),
            ("solve_", true, "solve"),
            ("solve_", false, "solve_"),
            ("solve.part.0.cold", false, "solve"),
        ] {
            assert_eq!(demangle(symbol, is_fortran), name);
        }
    }
}
