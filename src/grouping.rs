//! An index from a key to the positions that have it, such as the rows in each leaf.

use crate::Result;
use crate::error::ensure;
use crate::memory::zeroed;

/// For each key, the positions that have it, in rising order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Grouping {
    starts: Vec<u32>,
    positions: Vec<u32>,
}

impl Grouping {
    /// Groups the positions in `keys` by a counting sort. Every key must be below `n_keys`.
    pub fn new(n_keys: usize, keys: impl ExactSizeIterator<Item = u32> + Clone) -> Result<Self> {
        ensure!(keys.len() <= u32::MAX as usize, "{} items are too many to index", keys.len());
        // The count of key `k` goes to `starts[k + 2]`, so after the running sum `starts[k + 1]` is
        // where that key starts. Filling advances it to the key's end, which is where key `k + 1`
        // starts. That spares a second array of cursors.
        let (mut starts, mut positions) = (zeroed::<u32>(n_keys + 2)?, zeroed::<u32>(keys.len())?);
        keys.clone().for_each(|key| starts[key as usize + 2] += 1);
        (1..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        for (key, position) in keys.zip(0..) {
            let next = &mut starts[key as usize + 1];
            positions[*next as usize] = position;
            *next += 1;
        }
        Ok(Self { starts, positions })
    }

    pub fn n_keys(&self) -> usize {
        self.starts.len() - 2
    }

    /// The positions that have `key`.
    #[inline]
    pub fn of(&self, key: u32) -> &[u32] {
        &self.positions[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}
