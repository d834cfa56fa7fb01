//! What a rank on pmrun's own host inherits, and one on another host must be sent: variables, the
//! working directory, the umask and resource limits.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use serde::{Deserialize, Serialize};

use crate::environment::forwarding::{Choice, matches};
use crate::hosts::launcher::Kind;
use crate::hosts::{HostName, slurm};
use crate::options::{Options, Variable};

/// Variables that describe a host or a login. Each host keeps its own, unless the user names them.
const OF_THE_HOST: &[&str] = &[
    "HOSTNAME",
    "DISPLAY",
    "XAUTHORITY",
    "KRB5CCNAME",
    "SSH_*",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_*",
    "DBUS_SESSION_*",
    "SLURM_*",
    "SLURMD_*",
];
/// A batch system sets these for each host that it enters.
const OF_THE_STEP: &[&str] = &[
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    "TMPDIR",
    "LSB_*",
    "LSF_*",
    "SGE_*",
];
const OF_THE_USER: &[&str] = &["HOME", "USER", "LOGNAME"];

/// Those that job scripts raise. None is lowered on another host.
const LIMITS: [Resource; 3] =
    [Resource::RLIMIT_STACK, Resource::RLIMIT_CORE, Resource::RLIMIT_MEMLOCK];

#[derive(Clone, Serialize, Deserialize)]
pub struct ProcessContext {
    /// What all programs get.
    common: Vec<Variable>,
    /// What each gets besides, and whether the user has named it.
    of_programs: Vec<Vec<(Variable, bool)>>,
    pub withholds_variables: bool,
    directory: OsString,
    umask: libc::mode_t,
    limits: [u64; LIMITS.len()],
}

impl ProcessContext {
    /// That of this process, as far as `options` let it be sent.
    pub fn capture(options: &Options) -> Result<ProcessContext> {
        let mask = umask(Mode::empty());
        umask(mask);
        let mut context = ProcessContext {
            common: Vec::new(),
            of_programs: vec![Vec::new(); options.programs.len()],
            withholds_variables: false,
            directory: working_directory().context("cannot find the working directory")?.into(),
            umask: mask.bits(),
            limits: LIMITS.map(|limit| getrlimit(limit).map_or(0, |(soft, _)| soft)),
        };
        for variable in std::env::vars_os().filter(|(name, _)| !name.as_bytes().contains(&b'=')) {
            let choices = options
                .programs
                .iter()
                .map(|program| program.forwarding.choose(&options.forwarding, &variable.0));
            let is_common = choices.clone().all(|choice| choice != Choice::Withheld);
            for (choice, own) in choices.zip(&mut context.of_programs) {
                if choice == Choice::Named || choice == Choice::Ordinary && !is_common {
                    own.push((variable.clone(), choice == Choice::Named));
                }
            }
            context.withholds_variables |= !is_common;
            context.common.extend(is_common.then_some(variable));
        }
        Ok(context)
    }

    /// Makes it that of this process, and gives each program its own variables. Call it before any
    /// thread starts.
    pub fn adopt(
        &self,
        options: &mut Options,
        host: &HostName,
        launcher: Kind,
        has_ranks: bool,
    ) -> Result<()> {
        let directory = ("PWD".into(), self.directory.clone());
        for (name, value) in self.common.iter().chain([&directory]) {
            if !is_hosts_own(name, host, launcher) {
                // SAFETY: the process has one thread.
                unsafe { std::env::set_var(name, value) };
            }
        }
        for (program, own) in options.programs.iter_mut().zip(&self.of_programs) {
            let wanted = own
                .iter()
                .filter(|((name, _), is_named)| *is_named || !is_hosts_own(name, host, launcher));
            program.forwarded = wanted.map(|(variable, _)| variable.clone()).collect();
        }
        umask(Mode::from_bits_truncate(self.umask));
        for (limit, wanted) in LIMITS.into_iter().zip(self.limits) {
            let (soft, hard) = getrlimit(limit)?;
            setrlimit(limit, wanted.clamp(soft, hard), hard)?;
        }
        let entered = std::env::set_current_dir(&self.directory);
        entered.or_else(|cause| if has_ranks { Err(cause) } else { Ok(()) }).with_context(|| {
            format!("cannot enter the working directory {}", self.directory.display())
        })
    }
}

fn is_hosts_own(name: &OsStr, host: &HostName, launcher: Kind) -> bool {
    let is_among = |patterns: &[&str]| patterns.iter().any(|own| matches(own.as_bytes(), name));
    is_among(OF_THE_HOST) && !is_among(&slurm::HIDDEN_FROM_SRUN)
        || is_among(OF_THE_STEP) && matches!(launcher, Kind::Slurm | Kind::Lsf | Kind::Sge)
        || is_among(OF_THE_USER) && host.user.is_some()
}

/// As the shell spells it: behind an automounter's link, the real path may not exist elsewhere.
fn working_directory() -> std::io::Result<PathBuf> {
    let real = std::env::current_dir()?;
    let spelt = std::env::var_os("PWD").map(PathBuf::from).filter(|path| path.is_absolute());
    Ok(spelt.filter(|path| path.canonicalize().is_ok_and(|path| path == real)).unwrap_or(real))
}
