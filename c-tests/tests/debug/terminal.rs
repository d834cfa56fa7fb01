//! The prompt under an interactive shell on a real pseudo-terminal.

use std::fs;

use super::program;
use crate::launch::terminal::Terminal;

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";
const PROMPT: &str = "(pmrt) ";

fn open() -> Option<Terminal> {
    let (patient, mut terminal) = (program("patient")?, Terminal::open());
    std::os::unix::fs::symlink(patient, terminal.sandbox.directory().join("patient")).unwrap();
    terminal.press("export TERM=xterm XDG_STATE_HOME=$PWD; modes=$(stty -g)\n");
    Some(terminal)
}

#[test]
fn lines_are_completed_and_remembered_and_ctrl_c_interrupts_the_job() {
    let Some(mut terminal) = open() else { return };
    terminal.press("pmrt debug -n 2 ./patient laps; echo status $?\n").see(PROMPT);
    terminal.press("cont\t").see("continue").press("\n").see("lapping");
    terminal.press(CTRL_C).see("Interrupted.").see(PROMPT);
    terminal.press("nonsense").see("nonsense").press(CTRL_C).see(PROMPT);
    terminal
        .press("break crash_on\t")
        .see("crash_on_a_thread")
        .press("\n")
        .see("Breakpoint 1")
        .see(PROMPT);
    terminal
        .press("focus 1\n")
        .see("(pmrt 1) ")
        .press("print 40 + rank\n")
        .see("[1] 41")
        .see("(pmrt 1) ");
    terminal.press("focus 0\n").see("(pmrt 0) ").press(UP).press(UP).press("\n").see("[0] 40");
    terminal.see("(pmrt 0) ").press(CTRL_D).see("status 0");

    terminal.press("pmrt debug -n 2 ./patient laps; echo status $?\n").see(PROMPT);
    terminal.press(UP).see("print 40 + rank").press("\n").see("[0-1] 39").see(PROMPT);
    terminal.press("next\n").see("main at").see(PROMPT).press("\n").see("cases[] =").see(PROMPT);
    // The job ends while the line editor has the terminal.
    terminal
        .press("shell (sleep 1; pmrt kill $(cut -d' ' -f4 /proc/$PPID/stat)) &\n")
        .see("status 143");
    terminal.press("[ $modes = $(stty -g) ]; echo restored $?\n").see("restored 0");
}

#[test]
fn a_deadlock_takes_the_terminal_from_the_job() {
    let Some(mut terminal) = open() else { return };
    terminal
        .press("pmrun -n 2 --on-deadlock debug ./patient deadlock; echo status $?\n")
        .see(PROMPT);
    terminal.press("print tag\nprint 1 + tag\n").see("[0-1] 3").see("[0-1] 4").see(PROMPT);
    terminal.press("quit\n").see("status 35");

    // What the program has left of a file is not taken for commands.
    fs::write(terminal.sandbox.directory().join("input"), "data\nquit\n").unwrap();
    terminal.press("pmrun -n 2 --on-crash debug sh -c 'read x; ./patient segfault' <input\n");
    terminal.see("in poke").see(PROMPT).press("quit\n").see("rank 1 was killed");
}
