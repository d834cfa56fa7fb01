//! Man pages and shell completion.

use pmrt_c_tests::{Job, Sandbox, installed, staged, wait_until};

/// What bash offers for the last word of `line`.
fn offered(sandbox: &Sandbox, line: &str) -> String {
    let script = r#"source "$0"; PATH=$1:$PATH; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                    _pmrt; echo -n "${COMPREPLY[*]}""#;
    let bash = Job::command("bash").within(sandbox).args(["-c", script]);
    let bash = bash.args([staged("share/bash-completion/completions/pmrun"), staged("bin")]);
    bash.args(line.split(' ')).run().succeeds().stdout.clone()
}

#[test]
fn bash_completes_commands_flags_values_and_jobs() {
    let sandbox = Sandbox::new();
    for (line, expected) in [
        ("pmrt su", "suspend"),
        ("pmrt daemon st", "start status stop"),
        ("pmrt fabric sim --mis", "--misroute"),
        ("pmrun -n 2 --sync", "--sync-sends"),
        ("pmrun --schedule ", "batch gang local"),
        ("pmrun --schedule = l", "local"),
        ("pmrun --schedule=l", "--schedule=local"),
        ("pmrt debug --sync", "--sync-sends"),
        ("pmrt move 1 b", "batch"),
        ("pmrun -n 2 ", ""),
        ("pmrt kill ", ""),
    ] {
        assert_eq!(offered(&sandbox, line), expected, "{line}");
    }
    let _job = Job::pmrun(1, "sleep").arg("60").within(&sandbox).spawn();
    wait_until("the job is offered", || offered(&sandbox, "pmrt kill ").parse::<u64>().is_ok());
}

#[test]
fn fish_completes_an_empty_word() {
    let Some(fish) = installed("fish") else { return };
    let script = "source $argv[1]; set -p PATH $argv[2]; complete -C 'pmrun --schedule '";
    let places = [staged("share/fish/vendor_completions.d/pmrun.fish"), staged("bin")];
    let fish = Job::command(fish).args(["--no-config", "-c", script]).args(places);
    fish.run().succeeds().stdout_has("batch\ngang\nlocal\n");
}

#[test]
fn the_man_pages_render_without_a_warning() {
    let Some(groff) = installed("groff") else { return };
    for (page, words) in [
        ("pmrt", &["pmrt fabric sim", "--sequential-share <PERCENT>"][..]),
        ("pmrun", &["--sync-sends", "PMRT_INSTANCE", "Deadlock"]),
        ("mpifort", &["--abi"]),
    ] {
        let render = Job::command(&groff).args(["-man", "-Tascii", "-ww", "-P-cbou", "-rLL=200n"]);
        let outcome = render.arg(staged(&format!("share/man/man1/{page}.1"))).run();
        assert_eq!(outcome.succeeds().stderr, "");
        words.iter().for_each(|word| _ = outcome.stdout_has(word));
    }
}
