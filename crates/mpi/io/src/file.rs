//! An open file: its life, its size and its settings.
//!
//! A collective call that fails in the file system on one rank fails on all.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;
use pmrt_datatype::Datatype;
use pmrt_mpi::info::{Info, MAX_VALUE_LEN};
use pmrt_mpi::task::block_on;
use pmrt_mpi::{Comm, Result, construct, error};

use crate::failure::failure;
use crate::hints::Hints;
use crate::shared_pointer::SharedPointer;
use crate::storage::{FileSystem, Locking, Storage, path_of};
use crate::team::{self, Team};
use crate::transfer::Split;
use crate::{Mode, ShortRead, View};

pub struct File {
    pub(crate) comm: Arc<Comm>,
    /// As the program gave it.
    name: PathBuf,
    /// What to delete on close, wherever the process has moved by then.
    doomed: Option<PathBuf>,
    mode: Mode,
    pub(crate) short_read: ShortRead,
    pub(crate) storage: Storage,
    pub(crate) shared: SharedPointer,
    pub(crate) state: Mutex<State>,
}

pub(crate) struct State {
    pub view: Arc<View>,
    /// The individual file pointer, as a position: a short read can leave it inside an etype.
    pub pointer: usize,
    pub atomic: bool,
    pub hints: Hints,
    pub split: Option<Split>,
}

/// `MPI_File_delete`.
pub fn delete(name: &OsStr) -> Result<()> {
    fs::remove_file(path_of(name)).map_err(|cause| failure("delete", path_of(name), cause))
}

impl File {
    pub fn open(
        comm: &Comm,
        name: &OsStr,
        mode: Mode,
        info: &Info,
        short_read: ShortRead,
    ) -> Result<File> {
        comm.require_intra()?;
        let (comm, name) = (Arc::new(construct::duplicate(comm)?), path_of(name));
        let mut hints = Hints::new(comm.size());
        hints.update(comm.size(), info);
        let team = comm.link();
        let opened = block_on(async {
            if !team::is_unanimous(&team, mode.bits().into()).await? {
                return Err(error!(NotSame, "amode differs among the ranks"));
            }
            open_in_turn(&team, |first| Storage::open(name, mode, hints.permissions, first)).await
        })?;
        let mut storage = opened.map_err(|cause| failure("open", name, cause))?;
        // The server of an NFS export sees a local file system, and must lock with its clients.
        let [on_nfs] =
            block_on(team::greatest(&team, [(storage.system == FileSystem::Nfs).into()]))?;
        storage.locking = match on_nfs {
            0 => Locking::Never,
            _ if comm.size() == 1 || mode.has(Mode::RDONLY) => Locking::IfPossible,
            _ => Locking::Always,
        };
        let Storage { system, locking, .. } = storage;
        log::debug!(target: "io", "opened {}: file system {system:?}, locks {locking:?}", name.display());
        let mut pointer = 0;
        if mode.has(Mode::APPEND) {
            let size = block_on(team::agree(&team, storage.size()))?;
            let size = size.map_err(|cause| failure("measure", name, cause))?;
            [pointer] = block_on(team::greatest(&team, [size]))?;
        }
        let view = Arc::new(View::new(0, Datatype::BYTE, Datatype::BYTE, "native")?);
        let absolute = || path::absolute(name).unwrap_or_else(|_| name.to_owned());
        Ok(File {
            shared: SharedPointer::new(&comm, pointer)?,
            state: Mutex::new(State {
                view,
                pointer: pointer as usize,
                atomic: false,
                hints,
                split: None,
            }),
            doomed: mode.has(Mode::DELETE_ON_CLOSE).then(absolute),
            name: name.to_owned(),
            comm,
            mode,
            short_read,
            storage,
        })
    }

    /// Waits until all ranks have finished with the file. A write that has failed since its call
    /// returned fails this on all of them.
    pub fn close(&self) -> Result<()> {
        self.shared.close()?;
        let closed = self.collectively("close", self.storage.close());
        match &self.doomed {
            Some(path) => closed.and(self.on_first_rank("delete", || fs::remove_file(path))),
            None => closed,
        }
    }

    pub fn comm(&self) -> &Arc<Comm> {
        &self.comm
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn size(&self) -> Result<u64> {
        self.check("measure", self.storage.size())
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.check_resizable(size)?;
        self.on_first_rank("resize", || self.storage.resize(size))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.check_resizable(size)?;
        self.on_first_rank("allocate room for", || self.storage.preallocate(size))
    }

    fn check_resizable(&self, size: u64) -> Result<()> {
        self.check_writable()?;
        self.check_seekable()?;
        self.check_same("size", size)
    }

    pub fn sync(&self) -> Result<()> {
        self.collectively("sync", self.storage.sync())
    }

    pub fn info(&self) -> Result<Info> {
        let mut info = self.state.lock().hints.to_info();
        let name = self.name.as_os_str().as_bytes();
        if name.len() <= MAX_VALUE_LEN {
            info.set(b"filename", name)?;
        }
        Ok(info)
    }

    pub fn set_info(&self, info: &Info) {
        self.state.lock().hints.update(self.comm.size(), info);
    }

    pub fn is_atomic(&self) -> bool {
        self.state.lock().atomic
    }

    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        self.check_same("flag", atomic.into())?;
        self.state.lock().atomic = atomic;
        Ok(())
    }

    pub fn view(&self) -> Arc<View> {
        self.state.lock().view.clone()
    }

    /// Also resets the file pointers. No displacement means `MPI_DISPLACEMENT_CURRENT`.
    pub fn set_view(
        &self,
        displacement: Option<u64>,
        etype: &Datatype,
        filetype: &Datatype,
        datarep: &str,
        info: &Info,
    ) -> Result<()> {
        let displacement = displacement.map_or_else(|| self.current_displacement(), Ok)?;
        let view = View::new(displacement, etype.clone(), filetype.clone(), datarep);
        let [refused] = block_on(team::greatest(&self.comm.link(), [view.is_err().into()]))?;
        let view = Arc::new(view?);
        if refused != 0 {
            return Err(error!(NotSame, "the view of another rank was refused"));
        }
        self.move_shared_pointer(|_| Some(0))?;
        self.set_info(info);
        let mut state = self.state.lock();
        (state.view, state.pointer) = (view, 0);
        Ok(())
    }

    fn current_displacement(&self) -> Result<u64> {
        if !self.mode.has(Mode::SEQUENTIAL) {
            return Err(error!(Arg, "disp = MPI_DISPLACEMENT_CURRENT needs MPI_MODE_SEQUENTIAL"));
        }
        block_on(pmrt_collective::barrier(&self.comm.link()))?;
        self.view().byte_offset(self.shared.get()?)
    }

    pub(crate) fn check<T>(&self, action: &str, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| failure(action, &self.name, cause))
    }

    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.mode.has(Mode::WRONLY) {
            return Err(error!(Access, "{} is open with MPI_MODE_WRONLY", self.name.display()));
        }
        Ok(())
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.mode.has(Mode::RDONLY) {
            return Err(error!(ReadOnly, "{} is open with MPI_MODE_RDONLY", self.name.display()));
        }
        Ok(())
    }

    pub(crate) fn check_seekable(&self) -> Result<()> {
        if self.mode.has(Mode::SEQUENTIAL) {
            let name = self.name.display();
            return Err(error!(UnsupportedOperation, "{name} is open with MPI_MODE_SEQUENTIAL"));
        }
        Ok(())
    }

    /// Waits for all ranks, and checks that they give the same value.
    pub(crate) fn check_same(&self, argument: &str, value: u64) -> Result<()> {
        match block_on(team::is_unanimous(&self.comm.link(), value))? {
            true => Ok(()),
            false => Err(error!(NotSame, "{argument} = {} differs among the ranks", value as i64)),
        }
    }

    fn collectively(&self, action: &str, outcome: io::Result<()>) -> Result<()> {
        self.check(action, block_on(team::agree(&self.comm.link(), outcome))?)
    }

    fn on_first_rank(&self, action: &str, work: impl FnOnce() -> io::Result<()>) -> Result<()> {
        self.collectively(action, if self.comm.rank() == 0 { work() } else { Ok(()) })
    }
}

/// The first rank opens the file before the others, since it may have to create it.
async fn open_in_turn(
    team: &impl Team,
    open: impl Fn(bool) -> io::Result<Storage>,
) -> Result<io::Result<Storage>> {
    let created = (team.rank() == 0).then(|| open(true)).transpose();
    match team::agree(team, created).await? {
        Ok(created) => team::agree(team, created.map_or_else(|| open(false), Ok)).await,
        Err(cause) => Ok(Err(cause)),
    }
}
