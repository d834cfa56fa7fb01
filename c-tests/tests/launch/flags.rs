//! The command line, and the environment that it gives the ranks.

use std::fs;

use pmrt_c_tests::{Job, Sandbox, staged};

use super::{path_with, pmrun, program, ranks, shell};

#[test]
fn every_name_and_spelling_starts_ranks() {
    for name in ["pmrun", "mpiexec", "mpirun", "pmrt run"] {
        shell(&format!(
            "{name} -n 1 echo a : --np 2 echo b : --n=1 echo c : -np 1 echo d | sort | tr -d '\\n'"
        ))
        .run()
        .stdout_is("abbcd");
    }
}

#[test]
fn ranks_are_told_who_they_are_in_both_dialects() {
    let script = "echo $PMI_RANK $MPI_LOCALRANKID $OMPI_COMM_WORLD_RANK $OMPI_COMM_WORLD_LOCAL_RANK \
                  $PMI_SIZE $MPI_LOCALNRANKS $OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_SIZE; \
                  [ -S /proc/self/fd/$PMI_FD ]";
    let outcome = ranks("-n 2", script).env("PMI_RANK", "9").env("PMI_FD", "99").run();
    assert_eq!(outcome.succeeds().sorted_lines(), ["0 0 0 0 2 2 2 2", "1 1 1 1 2 2 2 2"]);
}

#[test]
fn variables_and_directories_have_their_scopes() {
    let script = "echo $A $B $C $D $MPI_APPNUM ${PWD##*/}";
    let job = ranks("-x A=1 -x D -genv B 2 -env C 3 -wdir /usr -n 1", script).env("D", "4");
    let outcome = job.args([":", "-x", "C=5", "sh", "-c", script]).run();
    assert_eq!(outcome.succeeds().sorted_lines(), ["1 2 3 4 0 usr", "1 2 5 4 1 work"]);
}

#[test]
fn programs_of_one_job_share_a_world() {
    let endings = program("endings");
    let job = pmrun("-n 2").arg(&endings).args(["well", ":", "-n", "1"]).arg(&endings).arg("well");
    job.run().succeeds().stdout_has("rank 2 was here");
}

#[test]
fn a_config_file_names_the_programs() {
    let sandbox = Sandbox::new();
    let lines = "\u{feff}# two parts\r\n-n 2 echo 'a  b'\r\n-env C c \\\r\n  printenv C\r\n";
    fs::write(sandbox.directory().join("job"), lines).unwrap();
    for flags in ["-l -configfile job", "-l --app=job"] {
        let outcome = pmrun(flags).within(&sandbox).run();
        assert_eq!(outcome.succeeds().sorted_lines(), ["[0] a  b", "[1] a  b", "[2] c"]);
    }
}

#[test]
fn a_mistyped_setting_is_pointed_out() {
    let outcome = pmrun("-n 2 pmrun -n 1 true").env("PMRT_TRANSPORT", "auto");
    assert_eq!(outcome.env("PATH", path_with(&staged("bin"))).run().succeeds().stderr, "");
    let outcome = pmrun("-n 2 true").env("PMRT_TRANSPROT", "udp").run();
    let remark = "pmrun: PMRT_TRANSPROT is no setting; did you mean PMRT_TRANSPORT?\n";
    assert_eq!(outcome.succeeds().stderr, remark);
}

#[test]
fn flags_for_other_launchers_are_accepted() {
    let flags = "--oversubscribe --allow-run-as-root --mca btl self,vader -mca a b --bind-to none \
                 --map-by :OVERSUBSCRIBE -genvall --host localhost:3";
    ranks(flags, "echo $PMI_SIZE").run().succeeds().stdout_is("3\n3\n3\n");
}

#[test]
fn variables_are_edited_and_runtime_options_read_as_by_open_mpi_5() {
    let edits = "-n 1 --set-env A=a --prepend-env A[:] x --append-env A[,] y --append-env B[:] b --unset-env C*";
    let job = ranks(edits, "echo $A $B $C1$C2").env("C1", "1").env("C2", "2");
    job.run().succeeds().stdout_is("x:a,y b\n");
    ranks("--prepend-env A x", "true").run().exits_with(2).stderr_has("as in 'PATH[:]'");
    let with = |words| ranks(&format!("-n 1 --runtime-options {words}"), "echo ran; sleep 9").run();
    with("DONOTLAUNCH,report-state-on-timeout").succeeds().stdout_is("");
    with("abort-nonzero-status=true,timeout=0.1").exits_with(124);
    with("exec-agent=env").exits_with(2).stderr_has("put the tool before the program");
}

#[test]
fn lines_can_be_labelled() {
    let script = "[ $PMI_RANK = 0 ] || { echo a; echo b; echo c >&2; }";
    ranks("-n 2 -l", script).run().stdout_is("[1] a\n[1] b\n").stderr_has("[1] c\n");
    let tagged = ranks("-n 2 --tag-output", script).run();
    tagged.stdout_is("[1,1]<stdout>:a\n[1,1]<stdout>:b\n").stderr_has("[1,1]<stderr>:c\n");
}

#[test]
fn streams_can_be_merged_stamped_and_named_by_host() {
    let script = "echo a; echo b >&2; echo c";
    let merged = ranks(
        "-n 1 -localhost me -H me --merge-stderr-to-stdout -prepend-pattern %r/%p%%:",
        script,
    );
    assert_eq!(merged.run().stdout_is("0/0%:a\n0/0%:b\n0/0%:c\n").stderr, "");
    let stamped = ranks("-n 1 --output timestamp,tag", script).run();
    let date = stamped.stderr.strip_suffix("[1,0]<stderr>:b\n").unwrap();
    assert_eq!((date.len(), date.matches(':').count()), (24, 2), "{date}");
    let named =
        ranks("-launcher fork -H p:2,q -outfile-pattern %h.out -prepend-pattern %h%p", "echo")
            .run();
    let file = |name| fs::read_to_string(named.succeeds().sandbox.directory().join(name)).unwrap();
    assert_eq!([file("p.out"), file("q.out")], ["p0\np0\n", "q1\n"]);
}

#[test]
fn every_exit_code_can_be_printed() {
    let script = "[ $PMI_RANK = 0 ] && exit 3; exec sleep 60";
    let outcome = ranks("-n 2 -print-all-exitcodes", script).run();
    outcome.exits_with(3).stderr_has("exit codes by rank: 3, signal 15\n");
}

#[test]
fn the_start_is_logged_on_request() {
    ranks("-n 2", "true").run().succeeds().never_says("launch");
    ranks("-n 2 -verbose", "true").run().succeeds().stderr_has("launch");
}

#[test]
fn ranks_are_pinned_only_on_request() {
    let script = "sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status";
    let all = shell(script).run().stdout;
    ranks("-n 2 --schedule local", script).run().stdout_is(&all.repeat(2));
    let pinned = ranks("-n 2 --schedule local --bind-to hwthread --report-bindings", script).run();
    let cpus: Vec<usize> = pinned.sorted_lines().iter().map(|cpu| cpu.parse().unwrap()).collect();
    assert_eq!(cpus[0] == cpus[1], all.trim().parse::<usize>().is_ok());
    pinned.stderr_has(&format!(" is bound to CPU {}\n", cpus[1]));
}

#[test]
fn mistakes_are_explained_once_and_start_nothing() {
    for (flags, status, explanation) in [
        ("--tag-ouput touch x", 2, "did you mean '--tag-output'?"),
        ("-n two touch x", 2, "-n: 'two' is not a positive whole number"),
        ("-n 2 --stdin 2 touch x", 2, "no rank 2 in a job of 2"),
        ("-wdir nowhere touch x", 2, "'nowhere' as the working directory"),
        ("--bind-to chip touch x", 2, "'chip' is not one of"),
        ("-n 2 touch x : no-such-program", 127, "cannot run 'no-such-program': not found"),
        ("-n 2 /etc/passwd", 126, "it is not executable"),
        ("-configfile nowhere", 2, "cannot read the config file nowhere"),
        ("-configfile /dev/zero", 2, "too long for a config file"),
        ("-outfile /dev/null/%r touch x", 2, "cannot write output to /dev/null/0"),
        ("-n 2", 2, "no program to run"),
    ] {
        let outcome = pmrun(flags).run();
        outcome
            .exits_with(status)
            .stderr_has(explanation)
            .require(outcome.stderr.lines().count() == 1, "one line");
        assert!(!outcome.sandbox.directory().join("x").exists());
    }
    pmrun("true")
        .env("PMRT_EAGER_LIMIT", "lots")
        .run()
        .exits_with(2)
        .stderr_has("PMRT_EAGER_LIMIT");
}

#[test]
fn programs_are_found_as_users_expect() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.directory().join("sub")).unwrap();
    let make = "echo 'echo ${PWD##*/}' > plain; echo '#!/no/shell' > broken; chmod +x plain broken";
    shell(make).within(&sandbox).run().succeeds();
    pmrun("-n 1 plain").within(&sandbox).run().stdout_is("work\n");
    pmrun("-n 1 -wdir sub ./plain").within(&sandbox).run().stdout_is("sub\n");
    pmrun("-n 3 ./broken").within(&sandbox).run().exits_with(126).stderr_has("interpreter");
}

#[test]
fn info_lists_the_settings() {
    let info = |argument: &[&str]| {
        Job::tool("pmrt").arg("info").args(argument).env("PMRT_EAGER_LIMIT", "3K").run()
    };
    info(&[]).succeeds().stdout_has("PMRT_EAGER_LIMIT").stdout_has(" 3K ");
    let json: serde_json::Value = serde_json::from_str(&info(&["--json"]).stdout).unwrap();
    let setting =
        json["settings"].as_array().unwrap().iter().find(|row| row["name"] == "PMRT_EAGER_LIMIT");
    assert_eq!(setting.unwrap()["value"], "3K");
    Job::tool("pmrt").arg("inof").run().fails().stderr_has("did you mean 'info'?");
}
