//! `pmrt fabric`: the links of a running job, and the simulator of a network that reconfigures.

mod live;
mod picture;
mod report;
mod sim;
mod survey;

use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use pmrt_simulator::Model;
use pmrt_simulator::figures::{self, Resolution};
use pmrt_switch::Topology;

use crate::daemon::commands::Arguments;
use crate::{print, suggest, text};

const LONGEST_FILE_IN_MIB: u64 = 16;

const USAGE: &str = "\
Usage: pmrt fabric COMMAND [FLAGS]

Commands:
  show      Print the links, root, routes and counters of a running job
  link      Drain a link for maintenance, or put it back
  sim       Simulate a network that reconfigures under traffic
  figures   Sweep the simulator up to saturation, and draw the results as SVG
";

const FIGURES: &str = "\
Usage: pmrt fabric figures [--out DIRECTORY] [--coarse] [--seed N]

Draws deadlocked and lost packets, latency and false alarms against accepted traffic.

  --out DIRECTORY   Where the SVG files and data.json go (default: figures)
  --coarse          4 loads and 6 removed switches, not 10 loads and every switch
  --seed N          Of the topologies and the traffic (default: 1)
";

pub fn main(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments.is_empty() {
        return print(USAGE);
    }
    match &*arguments.remove(0).to_string_lossy() {
        "show" => live::show(arguments),
        "link" => live::link(arguments),
        "sim" => sim::main(arguments),
        "figures" => draw_figures(arguments),
        "-h" | "--help" | "help" => print(USAGE),
        name => match suggest::closest(name, ["show", "link", "sim", "figures"]) {
            Some(meant) => bail!("unknown command 'fabric {name}'; did you mean '{meant}'?"),
            None => bail!("unknown command 'fabric {name}'; 'pmrt fabric' lists them"),
        },
    }
}

pub fn read_topology(path: &Path) -> Result<Topology> {
    let text = text::read(path, "topology file", LONGEST_FILE_IN_MIB)?;
    pmrt_switch::file::parse(&text).with_context(|| path.display().to_string())
}

fn draw_figures(arguments: Vec<OsString>) -> Result<ExitCode> {
    let Some(arguments) = flags(arguments, &["out=", "coarse", "seed="])? else {
        return print(FIGURES);
    };
    let seed = seed(&arguments)?;
    let resolution = if arguments.has("coarse") { Resolution::COARSE } else { Resolution::FULL };
    let directory = Path::new(arguments.value("out").unwrap_or("figures"));
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot make the directory {}", directory.display()))?;

    let mut figures = figures::draw(resolution, seed, progress());
    figures.drawings.push(("data.json", serde_json::to_string_pretty(&figures.data)? + "\n"));
    let mut written = String::new();
    for (name, contents) in figures.drawings {
        let path = directory.join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        written += &format!("{}\n", path.display());
    }
    print(&written)
}

/// A command line that has only flags. `None` if help is wanted.
fn flags(arguments: Vec<OsString>, known: &[&'static str]) -> Result<Option<Arguments>> {
    let arguments = Arguments::parse(arguments, known)?;
    match arguments.as_ref().and_then(|arguments| arguments.words.first()) {
        Some(word) => bail!("unexpected argument '{word}'; --help lists the flags"),
        None => Ok(arguments),
    }
}

fn number<N>(arguments: &Arguments, flag: &str, range: RangeInclusive<N>, default: N) -> Result<N>
where
    N: FromStr + PartialOrd + Display,
{
    let Some(text) = arguments.value(flag) else { return Ok(default) };
    text.trim().parse().ok().filter(|value| range.contains(value)).with_context(|| {
        format!("--{flag} takes a number from {} to {}, not '{text}'", range.start(), range.end())
    })
}

fn seed(arguments: &Arguments) -> Result<u64> {
    number(arguments, "seed", 0..=u64::MAX, Model::default().seed)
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
