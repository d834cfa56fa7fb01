//! Where the `log` macros of ranks, pmrun and the daemon write, under `PMRT_LOG`.
//!
//! A record names its part: `log::debug!(target: "transport", ...)`. While the log is off, a
//! record costs one load, and its arguments are not evaluated.

use crate::settings;
use env_filter::{Builder, Filter, FilteredLog};
use log::{Log, Metadata, Record};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process;
use std::time::{SystemTime, UNIX_EPOCH};

/// The targets that records may have.
pub const PARTS: &[&str] = &["launch", "transport", "sched", "fabric", "verdict", "io"];

/// Reads the value of `PMRT_LOG`.
pub(crate) fn filter(text: &str) -> Option<Filter> {
    let is_known = |directive: &str| {
        let word = directive.split('=').next().unwrap_or_default().trim();
        word.is_empty() || PARTS.contains(&word) || word.parse::<log::LevelFilter>().is_ok()
    };
    let mut builder = Builder::new();
    (text.split(',').all(is_known) && builder.try_parse(text).is_ok()).then(|| builder.build())
}

/// Starts the log of this process, which calls itself `who`, such as `rank-3` or `daemon`. Only
/// the first call counts.
pub fn start(who: &str) -> io::Result<()> {
    let Some(filter) = settings::LOG.is_set().then(|| filter(&settings::LOG.raw())).flatten()
    else {
        return Ok(());
    };
    let who = format!("{who}.{}", process::id());
    let file = match settings::LOG_DIR.is_set() {
        true => open(Path::new(&settings::LOG_DIR.text()), &who)?,
        false => io::stderr().as_fd().try_clone_to_owned()?.into(),
    };
    let level = filter.filter();
    if log::set_boxed_logger(Box::new(FilteredLog::new(Logger { who, file }, filter))).is_ok() {
        log::set_max_level(level);
    }
    Ok(())
}

fn open(directory: &Path, who: &str) -> io::Result<File> {
    let path = directory.join(format!("{who}.log"));
    fs::create_dir_all(directory)
        .and_then(|()| File::options().append(true).create(true).mode(0o600).open(&path))
        .map_err(|error| {
            io::Error::new(error.kind(), format!("PMRT_LOG_DIR: {}: {error}", path.display()))
        })
}

struct Logger {
    who: String,
    file: File,
}

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let (level, part, text) = (record.level(), record.target(), record.args());
        // One write, so that the lines of threads and processes do not mix.
        let line = format!("pmrt {now:.6} {} {level} {part}: {text}\n", self.who);
        let _ = (&self.file).write_all(line.as_bytes());
    }

    fn flush(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_names_only_levels_and_parts() {
        let level = |text| filter(text).map(|filter| filter.filter());
        assert_eq!(level("debug"), Some(log::LevelFilter::Debug));
        assert_eq!(level("transport=trace,sched=debug"), Some(log::LevelFilter::Trace));
        for bad in ["debgu", "transprot=debug", "sched=loud"] {
            assert_eq!(level(bad), None, "{bad}");
        }
    }
}
