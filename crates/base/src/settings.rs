//! The one table of `PMRT_*` settings. An unset or empty variable means its default.

use crate::logger;
use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `1`, `on`, `yes`, `true` and their opposites.
    Switch,
    /// A number of bytes, with `K`, `M` or `G` for powers of 1,024.
    Bytes,
    /// A positive number of seconds.
    Seconds,
    Choice(&'static [&'static str]),
    /// Levels for the parts of the [log](crate::logger).
    LogFilter,
    /// See [`locality`](crate::cpus::locality).
    Locality,
    Text,
}

#[derive(Debug)]
pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub help: &'static str,
}

macro_rules! settings {
    ($($name:ident: $kind:expr, $default:literal, $help:literal;)*) => {
        $(
            #[doc = $help]
            pub static $name: Setting =
                Setting { name: concat!("PMRT_", stringify!($name)), kind: $kind, default: $default, help: $help };
        )*
        pub static ALL: &[&Setting] = &[$(&$name),*];
    };
}

settings! {
    INSTANCE: Kind::Text, "", "Selects a separate daemon, so that its jobs do not meet the others";
    EAGER_LIMIT: Kind::Bytes, "16K", "The longest message that is sent before its receive is posted; over a network the default is 60K";
    ONE_SIDED: Kind::Choice(&["direct", "messages"]), "direct", "How windows are reached: directly where the kernel allows it, or always by messages";
    SINGLE_COPY: Kind::Switch, "on", "Copy long messages straight between processes where the kernel allows it";
    LOCALITY: Kind::Locality, "", "Where a rank runs, as SOCKET:NODE:CACHE, for collectives to group ranks by; by default its binding says";
    TRANSPORT: Kind::Choice(&["auto", "shm", "udp", "tcp", "shm+tcp", "ofi", "shm+ofi"]), "auto", "What carries messages: udp, tcp and ofi (libfabric) serve all pairs of ranks, the others use shared memory within a host";
    OFI_LIBRARY: Kind::Text, "libfabric.so.1", "The libfabric to load, by name or path";
    OFI_CACHE: Kind::Bytes, "1G", "How much of a rank's memory stays registered with libfabric between messages";
    IFACE: Kind::Text, "", "The interfaces, addresses or subnets that a job may use, with commas between them";
    PORTS: Kind::Text, "", "The ports that a job may listen on, as in 50000-50100";
    ENCRYPTION: Kind::Switch, "on", "Encrypt messages between hosts; off is for a network that is trusted";
    SYNC_SENDS: Kind::Switch, "off", "Make every standard send wait for its receive, as pmrun --sync-sends does";
    CHECK: Kind::Switch, "off", "Check that the program uses MPI correctly, as pmrun --check does";
    FAULT_TOLERANCE: Kind::Switch, "off", "Let a job go on when a rank dies, as pmrun --with-ft ulfm does";
    MONITOR: Kind::Switch, "on", "Under another launcher, start a process on each host for deadlock reports, pmrt ps and detours";
    HOST_TIMEOUT: Kind::Seconds, "30", "How long a host may be silent before its job is ended";
    CONNECT_TIMEOUT: Kind::Seconds, "3600", "How long MPI_Comm_connect waits at an open port for MPI_Comm_accept";
    PROFILE: Kind::Text, "", "Where the preloaded profiler writes its report: PREFIX.json and PREFIX.html";
    PROFILE_SAMPLES: Kind::Switch, "on", "Let the profiler sample the time outside MPI, with SIGPROF and a thread";
    PROFILE_TRACE: Kind::Switch, "off", "Make the profiler also write PREFIX.trace.json, for Perfetto";
    SMS_STATS: Kind::Switch, "off", "Make sms_shutdown print faults, diffs and messages, and the most contended pages and locks";
    LOG: Kind::LogFilter, "", "What to log: a level such as debug, or levels by part, as in transport=trace,sched=debug";
    LOG_DIR: Kind::Text, "", "Keep each process's log in a file of this directory, instead of standard error";
    CC: Kind::Text, "", "The C compiler behind mpicc, instead of cc";
    CXX: Kind::Text, "", "The C++ compiler behind mpicxx, instead of c++";
    FC: Kind::Text, "", "The Fortran compiler behind mpifort, instead of gfortran";
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Switch(bool),
    Bytes(usize),
    Text(String),
}

/// A variable whose value its setting does not take.
#[derive(Debug)]
pub struct BadSetting {
    setting: &'static Setting,
    text: String,
}

impl fmt::Display for BadSetting {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}={:?} is not valid: it takes {}",
            self.setting.name, self.text, self.setting.kind
        )
    }
}

impl std::error::Error for BadSetting {}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Kind::Switch => out.write_str("on or off"),
            Kind::Bytes => out.write_str("bytes, as in 512, 16K or 1M"),
            Kind::Seconds => out.write_str("seconds, from 1 to 1000000"),
            Kind::Choice(words) => out.write_str(&words.join(" or ")),
            Kind::LogFilter => write!(
                out,
                "info, debug or trace, or PART=LEVEL with commas between; the parts are {}",
                logger::PARTS.join(", ")
            ),
            Kind::Locality => out.write_str("three numbers below 65536, as in 0:1:3"),
            Kind::Text => out.write_str("text"),
        }
    }
}

impl Kind {
    pub fn parse(self, text: &str) -> Option<Value> {
        let word = text.trim().to_ascii_lowercase();
        match self {
            Kind::Switch => match word.as_str() {
                "1" | "on" | "yes" | "true" => Some(Value::Switch(true)),
                "0" | "off" | "no" | "false" => Some(Value::Switch(false)),
                _ => None,
            },
            Kind::Bytes => {
                let (digits, unit) =
                    word.split_at(word.find(|c: char| !c.is_ascii_digit()).unwrap_or(word.len()));
                let scale: usize = match unit.trim_start() {
                    "" | "b" => 1,
                    "k" | "kb" | "kib" => 1 << 10,
                    "m" | "mb" | "mib" => 1 << 20,
                    "g" | "gb" | "gib" => 1 << 30,
                    _ => return None,
                };
                digits.parse::<usize>().ok()?.checked_mul(scale).map(Value::Bytes)
            }
            Kind::Seconds => seconds(&word).map(|_| Value::Text(word)),
            Kind::Choice(words) => words.contains(&word.as_str()).then_some(Value::Text(word)),
            Kind::LogFilter => logger::filter(text).map(|_| Value::Text(text.to_owned())),
            Kind::Locality => (word.is_empty() || crate::cpus::parse_locality(&word).is_some())
                .then_some(Value::Text(word)),
            Kind::Text => Some(Value::Text(text.to_owned())),
        }
    }
}

fn seconds(word: &str) -> Option<Duration> {
    let seconds = word.trim_end_matches('s').trim_end().parse().ok();
    seconds.filter(|seconds| (1.0..=1e6).contains(seconds)).map(Duration::from_secs_f64)
}

impl Setting {
    /// The variable as the user wrote it, or the default.
    pub fn raw(&self) -> String {
        let set = std::env::var_os(self.name).filter(|text| !text.is_empty());
        set.map_or_else(|| self.default.to_owned(), |text| text.to_string_lossy().into_owned())
    }

    /// The value in force. [`check`] reports a bad one at start-up; here it counts as the default.
    pub fn value(&self) -> Value {
        let value = self.kind.parse(&self.raw()).or_else(|| self.kind.parse(self.default));
        value.expect("every default is valid")
    }

    pub fn is_set(&self) -> bool {
        std::env::var_os(self.name).is_some_and(|text| !text.is_empty())
    }

    pub fn is_on(&self) -> bool {
        self.value() == Value::Switch(true)
    }

    pub fn bytes(&self) -> usize {
        let Value::Bytes(bytes) = self.value() else { panic!("{} is not in bytes", self.name) };
        bytes
    }

    pub fn duration(&self) -> Duration {
        seconds(&self.text()).unwrap_or_else(|| panic!("{} is not a time", self.name))
    }

    pub fn text(&self) -> String {
        let Value::Text(text) = self.value() else { panic!("{} is not text", self.name) };
        text
    }
}

/// Whether libfabric carries the messages that shared memory does not.
pub fn uses_ofi() -> bool {
    TRANSPORT.text().ends_with("ofi")
}

/// Finds the first variable with a bad value.
pub fn check() -> Result<(), BadSetting> {
    ALL.iter().try_for_each(|&setting| {
        let text = setting.raw();
        setting.kind.parse(&text).map(drop).ok_or(BadSetting { setting, text })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_valid() {
        for setting in ALL {
            assert!(setting.kind.parse(setting.default).is_some(), "{}", setting.name);
        }
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        assert_eq!(Kind::Bytes.parse(" 2 MiB"), Some(Value::Bytes(2 << 20)));
        assert_eq!(Kind::Switch.parse("OFF"), Some(Value::Switch(false)));
        assert_eq!(Kind::Choice(&["a", "b"]).parse("B"), Some(Value::Text("b".into())));
        for bad in ["", "K", "-1", "1.5M", "99999999999999G", "1é"] {
            assert_eq!(Kind::Bytes.parse(bad), None, "{bad}");
        }
    }
}
