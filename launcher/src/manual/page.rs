//! `pmrt man NAME`: the man page of `pmrt`, `pmrun` or `mpicc`, in roff.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Command;
use clap_mangen::Man;
use pmrt_base::settings;
use roff::{Roff, bold, roman};

use crate::commands;
use pmrt_system::{VERSION, print};

const STATUSES: [(&str, &str); 9] = [
    ("0", "Every rank succeeded"),
    ("N", "The first rank to fail exited with N, or gave it to MPI_Abort"),
    ("128+N", "That rank was killed by signal N, or pmrun received it"),
    ("1", "A rank exited with 0 before MPI_Finalize, or pmrun itself failed"),
    ("2", "A mistake on the command line"),
    ("35", "Deadlock"),
    ("36", "The program uses MPI wrongly"),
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
    let mut page = Page::default();
    page.rest.control("TH", [&name.to_uppercase(), "1", "\"\"", &format!("pmrt {VERSION}")]);
    match name {
        "pmrt" => pmrt(&mut page)?,
        "pmrun" => pmrun(&mut page)?,
        "mpicc" => mpicc(&mut page.rest),
        _ => bail!("there are man pages for pmrt, pmrun and mpicc"),
    }
    let others = ["pmrt(1)", "pmrun(1)", "mpicc(1)"].into_iter();
    let others: Vec<_> = others.filter(|other| !other.starts_with(name)).collect();
    section(&mut page.rest, "SEE ALSO").text([roman(others.join(", "))]);
    print(&(page.rendered + &page.rest.render()))
}

/// clap's parts come as text, so what stands before one is rendered first.
#[derive(Default)]
struct Page {
    rendered: String,
    rest: Roff,
}

impl Page {
    fn describe(&mut self, title: &str, mut command: Command) -> Result<()> {
        let usage = command.render_usage().to_string();
        section(&mut self.rest, title);
        for line in usage.trim_start_matches("Usage:").lines() {
            self.rest.text([bold(line.trim())]).control("br", []);
        }
        for text in command.get_about().into_iter().chain(command.get_after_help()) {
            self.rest.control("PP", []).text([roman(text.to_string().trim_end())]);
        }
        let mut options = Vec::new();
        // Those of the debugger are pmrun's.
        if command.get_name() != "debug" {
            Man::new(command).render_options_section(&mut options)?;
        }
        self.rendered += &std::mem::take(&mut self.rest).render();
        self.rendered += &String::from_utf8(options)?.replace(".SH OPTIONS\n", "");
        Ok(())
    }

    fn describe_subcommands(&mut self, parent: &str, command: &Command) -> Result<()> {
        let is_shown =
            |inner: &&Command| !inner.is_hide_set() && !matches!(inner.get_name(), "run" | "help");
        for inner in command.get_subcommands().filter(is_shown) {
            let title = format!("{parent} {}", inner.get_name());
            self.describe(&title, inner.clone())?;
            self.describe_subcommands(&title, inner)?;
        }
        Ok(())
    }
}

fn pmrt(page: &mut Page) -> Result<()> {
    let mut pmrt = commands::pmrt();
    pmrt.build();
    section(&mut page.rest, "NAME")
        .text([roman("pmrt - run, watch, steer, profile and debug MPI jobs")]);
    page.describe("SYNOPSIS", pmrt.clone())?;
    page.describe_subcommands("pmrt", &pmrt)
}

fn pmrun(page: &mut Page) -> Result<()> {
    section(&mut page.rest, "NAME").text([roman("pmrun, mpiexec, mpirun - start an MPI job")]);
    page.describe("SYNOPSIS", commands::pmrun())?;
    let page = section(&mut page.rest, "ENVIRONMENT");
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
