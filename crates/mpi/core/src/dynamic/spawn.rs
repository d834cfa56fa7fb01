//! `MPI_Comm_spawn`, on the parents' side and on the children's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use pmrt_runtime::dynamic::spawn::{self, SpawnedJob};

use super::{beside, ports};
use crate::construct::meeting::announce;
use crate::info::Info;
use crate::{Comm, Error, ErrorClass, Result, error, failure, runtime};

/// The keys of an info that stand for flags of pmrun.
const FLAGS: [(&str, &str); 5] = [
    ("host", "-host"),
    ("hosts", "-host"),
    ("hostfile", "-hostfile"),
    ("wdir", "-wdir"),
    ("path", "-path"),
];

pub struct Program<'a> {
    pub command: &'a [u8],
    pub arguments: Vec<&'a [u8]>,
    pub maxprocs: usize,
    pub info: Info,
}

pub struct Spawned {
    /// For each program, how many processes were asked for and how many of those run.
    pub counts: Vec<(usize, usize)>,
    pub children: Result<Comm>,
}

/// The root, and only the root, passes the programs.
pub fn spawn(comm: &Comm, root: usize, programs: Option<Result<Vec<Program>>>) -> Result<Spawned> {
    comm.require_intra()?;
    let mut plan = None;
    let counts = programs.map(|programs| {
        let programs = programs?;
        let sizes = programs.iter().map(Program::size).collect::<Result<Vec<_>>>()?;
        let counts =
            programs.iter().zip(&sizes).flat_map(|(it, &size)| [it.maxprocs, size]).collect();
        plan = Some((programs, sizes));
        Ok(counts)
    });
    let counts: Vec<usize> = announce(&comm.link(), root, counts)?;

    let mut job = None;
    let line = plan.map(|(programs, sizes)| {
        let (arguments, ranks) = (command_line(&programs, &sizes)?, sizes.iter().sum());
        let started = beside(move || SpawnedJob::start(runtime::process(), &arguments, ranks))?;
        let (started, port) = started.map_err(cannot_start)?;
        let job = job.insert(started);
        let line = ports::take_call(&port, || job.end().map(cannot_start).map_or(Ok(()), Err));
        // A child may fail the moment that it has met its parents. But where failures are tolerated,
        // children that lose a parent before then must not end the job.
        line.inspect(|_| _ = (!failure::is_tolerated()).then(|| job.adopt()))
    });
    let children = ports::meet(comm, root, line).map_err(|cause| match cause.class() {
        ErrorClass::ProcFailed | ErrorClass::Revoked => cause,
        _ => error!(Spawn, "{cause}"),
    });
    match (job, children.as_ref().ok().and_then(Comm::remote_group)) {
        (Some(job), Some(children)) => job.identify(children.connected()[0].peer.job),
        (Some(job), None) => job.cancel(),
        (None, _) => {}
    }
    let running = |size| if children.is_ok() { size } else { 0 };
    let counts = counts.chunks_exact(2).map(|pair| (pair[0], running(pair[1]))).collect();
    Ok(Spawned { counts, children })
}

/// In a spawned job, which all its ranks call this in: the intercommunicator to the parents.
pub fn meet_parents() -> Result<Option<Comm>> {
    let Some(port) = spawn::parent_port(runtime::process()) else { return Ok(None) };
    let world = runtime::world();
    let parents = runtime::quiesce(world).and_then(|()| {
        ports::meet(world, 0, (world.rank() == 0).then(|| ports::call(port.as_bytes(), None)))
    });
    parents.map(Some).map_err(|cause| {
        let error = error!(Spawn, "cannot reach the parents: {cause}");
        if failure::is_tolerated() {
            // The error would be fatal to all jobs, and this is only one more failed process.
            eprintln!("pmrt: rank {}: MPI_Init: {error}", world.rank());
            // SAFETY: it never returns. Exit handlers could call back into the runtime, so none runs.
            unsafe { libc::_exit(1) }
        }
        error
    })
}

pub fn universe_size() -> usize {
    spawn::universe_size(runtime::process())
}

fn cannot_start(cause: impl std::fmt::Display) -> Error {
    error!(Spawn, "cannot start the processes: {cause}")
}

/// Every word of the user's is the value of a flag, so that none is read as one.
fn command_line(programs: &[Program], sizes: &[usize]) -> Result<Vec<OsString>> {
    let mut words: Vec<OsString> = Vec::new();
    let numbered = programs.iter().zip(sizes).enumerate();
    for (number, (program, size)) in numbered.filter(|&(_, (_, &size))| size > 0) {
        if matches!(program.command, b"" | b":") {
            return Err(cannot_start("the command names no program"));
        }
        words.extend((!words.is_empty()).then(|| ":".into()));
        let mut flag = |flag: &str, value: &[u8]| {
            words.extend([flag.into(), OsStr::from_bytes(value).into()]);
        };
        flag("-n", size.to_string().as_bytes());
        flag("-appnum", number.to_string().as_bytes());
        for (key, name) in FLAGS {
            program.info.get(key.as_bytes())?.into_iter().for_each(|value| flag(name, value));
        }
        let variables = program.info.get(b"env")?.unwrap_or_default().split(|&byte| byte == b'\n');
        variables.filter(|line| line.contains(&b'=')).for_each(|line| flag("-env", line));
        program.arguments.iter().for_each(|argument| flag("-argument", argument));
        flag("--", program.command);
    }
    if words.is_empty() { Err(cannot_start("no process is asked for")) } else { Ok(words) }
}

impl Program<'_> {
    fn size(&self) -> Result<usize> {
        let Some(soft) = self.info.hint("soft") else { return Ok(self.maxprocs) };
        let malformed = || error!(InfoValue, "soft = {soft:?} is not like 1,4:8,16:64:16");
        let allowed = largest_allowed(soft, self.maxprocs as i64).ok_or_else(malformed)?;
        let none =
            || cannot_start(format!("soft = {soft:?} allows no number up to {}", self.maxprocs));
        usize::try_from(allowed).map_err(|_| none())
    }
}

/// The largest number up to `most` in a list of `a`, `a:b` and `a:b:step`. It is negative without one.
fn largest_allowed(list: &str, most: i64) -> Option<i64> {
    let of_triplet = |triplet: &str| {
        let numbers = triplet.split(':').map(|number| number.trim().parse::<i32>().map(i64::from));
        let (first, last, step) = match numbers.collect::<std::result::Result<Vec<_>, _>>().ok()?[..]
        {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] if step != 0 => (first, last, step),
            _ => return None,
        };
        let (low, high) = if step > 0 { (first, last) } else { (last, first) };
        let high = high.min(most);
        Some(Some(high - (high - first).rem_euclid(step)).filter(|&it| it >= low).unwrap_or(-1))
    };
    list.split(',').map(of_triplet).try_fold(-1, |largest, next| Some(next?.max(largest)))
}

#[cfg(test)]
mod tests {
    use super::largest_allowed;

    #[test]
    fn soft_gives_the_largest_of_the_numbers_that_it_lists() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (mut triplets, mut listed, most) = (vec![], vec![], random.i64(0..20));
            for _ in 0..random.usize(1..4) {
                let (first, last) = (random.i64(-5..25), random.i64(-5..25));
                let step = random.i64(1..6) * if random.bool() { 1 } else { -1 };
                let run = (0..).map(|nth| first + nth * step);
                listed.extend(run.take_while(|&number| (last - number) * step >= 0));
                triplets.push(format!("{first}: {last}:{step}"));
            }
            let expected = listed.into_iter().filter(|&it| it <= most).fold(-1, i64::max);
            assert_eq!(largest_allowed(&triplets.join(","), most), Some(expected), "{triplets:?}");
        }
        assert_eq!(largest_allowed("2,5:7", 4), Some(2));
        for bad in ["", "1,", "a", "1:2:0", "1:2:3:4", "99999999999"] {
            assert_eq!(largest_allowed(bad, 4), None, "{bad}");
        }
    }
}
