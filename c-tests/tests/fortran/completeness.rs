//! All the procedures that no program here calls: they exist, and take what MPICH's take.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use pmrt_c_tests::{Job, Sandbox, Toolchain, cache, installed, staged};

use super::has_gfortran;

pub fn exports(library: &Path) -> BTreeSet<String> {
    let listing = Job::command("nm").args(["-D", "--defined-only"]).arg(library).run();
    let lines = listing.succeeds().stdout.lines();
    lines.filter_map(|line| line.split(' ').next_back()).map(String::from).collect()
}

#[test]
fn the_library_has_every_procedure_of_mpich_5() {
    let Some(theirs) = installed(cache("mpich5/lib/libmpifort.so.12")) else { return };
    let (mut wanted, ours) = (exports(&theirs), exports(&staged("lib/libpmrt-fortran.so")));
    wanted.retain(|name| name.starts_with("mpi_") && !name.contains("_f08"));
    assert!(wanted.len() > 400);
    assert_eq!(wanted.difference(&ours).collect::<Vec<_>>(), [""; 0]);
}

/// Objects compiled with modules that pass no descriptors call `mpi_isend_f08_` for `MPI_Isend_f08ts`.
#[test]
fn every_procedure_with_descriptors_also_exists_with_addresses() {
    let ours = exports(&staged("lib/libpmrt-fortran.so"));
    let twins = ours.iter().filter_map(|name| name.strip_suffix("_f08ts"));
    let mut wanted: Vec<_> = twins.map(|name| format!("{name}_f08_").to_lowercase()).collect();
    assert!(wanted.len() > 500);
    wanted.retain(|name| !ours.contains(name));
    assert_eq!(wanted, [""; 0]);
}

/// A source that calls each subroutine of one of our modules with the arguments that it declares.
/// `wanted` is asked about each specific name.
pub fn calls_of(module: &str, wanted: impl Fn(&str) -> bool) -> String {
    let all = fs::read_to_string(staged("lib/pmrt/modules.f90")).unwrap();
    let text =
        all.split("\nmodule ").find(|text| text.starts_with(&format!("{module}\n"))).unwrap();
    let mut out = format!("module calls\nuse {module}\nuse iso_c_binding\ncontains\n");
    for (number, block) in text.split("\n  interface").skip(1).enumerate() {
        let Some((generic, rest)) = block.split_once("\n    subroutine ") else { continue };
        let (name, rest) = rest.split_once('(').unwrap();
        if !wanted(name) {
            continue;
        }
        let (arguments, rest) = rest.split_once(')').unwrap();
        let (_binding, rest) = rest.split_once("\n      import\n").unwrap();
        let declarations = rest.split("    end subroutine").next().unwrap();
        let text = "type(*), dimension(..), target, intent(in) :: datarep";
        let declarations = declarations.replace(text, "character(*) :: datarep");
        let declarations = declarations.replace("type(*)", "real").replace("!GCC$", "!");
        let declarations = declarations.replace("dimension(..)", "dimension(*)");
        let name = if generic.is_empty() { name } else { generic };
        out += &format!(
            "subroutine call{number}({arguments})\n{declarations}call {name}({arguments})\nend subroutine\n"
        );
    }
    out + "end module\n"
}

#[test]
fn every_declared_subroutine_links_and_mpichs_module_takes_the_same_arguments() {
    if !has_gfortran() {
        return;
    }
    let sandbox = Sandbox::new();
    for module in ["mpi", "mpi_f08"] {
        let source = calls_of(module, |_| true);
        assert!(source.matches("\ncall ").count() > 800, "{module}");
        fs::write(sandbox.directory().join(format!("{module}_calls.f90")), source).unwrap();
        let flags = ["-shared", "-fPIC", "-Wl,--no-undefined", &format!("{module}_calls.f90")];
        Job::tool("mpifort").args(flags).within(&sandbox).run().succeeds();
    }
    if installed(Toolchain::Mpich.fortran_compiler()).is_some() {
        // MPICH 4.0 declares this one flag an integer. It takes calls that came later on trust.
        let source = calls_of("mpi", |name| !name.ends_with("MPI_Parrived"));
        fs::write(sandbox.directory().join("on_mpich.f90"), source).unwrap();
        let modules = format!("-I/usr/include/{}-linux-gnu/mpich", std::env::consts::ARCH);
        let flags = [&modules, "-fsyntax-only", "on_mpich.f90"];
        Job::command("gfortran").args(flags).within(&sandbox).run().succeeds();
    }
}
