//! Turns a rank's return addresses into the place in the program that made the call.

use std::collections::HashMap;
use std::path::Path;

use addr2line::Loader;
use pmrt_job::wait_report::Frame;

use super::wording::printable;

/// Their lines would not be the user's, even where they carry debug information.
const SYSTEM_OBJECTS: [&str; 3] = ["libc.so", "libpython", "python"];
/// They only pass on a call from another language.
const LAYERS: [&str; 5] =
    ["libpmrt-fortran", "libmpifort", "libmpichfort", "libmpicxx", "libmpichcxx"];

#[derive(Default)]
pub struct Sources {
    objects: HashMap<String, Option<Loader>>,
    places: HashMap<Vec<Frame>, Option<String>>,
}

impl Sources {
    /// `at ring.c:14 in exchange` for the innermost caller with debug information, or else
    /// `in exchange (ring)` for the innermost one.
    pub fn place(&mut self, stack: &[Frame]) -> Option<String> {
        let is_layer =
            |frame: &&Frame| LAYERS.iter().any(|name| file_name(&frame.object).starts_with(name));
        let stack = &stack[stack.iter().take_while(is_layer).count()..];
        if let Some(place) = self.places.get(stack) {
            return place.clone();
        }
        let is_users = |frame: &&Frame| {
            !SYSTEM_OBJECTS.iter().any(|name| file_name(&frame.object).starts_with(name))
        };
        let line = stack.iter().filter(is_users).find_map(|frame| self.line(frame));
        let place =
            line.or_else(|| Some(self.function(stack.first()?))).map(|place| printable(&place));
        self.places.insert(stack.to_vec(), place.clone());
        place
    }

    fn line(&mut self, frame: &Frame) -> Option<String> {
        let found = self.object(frame)?.find_frames(frame.address).ok()?.next().ok()??;
        let location = found.location?;
        let function =
            found.function.and_then(|name| Some(format!(" in {}", name.demangle().ok()?)));
        Some(format!(
            "at {}:{}{}",
            shortened(location.file?),
            location.line?,
            function.unwrap_or_default()
        ))
    }

    fn function(&mut self, frame: &Frame) -> String {
        let object = file_name(&frame.object);
        match self.object(frame).and_then(|loader| loader.find_symbol(frame.address)) {
            Some(symbol) => {
                format!("in {} ({object})", addr2line::demangle_auto(symbol.into(), None))
            }
            None => format!("in {object}+{:#x}", frame.address),
        }
    }

    fn object(&mut self, frame: &Frame) -> Option<&Loader> {
        // The name came from a rank, and opening a pipe would block.
        let load =
            || Loader::new(Some(Path::new(&frame.object)).filter(|path| path.is_file())?).ok();
        self.objects.entry(frame.object.clone()).or_insert_with(load).as_ref()
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A path below the working directory is shown relative to it.
fn shortened(path: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let relative = Path::new(path).strip_prefix(&here).ok().filter(|_| here.parent().is_some());
    relative.unwrap_or(Path::new(path)).display().to_string()
}
