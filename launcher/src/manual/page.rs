//! `pmrt man NAME`: the man page of `pmrt`, `pmrun` or `mpicc`, in roff.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};
use pmrt_base::settings;
use roff::{Roff, bold, roman};

use super::usage::{Line, Usage};
use crate::{VERSION, print};

const STATUSES: [(&str, &str); 8] = [
    ("0", "Every rank succeeded"),
    ("N", "The first rank to fail exited with N, or gave it to MPI_Abort"),
    ("128+N", "That rank was killed by signal N, or pmrun received it"),
    ("1", "A rank exited with 0 before MPI_Finalize, or pmrun itself failed"),
    ("2", "A mistake on the command line"),
    ("35", "Deadlock"),
    ("124", "The time limit was reached"),
    ("126, 127", "The program cannot be executed, or was not found"),
];
const COMPILER_FLAGS: [(&str, &str); 4] = [
    ("--abi", "Build for the MPI 5.0 standard ABI, and not MPICH's"),
    ("-cc=CMD, -cxx=CMD, -fc=CMD", "Use another compiler"),
    ("-show, --showme", "Print the command instead of running it"),
    ("--showme:compile, --showme:link", "Print only those flags"),
];

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    let name = arguments.first().and_then(|name| name.to_str()).unwrap_or_default();
    let mut page = Roff::new();
    page.control("TH", [&name.to_uppercase(), "1", "\"\"", &format!("pmrt {VERSION}")]);
    match name {
        "pmrt" => pmrt(&mut page)?,
        "pmrun" => pmrun(&mut page)?,
        "mpicc" => mpicc(&mut page),
        _ => bail!("there are man pages for pmrt, pmrun and mpicc"),
    }
    let others = ["pmrt(1)", "pmrun(1)", "mpicc(1)"].into_iter();
    let others: Vec<_> = others.filter(|other| !other.starts_with(name)).collect();
    section(&mut page, "SEE ALSO").text([roman(others.join(", "))]);
    print(&page.render())
}

fn pmrt(page: &mut Roff) -> Result<()> {
    let usage = Usage::of(&[])?;
    section(page, "NAME").text([roman("pmrt - run, watch, steer, profile and debug MPI jobs")]);
    describe(section(page, "SYNOPSIS"), &usage);
    for command in usage.commands().filter(|&command| !matches!(command, "run" | "help")) {
        let usage = Usage::of(&[command])?;
        describe(section(page, &format!("pmrt {command}")), &usage);
        for inner in usage.commands() {
            let heading = format!("pmrt {command} {inner}");
            describe(page.control("SS", [heading.as_str()]), &Usage::of(&[command, inner])?);
        }
    }
    Ok(())
}

fn pmrun(page: &mut Roff) -> Result<()> {
    section(page, "NAME").text([roman("pmrun, mpiexec, mpirun - start an MPI job")]);
    describe(section(page, "SYNOPSIS"), &Usage::of(&["run"])?);
    section(page, "ENVIRONMENT");
    for setting in settings::ALL {
        let default = if setting.default.is_empty() { "none" } else { setting.default };
        entry(page, (setting.name, &format!("{} (default: {default})", setting.help)));
    }
    section(page, "EXIT STATUS");
    STATUSES.into_iter().for_each(|status| entry(page, status));
    Ok(())
}

fn mpicc(page: &mut Roff) {
    section(page, "NAME").text([roman("mpicc, mpicxx, mpifort - compile and link an MPI program")]);
    section(page, "SYNOPSIS").text([bold("mpicc [FLAGS] [COMPILER ARGUMENTS]")]);
    section(page, "DESCRIPTION").text([roman(
        "Runs the C, C++ or Fortran compiler with pmrt's headers, its library and an rpath added. \
         PMRT_CC, PMRT_CXX and PMRT_FC name other compilers.",
    )]);
    COMPILER_FLAGS.into_iter().for_each(|flag| entry(page, flag));
}

fn section<'a>(page: &'a mut Roff, title: &str) -> &'a mut Roff {
    page.control("SH", [title])
}

fn entry(page: &mut Roff, (term, help): (&str, &str)) {
    page.control("TP", []).text([bold(term)]).text([roman(help)]);
}

fn describe(page: &mut Roff, usage: &Usage) {
    let mut is_new_paragraph = false;
    for line in usage.lines() {
        if is_new_paragraph && matches!(line, Line::Prose(_)) {
            page.control("PP", []);
        }
        is_new_paragraph = line == Line::Blank;
        match line {
            Line::Synopsis(text) => _ = page.text([bold(text)]).control("br", []),
            Line::Entry(term, help) => entry(page, (term, help)),
            Line::Example(text) => _ = page.control("br", []).text([roman(text)]),
            Line::Prose(text) => _ = page.text([roman(text)]),
            Line::Blank => {}
        }
    }
}
