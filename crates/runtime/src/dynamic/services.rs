//! Published names: files in a directory that only their user can enter.
//!
//! A publisher keeps its file locked, so the name of one that has died is seen to be stale. Hosts that
//! share the home directory share the names.

use super::{digest, user};
use parking_lot::Mutex;
use pmrt_base::settings;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, process};

static PUBLISHED: Mutex<Vec<(PathBuf, File)>> = Mutex::new(Vec::new());

/// Returns false if the service is published already.
pub fn publish(service: &[u8], port: &[u8]) -> io::Result<bool> {
    let (path, mut published) = (path_of(service)?, PUBLISHED.lock());
    let draft = path.with_extension(format!("{:x}-{}", super::machine(), process::id()));
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let is_placed = file
        .write_all(&[service, b"\0", port].concat())
        .and_then(|()| file.sync_data())
        .and_then(|()| lock(&file, libc::LOCK_EX))
        .and_then(|()| place(&draft, &path));
    let _ = fs::remove_file(draft);
    if matches!(is_placed, Ok(true)) {
        published.push((path, file));
    }
    is_placed
}

pub fn look_up(service: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let Some(mut file) = open(&path_of(service)?)?.filter(is_held) else { return Ok(None) };
    let mut text = Vec::new();
    file.read_to_end(&mut text)?;
    Ok(text.strip_prefix(service).and_then(|rest| rest.strip_prefix(b"\0")).map(Vec::from))
}

/// Returns false unless the service is published, with this port.
pub fn unpublish(service: &[u8], port: &[u8]) -> io::Result<bool> {
    if look_up(service)?.as_deref() != Some(port) {
        return Ok(false);
    }
    let path = path_of(service)?;
    fs::remove_file(&path)?;
    PUBLISHED.lock().retain(|(own, _)| *own != path);
    Ok(true)
}

pub(super) fn withdraw_all() {
    for (path, _file) in PUBLISHED.lock().drain(..).filter(|(path, file)| is_at(file, path)) {
        let _ = fs::remove_file(path);
    }
}

/// Gives the draft its name, unless a publisher that lives has that.
fn place(draft: &Path, path: &Path) -> io::Result<bool> {
    loop {
        match fs::hard_link(draft, path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| true),
        }
        let Some(old) = open(path)? else { continue };
        if is_held(&old) {
            return Ok(false);
        }
        // Of several who find it stale, one removes it.
        lock(&old, libc::LOCK_EX)?;
        if is_at(&old, path) {
            fs::remove_file(path)?;
        }
    }
}

fn open(path: &Path) -> io::Result<Option<File>> {
    match File::options().read(true).write(true).open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(one), Ok(other)) if one.ino() == other.ino())
}

fn is_held(file: &File) -> bool {
    lock(file, libc::LOCK_SH | libc::LOCK_NB).is_err()
}

/// A file system without locks keeps names until they are withdrawn.
fn lock(file: &File, operation: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    if unsafe { libc::flock(file.as_raw_fd(), operation) } == 0 {
        return Ok(());
    }
    let cause = io::Error::last_os_error();
    let has_no_locks = matches!(cause.raw_os_error(), Some(libc::ENOSYS | libc::ENOLCK));
    if has_no_locks && operation == libc::LOCK_EX { Ok(()) } else { Err(cause) }
}

fn path_of(service: &[u8]) -> io::Result<PathBuf> {
    let name = digest(&[settings::INSTANCE.text().as_bytes(), b"\0", service].concat());
    Ok(directory()?.join(format!("{name:016x}")))
}

fn directory() -> io::Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
    let usual = state.and_then(|state| private(state.join("pmrt/names")).ok());
    usual.map_or_else(|| private(format!("/tmp/pmrt-names-{}", user()).into()), Ok)
}

fn private(directory: PathBuf) -> io::Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&directory);
    match made.and_then(|()| fs::symlink_metadata(&directory)) {
        Ok(found) if found.is_dir() && found.uid() == user() && found.mode() & 0o077 == 0 => {
            Ok(directory)
        }
        Ok(_) => Err(io::Error::other(format!("{} is not this user's alone", directory.display()))),
        Err(cause) => Err(io::Error::other(format!("{}: {cause}", directory.display()))),
    }
}
