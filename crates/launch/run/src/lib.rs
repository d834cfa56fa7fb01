//! `pmrun`: it reads the command line, plans the job, has each host start its ranks, and supervises them.

mod config;
mod environment;
mod failure;
pub mod flags;
mod head;
mod hosts;
mod input;
mod limits;
mod message;
mod options;
mod output;
mod parent;
mod placement;
mod plan;
mod pmi;
mod roster;
mod signals;
mod span;
mod supervisor;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::process::ExitCode;

use anyhow::{Context, Result};
use pmrt_job::debug::DUTY_VARIABLE;
use pmrt_job::{JobBlock, JobSpec};
use pmrt_net::Choice;

use environment::LoaderModule;
pub use environment::profiler::variables as profiler_variables;
use failure::Failure;
pub use hosts::read_topology;
use input::Source;
use options::{Options, Request};
use parent::Parent;
use plan::Plan;
use pmrt_debug::backend::{self, Door};
use pmrt_debug::coordinator::Coordinator;
use pmrt_keeper::{Assignment, Host, Input, Launch, Outlet, Program, Start};
use pmrt_system::tree::Tree;
use signals::Signals;
pub use span::FabricView;
pub use span::deputy::main as deputy;
use span::{Connected, Overlay};
use supervisor::Supervisor;

pub fn main(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    let outcome = match options::parse(arguments.clone()) {
        Ok(Request::Help) => return pmrt_system::print(&flags::help()),
        Ok(Request::Version) => {
            return pmrt_system::print(&format!("pmrun (pmrt) {}\n", pmrt_system::VERSION));
        }
        Ok(Request::Include { file, at }) => match config::read(&file) {
            Ok(words) => {
                arguments.splice(at, words);
                return main(arguments);
            }
            Err(mistake) => Err(Failure::Usage(mistake)),
        },
        Ok(Request::Run(options)) if options.spawned_after.is_some() => {
            run_spawned(*options, arguments)
        }
        Ok(Request::Run(options)) => run(&options, arguments, None),
        Err(mistake) => Err(Failure::Usage(mistake)),
    };
    Ok(ExitCode::from(outcome.unwrap_or_else(|failure| {
        let _ = writeln!(io::stderr(), "pmrun: {failure}");
        failure.status()
    })))
}

fn run_spawned(mut options: Options, arguments: Vec<OsString>) -> Result<u8, Failure> {
    let mut parent = Parent::find().map_err(Failure::Usage)?;
    let outcome = hosts::universe::Universe::inherit(&mut options).map_err(Failure::Usage);
    let outcome = outcome.and_then(|()| run(&options, arguments, Some(&mut parent)));
    parent.conclude(outcome)
}

/// Returns the job's exit status, or a failure that has not been reported yet.
fn run(
    options: &Options,
    arguments: Vec<OsString>,
    parent: Option<&mut Parent>,
) -> Result<u8, Failure> {
    for (setting, value) in &options.settings {
        // SAFETY: no second thread has been started.
        unsafe { std::env::set_var(setting.name, value) };
    }
    let descriptor_limit = limits::raise()?;
    for slip in pmrt_system::suggest::mistyped_settings() {
        let _ = writeln!(io::stderr(), "pmrun: {slip}");
    }
    pmrt_base::logger::start("pmrun").context("cannot start the log")?;
    let Some(layout) = span::lay_out(&arguments, options)? else { return Ok(0) };
    let ranks = layout.programs.iter().map(Vec::len).sum();
    let _place = match &parent {
        Some(parent) => parent.ask_for_port(layout.programs[0][0] != hosts::HOME).map(|()| None)?,
        None => pmrt_daemon::queue::await_turn(&options.command_line(), ranks),
    };
    if layout.hosts.len() > 1 {
        let Connected { plan, block, overlay, ports: _ports } =
            span::launch(arguments, options, layout)?;
        return supervise(options, &plan, &block, Some(overlay), parent, descriptor_limit);
    }
    let plan = Plan::new(options, &layout, hosts::HOME)?;
    if options.report_bindings {
        let _ = io::stderr().write_all(plan.bindings().as_bytes());
    }
    let spec = JobSpec { size: plan.ranks.len(), cpus: plan.cpus };
    let wired =
        Choice::from_settings().and_then(|choice| choice.wire_one_host(spec.size, spec.cpus));
    let wired = wired.context("cannot prepare the network")?;
    let block = match &wired {
        Some((address_table, _reservation)) => JobBlock::create_wired(address_table, 0, spec.cpus),
        None => JobBlock::create(spec),
    };
    let block = block.context("cannot make the job's shared memory")?;
    supervise(options, &plan, &block, None, parent, descriptor_limit)
}

fn supervise(
    options: &Options,
    plan: &Plan,
    block: &JobBlock,
    overlay: Option<Overlay>,
    parent: Option<&mut Parent>,
    descriptor_limit: libc::rlimit,
) -> Result<u8, Failure> {
    options.output_files.create(&output::origins(plan)).map_err(Failure::Usage)?;
    let signals = Signals::catch().context("cannot catch signals")?;
    let stdin = Source::new(options.stdin);
    let coordinator = Coordinator::new(options.debugging.commands.clone())?;
    let (input, outlet) = (|rank| stdin.of_rank(rank), output::outlet(options));
    let (host, _module) =
        start_ranks(options, plan, block, input, outlet, &signals, descriptor_limit)?;
    let for_head = Some((stdin, coordinator));
    let mut supervisor = Supervisor::new(options, plan, block, host, signals, overlay, for_head)?;
    parent.into_iter().try_for_each(|parent| supervisor.answer_to(parent))?;
    Ok(supervisor.run()?)
}

/// Starts the ranks of this host. They need the module for as long as they run.
fn start_ranks(
    options: &Options,
    plan: &Plan,
    block: &JobBlock,
    input: impl Fn(usize) -> Input,
    outlet: Outlet,
    signals: &Signals,
    descriptor_limit: libc::rlimit,
) -> Result<(Host, LoaderModule)> {
    if options.spawned_after.is_some() {
        block.family().mark_spawned();
    }
    let module = LoaderModule::find(&Tree::locate()?)?;
    let (door, debugging) = (Door::open(), &options.debugging);
    let duty = door.duty(debugging.at_start, debugging.at_crash);
    let starts: Vec<_> = (plan.programs.iter().zip(&options.programs))
        .map(|(executable, program)| match debugging.at_start {
            false => Start::Free,
            true if backend::must_be_held_at_exec(
                &executable.path,
                program.command.len() > 1,
                options.keep_mpi,
            ) =>
            {
                Start::Stopped
            }
            true => Start::ForDebugger,
        })
        .collect();
    let programs = plan.programs.iter().enumerate().map(|(index, executable)| {
        let mut variables = environment::of_program(index, options, plan, &module)?;
        variables.remove(OsStr::new(DUTY_VARIABLE));
        variables.extend(duty.iter().map(|duty| (DUTY_VARIABLE.into(), duty.to_string().into())));
        Ok(Program {
            path: executable.path.clone(),
            command: options.programs[index].command.clone(),
            directory: executable.directory.clone(),
            variables,
            start: starts[index],
        })
    });
    let launches = plan.local.iter().enumerate().map(|(nth, &rank)| Launch {
        rank,
        program: plan.ranks[rank].program,
        variables: environment::of_rank(rank, nth, block),
        cpus: plan.ranks[rank].cpus.clone(),
        input: input(rank),
    });
    pmrt_daemon::raise_priority(options.terms.list);
    // A rank may crash before the loop that reads its stack has begun.
    block.announcements().promise_to_read_crashes();
    let host = Host::start(Assignment {
        programs: programs.collect::<Result<_>>()?,
        launches: launches.collect(),
        outlet,
        signal_mask: signals.original_mask,
        descriptor_limit,
        block: block.fd().as_raw_fd(),
    })?;
    let is_stopped = |rank: &usize| starts[plan.ranks[*rank].program] == Start::Stopped;
    let terms = backend::Terms {
        starts_held: debugging.at_start,
        held_at_exec: plan.local.iter().copied().filter(is_stopped).collect(),
        is_timed: plan.timeout.is_some(),
    };
    door.attend(block, host.root(), terms).context("cannot start a thread")?;
    Ok((host, module))
}
