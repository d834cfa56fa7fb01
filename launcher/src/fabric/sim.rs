//! `pmrt fabric sim`: from flags to trials.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use pmrt_simulator::figures::LINKS;
use pmrt_simulator::{Change, Model, Pattern, Trial, parallel};
use pmrt_switch::{Config, Detector, MAX_LINKS, MAX_SWITCHES, Mode, Nanos, SwitchId, Topology};

use super::report::Report;
use super::{progress, seed, seed_option};
use crate::cli::{self, number, option};
use pmrt_run::read_topology;
use pmrt_system::{print, suggest};

const DEFAULT_SWITCHES: usize = 32;
/// Bounds the packets of a run, and so its time and memory.
const LONGEST_DELAY: Nanos = 1_000_000;

pub fn command() -> Command {
    let delay = || number(0..=LONGEST_DELAY);
    let change = |name, value, help| option(name, value, help).action(ArgAction::Append);
    let network = [
        option("switches", "N", "A random irregular one (default: 32)")
            .value_parser(number(2..=MAX_SWITCHES)),
        option("links", "N", "Links of each of its switches (default: 4)")
            .value_parser(number(2..=MAX_LINKS)),
        option("topology", "FILE", "Or this one: Graphviz DOT, or 'a b' lines")
            .value_parser(value_parser!(PathBuf))
            .conflicts_with_all(["switches", "links"]),
        seed_option(),
    ];
    let changes = [
        change(
            "remove",
            "NAME|each",
            "Turn off a switch, or each in a run of its own (default: each)",
        ),
        change("add", "NAME|each", "Turn on a switch that was off"),
        change("cut", "A,B|each", "Cut a link"),
        option("stagger", "NS", "Time between changes, which happen in order (default: 0)")
            .value_parser(delay()),
    ];
    let traffic = [
        option("load", "SHARE", "Of a link's bandwidth, from each host (default: 0.03)")
            .value_parser(number(0.0..=1.0_f64)),
        choice("pattern", "Who sends to whom (default: uniform)", &Pattern::ALL, Pattern::name),
    ];
    let switches = [
        option("virtual-channels", "N", "Of a link: one escape, the rest adaptive (default: 4)")
            .value_parser(number(1..=32_u8)),
        option("buffer", "N", "Packets that a virtual channel holds (default: 2)")
            .value_parser(number(1..=u8::MAX)),
        choice("detector", "Of deadlocks (default: ict)", &Detector::ALL, Detector::name),
        option("threshold", "NS", "The detector's (default: 8192; a packet takes 512)")
            .value_parser(number::<Nanos>(1..=1_000_000_000)),
        cli::switch("static", "Stop user traffic meanwhile").conflicts_with("dynamic"),
        cli::switch("dynamic", "Let it go on (default)"),
        cli::switch("misroute", "Misroute packets rather than discard them"),
        option("control-delay", "NS", "To handle one control message (default: 20000)")
            .value_parser(delay()),
    ];
    Command::new("sim")
        .about("Simulate a network that reconfigures under traffic")
        .after_help("It counts what becomes of packets from the change until the last switch has its new table.")
        .arg(cli::json())
        .next_help_heading("The network")
        .args(network)
        .next_help_heading("The change")
        .args(changes)
        .next_help_heading("The traffic")
        .args(traffic)
        .next_help_heading("The switches")
        .args(switches)
}

fn choice<C: Copy + Send + Sync>(
    flag: &'static str,
    help: &'static str,
    choices: &'static [C],
    name: fn(C) -> &'static str,
) -> Arg {
    let named = move |text: String| {
        let found = choices.iter().find(|&&choice| name(choice).eq_ignore_ascii_case(&text));
        *found.expect("only their names are possible")
    };
    let names = PossibleValuesParser::new(choices.iter().copied().map(name));
    option(flag, "NAME", help).ignore_case(true).value_parser(names.map(named))
}

pub fn main(matches: &ArgMatches) -> Result<ExitCode> {
    let model = model(matches);
    let topology = &topology(matches, model.seed)?;
    let trial = |changes| Trial { topology, model, changes };
    let trials: Vec<_> = scenarios(matches, topology)?.into_iter().map(trial).collect();
    let outcomes = parallel::map(&trials, Trial::run, progress());
    let report = Report::new(topology, &model, &trials, &outcomes);
    match matches.get_flag("json") {
        true => print(&(serde_json::to_string_pretty(&report)? + "\n")),
        false => print(&report.table()?),
    }
}

fn value<V: Copy + Send + Sync + 'static>(matches: &ArgMatches, flag: &str, default: V) -> V {
    matches.get_one(flag).copied().unwrap_or(default)
}

fn model(matches: &ArgMatches) -> Model {
    let usual = Model::default();
    let channels: u8 = usual.switch.adaptive_channels + 1;
    let switch = Config {
        adaptive_channels: value(matches, "virtual-channels", channels) - 1,
        buffer: value(matches, "buffer", usual.switch.buffer),
        mode: if matches.get_flag("static") { Mode::Static } else { Mode::Dynamic },
        detector: value(matches, "detector", usual.switch.detector),
        threshold: value(matches, "threshold", usual.switch.threshold),
        misroute: matches.get_flag("misroute"),
        ..usual.switch
    };
    Model {
        switch,
        load: value(matches, "load", usual.load),
        pattern: value(matches, "pattern", usual.pattern),
        control_delay: value(matches, "control-delay", usual.control_delay),
        stagger: value(matches, "stagger", usual.stagger),
        seed: seed(matches),
    }
}

fn topology(matches: &ArgMatches, seed: u64) -> Result<Topology> {
    if let Some(path) = matches.get_one::<PathBuf>("topology") {
        return read_topology(path);
    }
    let switches = value(matches, "switches", DEFAULT_SWITCHES);
    Ok(Topology::random(switches, value(matches, "links", LINKS), seed))
}

/// The changes of each run.
fn scenarios(matches: &ArgMatches, topology: &Topology) -> Result<Vec<Vec<Change>>> {
    let mut given = Vec::new();
    for flag in ["remove", "add", "cut"] {
        let values = matches.get_many::<String>(flag).into_iter().flatten();
        let places = matches.indices_of(flag).into_iter().flatten();
        given.extend(places.zip(values).map(|(place, value)| (place, flag, value)));
    }
    given.sort_unstable();
    let mut scenarios = vec![Vec::new()];
    for (_, flag, value) in given {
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
