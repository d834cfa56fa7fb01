//! The command line of `pmrt debug`: a job to attach to, or all that pmrun takes.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use pmrt_job::JobId;

use super::launchers;
use pmrt_debug::prompt;
use pmrt_run::flags::{self, Meaning};

pub fn main(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    let (mut commands, mut at, mut is_launch) = (None::<PathBuf>, 0, false);
    while let Some(word) = arguments.get(at).and_then(|word| word.to_str())
        && let Some(flag) = word.strip_prefix("--").or(word.strip_prefix('-'))
    {
        let (name, attached) = flag.split_once('=').map_or((flag, None), |(n, v)| (n, Some(v)));
        let Some(flag) = flags::find(name) else { break };
        let value = attached.map(OsString::from).or_else(|| arguments.get(at + 1).cloned());
        let words = match value.as_ref().is_some_and(|v| v.as_encoded_bytes().contains(&b'=')) {
            true if matches!(flag.meaning, Meaning::ProgramVariable | Meaning::JobVariable) => 2,
            _ => 1 + flag.values.len(),
        };
        let words = words - usize::from(attached.is_some() && words > 1);
        match (flag.meaning, value) {
            (Meaning::Help, _) => {
                return pmrt_system::print(&launchers::debug().render_help().to_string());
            }
            // To pmrun, `-x` with a bare name means nothing.
            (meaning @ (Meaning::Commands | Meaning::Export), Some(file))
                if meaning == Meaning::Commands || is_script(Path::new(&file)) =>
            {
                commands = Some(file.into());
                arguments.drain(at..at + words);
            }
            _ => (at, is_launch) = (at + words, true),
        }
    }
    if let [job, flag, file] = &arguments[..]
        && job_id(job).is_some()
        && flags_commands(flag)
    {
        commands = Some(file.into());
        arguments.truncate(1);
    }
    match &arguments[..] {
        [] => bail!("name a program or a job; 'pmrt debug --help' says how"),
        [word] if !is_launch && job_id(word).is_some() => {
            prompt::main(job_id(word).context("no job")?, commands.as_deref())
        }
        _ => launch(arguments, commands),
    }
}

fn launch(arguments: Vec<OsString>, commands: Option<PathBuf>) -> Result<ExitCode> {
    let mut words = vec![OsString::from("--held")];
    if commands.is_none() || io::stdin().is_terminal() {
        words.extend(["--stdin".into(), "none".into()]);
    }
    words.extend(commands.into_iter().flat_map(|file| ["--commands".into(), file.into()]));
    pmrt_run::main(words.into_iter().chain(arguments).collect())
}

fn job_id(word: &OsString) -> Option<JobId> {
    word.to_str()?.parse().ok().map(JobId)
}

fn flags_commands(word: &OsString) -> bool {
    ["--commands", "-commands", "-x"].iter().any(|flag| word == flag)
}

/// Whether the value of `-x` is a file, and not a variable.
fn is_script(value: &Path) -> bool {
    let bytes = value.as_os_str().as_encoded_bytes();
    let is_name = bytes.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    value.is_file() || !is_name && !bytes.contains(&b'=')
}
