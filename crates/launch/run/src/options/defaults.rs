//! Open MPI's MCA parameters, and the variables of Open MPI, Hydra and Intel MPI, as far as they
//! decide where and how ranks start. The others tune parts that pmrt does not have.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};
use pmrt_base::settings;

use super::{Options, Program, Variable};
use crate::flags::{Meaning, NO_RECOVERY};
use crate::hosts::allocation::{Source, is_one_of_many_ranks};
use crate::placement::count;

const MCA_PREFIXES: [&str; 2] = ["OMPI_MCA_", "PRTE_MCA_"];

/// Each stands for a flag. Where two do the same, the later wins.
const VARIABLES: [(&str, Meaning); 16] = [
    ("PMRT_ABORT_SUSPECTED", Meaning::AbortSuspected),
    ("I_MPI_HYDRA_HOST_FILE", Meaning::HostFile),
    ("HYDRA_HOST_FILE", Meaning::HostFile),
    ("I_MPI_HYDRA_BOOTSTRAP", Meaning::Launcher),
    ("HYDRA_BOOTSTRAP", Meaning::Launcher),
    ("HYDRA_LAUNCHER", Meaning::Launcher),
    ("I_MPI_HYDRA_BOOTSTRAP_EXEC", Meaning::LaunchAgent),
    ("HYDRA_BOOTSTRAP_EXEC", Meaning::LaunchAgent),
    ("HYDRA_LAUNCHER_EXEC", Meaning::LaunchAgent),
    ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", Meaning::LaunchArguments),
    ("HYDRA_LAUNCH_EXTRA_ARGS", Meaning::LaunchArguments),
    ("HYDRA_LAUNCHER_EXTRA_ARGS", Meaning::LaunchArguments),
    ("I_MPI_HYDRA_RMK", Meaning::ResourceManager),
    ("HYDRA_RMK", Meaning::ResourceManager),
    ("HYDRA_BINDING", Meaning::BindTo),
    ("HYDRA_MAPPING", Meaning::MapBy),
];

#[derive(Clone, Copy)]
enum Parameter {
    /// A flag with the same value.
    Value(Meaning),
    /// A flag without one, if the parameter is true.
    Switch(Meaning),
    Mapper,
    Launcher,
    SshAgent,
    SshArguments,
    SrunArguments,
    NoTree,
    DefaultSlots,
    Exports,
    /// From here on they count only on the command line, since sites set them for Open MPI's own use.
    OnlyInterfaces,
    NotInterfaces,
    RefusedIf(bool, &'static str),
}

fn parameter(key: &str) -> Option<Parameter> {
    use Parameter::*;
    Some(match key {
        "plm" => Launcher,
        "plm_rsh_agent" | "plm_ssh_agent" | "orte_rsh_agent" => SshAgent,
        "plm_rsh_args" | "plm_ssh_args" => SshArguments,
        "plm_slurm_args" => SrunArguments,
        "plm_rsh_no_tree_spawn" | "plm_ssh_no_tree_spawn" => NoTree,
        "orte_default_hostfile" | "prte_default_hostfile" => Value(Meaning::DefaultHostFile),
        "orte_set_default_slots" | "prte_set_default_slots" => DefaultSlots,
        "orte_rankfile" | "rmaps_rank_file_path" => Value(Meaning::RankFile),
        "rmaps" => Mapper,
        "rmaps_base_mapping_policy" | "rmaps_default_mapping_policy" => Value(Meaning::MapBy),
        "rmaps_base_ranking_policy" | "rmaps_default_ranking_policy" => Value(Meaning::RankBy),
        "rmaps_base_cpus_per_proc" | "rmaps_base_cpus_per_rank" => Value(Meaning::CpusPerRank),
        "rmaps_base_n_pernode" | "rmaps_ppr_n_pernode" => Value(Meaning::RanksPerHost),
        "rmaps_base_no_schedule_local" => Switch(Meaning::NoLocal),
        "rmaps_base_no_oversubscribe" => Switch(Meaning::Oversubscribe(false)),
        "hwloc_base_binding_policy" | "hwloc_default_binding_policy" => Value(Meaning::BindTo),
        "hwloc_base_cpu_list" | "hwloc_base_cpu_set" | "hwloc_default_cpu_list" => {
            Value(Meaning::CpuSet)
        }
        "hwloc_base_use_hwthreads_as_cpus" => Switch(Meaning::HardwareThreads),
        "hwloc_base_report_bindings" => Switch(Meaning::ReportBindings),
        "orte_tag_output" => Switch(Meaning::LabelStream),
        "orte_timestamp_output" => Switch(Meaning::StampTime),
        "iof_base_redirect_app_stderr_to_stdout" => Switch(Meaning::MergeStderr),
        "mca_base_env_list" => Exports,
        "btl_tcp_if_include" => OnlyInterfaces,
        "btl_tcp_if_exclude" => NotInterfaces,
        "orte_abort_on_non_zero_status" | "prte_abort_on_non_zero_status" => {
            RefusedIf(false, NO_RECOVERY)
        }
        "orte_enable_recovery" | "mpi_ft_enable" | "orte_allowed_exit_without_sync" => {
            RefusedIf(true, NO_RECOVERY)
        }
        "rmaps_rank_file_physical" => RefusedIf(true, "the numbers in a rank file are logical"),
        _ => return None,
    })
}

/// Those of this process's variables that stand for flags, in the order in which they apply.
pub fn from_environment() -> Vec<Variable> {
    use Parameter::{NotInterfaces, OnlyInterfaces, RefusedIf};
    let counts = |(name, _): &Variable| {
        let parameter = name.to_str().and_then(mca_key).and_then(parameter);
        !matches!(parameter, None | Some(OnlyInterfaces | NotInterfaces | RefusedIf(..)))
    };
    let listed =
        VARIABLES.iter().filter_map(|&(name, _)| Some((name.into(), std::env::var_os(name)?)));
    listed
        .chain(std::env::vars_os().filter(counts))
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

fn mca_key(name: &str) -> Option<&str> {
    MCA_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))
}

impl Options {
    /// Call it before any flag is applied.
    pub(super) fn apply_defaults(&mut self, defaults: Vec<Variable>) -> Result<()> {
        let program = &mut Program::default();
        for (name, value) in &defaults {
            let name = &*name.to_string_lossy();
            match VARIABLES.iter().find(|(own, _)| *own == name).map(|&(_, meaning)| meaning) {
                Some(Meaning::HostFile) => {
                    self.hosts.file_by_variable = Some((name.into(), value.into()))
                }
                // One that pmrun does not have is passed over.
                Some(Meaning::Launcher) => {
                    self.launcher.kind = Some(value.to_string_lossy().into())
                }
                Some(meaning) => self.apply(meaning, &[value], program).context(name.to_owned())?,
                None => self
                    .apply_parameter(mca_key(name).unwrap_or_default(), value, program)
                    .context(name.to_owned())?,
            }
        }
        if self.hosts.allocation != Source::None && self.hosts.allocation.find().is_none() {
            self.hosts.allocation = Source::Any;
        }
        if is_one_of_many_ranks() {
            (self.hosts.file_by_variable, self.hosts.default_file) = (None, None);
        }
        (self.default_launcher, self.defaults) = (std::mem::take(&mut self.launcher), defaults);
        Ok(())
    }

    pub(super) fn apply_parameter(
        &mut self,
        key: &str,
        value: &OsStr,
        program: &mut Program,
    ) -> Result<()> {
        let Some(parameter) = parameter(key) else { return Ok(()) };
        let text = &*value.to_string_lossy();
        match parameter {
            Parameter::Value(meaning) => self.apply(meaning, &[value], program)?,
            Parameter::Switch(meaning) if is_true(text)? => self.apply(meaning, &[], program)?,
            Parameter::Switch(_) => {}
            Parameter::Mapper if text == "seq" => self.placement.map_by(value)?,
            // The others follow from the flags.
            Parameter::Mapper => {}
            Parameter::Launcher => match text {
                "rsh" | "ssh" | "^slurm" => self.launcher.kind = Some("ssh".into()),
                "slurm" | "lsf" => self.launcher.kind = Some(text.into()),
                _ => {}
            },
            Parameter::SshAgent => self.launcher.ssh_agent = Some(value.into()),
            Parameter::SshArguments => self.launcher.ssh_arguments = Some(value.into()),
            Parameter::SrunArguments => self.launcher.srun_arguments = Some(value.into()),
            Parameter::NoTree => self.launcher.is_flat = is_true(text)?,
            Parameter::DefaultSlots => match text {
                "cores" | "hwthreads" => self.placement.counts_threads |= text == "hwthreads",
                _ => self.hosts.default_slots = Some(count(text)?),
            },
            Parameter::Exports => {
                for word in value.as_bytes().split(|&byte| byte == b';').filter(|w| !w.is_empty()) {
                    self.apply(Meaning::Export, &[OsStr::from_bytes(word)], program)?;
                }
            }
            Parameter::OnlyInterfaces => self.set(&settings::IFACE, text)?,
            Parameter::NotInterfaces => self.excluded_interfaces = Some(text.into()),
            Parameter::RefusedIf(refused, why) => {
                ensure!(is_true(text)? != refused, "{key} {text} is not supported: {why}")
            }
        }
        Ok(())
    }
}

fn is_true(text: &str) -> Result<bool> {
    match &*text.trim().to_lowercase() {
        "t" | "true" | "y" | "yes" | "enabled" => Ok(true),
        "f" | "false" | "n" | "no" | "disabled" => Ok(false),
        number if number.parse::<i64>().is_ok() => Ok(number != "0"),
        _ => bail!("'{text}' is neither true nor false"),
    }
}
