//! Keeps a forest's trees ready for a caller who explains one row after another.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::lone::Lone;
use crate::model::Forest;

/// A larger forest keeps only its first trees.
const MOST_BYTES: usize = 256 << 20;

/// Serves all calls of [`Forest::shap`] on one forest with one voting. It never changes a result.
#[derive(Default)]
pub struct ShapMemo {
    asked: AtomicBool,
    trees: OnceLock<Vec<OnceLock<Lone>>>,
}

impl ShapMemo {
    /// A place for each tree that is to be kept. The first call has none: it may be the only one.
    pub(super) fn places(&self, forest: &Forest) -> &[OnceLock<Lone>] {
        if self.asked.swap(true, Relaxed) && self.trees.get().is_none() {
            let mut splits = 0;
            let fitting = forest.trees().iter().take_while(|tree| {
                splits += tree.n_leaves();
                splits <= MOST_BYTES / Lone::SPLIT_BYTES
            });
            // Not `get_or_init`, which would hang in a child forked while another thread is inside.
            drop(self.trees.set(fitting.map(|_| OnceLock::new()).collect()));
        }
        self.trees.get().map_or(&[], Vec::as_slice)
    }
}
