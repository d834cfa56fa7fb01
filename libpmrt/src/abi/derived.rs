//! Kinds and constants from the binding table, and the macros that give them their Rust form.

// The table has every constant, whether or not a body needs it.
#![allow(dead_code)]

use pmrt_mpi::{ErrorClass, Result};

use super::{Constant, Face, Handle, Word};
use crate::args::{Arg, FromArg, Store};

macro_rules! kinds {
    ($($kind:ident = $wide:expr,)*) => {
        /// What a parameter means.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind { $($kind),* }

        impl Kind {
            /// Whether a value is a [`Word`] in C. If not, it is an `int`.
            #[inline(always)]
            pub fn is_wide(self, face: Face, large: bool) -> bool {
                const WIDE: &[[[bool; 2]; Face::ALL.len()]] = &[$($wide),*];
                WIDE[self as usize][face as usize][usize::from(large)]
            }
        }
    };
}

macro_rules! handles {
    ($($kind:ident (null $null:ident) {
        $($name:ident = ($mpich:literal, $standard:literal, $fortran:literal, $c_name:literal),)*
    })*) => {
        impl Handle {
            $($(pub const $name: Handle = Handle($standard);)*)*

            /// The null handle of a kind.
            #[inline(always)]
            pub fn null(kind: Kind) -> Handle {
                match kind {
                    $(Kind::$kind => Handle::$null,)*
                    _ => Handle::INVALID,
                }
            }

            /// The kind and the C name of a predefined handle.
            pub fn constant(self) -> Option<(Kind, &'static str)> {
                match self.0 {
                    $($($standard => Some((Kind::$kind, $c_name)),)*)*
                    _ => None,
                }
            }

            #[inline(always)]
            pub(super) fn predefined_in_mpich(kind: Kind, value: u32) -> Handle {
                match kind {
                    $(Kind::$kind => {
                        #[cfg_attr(not(debug_assertions), inline(always))]
                        fn of_this_kind(value: u32) -> Handle {
                            match value {
                                $($mpich => Handle::$name,)*
                                _ => Handle::INVALID,
                            }
                        }
                        of_this_kind(value)
                    })*
                    _ => Handle::INVALID,
                }
            }

            #[cfg_attr(not(debug_assertions), inline(always))]
            pub(super) fn value_in_mpich(self) -> u32 {
                match self.0 {
                    $($($standard => $mpich,)*)*
                    other => other,
                }
            }

            /// Open MPI's Fortran numbers the predefined handles of each kind from 0.
            pub fn of_open_mpi_fortran(kind: Kind, value: u32) -> Handle {
                match (kind, value) {
                    $($((Kind::$kind, $fortran) => Handle::$name,)*)*
                    _ if Handle(value).is_predefined() => Handle::INVALID,
                    _ => Handle(value),
                }
            }

            pub(super) fn in_open_mpi_fortran(self) -> i32 {
                match self.0 {
                    $($($standard => $fortran,)*)*
                    0 => -1,
                    other => other as i32,
                }
            }
        }
    };
}

macro_rules! enumeration {
    ($name:ident: $($variant:ident = $values:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($variant),* }

        impl $name {
            pub fn decode(face: Face, word: Word) -> Option<$name> {
                [$($name::$variant),*].into_iter().find(|variant| variant.word(face, Kind::Int) == word)
            }
        }

        impl Store for $name {
            fn word(self, face: Face, _: Kind) -> Word {
                match self { $($name::$variant => Constant($values)),* }.of(face)
            }
        }

        impl FromArg<'_> for $name {
            fn from_arg(arg: Arg<'_>) -> Result<$name> {
                let unknown = || arg.reject(ErrorClass::Arg, "is none of the constants that it can be");
                $name::decode(arg.face(), arg.word()).ok_or_else(unknown)
            }
        }
    };
}

macro_rules! classes {
    ($($class:ident = ($values:expr, $c_name:literal),)*) => {
        pub const CLASSES: &[ErrorClass] = &[$(ErrorClass::$class),*];

        pub fn class_value(class: ErrorClass) -> Constant {
            match class { $(ErrorClass::$class => Constant($values)),* }
        }

        pub fn class_name(class: ErrorClass) -> &'static str {
            match class { $(ErrorClass::$class => $c_name),* }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/constants.rs"));
