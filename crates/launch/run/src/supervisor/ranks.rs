//! What a host learns of its ranks, from their keeper, their PMI sockets and the job block.

use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use mio::unix::SourceFd;
use mio::{Interest, Token};
use nix::fcntl::OFlag;
use nix::unistd::{Pid, pipe2};
use pmrt_job::Phase;

use super::{FIRST_PMI, OTHER, Supervisor};
use crate::failure::Failure;
use crate::input::Feeder;
use crate::message::Notice;
use crate::output::Stream;
use crate::span::StreamId;
use pmrt_keeper::{Event, Streams};

impl Supervisor<'_> {
    pub(super) fn hear_keeper(&mut self) -> Result<()> {
        while !self.duties.is_vacated
            && let Some(event) = self.host.next_event()?
        {
            match event {
                Event::Started { rank, pid, streams } => {
                    log::debug!(target: "launch", "rank {rank} is process {pid}");
                    self.roster.started(rank, pid);
                    self.connect(rank, pid, streams).context("cannot watch a rank's streams")?;
                }
                Event::Adopted { rank, pid } => self.roster.started(rank, pid),
                Event::NotStarted { rank, obstacle } => {
                    let program = &self.options.programs[self.plan.ranks[rank].program];
                    self.report(Failure::not_started(rank, &program.command[0], obstacle));
                }
                Event::Exited { rank, status } => self.rank_exited(rank, status),
                Event::Signalled => self.notify(Notice::Signalled),
                Event::Gone => self.keeper_gone(),
            }
        }
        Ok(())
    }

    pub(super) fn serve_pmi(&mut self, rank: usize) {
        for notice in self.pmi.serve(rank) {
            if matches!(notice, Notice::OnOwnMpi { .. }) {
                log::debug!(target: "launch", "rank {rank} runs on its own MPI, through PMI");
                self.roster.speaks_pmi(rank);
            }
            self.notify(notice);
        }
    }

    pub(super) fn look_at_ranks(&mut self) {
        self.roster.guard_wrapped_ranks();
        if self.head.is_none()
            && let changed = self.roster.changed_phases()
            && !changed.is_empty()
        {
            self.notify(Notice::Phases(changed));
        }
        if self.duties.is_winding_down {
            let departed = self.roster.write_off_the_dead();
            if !departed.is_empty() {
                self.notify(Notice::Departed(departed));
            }
        } else if let Some((rank, api)) = self.roster.find_vanished() {
            self.notify(Notice::Vanished(rank, api));
        }
    }

    pub(super) fn feed_ranks(&mut self) {
        let mut notices = Vec::new();
        self.feeders.retain(|&rank, feeder| {
            let progress = feeder.advance(self.duties.is_vacated);
            notices.extend(progress.map(|progress| Notice::Input(rank, progress)));
            !feeder.is_closed()
        });
        notices.into_iter().for_each(|notice| self.notify(notice));
    }

    /// In pmrun: hands the output that has begun to come from other hosts to the head.
    pub(super) fn attach_remote_output(&mut self) {
        let (Some(head), Some((overlay, _))) = (&mut self.head, &mut self.span) else { return };
        for id in overlay.streams().unattached() {
            let attached = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)
                .map_err(Into::into)
                .and_then(|(reader, writer)| overlay.carry_into(id, writer).map(|()| reader));
            match attached.context("cannot carry the output of another host") {
                Ok(reader) => head.output.carry(id.rank, id.stream, reader),
                Err(error) => {
                    overlay.refuse(id);
                    head.fail(error.into());
                }
            }
        }
    }

    fn connect(&mut self, rank: usize, pid: Pid, streams: Streams) -> std::io::Result<()> {
        let Streams { pmi, stdin, stdout, stderr } = streams;
        let (registry, token) = (self.poll.registry(), Token(FIRST_PMI + rank));
        registry.register(&mut SourceFd(&pmi.as_raw_fd()), token, Interest::READABLE)?;
        self.pmi.connect(rank, pmi.into());
        if let Some(pipe) = stdin {
            registry.register(&mut SourceFd(&pipe.as_raw_fd()), OTHER, Interest::WRITABLE)?;
            self.feeders.insert(rank, Feeder::new(pipe, pid)?);
        }
        let outputs =
            [Stream::Stdout, Stream::Stderr].into_iter().zip([stdout].into_iter().chain(stderr));
        for (stream, source) in outputs {
            if let Some(head) = &self.head {
                head.output.carry(rank, stream, source);
            } else if let Some((overlay, _)) = &mut self.span {
                overlay.carry_from(StreamId { rank, stream }, source)?;
            }
        }
        Ok(())
    }

    fn rank_exited(&mut self, rank: usize, status: ExitStatus) {
        // Its last request may be an abort.
        self.serve_pmi(rank);
        self.roster.exited(rank);
        if status.signal() == Some(libc::SIGKILL) && !self.duties.is_winding_down {
            self.warn_of_lack_of_memory(rank);
        }
        let phase = self.block.rank(rank).phase();
        if self.options.is_monitor && matches!(phase, Phase::Joined(_)) {
            self.block.rank(rank).set_phase(Phase::Left);
        }
        self.notify(Notice::Exited { rank, status: status.into_raw(), phase });
        if self.roster.has_departed(rank) {
            self.notify(Notice::Departed(vec![rank]));
        }
    }

    fn warn_of_lack_of_memory(&mut self, rank: usize) {
        let kills = pmrt_system::process::oom_kills();
        if std::mem::replace(&mut self.oom_kills, kills) < kills {
            self.notify(Notice::Warning(format!(
                "the kernel has killed a process on the host of rank {rank} for want of memory (the \
                 host's own, or the cgroup's memory.max)"
            )));
        }
    }

    fn keeper_gone(&mut self) {
        self.duties.is_vacated = true;
        if !self.host.has_finished_its_work() {
            if !self.options.is_monitor {
                self.roster.kill_members();
            }
            self.report(Failure::KeeperDied);
        }
        self.plan.local.iter().for_each(|&rank| self.roster.exited(rank));
        // The head must know how much input was read before it leaves.
        self.feed_ranks();
        self.span.iter_mut().for_each(|(overlay, _)| overlay.drain_sources());
        self.notify(Notice::Vacated);
    }
}
