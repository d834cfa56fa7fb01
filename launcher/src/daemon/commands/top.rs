//! `pmrt top`: the jobs, with their slots drawn over time.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::termios::{LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};
use pmrt_sched_protocol::{Reply, Request, Timeline, Turn};

use super::table::{JOB_HEADINGS, aligned, job_cells, printable};
use super::{Arguments, complete, detail, print_json};
use crate::daemon::session;
use crate::print;

const USAGE: &str = "\
Usage: pmrt top [--detail] [--once] [--json]

Shows the jobs and their slots, live; q quits. With --once or --json, or without a terminal, it
prints one view. Jobs that are balanced or timed have their processes listed below.

  --detail   List the processes of all jobs, and their threads
";
const LEGEND: &str = "# runs as a gang   + runs on spare CPUs   . is held   - is idle or local";
/// The time that one column of slots stands for.
const STEP_MS: u16 = 25;
const REFRESH_MS: u16 = 250;
/// The columns that are left to the table when the slots take the rest.
const TABLE_WIDTH: u16 = 64;
const FEWEST_STEPS: u16 = 16;
/// Columns and lines of a view that goes to no terminal.
const PAGE: (u16, u16) = (144, u16::MAX);

pub fn top(arguments: Vec<OsString>) -> Result<ExitCode> {
    let Some(arguments) = Arguments::parse(arguments, &["once", "json", "detail"])? else {
        return print(USAGE);
    };
    ensure!(arguments.words.is_empty(), "top takes no job; 'pmrt ps JOB' shows one");
    let is_detailed = arguments.has("detail");
    if arguments.has("json") {
        print_json(&timelines(PAGE.0)?)
    } else if arguments.has("once") || !io::stdout().is_terminal() {
        print(&view(screen_size().0, is_detailed)?)
    } else {
        live(is_detailed)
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

fn view(width: u16, is_detailed: bool) -> Result<String> {
    let glyph = |turn: &Option<Turn>| match turn {
        Some(Turn::Whole) => '#',
        Some(Turn::Squeezed) => '+',
        Some(Turn::Held) => '.',
        Some(Turn::Free) => '-',
        None => ' ',
    };
    let mut text = format!("{JOB_HEADINGS}\tSLOTS ({STEP_MS} ms)\tCOMMAND\n");
    let mut listed = Vec::new();
    for Timeline { job, slots } in timelines(width)? {
        let slots: String = slots.iter().map(glyph).collect();
        text += &format!("{}\t{slots}\t{}\n", job_cells(&job), printable(&job.command));
        listed.extend((is_detailed || detail::is_telling(&job)).then_some(job));
    }
    let mut view = format!("{}\n{LEGEND}\n", aligned(&text));
    if !listed.is_empty() {
        view += &format!("\n{}", detail::table(&listed, is_detailed));
    }
    Ok(view)
}

fn live(is_detailed: bool) -> Result<ExitCode> {
    use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGWINCH};
    let caught = SigSet::from_iter([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH]);
    caught.thread_block()?;
    let signals = SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK)?;
    let (mut screen, stdin) = (Screen::take()?, io::stdin());
    loop {
        screen.draw(is_detailed)?;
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

    fn draw(&self, is_detailed: bool) -> Result<()> {
        let (width, height) = screen_size();
        let view = view(width, is_detailed)?;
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
