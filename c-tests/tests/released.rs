//! `include/released.txt` records what programs are compiled against. No line of it may stop being
//! true, and what is new must be added to it, which `make record-abi` does.

use std::collections::BTreeSet;
use std::fs;

use pmrt_c_tests::{Job, Sandbox, installed, repository, staged};

const RECORD: &str = "include/released.txt";
const OWN_HEADERS: [&str; 3] = ["pm.h", "sms.h", "nanos_rm.h"];

/// Functions and data. A `PMPI_` twin is folded into its function's line.
fn symbols(library: &str) -> Vec<String> {
    let nm = Job::command("nm").args(["--dynamic", "--defined-only", "--just-symbols"]);
    let listing = nm.arg(staged(&format!("lib/{library}"))).run().succeeds().stdout.clone();
    let all: BTreeSet<_> = listing.lines().collect();
    let is_twin = |name: &str| name.strip_prefix('P').is_some_and(|plain| all.contains(plain));
    // Names of this form are between our own libraries and commands.
    let public = all.iter().filter(|name| !name.starts_with("pmrt_") && !is_twin(name));
    let twin = |name| if all.contains(&*format!("P{name}")) { " +P" } else { "" };
    public.map(|name| format!("{library} {name}{}", twin(name))).collect()
}

/// The prototypes, constants and structs of a header. Those of `mpi.h` are MPICH's and the
/// standard's, which other tests prove, so of it only the status is taken.
fn declarations(header: &str) -> Vec<String> {
    let sandbox = Sandbox::new();
    let run = |command: Job| command.within(&sandbox).run().succeeds().stdout.clone();
    let path = staged(&format!("include/{header}"));
    let compile = Job::command("gcc").args(["-g", "-fno-eliminate-unused-debug-types", "-c"]);
    run(compile.args(["-aux-info", "prototypes", "-o", "types.o", "-x", "c"]).arg(&path));
    let (text, mut facts) = (fs::read_to_string(&path).unwrap(), Vec::new());
    let mut structs = vec!["MPI_Status"];
    if OWN_HEADERS.contains(&header) {
        let prototypes = fs::read_to_string(sandbox.directory().join("prototypes")).unwrap();
        let prototypes = prototypes.lines().filter_map(|line| line.split_once("*/ extern "));
        facts.extend(prototypes.map(|(_, prototype)| prototype.to_owned()));
        let constants = text.lines().filter_map(|line| line.strip_prefix("#define "));
        facts.extend(constants.filter(|line| line.contains(' ')).map(String::from));
        let opened = text.lines().filter_map(|line| line.strip_prefix("typedef struct "));
        structs = opened.filter_map(|line| line.strip_suffix(" {")).collect();
    }
    for name in structs {
        let gdb = Job::command("gdb").args(["-nx", "-batch", "-ex", &format!("ptype/o {name}")]);
        facts.extend(run(gdb.arg("types.o")).lines().filter_map(|line| layout_fact(name, line)));
    }
    facts.into_iter().map(|fact| format!("{header} {fact}")).collect()
}

/// From a line of gdb's `ptype/o`. Reserved fields are there to be replaced.
fn layout_fact(name: &str, line: &str) -> Option<String> {
    let (comment, field) = line.trim().strip_prefix("/*")?.split_once("*/")?;
    if let Some(size) = comment.trim().strip_prefix("total size (bytes):") {
        return Some(format!("{name} has {} bytes", size.trim()));
    }
    let offset: usize = comment.split_once('|')?.0.trim().parse().ok()?;
    (!field.contains("reserved")).then(|| format!("{name} at {offset}: {}", field.trim()))
}

#[test]
fn the_released_interface_is_recorded_and_still_there() {
    let Some(_) = installed("gdb").and(installed("gcc")) else { return };
    let headers = OWN_HEADERS.into_iter().chain(["mpi.h", "mpi_abi/mpi.h"]).flat_map(declarations);
    let libraries = ["libpmrt.so", "libmpi_abi.so.1"].into_iter().flat_map(symbols);
    let present: BTreeSet<String> = headers.chain(libraries).collect();
    let record = fs::read_to_string(repository(RECORD)).unwrap();
    let recorded: BTreeSet<String> = record.lines().map(String::from).collect();
    let broken: Vec<_> = recorded.difference(&present).collect();
    assert!(broken.is_empty(), "released, and now gone or changed: {broken:#?}");
    if std::env::var_os("RECORD_ABI").is_some() {
        let lines: String = present.iter().map(|line| format!("{line}\n")).collect();
        return fs::write(repository(RECORD), lines).unwrap();
    }
    let new: Vec<_> = present.difference(&recorded).collect();
    assert!(new.is_empty(), "if these are for good, run `make record-abi`: {new:#?}");
}
