//! Fills in a place's file, line and function from the debug information of its object.

use pmrt_profile::format::Place;
use pmrt_stacks::Location;

#[derive(Default)]
pub struct Symbols(pmrt_stacks::Symbols);

impl Symbols {
    pub fn complete(&mut self, place: &mut Place) {
        let (Some(object), Some(address)) = (&place.object, place.address) else { return };
        let Location { function, line } = self.0.locate(object, address).swap_remove(0);
        (place.file, place.line) = line.unzip();
        place.function = function;
    }
}
