//! Growing trees.

mod params;

pub use params::{Params, Splitter, Targets, Training, Weights};

use crate::model::Draft;
use crate::{Job, Result};

/// Grows one tree per seed and returns what `finish` makes of each, in order.
///
/// A tree depends on its seed, `training` and `params` alone. `finish` runs on the thread
/// that grew the tree, and the job's progress then advances by one.
pub fn grow_trees<T: Send>(
    _job: &Job,
    _training: &Training,
    _params: &Params,
    _seeds: &[u32],
    _finish: impl Fn(Draft) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    Err(crate::Error::Invalid("growth is not written yet".into()))
}

/// The order in which a node draws from `n_features` features, so that its split can be audited.
///
/// `path` leads from the root of the tree with this seed to the node; `true` is right.
pub fn draw_order(_seed: u32, _path: &[bool], _n_features: usize) -> Vec<u32> {
    Vec::new()
}
