//! Joins the ranks' parts into the report, and writes its files.

mod branches;
mod nests;
mod part;
mod paths;
pub mod trace;
mod waits;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use pmrt_profile::format::{CallSite, FORMAT, FORMAT_VERSION, Place, Report, SizeClass, Totals};
use pmrt_profile::source::Sources;

pub use part::Part;
use paths::Paths;
use trace::Trace;
use waits::Watch;

use crate::record::SIZE_CLASSES;

/// What is known of a run when it starts.
pub struct Run {
    /// Absolute, since the program may change its directory.
    pub prefix: PathBuf,
    pub traced: bool,
    pub world_size: usize,
    pub mpi_library: String,
    pub started_unix_seconds: u64,
}

impl Run {
    pub fn path(&self, suffix: &str) -> PathBuf {
        let mut path = self.prefix.clone().into_os_string();
        path.push(suffix);
        path.into()
    }
}

/// A report that has some of its parts.
pub struct Draft<'a> {
    run: &'a Run,
    report: Report,
    /// By call and place.
    sites: BTreeMap<(String, Place), CallSite>,
    sizes: [u64; SIZE_CLASSES],
    trace: Trace,
    paths: Paths,
    sources: Sources,
    /// One for each of the report's ranks.
    watches: Vec<Watch>,
}

impl<'a> Draft<'a> {
    /// `ending` says why the run is incomplete, if it is.
    pub fn new(run: &'a Run, ending: Option<String>) -> Draft<'a> {
        let report = Report {
            format: FORMAT.into(),
            format_version: FORMAT_VERSION,
            command: command(),
            mpi_library: run.mpi_library.clone(),
            started_unix_seconds: run.started_unix_seconds,
            complete: ending.is_none(),
            ending,
            world_size: run.world_size,
            ..Report::default()
        };
        let (sites, trace, paths, sources, watches) = Default::default();
        Draft { run, report, sites, sizes: [0; SIZE_CLASSES], trace, paths, sources, watches }
    }

    /// Takes the next rank's encoded part.
    pub fn add(&mut self, part: &[u8]) {
        let Some(Part { figures: mut part, detail }) = Part::decode(part) else { return };
        let grafted = self.paths.graft(&detail.branches, &mut part.rank);
        let placed = detail.nests.iter().map(|nest| {
            nests::place(nest, &grafted, self.paths.nodes(), &mut self.sources, detail.tick)
        });
        part.rank.nests = placed.collect();
        self.watches.push(detail.watch.renumbered(|node| grafted[node as usize].node as u32));
        let places = part.sites.iter_mut().map(|site| &mut site.place);
        for place in places.chain(part.rank.loops.iter_mut().map(|found| &mut found.place)) {
            self.paths.complete(place);
        }
        if self.run.traced {
            self.trace.add(part.rank.rank, &part.sites, &part.events);
        }
        for site in part.sites {
            // The compiler may have made several calls of one line.
            let address = site.place.address.filter(|_| site.place.line.is_none());
            let key = (site.call.clone(), Place { address, ..site.place.clone() });
            let totals = site.totals;
            let first = CallSite { totals: Totals::default(), ..site };
            self.sites.entry(key).or_insert(first).totals += totals;
        }
        self.sizes.iter_mut().zip(part.sizes).for_each(|(all, more)| *all += more);
        self.report.traffic.extend(part.traffic);
        self.report.ranks.push(part.rank);
    }

    /// Writes the files, and returns the report and how each file fared.
    fn write_files(self) -> (Report, Vec<(PathBuf, io::Result<()>)>) {
        let mut report = self.report;
        report.call_sites = self.sites.into_values().collect();
        report.call_sites.sort_by(|a, b| b.totals.seconds.total_cmp(&a.totals.seconds));
        let classes = self.sizes.iter().enumerate().filter(|(_, messages)| **messages > 0);
        report.message_sizes = classes.map(|(class, &count)| size_class(class, count)).collect();
        report.paths = self.paths.finish();
        waits::explain(&mut report, &self.watches);
        report.assess();
        let mut files = vec![(".json", report.to_json()), (".html", pmrt_profile::page(&report))];
        files.extend(self.run.traced.then(|| (".trace.json", self.trace.finish())));
        let write = |(suffix, text): (_, String)| {
            let path = self.run.path(suffix);
            let written = replace(&path, text.as_bytes());
            (path, written)
        };
        (report, files.into_iter().map(write).collect())
    }

    /// For a run that goes on: it says nothing.
    pub fn save(self) {
        self.write_files();
    }

    pub fn publish(self) {
        let (report, files) = self.write_files();
        let here = std::env::current_dir().unwrap_or_default();
        let name = |path: &Path| path.strip_prefix(&here).unwrap_or(path).display().to_string();
        let written = files.iter().filter(|(_, result)| result.is_ok()).map(|(path, _)| name(path));
        let mut text = pmrt_profile::summary(&report);
        let written = pmrt_profile::printable(&written.collect::<Vec<_>>().join(", "));
        if !written.is_empty() {
            text += &format!("  Report: {written}\n");
        }
        crate::say(&text);
        for (path, result) in &files {
            if let Err(error) = result {
                crate::warn(&format!("cannot write {}: {error}", path.display()));
            }
        }
    }
}

fn size_class(class: usize, messages: u64) -> SizeClass {
    let max = |class: usize| ((1u128 << class) / 2).try_into().unwrap_or(u64::MAX);
    let min_bytes = class.checked_sub(1).map_or(0, |below| max(below) + 1);
    SizeClass { min_bytes, max_bytes: max(class), messages }
}

fn command() -> Vec<String> {
    let line = fs::read("/proc/self/cmdline").unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect()
}

/// A reader sees the old file or the new one, also if this process is killed meanwhile.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: it writes to `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    // Writing beyond the limit would raise a signal that ends the job.
    if content.len() as u64 > limit.rlim_cur {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut partial = path.to_owned().into_os_string();
    partial.push(format!(".{}", std::process::id()));
    let written = fs::write(&partial, content).and_then(|()| fs::rename(&partial, path));
    written.inspect_err(|_| drop(fs::remove_file(&partial)))
}
