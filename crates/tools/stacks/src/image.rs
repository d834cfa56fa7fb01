//! The files of executables and libraries, each opened once.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

#[derive(Default)]
pub struct Images(HashMap<String, Option<Rc<Image>>>);

pub(crate) struct Image {
    bytes: Box<dyn AsRef<[u8]>>,
    /// Ranges of the file, and the addresses at which they start.
    segments: Vec<(Range<u64>, u64)>,
    /// The sections that unwinding needs, likewise.
    pub eh_frame: Option<(Range<u64>, u64)>,
    pub eh_frame_hdr: Option<(Range<u64>, u64)>,
    /// By address, each with where its name lies in the file. Few names are ever read.
    functions: OnceCell<Vec<(Range<u64>, Range<usize>)>>,
    /// Those that have been looked for.
    variables: RefCell<HashMap<&'static str, Option<u64>>>,
}

impl Images {
    pub(crate) fn get(&mut self, path: &str) -> Option<Rc<Image>> {
        self.get_or(path, || Image::open(Path::new(path)))
    }

    pub(crate) fn get_or(
        &mut self,
        name: &str,
        load: impl FnOnce() -> Option<Image>,
    ) -> Option<Rc<Image>> {
        self.0.entry(name.into()).or_insert_with(|| load().map(Rc::new)).clone()
    }
}

impl Image {
    pub fn open(path: &Path) -> Option<Image> {
        // The name came from a rank, and opening a pipe would block.
        let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        // SAFETY: it is only read, by a parser that checks every bound. Linkers replace such a file
        // and do not shorten it.
        Image::parse(Box::new(unsafe { Mmap::map(&file) }.ok()?))
    }

    pub fn parse(bytes: Box<dyn AsRef<[u8]>>) -> Option<Image> {
        let elf = object::File::parse((*bytes).as_ref()).ok()?;
        let span = |(start, len): (u64, u64)| start..start.saturating_add(len);
        let segments = elf.segments().map(|one| (span(one.file_range()), one.address())).collect();
        let [eh_frame, eh_frame_hdr] = [".eh_frame", ".eh_frame_hdr"].map(|name| {
            let section = elf.section_by_name(name)?;
            Some((span(section.file_range()?), section.address()))
        });
        let (functions, variables) = Default::default();
        Some(Image { bytes, segments, eh_frame, eh_frame_hdr, functions, variables })
    }

    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    pub fn elf(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }

    /// The address that the file's headers give to the byte at `offset`.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (range, address) = self.segments.iter().find(|(range, _)| range.contains(&offset))?;
        address.checked_add(offset - range.start)
    }

    pub fn variable(&self, name: &'static str) -> Option<u64> {
        *self.variables.borrow_mut().entry(name).or_insert_with(|| self.find_variable(name))
    }

    fn find_variable(&self, name: &str) -> Option<u64> {
        let elf = self.elf()?;
        let mut symbols = elf.dynamic_symbols().chain(elf.symbols());
        symbols.find(|one| !one.is_undefined() && one.name() == Ok(name)).map(|one| one.address())
    }

    pub fn imports_from_fortran_runtime(&self) -> bool {
        let is_its = |name: &str| name.starts_with("_gfortran_") || name.starts_with("_Fortran");
        let imports = |elf: object::File| {
            elf.dynamic_symbols().any(|one| one.is_undefined() && one.name().is_ok_and(is_its))
        };
        self.elf().is_some_and(imports)
    }

    /// The symbol that `address` lies inside. The nearest one before it may be any other function.
    pub fn function_at(&self, address: u64) -> Option<&str> {
        let functions = self.functions.get_or_init(|| self.list_functions().unwrap_or_default());
        let before = &functions[..functions.partition_point(|(range, _)| range.start <= address)];
        let start = before.last()?.0.start;
        let aliases = before.iter().rev().take_while(|(range, _)| range.start == start);
        let names =
            aliases.filter(|(range, _)| range.contains(&address)).filter_map(|(_, name)| {
                std::str::from_utf8(self.bytes().get(name.clone())?).ok()?.split('@').next()
            });
        // The plainest.
        names.min_by_key(|name| (name.len(), *name))
    }

    fn list_functions(&self) -> Option<Vec<(Range<u64>, Range<usize>)>> {
        let elf = self.elf()?;
        let symbols = elf.dynamic_symbols().chain(elf.symbols());
        let mut functions: Vec<_> = symbols
            .filter(|one| one.kind() == SymbolKind::Text && one.size() > 0 && !one.is_undefined())
            .filter_map(|one| {
                let name = one.name_bytes().ok()?;
                let at = name.as_ptr().addr().checked_sub(self.bytes().as_ptr().addr())?;
                Some((one.address()..one.address().checked_add(one.size())?, at..at + name.len()))
            })
            .collect();
        functions.sort_unstable_by_key(|(range, _)| range.start);
        Some(functions)
    }
}
