//! AEGIS-128L and its parallel modes (draft-irtf-cfrg-aegis-aead), by libaegis.
//!
//! The `aegis` crate builds and links the library. Its wrappers either work in place, allocate, or
//! wipe their state for longer than a datagram takes, so the library's own functions are called.

use aegis as _;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Once;

pub(crate) const TAG: usize = 16;
/// The widest mode takes so many bytes a step. A text that ends within a step takes longer.
pub(crate) const RATE: usize = 128;
pub(crate) type Block = [u8; 16];

/// What the library keeps of a text that comes in pieces. This is its size in the widest mode.
#[repr(C, align(64))]
struct State([u8; 832]);

/// Declares the library's functions, of which each mode has its own.
macro_rules! functions {
    ($($name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn($($kind),*) $(-> $result)?,)*
        }

        macro_rules! of_mode {
            ($mode:literal) => {{
                unsafe extern "C" {
                    $(
                        #[link_name = concat!($mode, "_", stringify!($name))]
                        fn $name($($argument: $kind),*) $(-> $result)?;
                    )*
                }
                &Functions { $($name),* }
            }};
        }
    };
}

functions! {
    encrypt_detached(
        to: *mut u8, tag: *mut Block, tag_len: usize, from: *const u8, len: usize,
        associated: *const u8, associated_len: usize, nonce: &Block, key: &Block
    ) -> c_int;
    decrypt_detached(
        to: *mut u8, from: *const u8, len: usize, tag: &Block, tag_len: usize,
        associated: *const u8, associated_len: usize, nonce: &Block, key: &Block
    ) -> c_int;
    state_init(
        state: *mut State, associated: *const u8, associated_len: usize, nonce: &Block, key: &Block
    );
    state_encrypt_update(state: *mut State, to: *mut u8, from: *const u8, len: usize) -> c_int;
    state_encrypt_final(state: *mut State, tag: *mut Block, tag_len: usize) -> c_int;
    state_decrypt_update(state: *mut State, to: *mut u8, from: *const u8, len: usize) -> c_int;
    state_decrypt_final(state: *mut State, tag: &Block, tag_len: usize) -> c_int;
}

/// Every CPU can do all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Aegis128L,
    Aegis128X2,
    Aegis128X4,
}

impl Mode {
    pub const ALL: [Mode; 3] = [Mode::Aegis128L, Mode::Aegis128X2, Mode::Aegis128X4];

    /// The one with as many lanes as this CPU's AES instructions have.
    pub fn fastest() -> Mode {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("vaes") {
            let is_wide = is_x86_feature_detected!("avx512f");
            return if is_wide { Mode::Aegis128X4 } else { Mode::Aegis128X2 };
        }
        Mode::Aegis128L
    }
}

/// What is to be encrypted or decrypted, and where the result goes.
pub(crate) enum Text<'a> {
    InPlace(&'a mut [u8]),
    /// Both have one length.
    Apart(&'a [u8], &'a mut [MaybeUninit<u8>]),
}

impl<'a> Text<'a> {
    #[inline]
    pub fn over(from: &'a [u8], to: &'a mut [u8]) -> Text<'a> {
        // SAFETY: only bytes that have values are ever written to a text.
        Text::Apart(from, unsafe { &mut *(std::ptr::from_mut(to) as *mut [MaybeUninit<u8>]) })
    }

    /// Leaves the text as it is, in the result's place.
    #[inline]
    pub fn copy(self) {
        if let Text::Apart(..) = self {
            let (from, to, len) = self.into_raw();
            // SAFETY: both are that long, and a mutable slice overlaps no other.
            unsafe { pmrt_base::copy::copy(from, to, len) };
        }
    }

    #[inline]
    fn into_raw(self) -> (*const u8, *mut u8, usize) {
        match self {
            Text::InPlace(text) => {
                let start = text.as_mut_ptr();
                (start, start, text.len())
            }
            Text::Apart(from, to) => {
                assert_eq!(from.len(), to.len());
                (from.as_ptr(), to.as_mut_ptr().cast(), to.len())
            }
        }
    }
}

pub(crate) struct Cipher {
    key: Block,
    functions: &'static Functions,
}

impl Cipher {
    pub fn new(mode: Mode, key: Block) -> Cipher {
        unsafe extern "C" {
            fn aegis_init() -> c_int;
        }
        static CPU_IS_KNOWN: Once = Once::new();
        // SAFETY: it picks the kernels for this CPU, before any is called.
        CPU_IS_KNOWN.call_once(|| _ = unsafe { aegis_init() });
        let functions = match mode {
            Mode::Aegis128L => of_mode!("aegis128l"),
            Mode::Aegis128X2 => of_mode!("aegis128x2"),
            Mode::Aegis128X4 => of_mode!("aegis128x4"),
        };
        Cipher { key, functions }
    }

    #[inline]
    pub fn encrypt(&self, nonce: &Block, associated: &[u8], text: Text<'_>, tag: &mut Block) {
        let ((from, to, len), encrypt) = (text.into_raw(), self.functions.encrypt_detached);
        let (data, data_len) = (associated.as_ptr(), associated.len());
        // SAFETY: each pointer has its length, and the texts are the same or apart.
        unsafe { encrypt(to, tag, TAG, from, len, data, data_len, nonce, &self.key) };
    }

    /// Returns whether the tag is right. If not, the result is all zeros.
    #[inline]
    pub fn decrypt(&self, nonce: &Block, associated: &[u8], text: Text<'_>, tag: &Block) -> bool {
        let ((from, to, len), decrypt) = (text.into_raw(), self.functions.decrypt_detached);
        let (data, data_len) = (associated.as_ptr(), associated.len());
        // SAFETY: as in `encrypt`.
        unsafe { decrypt(to, from, len, tag, TAG, data, data_len, nonce, &self.key) == 0 }
    }

    /// Encrypts the pieces as one text, and returns its tag.
    #[inline]
    pub fn encrypt_pieces<'a>(
        &self,
        nonce: &Block,
        associated: &[u8],
        pieces: impl Iterator<Item = Text<'a>>,
    ) -> Block {
        let (mut state, mut tag) = (MaybeUninit::uninit(), [0; TAG]);
        let (state, functions) = (state.as_mut_ptr(), self.functions);
        // SAFETY: the first call fills the state. The rest is as in `encrypt`.
        unsafe {
            (functions.state_init)(state, associated.as_ptr(), associated.len(), nonce, &self.key);
            for (from, to, len) in pieces.map(Text::into_raw) {
                (functions.state_encrypt_update)(state, to, from, len);
            }
            (functions.state_encrypt_final)(state, &mut tag, TAG);
        }
        tag
    }

    /// Returns whether the tag is right. If not, the result is for nobody's eyes.
    #[inline]
    pub fn decrypt_pieces<'a>(
        &self,
        nonce: &Block,
        associated: &[u8],
        pieces: impl Iterator<Item = Text<'a>>,
        tag: &Block,
    ) -> bool {
        let mut state = MaybeUninit::uninit();
        let (state, functions) = (state.as_mut_ptr(), self.functions);
        // SAFETY: as in `encrypt_pieces`.
        unsafe {
            (functions.state_init)(state, associated.as_ptr(), associated.len(), nonce, &self.key);
            for (from, to, len) in pieces.map(Text::into_raw) {
                (functions.state_decrypt_update)(state, to, from, len);
            }
            (functions.state_decrypt_final)(state, tag, TAG) == 0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use aegis::{aegis128l::Aegis128L, aegis128x2::Aegis128X2, aegis128x4::Aegis128X4};

    #[test]
    fn each_mode_agrees_with_the_crates_wrapper_and_gives_a_forger_only_zeros() {
        let mut random = fastrand::Rng::with_seed(8);
        for (mode, len) in Mode::ALL.into_iter().flat_map(|mode| (0..300).map(move |n| (mode, n))) {
            let [key, nonce] = [(); 2].map(|()| random.u128(..).to_le_bytes());
            let plain = Vec::from_iter((0..len).map(|_| random.u8(..)));
            let mut expected = plain.clone();
            let (text, data) = (&mut expected[..], b"header");
            let expected_tag: Block = match mode {
                Mode::Aegis128L => Aegis128L::new(&key, &nonce).encrypt_in_place(text, data),
                Mode::Aegis128X2 => Aegis128X2::new(&key, &nonce).encrypt_in_place(text, data),
                Mode::Aegis128X4 => Aegis128X4::new(&key, &nonce).encrypt_in_place(text, data),
            };
            let (cipher, mut sealed, mut tag) = (Cipher::new(mode, key), vec![0; len], [0; TAG]);
            cipher.encrypt(&nonce, data, Text::over(&plain, &mut sealed), &mut tag);
            assert_eq!((&sealed, tag), (&expected, expected_tag));

            let (mut again, step) = (plain.clone(), random.usize(1..200));
            let pieces = again.chunks_mut(step).map(Text::InPlace);
            assert_eq!((cipher.encrypt_pieces(&nonce, data, pieces), &again), (tag, &expected));
            let pieces = again.chunks_mut(step + 1).map(Text::InPlace);
            assert!(cipher.decrypt_pieces(&nonce, data, pieces, &tag) && again == plain);

            let mut opened = vec![1; len];
            assert!(!cipher.decrypt(&nonce, b"forged", Text::over(&sealed, &mut opened), &tag));
            assert_eq!(opened, vec![0; len]);
            assert!(cipher.decrypt(&nonce, data, Text::InPlace(&mut sealed), &tag));
            assert_eq!(sealed, plain);
        }
    }
}
