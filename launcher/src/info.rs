//! `pmrt info`: the installation, what this host gives a job, and the table of settings.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, Command};
use pmrt_base::settings::{self, Kind, Setting};
use pmrt_ofi::provider::{self, Provider};
use serde_json::json;

use crate::cli;
use pmrt_system::topology::usable_cpus;
use pmrt_system::tree::Tree;
use pmrt_system::{VERSION, print};

const ABIS: [(&str, &str); 3] = [
    ("MPICH", "libpmrt.so"),
    ("MPI 5.0 standard", "libmpi_abi.so.1"),
    ("Open MPI 4 and 5", "pmrt/openmpi/libmpi.so.40"),
];

pub fn command() -> Command {
    Command::new("info").about("Show the installation, this host and the settings").arg(cli::json())
}

pub fn main(matches: &ArgMatches) -> Result<ExitCode> {
    let tree = Tree::locate()?;
    print(&if matches.get_flag("json") { to_json(&tree) } else { to_table(&tree) })?;
    for slip in pmrt_system::suggest::mistyped_settings() {
        writeln!(io::stderr(), "pmrt: {slip}")?;
    }
    settings::check()?;
    Ok(ExitCode::SUCCESS)
}

fn abis(tree: &Tree) -> impl Iterator<Item = (&'static str, &'static str)> {
    ABIS.into_iter().filter(|(_, library)| tree.lib().join(library).exists())
}

fn type_name(setting: &Setting) -> String {
    match setting.kind {
        Kind::Switch => "switch".into(),
        Kind::Bytes => "bytes".into(),
        Kind::Seconds => "seconds".into(),
        Kind::Choice(words) => words.join("|"),
        Kind::LogFilter | Kind::Locality | Kind::Text => "text".into(),
    }
}

/// The version, and a line for each provider.
fn libfabric() -> String {
    let (version, providers) = match provider::list() {
        Ok(found) => found,
        Err(cause) => return cause.to_string(),
    };
    let line = |same: &[Provider]| {
        let domains = Vec::from_iter(same.iter().map(|provider| &*provider.domain)).join(", ");
        format!("\n        {} ({}) on {domains}", same[0].name, same[0].abilities.text())
    };
    let lines: String = providers.chunk_by(|one, next| one.name == next.name).map(line).collect();
    let note =
        if lines.is_empty() { "with no provider that pmrt can use" } else { "best provider first" };
    format!("libfabric {version}, {note}{lines}")
}

fn to_json(tree: &Tree) -> String {
    let row = |&setting: &&Setting| {
        let Setting { name, default, help, .. } = setting;
        json!({ "name": name, "type": type_name(setting), "default": default, "value": setting.raw(), "help": help })
    };
    let info = json!({
        "version": VERSION,
        "prefix": tree.prefix().to_string_lossy(),
        "libraries": abis(tree).map(|(_, library)| library).collect::<Vec<_>>(),
        "cpus": usable_cpus(),
        "libfabric": provider::list().ok().map(|(version, providers)| {
            let row = |it: &Provider| json!({ "name": it.name, "domain": it.domain, "abilities": it.abilities.text(), "hardware": it.is_hardware() });
            json!({ "version": version, "providers": providers.iter().map(row).collect::<Vec<_>>() })
        }),
        "settings": settings::ALL.iter().map(row).collect::<Vec<_>>(),
    });
    format!("{info:#}\n")
}

fn to_table(tree: &Tree) -> String {
    let abis: Vec<_> = abis(tree).map(|(abi, library)| format!("{abi} ({library})")).collect();
    let heading = format!(
        "pmrt {VERSION}{}\nPrefix  {}\nABIs    {}\nCPUs    {} (by affinity mask and cgroup quota)\nOFI     {}\n\n",
        if cfg!(debug_assertions) { ", built without optimization, and slow" } else { "" },
        tree.prefix().display(),
        abis.join(", "),
        usable_cpus(),
        libfabric(),
    );
    let shown = |value: &str| if value.is_empty() { "-".into() } else { value.to_owned() };
    let row = |setting: &&Setting| {
        let (default, value) = (shown(setting.default), shown(&setting.raw()));
        format!("{}\t{}\t{default}\t{value}\t{}\n", setting.name, type_name(setting), setting.help)
    };
    let rows: String = settings::ALL.iter().map(row).collect();
    heading + &cli::aligned(&format!("SETTING\tTYPE\tDEFAULT\tVALUE\tMEANING\n{rows}"))
}
