//! SMS, whose page faults are SIGSEGV too.

use std::fs;

use pmrt_c_tests::Job;

use super::{Prompt, line_in, pmrt, program};

/// Lets the program come to its real fault.
fn see_only_the_real_fault(mut prompt: Prompt) {
    assert!(!prompt.job.stdout().contains("SIG"), "{}", prompt.job.stdout());
    fs::write(prompt.job.sandbox().directory().join("stop"), "").unwrap();
    let wild = format!(
        "[1] Received signal SIGSEGV, Segmentation fault, in main at {}",
        line_in("pages.c", "WILD")
    );
    prompt.expect("delete\ncontinue\nfocus 1\nprint stats.faults > 0", &[&wild, "[1] 1\n"]);
    assert_eq!(prompt.job.stdout().matches("SIGSEGV").count(), 1);
}

#[test]
fn page_faults_neither_show_nor_end_a_step() {
    let Some(pages) = program("pages") else { return };
    let mut prompt = Prompt::of(pmrt("debug --transport udp -n 2").arg(pages));
    let [read, summed] = ["READ", "SUMMED"].map(|mark| line_in("pages.c", mark));
    prompt.expect(&format!("break {read} if round == 3\ncontinue"), &["[0-1] Breakpoint 1"]);
    prompt.expect("next 2\nprint sum", &[&format!("[0-1] main at {summed}\n"), "[0-1] 48\n"]);
    see_only_the_real_fault(prompt);
}

#[test]
fn nor_do_they_in_a_job_that_is_attached_to_or_waits_for_a_crash() {
    let Some(pages) = program("pages") else { return };
    let pmrun = || Job::tool("pmrun").args(["--transport", "udp", "-n", "2"]);
    let job = pmrun().arg(&pages).spawn();
    job.await_output("lapping");
    let mut prompt = Prompt::of(pmrt(&format!("debug {}", job.pid())).within(job.sandbox()));
    let tree = prompt.ask("backtrace\nbreak sum_of\ncontinue\ncontinue");
    assert!(tree.contains("Breakpoint 1, sum_of") && !tree.contains("signal"), "{tree}");
    see_only_the_real_fault(prompt);
    job.wait().exits_with(139);

    let mut prompt = Prompt::of(pmrun().args(["--on-crash", "debug"]).arg(&pages));
    prompt.job.await_output("lapping");
    fs::write(prompt.job.sandbox().directory().join("stop"), "").unwrap();
    prompt.expect("backtrace", &["[1] Received signal SIGSEGV", &line_in("pages.c", "WILD")]);
}
