//! Keyvals, and the calling of their callbacks.
//!
//! An attribute holds a reference to its keyval's handle, so a freed keyval lasts as long as its
//! attributes do.

use std::hash::{Hash, Hasher};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use pmrt_mpi::attribute::Attributes;
use pmrt_mpi::{Error, Result};

use super::{Common, Object, Payload, release, retain, share};
use crate::abi::{Builtin, Face, Flavor, Handle, Kind, MemoryModel, Word};
use crate::args::Store;

// A handle that is an `int` in the callback's own declaration arrives in the same register.
type CopyFunction = unsafe extern "C" fn(Word, i32, usize, Word, *mut Word, *mut i32) -> i32;
type DeleteFunction = unsafe extern "C" fn(Word, i32, Word, usize) -> i32;
/// MPICH's Fortran and C++ libraries have their callbacks called through functions of their own,
/// which also get the callback and the value's [`Language`].
pub type CopyProxy =
    unsafe extern "C" fn(usize, Word, i32, usize, i32, Word, *mut Word, *mut i32) -> i32;
pub type DeleteProxy = unsafe extern "C" fn(usize, Word, i32, i32, Word, usize) -> i32;

/// The standard ABI's `MPI_DUP_FN`.
const DUPLICATE: usize = 1;

pub struct Keyval {
    /// The kind of object that it is for.
    pub kind: Kind,
    pub face: Face,
    pub copy: usize,
    pub delete: usize,
    pub extra_state: usize,
    pub proxies: OnceLock<(CopyProxy, DeleteProxy)>,
    pub freed: AtomicBool,
}

// SAFETY: the only payload of its kind.
unsafe impl Payload for Keyval {
    const KIND: Kind = Kind::Keyval;
}

/// What set a value, numbered as MPICH's Fortran library does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C = 0,
    Fortran = 1,
    /// `MPI_ATTR_PUT`, whose values are default integers.
    Fortran77 = 3,
}

struct Value {
    word: Word,
    language: Language,
}

impl Value {
    /// C is given the address of an integer that Fortran set.
    fn in_c(&self) -> Word {
        if self.language == Language::C { self.word } else { address_of(&self.word) }
    }
}

struct Key(Arc<Object<Keyval>>);

impl Key {
    fn new(keyval: &Object<Keyval>) -> Key {
        retain(keyval.handle);
        Key(share(keyval))
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        release(self.0.handle);
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        self.0.handle == other.0.handle
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.handle.hash(state);
    }
}

#[derive(Default)]
pub struct Cache {
    /// The values are shared so that C can be given the address of one that Fortran set.
    users: Attributes<Arc<Key>, Arc<Value>>,
    window: OnceLock<Box<WindowAttributes>>,
}

/// Little-endian, each word is also the `int` that C expects to find at its address.
struct WindowAttributes {
    base: Word,
    size: Word,
    disp_unit: Word,
    flavor: [Word; Face::ALL.len()],
    model: [Word; Face::ALL.len()],
}

fn in_each_face(value: impl Store + Copy) -> [Word; Face::ALL.len()] {
    Face::ALL.map(|face| value.word(face, Kind::Int))
}

impl Cache {
    /// Sets the predefined attributes of a new window. All windows have the unified model.
    pub fn describe_window(&self, base: usize, size: usize, disp_unit: usize, flavor: Flavor) {
        let [base, size, disp_unit] = [base, size, disp_unit].map(|number| number as Word);
        let (flavor, model) = (in_each_face(flavor), in_each_face(MemoryModel::Unified));
        self.window
            .get_or_init(|| Box::new(WindowAttributes { base, size, disp_unit, flavor, model }));
    }

    pub fn of_window(&self, key: Builtin, face: Face, reader: Language) -> Option<Word> {
        let window = self.window.get()?;
        let place = match key {
            Builtin::WinBase => return Some(window.base),
            Builtin::WinSize => &window.size,
            Builtin::WinDispUnit => &window.disp_unit,
            Builtin::WinCreateFlavor => &window.flavor[face as usize],
            Builtin::WinModel => &window.model[face as usize],
            _ => return None,
        };
        Some(if reader == Language::C { address_of(place) } else { *place })
    }

    pub fn get(&self, keyval: &Object<Keyval>, reader: Language) -> Option<Word> {
        let value = self.users.get(&Arc::new(Key::new(keyval)))?;
        Some(if reader == Language::C { value.in_c() } else { value.word })
    }
}

pub fn address_of<T>(place: &T) -> Word {
    std::ptr::from_ref(place).expose_provenance() as Word
}

pub fn set(object: &Common, keyval: &Object<Keyval>, word: Word, language: Language) -> Result<()> {
    let (key, value) = (Arc::new(Key::new(keyval)), Arc::new(Value { word, language }));
    object.attributes.users.set(key, value, |key, value| on_delete(object.handle, key, value))
}

pub fn delete(object: &Common, keyval: &Object<Keyval>) -> Result<()> {
    let key = Arc::new(Key::new(keyval));
    object.attributes.users.delete(&key, |key, value| on_delete(object.handle, key, value))
}

/// Deletes all attributes, the newest first.
pub fn clear(object: &Common) -> Result<()> {
    object.attributes.users.clear(|key, value| on_delete(object.handle, key, value))
}

/// Copies the attributes to a new duplicate. If a callback fails, the duplicate is freed.
pub fn copy(from: &Common, to: &Common) -> Result<()> {
    let on_copy = |key: &Arc<Key>, value: &Arc<Value>| on_copy(from.handle, key, value);
    from.attributes.users.copy_to(&to.attributes.users, on_copy).inspect_err(|_| {
        // The user hears of the first failure only.
        let _ = to.attributes.users.clear(|key, value| {
            run_delete(to.handle, key, value);
            Ok(())
        });
        release(to.handle);
    })
}

fn on_copy(object: Handle, key: &Key, value: &Value) -> Result<Option<Arc<Value>>> {
    let (keyval, number, mut language) = (&key.0.value, key.0.handle.bits() as i32, value.language);
    let (handle, state) = (object.encode(keyval.face), keyval.extra_state);
    let (mut word, mut kept) = (value.word, 0);
    // SAFETY: the user gave functions of these types for this.
    let code = unsafe {
        match (keyval.copy, keyval.proxies.get()) {
            (0, _) => 0,
            (DUPLICATE, _) => {
                kept = 1;
                0
            }
            (copy, Some((proxy, _))) => proxy(
                copy,
                handle,
                number,
                state,
                language as i32,
                value.word,
                &mut word,
                &mut kept,
            ),
            (copy, None) => {
                let copy = std::mem::transmute::<usize, CopyFunction>(copy);
                let code = copy(handle, number, state, value.in_c(), &mut word, &mut kept);
                // An address that is handed back stands for its value, which outlives it.
                match word == value.in_c() {
                    true => word = value.word,
                    false => language = Language::C,
                }
                code
            }
        }
    };
    Error::check_callback(code, "attribute's copy function")?;
    Ok((kept != 0).then(|| Arc::new(Value { word, language })))
}

fn on_delete(object: Handle, key: &Key, value: &Value) -> Result<()> {
    Error::check_callback(run_delete(object, key, value), "attribute's delete function")
}

fn run_delete(object: Handle, key: &Key, value: &Value) -> i32 {
    let (keyval, number) = (&key.0.value, key.0.handle.bits() as i32);
    let (handle, state) = (object.encode(keyval.face), keyval.extra_state);
    // SAFETY: the user gave functions of these types for this.
    unsafe {
        match (keyval.delete, keyval.proxies.get()) {
            (0, _) => 0,
            (delete, Some((_, proxy))) => {
                proxy(delete, handle, number, value.language as i32, value.word, state)
            }
            (delete, None) => std::mem::transmute::<usize, DeleteFunction>(delete)(
                handle,
                number,
                value.in_c(),
                state,
            ),
        }
    }
}
