//! Failures.

pub(crate) fn has_struck() -> bool {
    false
}
