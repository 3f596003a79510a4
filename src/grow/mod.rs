//! Growing trees.
//!
//! `codes` packs the features once per forest, or `columns` if they are sparse. For each tree,
//! `node` sums a node's rows, `search` finds its best cut, `partition` moves the rows, and
//! `tree` drives the three.

mod cache;
mod check;
mod codes;
mod columns;
mod draw;
mod forest;
mod monotonic;
mod node;
mod params;
mod partition;
mod scale;
mod search;
mod sketch;
mod sort;
#[cfg(test)]
mod tests;
mod tree;

pub use cache::RankCache;
pub(crate) use check::check;
pub use draw::draw_order;
pub use forest::grow_trees;
pub(crate) use forest::grow_trees_hiding;
pub use params::{Params, Splitter, Targets, Training, Weights};
