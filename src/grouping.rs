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
    /// Sorts the positions in `keys`, which must be below `n_keys`, by counting.
    pub fn new(n_keys: usize, keys: impl ExactSizeIterator<Item = u32> + Clone) -> Result<Self> {
        ensure!(keys.len() <= u32::MAX as usize, "{} items are too many to index", keys.len());
        // A key's count goes two places past the key, and the running sum turns the place before
        // that into the key's start. Filling moves it on to the key's end, the next key's start.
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

    #[inline]
    pub fn of(&self, key: u32) -> &[u32] {
        &self.positions[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}
