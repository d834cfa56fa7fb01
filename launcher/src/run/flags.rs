//! The table of pmrun's flags: their spellings in Hydra and Open MPI, their values and their help.

/// What a flag asks for. Several spellings may share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Ranks,
    Directory,
    SearchPath,
    ConfigFile,
    Export,
    ProgramVariable,
    JobVariable,
    LabelRank,
    LabelStream,
    StdoutFile,
    StderrFile,
    OutputTree,
    Stdin,
    Timeout,
    Grace,
    BindTo,
    MapBy,
    ReportBindings,
    KeepMpi,
    Schedule,
    Quantum,
    Weight,
    Balance,
    OnDeadlock,
    OnCrash,
    Commands,
    /// `pmrt debug` gives it.
    Held,
    SyncSends,
    Profile,
    Transport,
    Interfaces,
    Ports,
    Hosts,
    HostFile,
    Topology,
    LaunchAgent,
    RanksPerHost,
    Help,
    Version,
    /// Scripts carry it for another launcher, and it asks for nothing that pmrun does not do anyway.
    Nothing,
}

pub struct Flag {
    pub meaning: Meaning,
    /// Each is written with one dash or two.
    pub names: &'static [&'static str],
    /// The names of the values that follow it.
    pub values: &'static [&'static str],
    /// Empty for a flag that `--help` leaves out.
    help: &'static str,
}

const fn flag(
    meaning: Meaning,
    names: &'static [&'static str],
    values: &'static [&'static str],
    help: &'static str,
) -> Flag {
    Flag { meaning, names, values, help }
}

#[rustfmt::skip]
pub const FLAGS: &[Flag] = {
    use Meaning::*;
    &[
        flag(Ranks, &["n", "np", "c"], &["N"], "Start N ranks of this program (default: one for each CPU)"),
        flag(Hosts, &["H", "hosts", "host"], &["A[:SLOTS],B"], "Run on these hosts"),
        flag(HostFile, &["f", "hostfile", "machinefile"], &["FILE"], "Run on the hosts that FILE lists"),
        flag(Topology, &["topology"], &["FILE"], "Reach hosts only over the links that FILE lists"),
        flag(RanksPerHost, &["ppn", "N", "npernode"], &["N"], "Give each host N ranks at a time"),
        flag(LaunchAgent, &["launch-agent", "launcher-exec", "bootstrap-exec"], &["CMD"], "Enter hosts with CMD HOST COMMAND..., instead of ssh"),
        flag(Directory, &["wdir", "wd"], &["DIR"], "Start this program in DIR"),
        flag(SearchPath, &["path"], &["DIRS"], "Look for this program in DIRS before PATH"),
        flag(ConfigFile, &["configfile", "app"], &["FILE"], "Take the programs from FILE, one with its flags on each line"),
        flag(ProgramVariable, &["env"], &["NAME", "VALUE"], "Set a variable for this program"),
        flag(JobVariable, &["genv"], &["NAME", "VALUE"], "Set a variable for all programs"),
        flag(Export, &["x"], &["NAME[=VALUE]"], "Set a variable; before the first program, for all of them"),
        flag(LabelRank, &["l", "prepend-rank"], &[], "Start each line of output with [RANK]"),
        flag(LabelStream, &["tag-output"], &[], "Start each line of output with [1,RANK]<STREAM>:"),
        flag(StdoutFile, &["outfile-pattern", "outfile"], &["NAME"], "Send standard output to NAME, where %r is the rank"),
        flag(StderrFile, &["errfile-pattern", "errfile"], &["NAME"], "Send standard error to NAME, where %r is the rank"),
        flag(OutputTree, &["output-filename"], &["DIR[:nocopy]"], "Also write output to DIR/1/rank.N/stdout and stderr"),
        flag(Stdin, &["stdin"], &["RANK|all|none"], "Choose who reads standard input (default: rank 0)"),
        flag(Timeout, &["timeout"], &["SECONDS"], "End the job after this long, with status 124"),
        flag(Grace, &["grace"], &["SECONDS"], "Give ranks this long to end before they are killed (default: 30)"),
        flag(BindTo, &["bind-to"], &["LEVEL"], "Pin each rank to a hwthread, core, l3cache, numa or socket"),
        flag(MapBy, &["map-by"], &["LEVEL[:PE=N]"], "Deal ranks out by node, or pinned ones over a level, N cores each"),
        flag(ReportBindings, &["report-bindings"], &[], "Print each rank's CPUs"),
        flag(KeepMpi, &["keep-mpi"], &[], "Leave the program its own MPICH, and only start and schedule it"),
        flag(Schedule, &["schedule"], &["gang|batch|local"], "Choose how the job shares CPUs with others (default: gang)"),
        flag(Quantum, &["quantum"], &["MS"], "Set the length of the job's slots (default: 50)"),
        flag(Weight, &["weight"], &["N"], "Give the job N times the usual share of slots"),
        flag(Balance, &["balance"], &["equip|dpb|lend"], "Make OpenMP teams follow the CPUs that each rank is allocated"),
        flag(OnDeadlock, &["on-deadlock"], &["abort|report|debug"], "End a deadlocked job with status 35 (the default), only report it, or debug it"),
        flag(OnCrash, &["on-crash"], &["abort|debug"], "End the job at a rank's fatal signal (the default), or debug it"),
        flag(Commands, &["commands"], &["FILE"], "Give the debugger its commands from FILE"),
        flag(Held, &["held"], &[], ""),
        flag(SyncSends, &["sync-sends"], &[], "Make standard sends wait for their receives"),
        flag(Profile, &["profile"], &[], "Profile the job, into pmrt-profile.json and .html, or as PMRT_PROFILE says"),
        flag(Transport, &["transport"], &["udp|tcp|shm+tcp"], "Send all messages over UDP or TCP, or over TCP between hosts"),
        flag(Interfaces, &["iface"], &["NAMES"], "Use only these interfaces, addresses or subnets"),
        flag(Ports, &["ports"], &["A-B"], "Listen only on these ports"),
        flag(Help, &["h", "help"], &[], "Show this help"),
        flag(Version, &["V", "version"], &[], "Show the version"),
        flag(Nothing, &["oversubscribe", "allow-run-as-root", "use-hwthread-cpus", "q", "quiet"], &[], ""),
        flag(Nothing, &["envall", "genvall"], &[], ""),
        flag(Nothing, &["envlist", "genvlist", "launcher", "bootstrap", "prefix", "rank-by"], &["VALUE"], ""),
        flag(Nothing, &["mca", "gmca", "omca", "prtemca", "pmixmca"], &["KEY", "VALUE"], ""),
    ]
};

pub fn find(name: &str) -> Option<&'static Flag> {
    FLAGS.iter().find(|flag| flag.names.contains(&name))
}

/// A name with the dashes that it is usually given.
pub fn dashed(name: &str) -> String {
    let hydra_style = name.len() <= 4 && !matches!(name, "help" | "mca" | "host");
    format!("{}{name}", if hydra_style { "-" } else { "--" })
}

pub fn help() -> String {
    let mut text = String::from(
        "Usage: pmrun [FLAGS] PROGRAM [ARGUMENTS] [: [FLAGS] PROGRAM [ARGUMENTS]]...\n\n\
         Starts an MPI job. Flags take one dash or two.\n\n",
    );
    for flag in FLAGS.iter().filter(|flag| !flag.help.is_empty()) {
        let names: Vec<_> = flag.names.iter().take(2).map(|name| dashed(name)).collect();
        text += &format!(
            "  {:<30}  {}\n",
            format!("{} {}", names.join(", "), flag.values.join(" ")),
            flag.help
        );
    }
    text + "\n--oversubscribe, --allow-run-as-root and --mca KEY VALUE are accepted and never needed.\n"
}
