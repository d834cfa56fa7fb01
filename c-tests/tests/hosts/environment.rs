//! What reaches a rank on another host, and what stays with pmrun.

use std::fs;

use pmrt_c_tests::{Job, Sandbox, staged};

use super::pmrun_on_loopback;

#[test]
fn flags_choose_the_variables_that_are_sent() {
    let sandbox = Sandbox::new();
    let script = "echo $PMI_RANK:$A:$SECRET:$DISPLAY:$PMRT_EAGER_LIMIT";
    for (line, expected) in [
        ("-H p APP", &["0:a:s::1K"][..]),
        ("-genvlist A -H localhost,p APP", &["0:a:s:d:1K", "1:a:::1K"]),
        ("-genvnone -genv A b -H p APP", &["0:b:::1K"]),
        ("-genvexcl SECRET -x DISPLAY -H p APP", &["0:a::d:1K"]),
        ("-genvnone -x SEC* --mca mca_base_env_list A=1;DISPLAY -H p APP", &["0:1:s:d:1K"]),
        (
            "-H p -envnone APP : -envlist A,DISPLAY APP : APP",
            &["0::::1K", "1:a::d:1K", "2:a:s::1K"],
        ),
        ("-genvnone -H p APP : -envall APP : -x A APP", &["0::::1K", "1:a:s::1K", "2:a:::1K"]),
    ] {
        let words = line.split(' ').flat_map(|word| match word {
            "APP" => vec!["sh", "-c", script],
            word => vec![word],
        });
        let pmrun =
            pmrun_on_loopback(&sandbox).env("A", "a").env("SECRET", "s").env("DISPLAY", "d");
        let outcome = pmrun.env("PMRT_EAGER_LIMIT", "1K").args(words).run();
        assert_eq!(outcome.succeeds().sorted_lines(), expected, "{line}");
    }
}

#[test]
fn a_flag_that_stands_for_a_setting_reaches_every_host() {
    let pmrun = pmrun_on_loopback(&Sandbox::new()).args(["--encryption", "off", "-genvnone"]);
    pmrun.args(["-H", "localhost,p", "printenv", "PMRT_ENCRYPTION"]).run().stdout_is("off\noff\n");
}

#[test]
fn the_launch_channel_shows_nothing_to_a_listener() {
    let sandbox = Sandbox::new();
    let agent = r#"sh -c 'tee heard | env -u SECRET sh -c "$*"'"#;
    let pmrun = Job::tool("pmrun").within(&sandbox).env("PMRT_IFACE", "lo").env("SECRET", "hidden");
    let outcome = pmrun.args(["--launch-agent", agent, "-H", "p", "printenv", "SECRET"]).run();
    outcome.succeeds().stdout_is("hidden\n");

    let heard = fs::read_to_string(sandbox.directory().join("heard")).unwrap();
    let digits: String = heard.lines().skip(1).collect();
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    let bytes: Vec<u8> = (0..digits.len()).step_by(2).map(byte).collect();
    // Random bytes have their top bit set half of the time, and text hardly ever.
    let high = bytes.iter().filter(|&&byte| byte > 127).count();
    assert!(bytes.len() > 1000 && (40..60).contains(&(100 * high / bytes.len())), "{heard}");
}

#[test]
fn a_raised_stack_limit_reaches_other_hosts() {
    let script = r#"ulimit -Ss 9000 || exit 0
        "$0" --launch-agent "sh -c 'ulimit -Ss 4000; exec \"\$@\"'" -H p sh -c '[ $(ulimit -s) = 9000 ]'"#;
    let job = Job::command("sh").args(["-c", script]).arg(staged("bin/pmrun"));
    job.env("PMRT_IFACE", "lo").run().succeeds();
}

#[test]
fn too_few_descriptors_for_the_agents_are_named() {
    let job =
        Job::command("sh").args(["-c", "ulimit -n 20; exec \"$0\" -launcher fork -H $1 true"]);
    job.arg(staged("bin/pmrun")).arg("p,q,r,s,t,u,v,w").run().fails().stderr_has("ulimit -");
}
