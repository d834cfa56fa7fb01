//! `pmrun` under an interactive shell on a real pseudo-terminal.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use pmrt_c_tests::{Sandbox, staged, wait_until};

use super::{path_with, placements, program, shell};

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const CTRL_Z: &str = "\x1a";
const PROMPT: &str = "ready>";

pub struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<String>>,
    shell: Child,
    pub sandbox: Sandbox,
}

impl Terminal {
    pub fn open() -> Terminal {
        let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
        // SAFETY: the calls take no pointers, and both descriptors are new and checked.
        let (keyboard, line) = unsafe {
            let master = libc::posix_openpt(flags);
            assert!(master >= 0 && libc::unlockpt(master) == 0);
            let slave = libc::ioctl(master, libc::TIOCGPTPEER, flags);
            assert!(slave >= 0);
            (File::from_raw_fd(master), File::from_raw_fd(slave))
        };
        let (sandbox, mut bash) = (Sandbox::new(), Command::new("bash"));
        let copy = || line.try_clone().unwrap();
        bash.args(["--norc", "--noediting", "-i"]).stdin(copy()).stdout(copy()).stderr(copy());
        bash.env("PATH", path_with(&staged("bin"))).env("PS1", PROMPT).env("HISTFILE", "");
        sandbox.enter(&mut bash);
        // SAFETY: the child makes only system calls.
        unsafe {
            bash.pre_exec(|| {
                for signal in [libc::SIGINT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        let screen = Arc::new(Mutex::new(String::new()));
        let (mut display, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = display.read(&mut chunk) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&chunk[..length]));
            }
        });
        let mut terminal = Terminal { keyboard, screen, shell: bash.spawn().unwrap(), sandbox };
        terminal.see(PROMPT).press("stty -echo\n").see(PROMPT);
        terminal
    }

    pub fn press(&mut self, keys: &str) -> &mut Terminal {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `text`, and forgets the screen up to its end.
    #[track_caller]
    pub fn see(&mut self, text: &str) -> &mut Terminal {
        wait_until(&format!("the terminal shows {text:?}"), || {
            let mut screen = self.screen.lock().unwrap();
            screen.find(text).map(|at| screen.drain(..at + text.len())).is_some()
        });
        self
    }

    /// The state letters of the processes that are called `name`.
    fn states(&self, name: &str) -> String {
        let state = |pid| {
            fs::read_to_string(format!("/proc/{pid}/stat"))
                .ok()?
                .split_once(&format!("({name}) "))?
                .1
                .chars()
                .next()
        };
        self.sandbox.processes().into_iter().filter_map(state).collect()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

#[test]
fn a_rank_prompts_and_reads_and_its_lines_show_at_once() {
    let mut terminal = Terminal::open();
    // sed buffers its output unless that is a terminal.
    terminal
        .press("pmrun -n 1 sh -c 'printf \"name? \"; sed s/^/hello-/'; echo status $?\n")
        .see("name? ");
    terminal.press("you\n").see("hello-you\r\n").press(CTRL_D).see("status 0");
}

#[test]
fn an_unflushed_prompt_shows_and_input_comes_however_the_rank_waits() {
    let (mut terminal, asking) = (Terminal::open(), program("asking"));
    for place in placements(1) {
        for how in ["read", "select", "poll", "epoll"] {
            terminal.press(&format!("pmrun {place} {} {how}\n", asking.display())).see("first? ");
            terminal.press("40\n").see("second? ").press("2\n").see("sum 42").see(PROMPT);
        }
    }
}

#[test]
fn what_is_typed_ahead_and_not_read_is_left_to_the_shell() {
    let mut terminal = Terminal::open();
    for place in placements(1) {
        let rank = "echo started; sleep 0.3; head -n 1 | sed s/^/job-/; sleep 0.5";
        terminal.press(&format!("pmrun {place} sh -c '{rank}'\n")).see("started");
        terminal.press("one\necho shell-$((1 + 1))\n").see("job-one").see("shell-2").see(PROMPT);
    }
}

#[test]
fn ctrl_c_ends_the_job() {
    let mut terminal = Terminal::open();
    terminal.press("pmrun -n 3 sleep 1000\n");
    wait_until("the ranks run", || terminal.states("sleep").len() == 3);
    terminal.press(CTRL_C).see(PROMPT).press("echo status $?\n").see("status 130");
    assert_eq!(terminal.states("sleep"), "");
}

#[test]
fn ctrl_z_stops_the_ranks_and_a_job_in_the_background_takes_no_input() {
    let mut terminal = Terminal::open();
    terminal.press("pmrun sed s/^/job-/ : sleep 1000\n");
    wait_until("the ranks run", || terminal.states("sleep") == "S");
    terminal.press("one\n").see("job-one").press(CTRL_Z).see("Stopped");
    wait_until("the ranks stop", || {
        terminal.states("sleep") == "T" && terminal.states("sed") == "T"
    });
    terminal.press("bg\n");
    wait_until("the ranks go on", || terminal.states("sleep") == "S");
    terminal.press("echo shell-$((1 + 1)); jobs\n").see("shell-2").see("Running");
    terminal.press("fg\n").see("sleep 1000").see("sleep 1000").press("two\n").see("job-two");
}

#[test]
fn a_hundred_megabytes_can_be_typed() {
    let mut terminal = Terminal::open();
    let block: String = (0..10_000).map(|line| format!("{line:099}\n")).collect();
    fs::write(terminal.sandbox.directory().join("block"), &block).unwrap();
    let sum = shell("for i in $(seq 100); do cat block; done | cksum")
        .within(&terminal.sandbox)
        .run()
        .stdout;
    terminal.press("stty raw; pmrun -n 1 sh -c 'echo go; head -c 100000000 | cksum'\n").see("go\n");
    terminal.press(&block.repeat(100)).see(&sum);
}
