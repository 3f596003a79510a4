//! Keeps a forest's trees ready for a caller who explains one row after another.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::lone::LoneTree;
use super::plan::TilePlan;

/// The most memory that prepared trees may take. A larger forest keeps only some of its trees.
const MOST_BYTES: usize = 256 << 20;

/// A tree with all that is the same for every row worked out.
pub(super) enum PreparedTree {
    Lone(LoneTree),
    Tiled(TilePlan),
}

/// A cache of prepared trees for the calls of [`shap`](crate::model::Forest::shap) on one forest.
/// It never changes a result.
#[derive(Default)]
pub struct ShapMemo {
    asked: AtomicBool,
    trees: OnceLock<Vec<OnceLock<PreparedTree>>>,
    bytes: AtomicUsize,
}

impl ShapMemo {
    /// Notes a call. Nothing is kept of the first, which may be the only one.
    pub(super) fn ask(&self, n_trees: usize) -> &Self {
        // Not `get_or_init`, which would hang in a child forked while another thread is inside.
        if self.asked.swap(true, Relaxed) && self.trees.get().is_none() {
            drop(self.trees.set((0..n_trees).map(|_| OnceLock::new()).collect()));
        }
        self
    }

    pub(super) fn get(&self, tree: usize) -> Option<&PreparedTree> {
        self.trees.get()?.get(tree)?.get()
    }

    /// Keeps `prepared` if there is room.
    pub(super) fn offer(&self, tree: usize, prepared: PreparedTree) {
        let bytes = match &prepared {
            PreparedTree::Lone(lone) => lone.bytes(),
            PreparedTree::Tiled(plan) => plan.bytes(),
        };
        let fit = |held: usize| Some(held + bytes).filter(|&total| total <= MOST_BYTES);
        if let Some(place) = self.trees.get().and_then(|trees| trees.get(tree))
            && self.bytes.fetch_update(Relaxed, Relaxed, fit).is_ok()
            && place.set(prepared).is_err()
        {
            self.bytes.fetch_sub(bytes, Relaxed);
        }
    }
}
