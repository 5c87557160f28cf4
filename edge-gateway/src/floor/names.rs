use std::hash::Hash;
use std::num::NonZeroU32;

use indexmap::IndexSet;

/// Stands for a name in four bytes. Millions of parcels share a few hubs, services and postcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameId(NonZeroU32);

pub struct Names<T>(IndexSet<T, foldhash::fast::RandomState>);

impl<T> Default for Names<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Clone + Eq + Hash> Names<T> {
    pub fn id(&mut self, name: &T) -> NameId {
        let index = self
            .0
            .get_index_of(name)
            .unwrap_or_else(|| self.0.insert_full(name.clone()).0);
        NameId(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn name(&self, id: NameId) -> T {
        self.0[id.0.get() as usize - 1].clone()
    }
}
