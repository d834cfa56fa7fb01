//! Info objects: keys with values, in the order in which they were first set.
//!
//! Both are kept as the bytes that the user gave, which need not be UTF-8.

use crate::{Result, error};

pub const MAX_KEY_LEN: usize = 255;
pub const MAX_VALUE_LEN: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info(Vec<(Vec<u8>, Vec<u8>)>);

impl Info {
    pub const fn new() -> Info {
        Info(Vec::new())
    }

    /// Adds a hint of the runtime's own.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl ToString) -> Info {
        self.put(key.as_bytes(), value.to_string().as_bytes());
        self
    }

    /// The value of a hint, if it is set and is text, without surrounding blanks.
    pub fn hint(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.find(key.as_bytes())?).ok().map(str::trim)
    }

    /// The value of a hint, if it is `true` or `false`.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.hint(key)?.to_ascii_lowercase().parse().ok()
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<&[u8]>> {
        check_key(key)?;
        Ok(self.find(key))
    }

    pub fn set(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        check_key(key)?;
        if value.len() > MAX_VALUE_LEN {
            let len = value.len();
            return Err(error!(InfoValue, "value has {len} bytes, more than {MAX_VALUE_LEN}"));
        }
        self.put(key, value);
        Ok(())
    }

    pub fn delete(&mut self, key: &[u8]) -> Result<()> {
        check_key(key)?;
        let absent = || error!(InfoNokey, "key = {:?} is not set", String::from_utf8_lossy(key));
        self.0.remove(self.position(key).ok_or_else(absent)?);
        Ok(())
    }

    /// Sets all that `other` has.
    pub fn update(&mut self, other: &Info) {
        other.entries().for_each(|(key, value)| self.put(key, value));
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(key, value)| (&key[..], &value[..]))
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.0.iter().position(|(own, _)| own == key)
    }

    fn find(&self, key: &[u8]) -> Option<&[u8]> {
        self.position(key).map(|at| &self.0[at].1[..])
    }

    fn put(&mut self, key: &[u8], value: &[u8]) {
        match self.position(key) {
            Some(at) => self.0[at].1 = value.to_vec(),
            None => self.0.push((key.to_vec(), value.to_vec())),
        }
    }
}

fn check_key(key: &[u8]) -> Result<()> {
    match key.len() {
        0 => Err(error!(InfoKey, "key is empty")),
        1..=MAX_KEY_LEN => Ok(()),
        len => Err(error!(InfoKey, "key has {len} bytes, more than {MAX_KEY_LEN}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorClass;

    #[test]
    fn a_key_keeps_its_place_when_set_again() {
        let mut info = Info::new().with("a", 1).with("b", 2).with("c", 3).with("a", " True ");
        info.delete(b"b").unwrap();
        assert!(info.entries().map(|(key, _)| key).eq([b"a", b"c"]));
        assert_eq!((info.flag("a"), info.flag("c")), (Some(true), None));
    }

    #[test]
    fn limits_have_their_classes() {
        let mut info = Info::new();
        let class = |result: Result<()>| result.unwrap_err().class();
        assert_eq!(class(info.set(b"", b"v")), ErrorClass::InfoKey);
        assert_eq!(class(info.set(&[b'k'; MAX_KEY_LEN + 1], b"v")), ErrorClass::InfoKey);
        assert_eq!(class(info.set(b"k", &[b'v'; MAX_VALUE_LEN + 1])), ErrorClass::InfoValue);
        assert_eq!(class(info.delete(b"k")), ErrorClass::InfoNokey);
    }
}
