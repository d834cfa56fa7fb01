//! `pmrt fabric sim`: from flags to trials.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use pmrt_simulator::figures::LINKS;
use pmrt_simulator::{Change, Model, Pattern, Trial, parallel};
use pmrt_switch::{Config, Detector, MAX_LINKS, MAX_SWITCHES, Mode, Nanos, SwitchId, Topology};

use super::report::Report;
use super::{flags, number, progress, read_topology, seed};
use crate::daemon::commands::Arguments;
use crate::{print, suggest};

const USAGE: &str = "\
Usage: pmrt fabric sim [FLAGS]

Simulates a network that reconfigures under traffic, and counts what becomes of
its packets from the change until the last switch has its new table.

The network:
  --switches N          A random irregular one (default: 32)
  --links N             Links of each of its switches (default: 4)
  --topology FILE       Or this one: Graphviz DOT, or 'a b' lines
  --seed N              Of the network and the traffic (default: 1)

The change (default: --remove each). Several happen in one run, in order:
  --remove NAME|each    Turn off a switch, or each in a run of its own
  --add NAME|each       Turn on a switch that was off
  --cut A,B|each        Cut a link
  --stagger NS          Time between changes (default: 0)

The traffic:
  --load SHARE          Of a link's bandwidth, from each host (default: 0.03)
  --pattern NAME        uniform (default), hotspot, bit-reversal or shift

The switches:
  --virtual-channels N  Of a link: one escape, the rest adaptive (default: 4)
  --buffer N            Packets that a virtual channel holds (default: 2)
  --detector NAME       Of deadlocks: ict (default) or timeout
  --threshold NS        The detector's (default: 8192; a packet takes 512)
  --static, --dynamic   Stop user traffic meanwhile, or not (default)
  --misroute            Misroute packets rather than discard them
  --control-delay NS    To handle one control message (default: 20000)

  --json                Print JSON
";

const FLAGS: &[&str] = &[
    "switches=",
    "links=",
    "topology=",
    "seed=",
    "remove=",
    "add=",
    "cut=",
    "stagger=",
    "load=",
    "pattern=",
    "virtual-channels=",
    "buffer=",
    "detector=",
    "threshold=",
    "static",
    "dynamic",
    "misroute",
    "control-delay=",
    "json",
];

const DEFAULT_SWITCHES: usize = 32;
/// Bounds the packets of a run, and so its time and memory.
const LONGEST_DELAY: Nanos = 1_000_000;

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    let Some(arguments) = flags(arguments, FLAGS)? else { return print(USAGE) };
    let model = model(&arguments)?;
    let topology = &topology(&arguments, model.seed)?;
    let trial = |changes| Trial { topology, model, changes };
    let trials: Vec<_> = scenarios(&arguments, topology)?.into_iter().map(trial).collect();
    let outcomes = parallel::map(&trials, Trial::run, progress());
    let report = Report::new(topology, &model, &trials, &outcomes);
    match arguments.has("json") {
        true => print(&(serde_json::to_string_pretty(&report)? + "\n")),
        false => print(&report.table()?),
    }
}

fn model(arguments: &Arguments) -> Result<Model> {
    let stops = arguments.has("static");
    ensure!(!(stops && arguments.has("dynamic")), "--static and --dynamic exclude each other");
    let usual = Model::default();
    let channels = usual.switch.adaptive_channels + 1;
    let switch = Config {
        adaptive_channels: number(arguments, "virtual-channels", 1..=32, channels)? - 1,
        buffer: number(arguments, "buffer", 1..=u8::MAX, usual.switch.buffer)?,
        mode: if stops { Mode::Static } else { Mode::Dynamic },
        detector: choice(arguments, "detector", &Detector::ALL, Detector::name)?
            .unwrap_or(usual.switch.detector),
        threshold: number(arguments, "threshold", 1..=1_000_000_000, usual.switch.threshold)?,
        misroute: arguments.has("misroute"),
        ..usual.switch
    };
    Ok(Model {
        switch,
        load: number(arguments, "load", 0.0..=1.0, usual.load)?,
        pattern: choice(arguments, "pattern", &Pattern::ALL, Pattern::name)?
            .unwrap_or(usual.pattern),
        control_delay: number(arguments, "control-delay", 0..=LONGEST_DELAY, usual.control_delay)?,
        stagger: number(arguments, "stagger", 0..=LONGEST_DELAY, usual.stagger)?,
        seed: seed(arguments)?,
    })
}

fn choice<C: Copy>(
    arguments: &Arguments,
    flag: &str,
    choices: &[C],
    name: fn(C) -> &'static str,
) -> Result<Option<C>> {
    let Some(text) = arguments.value(flag) else { return Ok(None) };
    match choices.iter().find(|&&choice| name(choice).eq_ignore_ascii_case(text)) {
        Some(&choice) => Ok(Some(choice)),
        None => {
            let names: Vec<_> = choices.iter().copied().map(name).collect();
            bail!("--{flag} takes one of {}, not '{text}'", names.join(", "))
        }
    }
}

fn topology(arguments: &Arguments, seed: u64) -> Result<Topology> {
    let Some(path) = arguments.value("topology") else {
        let switches = number(arguments, "switches", 2..=MAX_SWITCHES, DEFAULT_SWITCHES)?;
        let links = number(arguments, "links", 2..=MAX_LINKS, LINKS)?;
        return Ok(Topology::random(switches, links, seed));
    };
    for flag in ["switches", "links"] {
        ensure!(!arguments.has(flag), "--{flag} is for a random network, not for --topology");
    }
    read_topology(path.as_ref())
}

/// The changes of each run.
fn scenarios(arguments: &Arguments, topology: &Topology) -> Result<Vec<Vec<Change>>> {
    let is_change = |(flag, _): &&(&str, String)| ["remove", "add", "cut"].contains(flag);
    let mut scenarios = vec![Vec::new()];
    for (flag, value) in arguments.flags.iter().filter(is_change) {
        let choices =
            changes(flag, value, topology).with_context(|| format!("--{flag} {value}"))?;
        ensure!(scenarios.len() == 1 || choices.len() == 1, "only one change can be 'each'");
        let extend = |before: &Vec<Change>| {
            choices.iter().map(|&change| [&before[..], &[change]].concat()).collect::<Vec<_>>()
        };
        scenarios = scenarios.iter().flat_map(extend).collect();
    }
    scenarios.retain(|changes| !restarts_a_switch(changes));
    ensure!(!scenarios.is_empty(), "a switch that is removed cannot be added in the same run");
    if scenarios[0].is_empty() {
        return Ok(topology.switches().map(|switch| vec![Change::Remove(switch)]).collect());
    }
    Ok(scenarios)
}

fn restarts_a_switch(changes: &[Change]) -> bool {
    changes.iter().enumerate().any(|(nth, change)| {
        matches!(*change, Change::Add(switch) if changes[..nth].contains(&Change::Remove(switch)))
    })
}

fn changes(flag: &str, value: &str, topology: &Topology) -> Result<Vec<Change>> {
    let of_switch = if flag == "add" { Change::Add } else { Change::Remove };
    Ok(match (flag, value) {
        ("cut", "each") => topology.links().map(|(a, b)| Change::Cut(a, b)).collect(),
        ("cut", _) => {
            let (a, b) = value.split_once(',').context("a link is two names, like 'a,b'")?;
            let (a, b) = (switch(a, topology)?, switch(b, topology)?);
            let beside: Vec<_> =
                topology.neighbours(a).iter().map(|&id| topology.name(id)).collect();
            ensure!(
                topology.port(a, b).is_some(),
                "there is no such link; '{}' is linked to {}",
                topology.name(a),
                beside.join(", ")
            );
            vec![Change::Cut(a.min(b), a.max(b))]
        }
        (_, "each") => topology.switches().map(of_switch).collect(),
        _ => vec![of_switch(switch(value, topology)?)],
    })
}

fn switch(name: &str, topology: &Topology) -> Result<SwitchId> {
    topology.find(name.trim()).with_context(|| {
        let names: Vec<_> = topology.switches().map(|id| topology.name(id)).collect();
        let (first, last) = (names[0], names[names.len() - 1]);
        match suggest::closest(name, names) {
            Some(meant) => format!("no switch is named '{name}'; did you mean '{meant}'?"),
            None => format!("no switch is named '{name}'; they go from '{first}' to '{last}'"),
        }
    })
}
