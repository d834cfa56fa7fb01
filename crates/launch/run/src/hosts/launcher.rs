//! How other hosts are entered: by ssh, by a batch system's own command, or by the user's.
//!
//! The command line holds the host and the path of pmrt and nothing else.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::allocation::{BatchSystem, variable};
use super::{HostName, slurm};

/// What a login would give a rank. An agent that passes its environment on keeps these when the user
/// has restricted what is sent.
const LOGIN_VARIABLES: [&str; 5] = ["PATH", "HOME", "USER", "LOGNAME", "SHELL"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Also any command that is called as ssh is.
    Ssh,
    Rsh,
    /// Every host is this one.
    Fork,
    Slurm,
    Lsf,
    Sge,
}

impl Kind {
    pub fn named(name: &str) -> Result<Kind> {
        Ok(match &*name.to_lowercase() {
            "ssh" => Kind::Ssh,
            "rsh" => Kind::Rsh,
            "fork" => Kind::Fork,
            "slurm" => Kind::Slurm,
            "lsf" => Kind::Lsf,
            "sge" => Kind::Sge,
            _ => bail!("pmrun enters hosts by ssh, rsh, fork, slurm, lsf or sge, not by '{name}'"),
        })
    }
}

/// What flags, or the variables of other launchers, have asked for.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Wishes {
    pub kind: Option<String>,
    /// A file, or words as a shell would split them.
    pub agent: Option<OsString>,
    /// The same, but only in place of ssh.
    pub ssh_agent: Option<OsString>,
    /// For any agent.
    pub arguments: Option<OsString>,
    pub ssh_arguments: Option<OsString>,
    pub srun_arguments: Option<OsString>,
    pub forwards_x: bool,
    pub is_flat: bool,
}

impl Wishes {
    /// A site sets its variables for other launchers, and for shells outside a job too.
    fn could_work(&self, batch: Option<BatchSystem>) -> bool {
        let mut agents = self.agent.iter().chain(&self.ssh_agent);
        let carries_no_input = agents.any(|agent| Path::new(agent).ends_with("pbs_tmrsh"));
        !carries_no_input
            && match self.kind.as_deref().map(Kind::named) {
                Some(Ok(Kind::Slurm)) => batch == Some(BatchSystem::Slurm),
                Some(Ok(Kind::Lsf)) => batch == Some(BatchSystem::Lsf),
                Some(Ok(Kind::Sge)) => batch == Some(BatchSystem::Sge),
                Some(Err(_)) => false,
                _ => true,
            }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launcher {
    pub kind: Kind,
    /// A program and its first arguments.
    words: Vec<OsString>,
    /// Whether pmrun enters all hosts itself, instead of having them enter each other.
    pub is_flat: bool,
    /// The hosts of each component of a heterogeneous Slurm job.
    components: Vec<Vec<String>>,
    /// Whether the agent must not pass its environment on.
    pub withholds_variables: bool,
}

impl Launcher {
    /// A command among the `flags` stands alone. Otherwise `variables` fill in what they leave open.
    pub fn choose(
        flags: &Wishes,
        variables: &Wishes,
        batch: Option<BatchSystem>,
    ) -> Result<Launcher> {
        let none = Wishes::default();
        let is_usable = flags.agent.is_none() && variables.could_work(batch);
        let variables = if is_usable { variables } else { &none };
        let has_agent = |wishes: &Wishes| wishes.agent.is_some() || wishes.ssh_agent.is_some();
        let inherited_kind = variables.kind.as_deref().map(Kind::named).transpose()?;
        let kind = match (flags.kind.as_deref(), inherited_kind, batch) {
            (Some(name), ..) => Kind::named(name)?,
            _ if has_agent(flags) => Kind::Ssh,
            (_, Some(kind), _) => kind,
            (.., Some(BatchSystem::Slurm)) => Kind::Slurm,
            _ if has_agent(variables) => Kind::Ssh,
            (.., Some(BatchSystem::Lsf)) if batch_command(Kind::Lsf).is_some() => Kind::Lsf,
            (.., Some(BatchSystem::Sge)) if batch_command(Kind::Sge).is_some() => Kind::Sge,
            // PBS's own remote shell carries no standard input.
            _ => Kind::Ssh,
        };
        let is_shell = matches!(kind, Kind::Ssh | Kind::Rsh);
        let agents = [
            (&flags.agent, true),
            (&flags.ssh_agent, is_shell),
            (&variables.agent, inherited_kind.map_or(is_shell, |inherited| inherited == kind)),
            (&variables.ssh_agent, is_shell),
        ];
        let agent = agents.into_iter().find_map(|(agent, fits)| agent.as_ref().filter(|_| fits));
        let mut words = match (agent, kind) {
            (Some(agent), _) => agent_words(agent)?,
            (None, Kind::Ssh) => {
                ["ssh", if flags.forwards_x { "-X" } else { "-x" }, "-T"].map(Into::into).into()
            }
            (None, Kind::Rsh) => vec!["rsh".into()],
            (None, Kind::Fork) => Vec::new(),
            (None, Kind::Slurm) => vec!["srun".into()],
            (None, Kind::Lsf) => vec![batch_command(kind).unwrap_or("blaunch".into()).into()],
            (None, Kind::Sge) => vec![batch_command(kind).unwrap_or("qrsh".into()).into()],
        };
        let extra = |wishes: &Wishes| match kind {
            Kind::Fork => None,
            Kind::Slurm => wishes.srun_arguments.clone().or(wishes.arguments.clone()),
            _ => wishes.ssh_arguments.clone().filter(|_| is_shell).or(wishes.arguments.clone()),
        };
        let mut arguments = split(&extra(flags).or(extra(variables)).unwrap_or_default())?;
        // Slurm puts this among every launcher's arguments, whichever agent they are for.
        let before = arguments.len();
        arguments.retain(|word| word != slurm::EXTERNAL_LAUNCHER);
        if kind == Kind::Slurm && (arguments.len() < before || slurm::has_external_steps(&words)) {
            arguments.push(slurm::EXTERNAL_LAUNCHER.into());
        }
        words.extend(arguments);
        let components = if kind == Kind::Slurm { slurm::components()? } else { Vec::new() };
        // Only the job's first host may start tasks under these.
        let is_flat = matches!(kind, Kind::Lsf | Kind::Sge) || !components.is_empty();
        let is_flat = is_flat || flags.is_flat || variables.is_flat;
        log::debug!(target: "launch", "hosts are entered by {kind:?}: {words:?}");
        Ok(Launcher { kind, words, is_flat, components, withholds_variables: false })
    }

    /// The command that runs `pmrt deputy` on `host`.
    pub fn command(&self, host: &HostName, pmrt: &Path) -> Result<Command> {
        let mut command = match (self.kind, self.words.split_first()) {
            (Kind::Fork, _) | (_, None) => Command::new(pmrt),
            (_, Some((program, arguments))) => {
                let mut command = Command::new(program);
                command.args(arguments);
                command
            }
        };
        let quoted =
            OsString::from_vec(shlex::bytes::try_quote(pmrt.as_os_str().as_bytes())?.into());
        match (self.kind, &host.user) {
            (Kind::Fork, _) => {}
            (Kind::Slurm, _) => {
                let export = match self.withholds_variables {
                    true => LOGIN_VARIABLES.join(","),
                    false => "ALL".into(),
                };
                slurm::describe_step(&mut command, &host.name, &self.components);
                command.arg(format!("--export={export}")).arg(pmrt);
            }
            (Kind::Sge, _) => _ = command.arg("-inherit").arg(&host.name).arg(quoted),
            (Kind::Rsh, Some(user)) => _ = command.args([&host.name, "-l", user]).arg(quoted),
            (Kind::Ssh, Some(user)) => _ = command.arg(format!("{user}@{}", host.name)).arg(quoted),
            _ => _ = command.arg(&host.name).arg(quoted),
        }
        if self.withholds_variables && matches!(self.kind, Kind::Fork | Kind::Lsf) {
            let is_needed = |name: &OsStr| {
                LOGIN_VARIABLES.iter().any(|login| name == *login)
                    || ["LSB_", "LSF_", "LS_"]
                        .iter()
                        .any(|s| name.as_bytes().starts_with(s.as_bytes()))
            };
            command.env_clear().envs(std::env::vars_os().filter(|(name, _)| is_needed(name)));
        }
        command.arg("deputy");
        Ok(command)
    }
}

/// Open MPI takes a list such as `ssh : rsh`, of which the first that is installed counts.
fn agent_words(agent: &OsStr) -> Result<Vec<OsString>> {
    if Path::new(agent).is_file() {
        return Ok(vec![agent.into()]);
    }
    let words = split(agent)?;
    let mut commands = words.split(|word| word == ":").filter(|command| !command.is_empty());
    let installed = commands.clone().find(|command| in_path(&command[0]).is_some());
    let command = installed.or(commands.next()).unwrap_or_default();
    ensure!(!command.is_empty(), "--launch-agent: the command is empty");
    Ok(command.into())
}

fn split(text: &OsStr) -> Result<Vec<OsString>> {
    let words = shlex::bytes::split(text.as_bytes())
        .with_context(|| format!("--launch-agent: a quotation is not closed in {text:?}"))?;
    Ok(words.into_iter().map(OsString::from_vec).collect())
}

/// Where the batch system's own remote shell is.
fn batch_command(kind: Kind) -> Option<PathBuf> {
    let (name, directory) = match kind {
        Kind::Lsf => ("blaunch", variable("LSF_BINDIR")),
        _ => {
            let place = variable("SGE_ROOT").zip(variable("ARC"));
            ("qrsh", place.map(|(root, architecture)| format!("{root}/bin/{architecture}")))
        }
    };
    let own = directory.map(|directory| Path::new(&directory).join(name));
    own.filter(|path| path.is_file()).or_else(|| in_path(name.as_ref()))
}

fn in_path(name: &OsStr) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|directory| directory.join(name)).find(|path| path.is_file())
}
