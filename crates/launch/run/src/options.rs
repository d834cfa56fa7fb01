//! Turns pmrun's command line into a description of the job. It opens no file.

mod defaults;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use pmrt_base::settings::SYNC_SENDS;
use pmrt_base::settings::{self, Setting};
use pmrt_net::PortRange;
use pmrt_sched_protocol::{List, Terms};

use super::environment::edits::Edit;
use super::environment::forwarding::{Forwarding, Names, Selection};
use super::flags::{self, FLAGS, Flag, Meaning, Scope};
use super::hosts::Sources;
use super::hosts::allocation::Source;
use super::hosts::launcher::{Kind, Wishes};
use super::hosts::list::{self, Entry};
use super::output::{Files, Label, Pattern, Stream};
use super::placement::{Mapper, Placement, count};
use pmrt_debug::Debugging;
use pmrt_system::suggest;

const DEFAULT_GRACE: Duration = Duration::from_secs(30);

pub type Variable = (OsString, OsString);

pub enum Request {
    Run(Box<Options>),
    /// The words `at` name a config file, and are to be replaced by its own.
    Include {
        file: PathBuf,
        at: Range<usize>,
    },
    Help,
    Version,
}

/// The mistake of a line that holds only flags.
#[derive(Debug)]
pub struct NoProgram;

impl fmt::Display for NoProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no program to run; try 'pmrun -n 4 ./program', or 'pmrun --help'")
    }
}

#[derive(Default)]
pub struct Options {
    /// Never empty.
    pub programs: Vec<Program>,
    pub variables: Vec<Variable>,
    pub edits: Vec<Edit>,
    pub forwarding: Forwarding,
    /// For programs that have none of their own.
    pub directory: Option<PathBuf>,
    pub search_path: Option<OsString>,
    pub label: Label,
    pub stamps_time: bool,
    pub merges_stderr: bool,
    pub prints_exit_codes: bool,
    pub output_files: Files,
    pub stdin: Readers,
    pub timeout: Option<Duration>,
    /// How long a job may be a suspected deadlock.
    pub abort_suspected: Option<Duration>,
    /// How long ranks get to end by themselves before they are killed.
    pub grace: Duration,
    pub placement: Placement,
    pub report_bindings: bool,
    pub shows_map: bool,
    pub shows_allocation: bool,
    /// Nothing is to start.
    pub only_places: bool,
    pub profile: bool,
    pub keep_mpi: bool,
    /// Another launcher has started the ranks.
    pub is_monitor: bool,
    pub terms: Terms,
    pub on_deadlock: OnDeadlock,
    pub debugging: Debugging,
    /// Flags that stand for `PMRT_*` variables, and override them.
    pub settings: Vec<(&'static Setting, String)>,
    /// The variables of other launchers that stand for flags, and that flags override.
    pub defaults: Vec<Variable>,
    pub hosts: Sources,
    pub launcher: Wishes,
    /// From the `defaults`.
    pub default_launcher: Wishes,
    pub excluded_interfaces: Option<String>,
    pub ranks_per_host: Option<usize>,
    pub universe_size: Option<usize>,
    /// For a spawned job: how many ranks its parent has spawned before that still run.
    pub spawned_after: Option<usize>,
}

/// One of the parts between colons.
#[derive(Default)]
pub struct Program {
    /// The program and its arguments; never empty.
    pub command: Vec<OsString>,
    pub ranks: Option<usize>,
    /// In a spawned job: `MPI_APPNUM`, the arguments while the line is read, and its own host file.
    pub number: Option<usize>,
    pub arguments: Vec<OsString>,
    pub host_file: Option<PathBuf>,
    pub directory: Option<PathBuf>,
    pub search_path: Option<OsString>,
    pub hosts: Vec<Entry>,
    pub variables: Vec<Variable>,
    pub forwarding: Forwarding,
    /// On another host: those of pmrun's variables that the deputy does not have for all programs.
    pub forwarded: Vec<Variable>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDeadlock {
    #[default]
    Abort,
    Report,
    Debug,
}

/// Who gets standard input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    One(usize),
    All,
    None,
}

impl Readers {
    pub fn includes(self, rank: usize) -> bool {
        self == Readers::All || self == Readers::One(rank)
    }
}

impl Default for Readers {
    fn default() -> Readers {
        Readers::One(0)
    }
}

pub fn parse(words: Vec<OsString>) -> Result<Request> {
    parse_over(defaults::from_environment(), words)
}

pub fn parse_over(defaults: Vec<Variable>, words: Vec<OsString>) -> Result<Request> {
    let mut options = Options { grace: DEFAULT_GRACE, ..Options::default() };
    options.apply_defaults(defaults)?;
    let (total, mut words) = (words.len(), words.into_iter());
    let mut program = Program::default();
    let mut flags_ended = false;
    while let Some(word) = words.next() {
        if word == ":" {
            ensure!(!program.command.is_empty(), "no program before ':'");
            options.programs.push(std::mem::take(&mut program));
            flags_ended = false;
        } else if flags_ended || !word.as_bytes().starts_with(b"-") {
            program.command.push(word);
            program.command.append(&mut program.arguments);
            flags_ended = true;
        } else if word == "--" {
            flags_ended = true;
        } else {
            let start = total - words.len() - 1;
            let (spelling, attached) = split_assignment(&word);
            let spelling = spelling.to_string_lossy();
            let flag = look_up(&spelling)?;
            let values = take_values(flag, &spelling, attached, &mut words)?;
            match flag.meaning {
                Meaning::Help => return Ok(Request::Help),
                Meaning::Version => return Ok(Request::Version),
                Meaning::ConfigFile => {
                    let at = start..total - words.len();
                    return Ok(Request::Include { file: values[0].clone().into(), at });
                }
                Meaning::Refused(why) => bail!("{spelling} is not supported: {why}"),
                meaning => {
                    let values: Vec<_> = values.iter().map(OsString::as_os_str).collect();
                    options.apply(meaning, &values, &mut program).context(spelling.into_owned())?
                }
            }
        }
    }
    if program.command.is_empty() {
        ensure!(options.programs.is_empty(), "no program after ':'");
        bail!(NoProgram);
    }
    options.programs.push(program);
    Ok(Request::Run(Box::new(options)))
}

fn look_up(spelling: &str) -> Result<&'static Flag> {
    let name = spelling.strip_prefix("--").unwrap_or(&spelling[1..]);
    flags::find(name).ok_or_else(|| {
        let letters = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let meant = match flags::find(letters) {
            Some(flag) if flag.values.len() == 1 => {
                Some(format!("-{letters} {}", &name[letters.len()..]))
            }
            _ => suggest::closest(name, FLAGS.iter().flat_map(|flag| flag.names).copied())
                .map(flags::dashed),
        };
        match meant {
            Some(meant) => anyhow!("unknown flag '{spelling}'; did you mean '{meant}'?"),
            None => anyhow!("unknown flag '{spelling}'; 'pmrun --help' lists the flags"),
        }
    })
}

fn take_values(
    flag: &Flag,
    spelling: &str,
    attached: Option<&OsStr>,
    words: &mut impl Iterator<Item = OsString>,
) -> Result<Vec<OsString>> {
    let mut values: Vec<OsString> = attached.map(OsStr::to_owned).into_iter().collect();
    if matches!(flag.meaning, Meaning::Refused(_)) {
        return Ok(values);
    }
    ensure!(values.len() <= flag.values.len(), "{spelling} takes no value");
    while values.len() < flag.values.len() {
        // Hydra takes `-env NAME=VALUE` as well as `-env NAME VALUE`.
        if let (Meaning::ProgramVariable | Meaning::JobVariable, [first]) =
            (flag.meaning, &values[..])
            && let (name, Some(value)) = split_assignment(first)
        {
            return Ok(vec![name.to_owned(), value.to_owned()]);
        }
        values.push(
            words.next().with_context(|| format!("{spelling} needs {}", flag.values.join(" ")))?,
        );
    }
    Ok(values)
}

impl Options {
    /// A job that runs already. Its launcher has given it CPUs, so it takes no turns.
    pub fn of_monitor(command: Vec<OsString>) -> Options {
        Options {
            programs: vec![Program { command, ..Program::default() }],
            stdin: Readers::None,
            grace: DEFAULT_GRACE,
            is_monitor: true,
            terms: Terms { list: List::Local, ..Terms::default() },
            ..Options::default()
        }
    }

    /// The programs and their arguments, as `pmrt ps` shows them.
    pub fn command_line(&self) -> Vec<OsString> {
        let commands: Vec<_> = self.programs.iter().map(|program| &program.command[..]).collect();
        commands.join(&OsString::from(":"))
    }

    /// What a program's ranks get over the environment of their host. The last of a name counts.
    pub fn variables_of<'a>(
        &'a self,
        program: &'a Program,
    ) -> impl DoubleEndedIterator<Item = &'a Variable> {
        program.forwarded.iter().chain(&self.variables).chain(&program.variables)
    }

    fn apply(&mut self, meaning: Meaning, values: &[&OsStr], program: &mut Program) -> Result<()> {
        let value = values.first().copied().unwrap_or_default();
        let text = &*value.to_string_lossy();
        match meaning {
            Meaning::Ranks => program.ranks = Some(count(text)?),
            Meaning::Directory => program.directory = Some(value.into()),
            Meaning::JobDirectory => self.directory = Some(value.into()),
            Meaning::SearchPath => program.search_path = Some(value.into()),
            Meaning::JobSearchPath => self.search_path = Some(value.into()),
            Meaning::ProgramVariable => program.variables.push(variable(value, values[1])?),
            Meaning::JobVariable => self.variables.push(variable(value, values[1])?),
            Meaning::Export => {
                let (variables, forwarding) = match self.programs.is_empty() {
                    true => (&mut self.variables, &mut self.forwarding),
                    false => (&mut program.variables, &mut program.forwarding),
                };
                match split_assignment(value) {
                    (name, Some(setting)) => variables.push(variable(name, setting)?),
                    (name, None) => forwarding.exported.push(name),
                }
            }
            Meaning::ExtendVariable { at_front } => {
                self.edits.push(Edit::extending(value, values[1], at_front)?)
            }
            Meaning::UnsetVariable => self.edits.push(Edit::Unset(value.into())),
            Meaning::RuntimeOptions => {
                text.split(',').try_for_each(|word| self.apply_runtime_option(word, program))?
            }
            Meaning::SendOnly(scope) | Meaning::SendAllBut(scope) => {
                let names = values.first().map(|list| Names::parse(list)).unwrap_or_default();
                let is_only = meaning == Meaning::SendOnly(scope);
                let selection =
                    if is_only { Selection::Only(names) } else { Selection::AllBut(names) };
                match scope {
                    Scope::Job => self.forwarding.select(selection),
                    Scope::Program => program.forwarding.select(selection),
                }
            }
            Meaning::LabelRank => self.label = Label::Rank,
            Meaning::LabelStream => self.label = Label::RankAndStream,
            Meaning::LabelPattern => self.label = Label::Pattern(Pattern::parse(value.as_bytes())?),
            Meaning::StampTime => self.stamps_time = true,
            Meaning::MergeStderr => self.merges_stderr = true,
            Meaning::PrintExitCodes => self.prints_exit_codes = true,
            Meaning::StdoutFile => self.output_files.set_pattern(Stream::Stdout, value)?,
            Meaning::StderrFile => self.output_files.set_pattern(Stream::Stderr, value)?,
            Meaning::OutputTree => self.output_files.set_tree(value)?,
            Meaning::Output => self.apply_output(value, program)?,
            Meaning::Stdin => self.stdin = readers(text)?,
            Meaning::Timeout => self.timeout = Some(seconds(text)?),
            Meaning::Grace => self.grace = seconds(text)?,
            Meaning::AbortSuspected => {
                let time = seconds(text).ok().filter(|time| !time.is_zero());
                let mistake = || format!("'{text}' is not a positive number of seconds");
                self.abort_suspected = Some(time.with_context(mistake)?);
            }
            Meaning::BindTo => self.placement.bind_to(text)?,
            Meaning::MapBy => self.placement.map_by(value)?,
            Meaning::RankBy => self.placement.rank_by(text)?,
            Meaning::RanksPerSocket => self.placement.ranks_per_socket(text)?,
            Meaning::RanksPerObject => self.placement.map_by(format!("ppr:{text}").as_ref())?,
            Meaning::CpusPerRank => self.placement.cpus_per_rank(text)?,
            Meaning::CpuSet => self.placement.cpu_set(text)?,
            Meaning::HardwareThreads => self.placement.counts_threads = true,
            Meaning::RankFile => self.placement.mapper = Mapper::RankFile(value.into()),
            Meaning::RankMap => self.placement.mapper = Mapper::Vector(text.into()),
            Meaning::NoLocal => self.placement.skips_own_host = true,
            Meaning::Oversubscribe(may) => self.placement.forbids_oversubscription = !may,
            Meaning::Display => text.split(',').try_for_each(|word| self.display(word))?,
            Meaning::DoNotLaunch => self.only_places = true,
            Meaning::Verbose if !settings::LOG.is_set() => {
                self.set(&settings::LOG, "launch=debug")?
            }
            Meaning::KeepMpi => self.keep_mpi = true,
            Meaning::ReportBindings => self.report_bindings = true,
            Meaning::Schedule => self.terms.list = text.parse().map_err(anyhow::Error::msg)?,
            Meaning::Quantum => self.terms.quantum = text.parse().map_err(anyhow::Error::msg)?,
            Meaning::Weight => self.terms.weight = text.parse().map_err(anyhow::Error::msg)?,
            Meaning::Balance => {
                self.terms.balance = Some(text.parse().map_err(anyhow::Error::msg)?)
            }
            Meaning::OnDeadlock => self.on_deadlock = on_deadlock(text)?,
            Meaning::OnCrash => self.debugging.set_on_crash(text)?,
            Meaning::Commands => self.debugging.commands = Some(value.into()),
            Meaning::Held => self.debugging.at_start = true,
            Meaning::SyncSends => self.variables.push((SYNC_SENDS.name.into(), "on".into())),
            Meaning::Check => self.variables.push((settings::CHECK.name.into(), "on".into())),
            Meaning::FaultTolerance(by_default) => {
                let is_on = match text {
                    "" => by_default,
                    "ulfm" | "mpi" | "yes" | "true" | "1" => true,
                    "no" | "false" | "0" => false,
                    _ => bail!("'{text}' is neither ulfm nor no"),
                };
                self.set(&settings::FAULT_TOLERANCE, if is_on { "on" } else { "off" })?;
            }
            Meaning::Profile => self.profile = true,
            Meaning::Transport => self.set(&settings::TRANSPORT, text)?,
            Meaning::Encryption => self.set(&settings::ENCRYPTION, text)?,
            Meaning::Interfaces => self.set(&settings::IFACE, text)?,
            Meaning::Ports => {
                text.parse::<PortRange>().map_err(anyhow::Error::msg)?;
                self.set(&settings::PORTS, text)?
            }
            Meaning::Hosts => program.hosts.extend(list::parse_flag(text)?),
            Meaning::HostRanges => program.hosts.extend(list::parse_ranges(text)?),
            Meaning::HostFile if self.spawned_after.is_some() => {
                program.host_file = Some(value.into())
            }
            Meaning::UniverseSize => self.universe_size = universe_size(text)?,
            Meaning::Spawned => {
                self.spawned_after = Some(text.parse()?);
                // It takes its turns as a part of its parent's gang.
                (self.stdin, self.terms.list) = (Readers::None, List::Local);
            }
            Meaning::ProgramNumber => program.number = Some(text.parse()?),
            Meaning::Argument => program.arguments.push(value.into()),
            Meaning::HostFile => self.hosts.files.push(value.into()),
            Meaning::DefaultHostFile => {
                self.hosts.default_file = (text != "none").then(|| value.into())
            }
            Meaning::ResourceManager => self.hosts.allocation = Source::named(text)?,
            Meaning::OwnName => self.hosts.own_name = Some(list::host_name(text)?),
            Meaning::OrderHosts => {
                let is_known = matches!(text, "ascending" | "descending");
                ensure!(is_known, "'{text}' is not 'ascending' or 'descending'");
                self.hosts.largest_first = Some(text == "descending");
            }
            Meaning::Topology => self.hosts.topology = Some(value.into()),
            Meaning::Launcher => {
                self.launcher.kind = Kind::named(text).map(|_| Some(text.into()))?
            }
            Meaning::LaunchAgent => self.launcher.agent = Some(value.into()),
            Meaning::LaunchArguments => self.launcher.arguments = Some(value.into()),
            Meaning::ForwardX(forwards) => self.launcher.forwards_x = forwards,
            Meaning::RanksPerHost => self.ranks_per_host = Some(count(text)?),
            Meaning::Mca => self.apply_parameter(text, values[1], program)?,
            Meaning::ShortFor(meaning, value) => {
                self.apply(*meaning, &[value.as_ref()], program)?
            }
            Meaning::Only(allowed, why) => {
                ensure!(
                    allowed.contains(&&*text.to_lowercase()),
                    "'{text}' is not supported: {why}"
                )
            }
            Meaning::Help | Meaning::Version | Meaning::ConfigFile | Meaning::Refused(_) => {}
            Meaning::Nothing | Meaning::Verbose => {}
        }
        Ok(())
    }

    /// Open MPI 5's `--output tag,dir=NAME:nocopy`.
    fn apply_output(&mut self, list: &OsStr, program: &mut Program) -> Result<()> {
        for word in list.as_bytes().split(|&byte| byte == b',').map(OsStr::from_bytes) {
            let (name, value) = split_assignment(word);
            let meaning = match (&*name.to_string_lossy().to_lowercase(), value) {
                ("tag", None) => Meaning::LabelStream,
                ("rank", None) => Meaning::LabelRank,
                ("timestamp", None) => Meaning::StampTime,
                ("merge" | "merge-stderr-to-stdout", None) => Meaning::MergeStderr,
                ("dir" | "directory", Some(_)) => Meaning::OutputTree,
                _ => bail!("{word:?} is not one of tag, rank, timestamp, merge and dir=NAME"),
            };
            self.apply(meaning, value.as_slice(), program)?;
        }
        Ok(())
    }

    /// One word of Open MPI 5's `--runtime-options donotlaunch,timeout=60`.
    fn apply_runtime_option(&mut self, word: &str, program: &mut Program) -> Result<()> {
        let (name, value) = word.split_once('=').unwrap_or((word, "true"));
        let is_on = !value.starts_with(['0', 'f', 'F']);
        let name = name.to_lowercase();
        let meaning = match &*name {
            "timeout" => Meaning::Timeout,
            "error-nonzero-status" | "abort-nonzero-status" | "abort-nonzero" => {
                ensure!(is_on, "'{word}' is not supported: {}", flags::NO_RECOVERY);
                Meaning::Nothing
            }
            "donotlaunch" if is_on => Meaning::DoNotLaunch,
            "recoverable" | "autorestart" | "continuous" if !is_on => Meaning::Nothing,
            "donotlaunch" | "fwd-environment" | "aggregate-help" => Meaning::Nothing,
            // The other words are also flags.
            _ => match flags::find(if name == "recoverable" { "enable-recovery" } else { &name }) {
                Some(Flag { meaning: Meaning::Refused(why), .. }) => {
                    bail!("'{word}' is not supported: {why}")
                }
                Some(Flag {
                    meaning: meaning @ (Meaning::Nothing | Meaning::Verbose | Meaning::Only(..)),
                    ..
                }) => *meaning,
                _ => bail!("'{word}' is not supported"),
            },
        };
        self.apply(meaning, &[value.as_ref()], program)
    }

    fn display(&mut self, word: &str) -> Result<()> {
        match &*word.to_lowercase() {
            "map" | "map-devel" => self.shows_map = true,
            "alloc" | "allocation" => self.shows_allocation = true,
            "bind" | "binding" | "bindings" => self.report_bindings = true,
            _ => bail!("'{word}' is not one of map, allocation and bind"),
        }
        Ok(())
    }

    fn set(&mut self, setting: &'static Setting, text: &str) -> Result<()> {
        ensure!(setting.kind.parse(text).is_some(), "'{text}' is not {}", setting.kind);
        self.settings.push((setting, text.into()));
        Ok(())
    }
}

fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

pub(crate) fn variable(name: &OsStr, value: &OsStr) -> Result<Variable> {
    ensure!(!name.is_empty(), "the variable has no name");
    Ok((name.to_owned(), value.to_owned()))
}

/// A time limit, where zero means none.
pub fn seconds(text: &str) -> Result<Duration> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.with_context(|| format!("'{text}' is not a number of seconds"))
}

/// Hydra's two words mean the default here.
pub fn universe_size(text: &str) -> Result<Option<usize>> {
    let is_default = ["system", "infinite"].iter().any(|word| text.eq_ignore_ascii_case(word));
    let size = (!is_default).then(|| count(text)).transpose()?;
    ensure!(size <= Some(i32::MAX as usize), "'{text}' does not fit an int");
    Ok(size)
}

fn on_deadlock(text: &str) -> Result<OnDeadlock> {
    match text {
        "abort" => Ok(OnDeadlock::Abort),
        "report" => Ok(OnDeadlock::Report),
        "debug" => Ok(OnDeadlock::Debug),
        _ => bail!("'{text}' is not 'abort', 'report' or 'debug'"),
    }
}

fn readers(text: &str) -> Result<Readers> {
    Ok(match text {
        "all" => Readers::All,
        "none" => Readers::None,
        _ => Readers::One(
            text.parse()
                .ok()
                .with_context(|| format!("'{text}' is not a rank, 'all' or 'none'"))?,
        ),
    })
}

#[cfg(test)]
pub(super) mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    pub fn parsed(line: &str) -> Result<Options> {
        match parse_over(Vec::new(), line.split(' ').map(OsString::from).collect())? {
            Request::Run(options) => Ok(*options),
            _ => bail!("not a job"),
        }
    }

    fn refusal(line: &str) -> String {
        format!("{:#}", parsed(line).err().expect("an error"))
    }

    #[test]
    fn flags_after_the_program_are_its_own() {
        let options = parsed("--np=3 -l ./a -n 7 -- : -wdir /x -- -b").unwrap();
        assert_eq!(options.programs[0].ranks, Some(3));
        assert_eq!(options.programs[0].command, ["./a", "-n", "7", "--"]);
        assert_eq!(options.programs[1].command, ["-b"]);
        assert_eq!(options.programs[1].directory, Some("/x".into()));
    }

    #[test]
    fn variables_have_the_scope_of_their_flag() {
        let options = parsed("-x A=1=2 -x HOME -env B -2 a : -genv C=3 -x D= b").unwrap();
        let pair = |name: &str, value: &str| (name.into(), value.into());
        assert_eq!(options.variables, [pair("A", "1=2"), pair("C", "3")]);
        assert_eq!(options.programs[0].variables, [pair("B", "-2")]);
        assert_eq!(options.programs[1].variables, [pair("D", "")]);
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(
            refusal("--tag-ouput a"),
            "unknown flag '--tag-ouput'; did you mean '--tag-output'?"
        );
        assert_eq!(refusal("-np4 a"), "unknown flag '-np4'; did you mean '-np 4'?");
        assert_eq!(refusal("-n 0 a"), "-n: '0' is not a positive whole number");
        assert_eq!(refusal("--timeout -1 a"), "--timeout: '-1' is not a number of seconds");
        assert_eq!(refusal("--mca btl"), "--mca needs KEY VALUE");
        assert_eq!(refusal("-l=1 a"), "-l takes no value");
        assert_eq!(refusal("--rank-by chip a").split(" is ").next(), Some("--rank-by: 'chip'"));
        assert!(refusal("-launcher manual a").ends_with("not by 'manual'"));
        assert!(refusal("--mca orte_abort_on_non_zero_status 0 a").contains("0 is not supported"));
        assert!(refusal("-arch=x a").starts_with("-arch is not supported: "));
        assert_eq!(refusal("a :"), "no program after ':'");
        assert_eq!(refusal("-n 2 : a"), "no program before ':'");
    }

    #[test]
    fn random_lines_give_a_sound_job_or_an_error() {
        let mut random = fastrand::Rng::with_seed(2);
        let names: Vec<_> = FLAGS.iter().flat_map(|flag| flag.names).collect();
        let pieces = [
            ":",
            "-",
            "--",
            "=",
            ",",
            "0",
            "1",
            "4",
            "-1",
            "1e400",
            "nan",
            "99999999999999999999",
            "core",
            "ppr",
            "socket",
            "PE",
            "user",
            "all",
            "a",
            "é",
            "+",
            "",
        ];
        let (mut jobs, mut errors) = (0, 0);
        for _ in 0..50_000 {
            let mut word = || {
                let mut word = Vec::new();
                if random.u8(..5) < 2 {
                    word.extend(
                        format!(
                            "{}{}",
                            &"--"[random.usize(..2)..],
                            names[random.usize(..names.len())]
                        )
                        .bytes(),
                    );
                }
                for _ in 0..random.usize(..if word.is_empty() { 6 } else { 2 }) {
                    match random.u8(..20) {
                        0 => word.push(random.u8(1..)),
                        _ => word.extend(pieces[random.usize(..pieces.len())].bytes()),
                    }
                }
                OsString::from_vec(word)
            };
            match parse([word(), word(), word(), word(), word()].into()) {
                Ok(Request::Run(options)) => {
                    jobs += 1;
                    assert!(!options.programs.is_empty());
                    assert!(
                        options
                            .programs
                            .iter()
                            .all(|part| !part.command.is_empty() && part.ranks != Some(0))
                    );
                }
                Ok(_) => {}
                Err(_) => errors += 1,
            }
        }
        assert!(jobs > 1000 && errors > 1000, "{jobs} jobs, {errors} errors");
    }
}
