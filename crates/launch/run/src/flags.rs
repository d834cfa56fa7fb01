//! The table of pmrun's flags: their spellings in Hydra, Open MPI and Intel MPI, their values and
//! their help.

/// What a flag asks for. Several spellings may share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Ranks,
    Directory,
    JobDirectory,
    SearchPath,
    JobSearchPath,
    ConfigFile,
    Export,
    ProgramVariable,
    JobVariable,
    ExtendVariable {
        at_front: bool,
    },
    UnsetVariable,
    RuntimeOptions,
    SendOnly(Scope),
    SendAllBut(Scope),
    LabelRank,
    LabelStream,
    LabelPattern,
    StampTime,
    MergeStderr,
    PrintExitCodes,
    StdoutFile,
    StderrFile,
    OutputTree,
    /// Open MPI 5's list of words for what 4 has flags for.
    Output,
    Stdin,
    Timeout,
    Grace,
    AbortSuspected,
    BindTo,
    MapBy,
    RankBy,
    RanksPerSocket,
    RanksPerObject,
    CpusPerRank,
    CpuSet,
    HardwareThreads,
    RankFile,
    RankMap,
    ReportBindings,
    Display,
    DoNotLaunch,
    Verbose,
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
    Check,
    /// Whether a job goes on after a failure, unless its value says.
    FaultTolerance(bool),
    Profile,
    Transport,
    Encryption,
    Interfaces,
    Ports,
    Hosts,
    HostRanges,
    HostFile,
    DefaultHostFile,
    ResourceManager,
    OwnName,
    NoLocal,
    Oversubscribe(bool),
    OrderHosts,
    Topology,
    Launcher,
    LaunchAgent,
    LaunchArguments,
    ForwardX(bool),
    RanksPerHost,
    UniverseSize,
    /// `MPI_Comm_spawn` gives these three.
    Spawned,
    ProgramNumber,
    Argument,
    Mca,
    Help,
    Version,
    /// The same as another meaning with this value.
    ShortFor(&'static Meaning, &'static str),
    /// It asks for nothing that pmrun does not do anyway, or tunes a part that pmrt does not have.
    Nothing,
    /// The same for the values listed. Any other is refused, with this reason.
    Only(&'static [&'static str], &'static str),
    /// It would change the outcome in a way that pmrun cannot.
    Refused(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Job,
    Program,
}

pub struct Flag {
    pub meaning: Meaning,
    /// Each is written with one dash or two.
    pub names: &'static [&'static str],
    /// The names of the values that follow it.
    pub values: &'static [&'static str],
    /// Empty for a flag that `--help` leaves out.
    pub help: &'static str,
}

const fn flag(
    meaning: Meaning,
    names: &'static [&'static str],
    values: &'static [&'static str],
    help: &'static str,
) -> Flag {
    Flag { meaning, names, values, help }
}

pub const NO_RECOVERY: &str = "pmrun starts no rank again; with --with-ft ulfm the others go on";

#[rustfmt::skip]
pub const FLAGS: &[Flag] = {
    use Meaning::*;
    &[
        flag(Ranks, &["n", "np", "c"], &["N"], "Start N ranks of this program (default: one for each CPU)"),
        flag(Hosts, &["H", "hosts", "host"], &["A[:SLOTS],B"], "Run on these hosts"),
        flag(UniverseSize, &["usize"], &["N"], "Set MPI_UNIVERSE_SIZE (default: the slots of the job's hosts)"),
        flag(Spawned, &["spawned"], &["N"], ""),
        flag(ProgramNumber, &["appnum"], &["N"], ""),
        flag(Argument, &["argument"], &["WORD"], ""),
        flag(HostRanges, &["hosts-group"], &["LIST"], ""),
        flag(HostFile, &["f", "hostfile", "machinefile", "machine"], &["FILE"], "Run on the hosts that FILE lists"),
        flag(DefaultHostFile, &["default-hostfile"], &["FILE"], "The same, unless there is a host file or an allocation"),
        flag(ResourceManager, &["rmk"], &["user|slurm|pbs|lsf|sge"], "Take the allocation from this batch system only, or from none"),
        flag(RankFile, &["rf", "rankfile"], &["FILE"], "Take each rank's host and cores from FILE"),
        flag(RankMap, &["rankmap"], &["VECTOR"], ""),
        flag(Topology, &["topology"], &["FILE"], "Reach hosts only over the links that FILE lists"),
        flag(RanksPerHost, &["ppn", "N", "npernode", "perhost", "grr"], &["N"], "Give each host N ranks at a time"),
        flag(ShortFor(&RanksPerHost, "1"), &["pernode", "rr"], &[], ""),
        flag(RanksPerSocket, &["npersocket"], &["N"], "Give each socket N ranks, pinned to it"),
        flag(RanksPerObject, &["ppr"], &["N:LEVEL"], ""),
        flag(NoLocal, &["nolocal", "skip-launch-node"], &[], "Start no rank on this host"),
        flag(Oversubscribe(false), &["nooversubscribe"], &[], "Refuse more ranks than slots"),
        flag(Oversubscribe(true), &["oversubscribe"], &[], ""),
        flag(OrderHosts, &["order-nodes"], &["ORDER"], ""),
        flag(OwnName, &["localhost"], &["NAME"], ""),
        flag(Launcher, &["launcher", "bootstrap"], &["NAME"], "Enter hosts by ssh, rsh, fork, slurm, lsf or sge"),
        flag(LaunchAgent, &["launch-agent", "launcher-exec", "bootstrap-exec"], &["CMD"], "Enter hosts with CMD HOST COMMAND..., instead of ssh"),
        flag(LaunchArguments, &["bootstrap-exec-args"], &["WORDS"], ""),
        flag(ForwardX(true), &["enable-x"], &[], ""),
        flag(ForwardX(false), &["disable-x"], &[], ""),
        flag(Directory, &["wdir", "wd"], &["DIR"], "Start this program in DIR"),
        flag(JobDirectory, &["gwdir"], &["DIR"], ""),
        flag(SearchPath, &["path"], &["DIRS"], "Look for this program in DIRS before PATH"),
        flag(JobSearchPath, &["gpath"], &["DIRS"], ""),
        flag(ConfigFile, &["configfile", "app"], &["FILE"], "Take the programs from FILE, one with its flags on each line"),
        flag(ProgramVariable, &["env"], &["NAME", "VALUE"], "Set a variable for this program"),
        flag(JobVariable, &["genv"], &["NAME", "VALUE"], "Set a variable for all programs"),
        flag(Export, &["x"], &["NAME[=VALUE]"], "Set or send a variable; before the first program, for all of them"),
        flag(Export, &["set-env"], &["NAME=VALUE"], ""),
        flag(ExtendVariable { at_front: true }, &["prepend-env"], &["NAME[:]", "VALUE"], ""),
        flag(ExtendVariable { at_front: false }, &["append-env"], &["NAME[:]", "VALUE"], ""),
        flag(UnsetVariable, &["unset-env"], &["NAME"], ""),
        flag(SendOnly(Scope::Job), &["genvlist"], &["A,B"], "Send only these variables to other hosts (-envlist: for one program)"),
        flag(SendOnly(Scope::Job), &["genvnone"], &[], "Send no variable to other hosts (-envnone: for one program)"),
        flag(SendAllBut(Scope::Job), &["genvexcl"], &["A,B"], ""),
        flag(SendAllBut(Scope::Job), &["genvall"], &[], ""),
        flag(SendOnly(Scope::Program), &["envlist"], &["A,B"], ""),
        flag(SendOnly(Scope::Program), &["envnone"], &[], ""),
        flag(SendAllBut(Scope::Program), &["envexcl"], &["A,B"], ""),
        flag(SendAllBut(Scope::Program), &["envall"], &[], ""),
        flag(LabelRank, &["l", "prepend-rank"], &[], "Start each line of output with [RANK]"),
        flag(LabelStream, &["tag-output"], &[], "Start each line of output with [1,RANK]<STREAM>:"),
        flag(LabelPattern, &["prepend-pattern"], &["TEXT"], "Start each line of output with TEXT, where %r is the rank and %h the host"),
        flag(StampTime, &["timestamp-output", "prepend-timestamp"], &[], "Start each line of output with the date"),
        flag(MergeStderr, &["merge-stderr-to-stdout"], &[], "Send the ranks' standard error where their output goes"),
        flag(PrintExitCodes, &["print-all-exitcodes"], &[], "Print each rank's exit code at the end"),
        flag(StdoutFile, &["outfile-pattern", "outfile"], &["NAME"], "Send standard output to NAME, with %r and %h as above"),
        flag(StderrFile, &["errfile-pattern", "errfile"], &["NAME"], "Send standard error to NAME, with %r and %h as above"),
        flag(OutputTree, &["output-filename", "output-directory"], &["DIR[:nocopy]"], "Also write output to DIR/1/rank.N/stdout and stderr"),
        flag(Output, &["output"], &["WORDS"], ""),
        flag(RuntimeOptions, &["runtime-options", "rtos"], &["WORDS"], ""),
        flag(Stdin, &["stdin", "s"], &["RANK|all|none"], "Choose who reads standard input (default: rank 0)"),
        flag(Timeout, &["timeout"], &["SECONDS"], "End the job after this long, with status 124"),
        flag(Grace, &["grace"], &["SECONDS"], "Give ranks this long to end before they are killed (default: 30)"),
        flag(BindTo, &["bind-to"], &["LEVEL"], "Pin each rank to a hwthread, core, l3cache, numa or socket"),
        flag(ShortFor(&BindTo, "core"), &["bind-to-core"], &[], ""),
        flag(ShortFor(&BindTo, "socket"), &["bind-to-socket"], &[], ""),
        flag(ShortFor(&BindTo, "none"), &["bind-to-none"], &[], ""),
        flag(MapBy, &["map-by"], &["LEVEL[:PE=N]"], "Deal ranks out by node or seq, or pinned ones over a level, N cores each"),
        flag(ShortFor(&MapBy, "node"), &["bynode"], &[], ""),
        flag(ShortFor(&MapBy, "slot"), &["byslot"], &[], ""),
        flag(ShortFor(&MapBy, "core"), &["bycore"], &[], ""),
        flag(ShortFor(&MapBy, "socket"), &["bysocket"], &[], ""),
        flag(RankBy, &["rank-by"], &["LEVEL"], "Number the ranks by slot, node, core, socket or another level"),
        flag(CpusPerRank, &["cpus-per-proc", "cpus-per-rank"], &["N"], "Pin each rank to N cores"),
        flag(CpuSet, &["cpu-set", "cpu-list"], &["LIST"], "Use only these cores of each host, as in 0-3,8"),
        flag(HardwareThreads, &["use-hwthread-cpus"], &[], "Count hardware threads where cores would be counted"),
        flag(ReportBindings, &["report-bindings", "prot"], &[], "Print each rank's CPUs"),
        flag(ShortFor(&Display, "map"), &["display-map", "print-rank-map", "display-devel-map"], &[], "Print each host's ranks"),
        flag(ShortFor(&Display, "allocation"), &["display-allocation", "display-devel-allocation"], &[], "Print the hosts and their slots"),
        flag(Display, &["display"], &["WORDS"], ""),
        flag(DoNotLaunch, &["do-not-launch"], &[], "Place the ranks, and start none"),
        flag(KeepMpi, &["keep-mpi"], &[], "Leave the program its own MPICH, and only start and schedule it"),
        flag(Schedule, &["schedule"], &["gang|batch|local"], "Choose how the job shares CPUs with others (default: gang)"),
        flag(Quantum, &["quantum"], &["MS"], "Set the length of the job's slots (default: 50)"),
        flag(Weight, &["weight"], &["N"], "Give the job N times the usual share of slots"),
        flag(Balance, &["balance"], &["equip|dpb|lend"], "Make OpenMP teams follow the CPUs that each rank is allocated"),
        flag(OnDeadlock, &["on-deadlock"], &["abort|report|debug"], "End a deadlocked job with status 35 (the default), only report it, or debug it"),
        flag(AbortSuspected, &["abort-suspected"], &["SECONDS"], "End a job that has been a suspected deadlock for so long"),
        flag(OnCrash, &["on-crash"], &["abort|debug"], "End the job at a rank's fatal signal (the default), or debug it"),
        flag(Commands, &["commands"], &["FILE"], "Give the debugger its commands from FILE"),
        flag(Held, &["held"], &[], ""),
        flag(SyncSends, &["sync-sends"], &[], "Make standard sends wait for their receives"),
        flag(Check, &["check"], &[], "Check that the program uses MPI correctly, and end with status 36 if not"),
        flag(FaultTolerance(true), &["with-ft"], &["ulfm|no"], "Let the job go on when a rank dies or a host is lost"),
        flag(Profile, &["profile"], &[], "Profile the job, into pmrt-profile.json and .html, or as PMRT_PROFILE says"),
        flag(Transport, &["transport"], &["udp|tcp|ofi|shm+tcp|shm+ofi"], "Send all messages over UDP, TCP or libfabric, or with shm+ only those between hosts"),
        flag(Encryption, &["encryption"], &["on|off"], "Encrypt messages between hosts (default: on)"),
        flag(Interfaces, &["iface"], &["NAMES"], "Use only these interfaces, addresses or subnets"),
        flag(Ports, &["ports"], &["A-B"], "Listen only on these ports"),
        flag(Verbose, &["v", "verbose", "debug-daemons", "show-progress"], &[], "Log how the job is started"),
        flag(Help, &["h", "help"], &[], "Show this help"),
        flag(Version, &["V", "version", "info"], &[], "Show the version"),
        flag(Mca, &["mca", "gmca", "omca", "prtemca", "pmixmca", "gpmixmca"], &["KEY", "VALUE"], ""),

        flag(Nothing, &["allow-run-as-root", "q", "quiet", "noprefix", "novm", "do-not-resolve", "use-regexp"], &[], ""),
        flag(Nothing, &["leave-session-attached", "fwd-mpirun-port", "disable-recovery", "report-child-jobs-separately"], &[], ""),
        flag(Nothing, &["get-stack-traces", "report-state-on-timeout", "ordered-output", "pmi-port"], &[], ""),
        flag(Nothing, &["disable-hostname-propagation", "enable-hostname-propagation"], &[], ""),
        flag(Nothing, &["prefix", "demux", "topolib", "personality", "tmpdir", "branch-count"], &["VALUE"], ""),
        flag(Nothing, &["hetero-nodes", "silent-abort", "noconf", "debug-daemons-file", "debug-devel"], &[], ""),
        flag(Nothing, &["stream-buffering", "spawn-timeout", "pmi-connect", "memory-alloc-kinds"], &["VALUE"], ""),
        flag(Only(&["sigusr1", "sigusr2", "sigusr1,sigusr2"], "pmrun passes on SIGUSR1 and SIGUSR2, and no others"), &["forward-signals"], &["LIST"], ""),
        flag(Only(&["none", "firsttouch"], "put numactl before the program"), &["membind"], &["POLICY"], ""),
        flag(Only(&["auto"], "choose a GPU by MPI_LOCALRANKID in a wrapper"), &["gpus-per-proc"], &["N"], ""),
        flag(FaultTolerance(true), &["disable-auto-cleanup", "enable-recovery"], &[], ""),
        flag(FaultTolerance(false), &["enable-auto-cleanup"], &[], ""),
        flag(Only(&["0"], NO_RECOVERY), &["max-restarts"], &["N"], ""),
        flag(Only(&["mpi_errors_are_fatal"], "errors are fatal until the program sets a handler"), &["initial-errhandler"], &["NAME"], ""),
        flag(Refused(NO_RECOVERY), &["continuous", "autorestart"], &[], ""),
        flag(Refused("published names need no server"), &["nameserver", "ompi-server"], &["ADDRESS"], ""),
        flag(Refused("every host needs the program and its files under the same paths"), &["preload-binary", "preload-files", "hybrid-hosts"], &[], ""),
        flag(Refused("give the parameters in it that place or start ranks with --mca"), &["tune", "am"], &["FILE"], ""),
        flag(Refused("choose the hosts with -H and the size with -n"), &["arch", "soft", "max-vm-size"], &["VALUE"], ""),
        flag(Refused("set it in the shell, and it reaches every rank"), &["umask", "gumask"], &["MASK"], ""),
        flag(Refused("use 'pmrt debug'"), &["debug", "debugger", "tv", "gdb", "xterm"], &[], ""),
        flag(Refused("use 'pmrt debug'"), &["gdb-args", "stop-on-exec", "stop-in-init", "stop-in-app"], &[], ""),
        flag(Refused("use --profile, or put the tool before the program"), &["aps", "mps", "gtool", "gtoolfile", "trace", "exec-agent"], &[], ""),
        flag(Refused("pin with --bind-to, --map-by and --cpu-set"), &["binding", "cpu-bind", "cartofile", "cf"], &[], ""),
        flag(Refused("each job has its own hosts; give them with -H or -f"), &["add-host", "add-hostfile", "dvm", "hnp"], &[], ""),
        flag(Refused("choose the directory with -wdir"), &["set-cwd-to-session-dir"], &[], ""),
        flag(Refused("output is plain text; see --tag-output"), &["xml", "xml-file"], &[], ""),
        flag(Refused("'pmrt ps' lists jobs, ranks and their process ids"), &["report-pid", "report-uri", "output-proctable"], &[], ""),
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
    text + "\nOther flags of Hydra, Open MPI and Intel MPI, and --mca KEY VALUE, are obeyed where they\n\
            change the outcome, or else refused with a reason.\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_name_has_two_meanings() {
        let mut seen = std::collections::HashSet::new();
        for name in super::FLAGS.iter().flat_map(|flag| flag.names) {
            assert!(seen.insert(name), "{name}");
        }
    }
}
