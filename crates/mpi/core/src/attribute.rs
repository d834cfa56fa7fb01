//! Attribute caching: the values that libraries hang on communicators, datatypes and windows.
//!
//! The copy and delete callbacks may call MPI, even on the same object, so the lock is never held
//! while one runs. A value whose delete callback fails stays.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::Result;

/// The attributes of one object, in the order in which they were set.
#[derive(Debug)]
pub struct Attributes<K, V>(Mutex<Entries<K, V>>);

#[derive(Debug)]
struct Entries<K, V> {
    /// Each value, with its place in `order`.
    values: FxHashMap<K, (u64, V)>,
    order: BTreeMap<u64, K>,
}

impl<K: Clone + Eq + Hash, V> Entries<K, V> {
    fn insert(&mut self, key: K, value: V) {
        self.remove(&key);
        let place = self.order.last_key_value().map_or(0, |(last, _)| last + 1);
        self.order.insert(place, key.clone());
        self.values.insert(key, (place, value));
    }

    fn remove(&mut self, key: &K) {
        if let Some((place, _)) = self.values.remove(key) {
            self.order.remove(&place);
        }
    }
}

impl<K, V> Default for Attributes<K, V> {
    fn default() -> Self {
        Attributes(Mutex::new(Entries { values: FxHashMap::default(), order: BTreeMap::new() }))
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Attributes<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        self.entries().values.get(key).map(|(_, value)| value.clone())
    }

    /// Deletes the old value, if there is one, and stores the new.
    pub fn set(&self, key: K, value: V, on_delete: impl Fn(&K, &V) -> Result<()>) -> Result<()> {
        self.delete(&key, on_delete)?;
        self.entries().insert(key, value);
        Ok(())
    }

    pub fn delete(&self, key: &K, on_delete: impl Fn(&K, &V) -> Result<()>) -> Result<()> {
        if let Some(value) = self.get(key) {
            on_delete(key, &value)?;
            self.entries().remove(key);
        }
        Ok(())
    }

    /// Deletes all, the newest first, with any that the callbacks add meanwhile.
    pub fn clear(&self, on_delete: impl Fn(&K, &V) -> Result<()>) -> Result<()> {
        let newest = || self.entries().order.values().next_back().cloned();
        while let Some(key) = newest() {
            self.delete(&key, &on_delete)?;
        }
        Ok(())
    }

    /// Gives a duplicate of the object whatever `on_copy` makes of each attribute.
    pub fn copy_to(&self, to: &Self, on_copy: impl Fn(&K, &V) -> Result<Option<V>>) -> Result<()> {
        let entries: Vec<_> = {
            let Entries { values, order } = &*self.entries();
            order.values().map(|key| (key.clone(), values[key].1.clone())).collect()
        };
        for (key, value) in entries {
            if let Some(copy) = on_copy(&key, &value)? {
                to.entries().insert(key, copy);
            }
        }
        Ok(())
    }

    fn entries(&self) -> MutexGuard<'_, Entries<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::error;

    fn filled() -> Attributes<char, u32> {
        let attributes = Attributes::default();
        for (key, value) in [('a', 1), ('b', 2), ('c', 3), ('a', 4)] {
            attributes.set(key, value, |_, _| Ok(())).unwrap();
        }
        attributes
    }

    #[test]
    fn the_newest_goes_first_and_callbacks_may_reenter() {
        let (attributes, deleted) = (filled(), RefCell::new(Vec::new()));
        let on_delete = |&key: &char, &value: &u32| {
            deleted.borrow_mut().push(value);
            if key == 'c' { attributes.set('d', 5, |_, _| Ok(())) } else { Ok(()) }
        };
        attributes.clear(on_delete).unwrap();
        assert_eq!(*deleted.borrow(), [4, 3, 5, 2]);
    }

    #[test]
    fn a_refused_deletion_keeps_the_value() {
        let attributes = filled();
        assert!(attributes.set('b', 9, |_, _| Err(error!(Other, "refused"))).is_err());
        assert_eq!(attributes.get(&'b'), Some(2));
    }
}
