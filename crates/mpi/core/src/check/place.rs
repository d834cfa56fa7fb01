//! Where the program has made the call that this thread is in.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use pmrt_job::mistake::{self, Involved};
use pmrt_job::stack::Stack;
use pmrt_runtime::callers::{Callers, return_addresses};
use rustc_hash::FxHashMap;

/// A place travels with every message, and a report shows only the innermost frames.
const FRAMES_KEPT: usize = 10;
const LONGEST_ENCODING: usize = 3000;
const MOST_REMEMBERED: usize = 10_000;

/// Adds this thread's Python frames to a stack.
pub type Interpreter = fn(&mut Stack);

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

thread_local! {
    static NAME: Cell<Option<&'static str>> = const { Cell::new(None) };
    static PLACE: RefCell<Option<Place>> = const { RefCell::new(None) };
}

pub fn read_python_with(interpreter: Interpreter) {
    let _ = INTERPRETER.set(interpreter);
}

/// A function's name and its callers, encoded: most places are only passed on, and never shown.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Place(pub(super) Arc<[u8]>);

/// Names this thread's call for as long as it lives. It has the name and place of the call around it.
pub(super) struct Entered(Option<&'static str>, Option<Place>);

impl Entered {
    pub fn new(name: &'static str) -> Entered {
        let outer = PLACE.try_with(RefCell::take).ok().flatten();
        Entered(NAME.replace(Some(name)), outer)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        NAME.set(self.0);
        let _ = PLACE.try_with(|place| place.replace(self.1.take()));
    }
}

pub(super) fn call_name() -> &'static str {
    NAME.get().unwrap_or_default()
}

pub(crate) fn here() -> Place {
    let remembered =
        |place: &RefCell<Option<Place>>| place.borrow_mut().get_or_insert_with(find).clone();
    NAME.get().and_then(|_| PLACE.try_with(remembered).ok()).unwrap_or_else(find)
}

fn find() -> Place {
    type Known = FxHashMap<Vec<usize>, (Place, Callers, bool)>;
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    let addresses = return_addresses();
    let known = KNOWN.lock().get(&addresses).map(|(place, callers, is_python)| match is_python {
        true => Err(callers.clone()),
        false => Ok(place.clone()),
    });
    let mut callers = match known {
        Some(Ok(place)) => return place,
        Some(Err(callers)) => callers,
        None => Callers::at(&addresses),
    };
    callers.stack.thread = pmrt_runtime::thread::id();
    INTERPRETER.get().inspect(|interpreter| interpreter(&mut callers.stack));
    let place = Place::encode(callers.clone());
    let mut known = KNOWN.lock();
    if known.len() == MOST_REMEMBERED {
        known.clear();
    }
    let is_python = !callers.stack.python.is_empty();
    known.insert(addresses, (place.clone(), callers, is_python));
    place
}

impl Place {
    fn encode(Callers { call, mut stack }: Callers) -> Place {
        let name = NAME.get().or(call.as_deref()).unwrap_or("a call of MPI");
        stack.thread = 0;
        let encode = |kept: usize| {
            stack.native.truncate(kept);
            stack.python.truncate(kept);
            postcard::to_allocvec(&(name, &stack)).ok().filter(|it| it.len() <= LONGEST_ENCODING)
        };
        Place((0..=FRAMES_KEPT).rev().find_map(encode).unwrap_or_default().into())
    }

    /// The call in this process, with `detail` behind its name.
    pub fn involved(&self, detail: &str) -> Involved {
        self.involved_in(super::own_rank(), detail)
    }

    pub fn involved_in(&self, rank: u32, detail: &str) -> Involved {
        let (name, stack): (String, Stack) = postcard::from_bytes(&self.0).unwrap_or_default();
        Involved { rank, what: name + detail, place: mistake::Place::Known(stack) }
    }
}
