//! Fills in a place's file, line and function from the debug information of its object.

use std::collections::BTreeMap;
use std::path::Path;

use addr2line::Loader;
use pmrt_profile::format::Place;

#[derive(Default)]
pub struct Symbols {
    objects: BTreeMap<String, Option<Loader>>,
}

impl Symbols {
    pub fn complete(&mut self, place: &mut Place) {
        let (Some(object), Some(address)) = (&place.object, place.address) else { return };
        let load = || Loader::new(Some(Path::new(object)).filter(|path| path.is_file())?).ok();
        let Some(loader) = self.objects.entry(object.clone()).or_insert_with(load) else { return };
        if let Ok(Some(frame)) = loader.find_frames(address).and_then(|mut all| Ok(all.next()?)) {
            place.file = frame.location.as_ref().and_then(|at| at.file).map(String::from);
            place.line = frame.location.and_then(|at| at.line);
            place.function = frame.function.and_then(|name| Some(name.demangle().ok()?.into()));
        }
        if place.function.is_none() {
            let symbol = loader.find_symbol(address);
            place.function = symbol.map(|name| addr2line::demangle_auto(name.into(), None).into());
        }
    }
}
