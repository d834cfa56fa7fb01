//! `pmrt top`: the jobs, with their slots drawn over time.

use std::collections::{HashMap, VecDeque};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{ArgMatches, Command};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::termios::{LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};
use pmrt_job::JobId;
use pmrt_sched_protocol::{JobStatus, Reply, Request, Timeline, Turn};

use super::jobs::complete;
use super::table::{JOB_HEADINGS, job_cells, printable};
use super::{detail, print_json};
use crate::cli::{self, aligned, switch};
use pmrt_daemon::session;
use pmrt_system::print;

const LEGEND: &str = "# runs as a gang   + runs on spare CPUs   . is held   - is idle or local";
/// The time that one column of slots stands for.
const STEP_MS: u16 = 25;
const REFRESH_MS: u16 = 250;
/// The use of CPUs is a mean over so many views.
const SMOOTHING: usize = 4;
/// The columns that are left to the table when the slots take the rest.
const TABLE_WIDTH: u16 = 80;
const FEWEST_STEPS: u16 = 16;
/// Columns and lines of a view that goes to no terminal.
const PAGE: (u16, u16) = (160, u16::MAX);

pub fn command() -> Command {
    Command::new("top")
        .about("Watch jobs take turns, and their use of CPUs and memory")
        .after_help("q quits. Jobs that are balanced or timed have their processes listed below.")
        .args([
            switch("detail", "List the processes of all jobs, and their threads"),
            switch("once", "Print one view, as it does without a terminal"),
            cli::json(),
        ])
}

pub fn main(matches: &ArgMatches) -> Result<ExitCode> {
    let is_detailed = matches.get_flag("detail");
    if matches.get_flag("json") {
        return print_json(&timelines(PAGE.0)?);
    }
    let mut meter = Meter::default();
    if io::stdout().is_terminal() && !matches.get_flag("once") {
        return live(is_detailed, &mut meter);
    }
    let earlier = timelines(0)?;
    if !earlier.is_empty() {
        meter.note(&earlier);
        std::thread::sleep(Duration::from_millis(REFRESH_MS.into()));
    }
    print(&view(screen_size().0, is_detailed, &mut meter)?)
}

/// The jobs' CPU times at the last few views, oldest first.
#[derive(Default)]
struct Meter(VecDeque<(Instant, HashMap<JobId, f64>)>);

impl Meter {
    fn note(&mut self, timelines: &[Timeline]) {
        let time = |job: &JobStatus| Some((job.id, job.detail.as_ref()?.usage.cpu_s));
        let times = timelines.iter().filter_map(|timeline| time(&timeline.job));
        self.0.drain(..self.0.len().saturating_sub(SMOOTHING));
        self.0.push_back((Instant::now(), times.collect()));
    }

    /// One busy CPU is 100. `None` until the job has been noted twice.
    fn percent(&self, job: JobId) -> Option<f64> {
        let mut times = self.0.iter().filter_map(|(when, times)| Some((*when, times.get(&job)?)));
        let (first, last) = (times.next()?, times.next_back()?);
        Some(100.0 * (last.1 - first.1).max(0.0) / (last.0 - first.0).as_secs_f64())
    }
}

fn timelines(width: u16) -> Result<Vec<Timeline>> {
    let steps = width.saturating_sub(TABLE_WIDTH).max(FEWEST_STEPS);
    let mut timelines = match session::ask(&Request::Timelines { steps, step_ms: STEP_MS })? {
        Some(Reply::Timelines(timelines)) => timelines,
        _ => Vec::new(),
    };
    timelines.iter_mut().for_each(|timeline| complete(&mut timeline.job));
    Ok(timelines)
}

fn view(width: u16, is_detailed: bool, meter: &mut Meter) -> Result<String> {
    let glyph = |turn: &Option<Turn>| match turn {
        Some(Turn::Whole) => '#',
        Some(Turn::Squeezed) => '+',
        Some(Turn::Held) => '.',
        Some(Turn::Free) => '-',
        None => ' ',
    };
    let mut text = format!("{JOB_HEADINGS}\t%CPU\tMEMORY\tSLOTS ({STEP_MS} ms)\tCOMMAND\n");
    let (mut listed, timelines) = (Vec::new(), timelines(width)?);
    meter.note(&timelines);
    for Timeline { job, slots } in timelines {
        let slots: String = slots.iter().map(glyph).collect();
        let cpu = meter.percent(job.id).map_or("-".into(), |percent| format!("{percent:.0}"));
        let memory =
            pmrt_profile::bytes(job.detail.as_ref().map_or(0, |detail| detail.usage.memory_bytes));
        let (cells, command) = (job_cells(&job), printable(&job.command));
        text += &format!("{cells}\t{cpu}\t{memory}\t{slots}\t{command}\n");
        listed.extend((is_detailed || detail::is_telling(&job)).then_some(job));
    }
    let mut view = format!("{}\n{LEGEND}\n", aligned(&text));
    if !listed.is_empty() {
        view += &format!("\n{}", detail::table(&listed, is_detailed));
    }
    Ok(view)
}

fn live(is_detailed: bool, meter: &mut Meter) -> Result<ExitCode> {
    use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGWINCH};
    let caught = SigSet::from_iter([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH]);
    caught.thread_block()?;
    let signals = SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK)?;
    let (mut screen, stdin) = (Screen::take()?, io::stdin());
    loop {
        screen.draw(is_detailed, meter)?;
        let mut sources =
            [signals.as_fd(), stdin.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let watched = if screen.keyboard.is_some() { 2 } else { 1 };
        let _ = poll(&mut sources[..watched], REFRESH_MS);
        let mut key = [0];
        let typed = sources[1].any() == Some(true);
        if typed && (nix::unistd::read(&stdin, &mut key) != Ok(1) || matches!(&key, b"q" | b"Q")) {
            return Ok(ExitCode::SUCCESS);
        }
        match signals.read_signal()?.map(|info| Signal::try_from(info.ssi_signo as i32)) {
            None | Some(Ok(SIGWINCH)) => {}
            Some(Ok(SIGTSTP)) => {
                drop(screen);
                raise(SIGSTOP)?;
                screen = Screen::take()?;
            }
            Some(_) => return Ok(ExitCode::SUCCESS),
        }
    }
}

/// The terminal's alternate screen and single keys, for as long as this lives.
struct Screen {
    /// The settings to go back to, if the input is a terminal.
    keyboard: Option<Termios>,
}

impl Screen {
    fn take() -> Result<Screen> {
        let screen = Screen { keyboard: tcgetattr(io::stdin()).ok() };
        if let Some(mut settings) = screen.keyboard.clone() {
            settings.local_flags.remove(LocalFlags::ICANON | LocalFlags::ECHO);
            tcsetattr(io::stdin(), SetArg::TCSANOW, &settings)?;
        }
        // The alternate screen, no cursor, and no wrapping of long lines.
        show("\x1b[?1049h\x1b[?25l\x1b[?7l")?;
        Ok(screen)
    }

    fn draw(&self, is_detailed: bool, meter: &mut Meter) -> Result<()> {
        let (width, height) = screen_size();
        let view = view(width, is_detailed, meter)?;
        let cut = |line: &str| line.chars().take(width.into()).collect::<String>();
        let lines: Vec<_> = view.lines().take(height.into()).map(cut).collect();
        show(&format!("\x1b[H\x1b[K{}\x1b[J", lines.join("\n\x1b[K")))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = show("\x1b[?7h\x1b[?25h\x1b[?1049l");
        if let Some(settings) = &self.keyboard {
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, settings);
        }
    }
}

fn show(text: &str) -> Result<()> {
    print(text)?;
    Ok(io::Write::flush(&mut io::stdout())?)
}

/// Columns and lines.
fn screen_size() -> (u16, u16) {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the call fills `size`, or fails and leaves it.
    unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &mut size) };
    if size.ws_col == 0 || size.ws_row == 0 { PAGE } else { (size.ws_col, size.ws_row) }
}
