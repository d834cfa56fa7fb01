//! Turns an address in an executable or library into function, file and line.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use object::Object as _;

use crate::demangle::demangle;
use crate::image::Image;

/// Where distributions put separate debug files.
const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub function: Option<String>,
    pub line: Option<(String, u32)>,
}

#[derive(Default)]
pub struct Symbols(HashMap<String, Option<Object>>);

struct Object {
    /// The file itself, and then its separate debug file if it has one.
    files: Vec<(PathBuf, Image)>,
    is_fortran: bool,
    dwarf: OnceCell<Option<Loader>>,
}

impl Symbols {
    /// The function at `address`, after those that were inlined into it there. It is never empty.
    pub fn locate(&mut self, object: &str, address: u64) -> Vec<Location> {
        let mut locations = self.object(object).map_or_else(Vec::new, |found| found.lines(address));
        if locations.last().is_none_or(|outermost| outermost.function.is_none()) {
            let line = locations.pop().and_then(|outermost| outermost.line);
            locations.push(Location { function: self.function(object, address), line });
        }
        locations
    }

    /// From the symbol tables alone, which is far quicker.
    pub fn function(&mut self, object: &str, address: u64) -> Option<String> {
        let object = self.object(object)?;
        let symbol = object.files.iter().find_map(|(_, image)| image.function_at(address))?;
        Some(demangle(symbol, object.is_fortran))
    }

    fn object(&mut self, path: &str) -> Option<&Object> {
        self.0.entry(path.into()).or_insert_with(|| Object::open(Path::new(path))).as_ref()
    }
}

impl Object {
    fn open(path: &Path) -> Option<Object> {
        let image = Image::open(path)?;
        let (is_fortran, debug) = (image.imports_from_fortran_runtime(), debug_file(path, &image));
        let files = [(path.into(), image)].into_iter().chain(debug).collect();
        Some(Object { files, is_fortran, dwarf: OnceCell::new() })
    }

    fn lines(&self, address: u64) -> Vec<Location> {
        let load = || {
            let (path, image) = self.files.last()?;
            // A loader starts by sorting all symbols.
            image.elf().filter(|elf| elf.has_debug_symbols())?;
            Loader::new_with_sup(path, supplement(path, image)).ok()
        };
        let dwarf = self.dwarf.get_or_init(load).as_ref();
        let mut frames = dwarf.and_then(|dwarf| dwarf.find_frames(address).ok());
        let location = |frame: addr2line::Frame<_>| {
            let line = frame.location.and_then(|at| Some((at.file?.to_owned(), at.line?)));
            let is_fortran = line.as_ref().is_some_and(|(file, _)| is_fortran_source(file));
            let name = |name: addr2line::FunctionName<_>| {
                name.raw_name().ok().map(|symbol| demangle(&symbol, is_fortran))
            };
            Location { function: frame.function.and_then(name), line }
        };
        std::iter::from_fn(|| frames.as_mut()?.next().ok()?).map(location).collect()
    }
}

pub(crate) fn is_fortran_source(file: &str) -> bool {
    file.rsplit_once('.').is_some_and(|(_, extension)| extension.starts_with(['f', 'F']))
}

/// Looks where gdb does: by build id, and then by the name in `.gnu_debuglink`. A file that was made
/// for another build would give wrong lines, and is passed over.
fn debug_file(path: &Path, image: &Image) -> Option<(PathBuf, Image)> {
    let elf = image.elf().filter(|elf| !elf.has_debug_symbols())?;
    let (id, link) = (elf.build_id().ok().flatten(), elf.gnu_debuglink().ok().flatten());
    let directory = path.parent()?;
    let mirror = Path::new(DEBUG_DIRECTORY).join(directory.strip_prefix("/").unwrap_or(directory));
    let linked = link.into_iter().flat_map(|(name, _)| {
        [directory, &directory.join(".debug"), &mirror].map(|at| at.join(OsStr::from_bytes(name)))
    });
    let fits = |debug: &Image| match id {
        Some(id) => debug.elf().is_some_and(|elf| elf.build_id() == Ok(Some(id))),
        None => link.is_some_and(|(_, checksum)| crc32fast::hash(debug.bytes()) == checksum),
    };
    let mut candidates = id.and_then(by_build_id).into_iter().chain(linked).filter(|at| at != path);
    candidates.find_map(|at| Image::open(&at).filter(fits).map(|debug| (at, debug)))
}

/// The file into which `dwz` has moved what several debug files have in common.
fn supplement(path: &Path, image: &Image) -> Option<PathBuf> {
    let (name, id) = image.elf()?.gnu_debugaltlink().ok()??;
    let named = path.canonicalize().ok()?.parent()?.join(OsStr::from_bytes(name));
    [named].into_iter().chain(by_build_id(id)).find(|at| at.is_file())
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (directory, name) = digits.split_at_checked(2)?;
    Some(format!("{DEBUG_DIRECTORY}/.build-id/{directory}/{name}.debug").into())
}
