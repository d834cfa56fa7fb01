//! Standard input and output through files and pipes.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::Stdio;

use pmrt_c_tests::{Source, Toolchain};

use super::{pmrun, ranks, shell};

#[test]
fn lines_stay_whole_on_one_stream_or_two() {
    let chatter = Source::new("launch/chatter").build(Toolchain::Plain);
    for redirection in ["", "2>&1"] {
        let outcome = shell(&format!("pmrun -n 6 \"$0\" {redirection}")).arg(&chatter).run();
        let lines: Vec<_> =
            outcome.succeeds().stdout.lines().chain(outcome.stderr.lines()).collect();
        assert_eq!(lines.len(), 6 * 200);
        assert!(lines.iter().all(|line| *line == line[..1].repeat(2999)));
    }
}

#[test]
fn output_goes_to_files_on_request() {
    let script = "echo out $PMI_RANK; printf 'err %s' $PMI_RANK >&2";
    let run = |flags: &str, files: &str| {
        let job = ranks(&format!("-n 2 {flags}"), script).run();
        let kept = shell(&format!("grep -H . {files} | sort")).within(&job.sandbox).run();
        (job.succeeds().sorted_lines().join(","), kept.sorted_lines().join(","))
    };
    let by_rank = run("-outfile-pattern o.%r -errfile-pattern logs/e", "o.* logs/e");
    assert_eq!(by_rank, ("".into(), "logs/e:err 0,logs/e:err 1,o.0:out 0,o.1:out 1".into()));
    let in_tree = "d/1/rank.1/stderr:err 1,d/1/rank.1/stdout:out 1";
    assert_eq!(run("--output-filename d", "d/1/*1/*"), ("out 0,out 1".into(), in_tree.into()));
    assert_eq!(run("--output-filename d:nocopy", "d/1/*1/*"), ("".into(), in_tree.into()));
    pmrun("-n 2 -outfile /dev/full echo lost").run().exits_with(1).stderr_has("No space left");
}

#[test]
fn a_prompt_shows_before_its_answer() {
    let mut job = ranks("-n 1", "printf 'name? '; read name; echo \"hello $name\"")
        .stdin(Stdio::piped())
        .spawn();
    job.await_output("name? ");
    job.child.stdin.take().unwrap().write_all(b"you\n").unwrap();
    job.wait().succeeds().stdout_is("name? hello you\n");
}

#[test]
fn a_hundred_megabytes_pass_byte_for_byte() {
    let script = "head -c 1000000 /dev/urandom > part; for i in $(seq 100); do cat part; done > all; cksum < all
                  pmrun -n 2 cat < all | cksum; cat all | pmrun -n 2 --stdin 1 cat | cksum
                  pmrun -n 2 --stdin all cksum < all";
    let outcome = shell(script).run();
    let sum = outcome.succeeds().stdout.lines().next().unwrap();
    assert!(sum.ends_with(" 100000000"));
    outcome.stdout_is(&format!("{sum}\n").repeat(5));
}

#[test]
fn only_the_chosen_ranks_read() {
    let readers =
        |choice: &str| shell(&format!("echo x | pmrun -l -n 3 {choice} cat | sort")).run();
    readers("").stdout_is("[0] x\n");
    readers("--stdin 2").stdout_is("[2] x\n");
    readers("--stdin none").stdout_is("");
    let one_deaf = "seq 100000 | pmrun --stdin all sh -c 'wc -l; touch done' : sh -c 'until [ -e done ]; do sleep 0.1; done'";
    shell(one_deaf).run().succeeds().stdout_is("100000\n");
}

#[test]
fn descriptor_flags_are_left_as_found() {
    for found in [0, libc::O_NONBLOCK] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        // SAFETY: neither call takes a pointer.
        let flags = || unsafe { libc::fcntl(reader.as_raw_fd(), libc::F_GETFL) } & libc::O_NONBLOCK;
        // SAFETY: as above.
        unsafe { libc::fcntl(reader.as_raw_fd(), libc::F_SETFL, found) };
        let script = "echo up; read line; echo $line; dd iflag=nonblock count=0 2>/dev/null";
        let job = ranks("-n 1", script).stdin(reader.try_clone().unwrap()).spawn();
        job.await_output("up");
        assert_eq!(flags(), found);
        writer.write_all(b"late\n").unwrap();
        job.wait().succeeds().stdout_is("up\nlate\n");
        assert_eq!(flags(), found);
    }
}

#[test]
fn a_reader_that_leaves_or_a_full_disk_ends_the_job() {
    shell("pmrun -n 2 yes | head -1").run().succeeds().stdout_is("y\n");
    shell("pmrun -n 2 echo lost > /dev/full").run().exits_with(1).stderr_has("No space left");
    shell("pmrun -n 2 echo nowhere <&- >&-").run().succeeds();
}

#[test]
fn a_reader_that_stalls_does_not_keep_the_job_from_ending() {
    let job =
        shell("mkfifo stalled; exec pmrun -n 2 sh -c 'touch up$PMI_RANK; exec yes' 1<> stalled")
            .spawn();
    pmrt_c_tests::wait_until("the ranks write", || job.sandbox().directory().join("up1").exists());
    job.signal(libc::SIGTERM);
    job.wait().exits_with(143);
}

#[test]
fn ranks_inherit_limits_and_no_descriptor_of_pmruns() {
    shell("ulimit -Sn 64; pmrun -n 100 sh -c 'ulimit -Sn' | sort -u").run().stdout_is("64\n");
    shell("ulimit -n 64; pmrun -n 100 true").run().fails().stderr_has("ulimit -Hn");
    let count = |job: pmrt_c_tests::Job| job.run().stdout.lines().count();
    // The two more are the job's shared memory and the PMI socket.
    assert_eq!(count(pmrun("-n 3 ls /proc/self/fd")), 3 * (count(shell("ls /proc/self/fd")) + 2));
}
