//! `pmrt fabric`: the links of a running job, and the simulator of a network that reconfigures.

mod live;
mod picture;
mod report;
mod sim;
mod survey;

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Command, value_parser};
use pmrt_simulator::Model;
use pmrt_simulator::figures::{self, Resolution};

use crate::cli::{number, option, switch};
use pmrt_system::print;

pub fn command() -> Command {
    let figures = Command::new("figures")
        .about("Sweep the simulator up to saturation, and draw the results as SVG")
        .args([
            option("out", "DIRECTORY", "Where the SVG files and data.json go (default: figures)")
                .value_parser(value_parser!(PathBuf)),
            switch("coarse", "4 loads and 6 removed switches, not 10 loads and every switch"),
            seed_option(),
        ]);
    Command::new("fabric")
        .about("Show or drain a job's links, or simulate a network")
        .subcommands([live::show_command(), live::link_command(), sim::command(), figures])
}

pub fn main(matches: &ArgMatches) -> Result<ExitCode> {
    match matches.subcommand() {
        Some(("show", given)) => live::show(given),
        Some(("link", given)) => live::link(given),
        Some(("sim", given)) => sim::main(given),
        Some((_, given)) => draw_figures(given),
        None => print(&command().bin_name("pmrt fabric").render_help().to_string()),
    }
}

fn draw_figures(matches: &ArgMatches) -> Result<ExitCode> {
    let resolution = if matches.get_flag("coarse") { Resolution::COARSE } else { Resolution::FULL };
    let directory = matches.get_one("out").map_or(Path::new("figures"), PathBuf::as_path);
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot make the directory {}", directory.display()))?;

    let mut figures = figures::draw(resolution, seed(matches), progress());
    figures.drawings.push(("data.json", serde_json::to_string_pretty(&figures.data)? + "\n"));
    let mut written = String::new();
    for (name, contents) in figures.drawings {
        let path = directory.join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        written += &format!("{}\n", path.display());
    }
    print(&written)
}

fn seed_option() -> Arg {
    option("seed", "N", "Of the network and the traffic (default: 1)")
        .value_parser(number(0..=u64::MAX))
}

fn seed(matches: &ArgMatches) -> u64 {
    matches.get_one("seed").copied().unwrap_or(Model::default().seed)
}

/// Shows on standard error how many runs are done: in place on a terminal, else a line now and then.
fn progress() -> impl FnMut(usize, usize) {
    let terminal = io::stderr().is_terminal();
    let pause = Duration::from_millis(if terminal { 100 } else { 5000 });
    let mut shown = Instant::now();
    move |done, all| {
        let text = if done == all && terminal {
            "\r\x1b[K".into()
        } else if shown.elapsed() >= pause {
            format!("{done} of {all} runs done{}", if terminal { '\r' } else { '\n' })
        } else {
            return;
        };
        shown = Instant::now();
        // Progress that nobody reads is no reason to stop.
        let _ = io::stderr().write_all(text.as_bytes());
    }
}
