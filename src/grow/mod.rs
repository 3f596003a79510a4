//! Growing trees.
//!
//! `table` prepares the features once, as `codes` if they are dense and as `sparse_columns` if not.
//! Then for each node of each tree, `node` labels the rows, `search` finds the best cut, and
//! `partition` moves the rows to the children. `tree` drives those three, and records the result in
//! a `builder`. `shallow` spares the ranking of columns that no node will draw.

mod builder;
mod codes;
mod draw;
mod forest;
mod key_sort;
mod monotonic;
mod node;
mod params;
mod partition;
mod scale;
mod search;
mod shallow;
mod sort;
mod sparse_columns;
mod table;
#[cfg(test)]
mod tests;
mod tree;

pub use draw::draw_order;
pub(crate) use forest::{Training, check_table, grow_trees};
pub use params::{Params, Splitter};
pub(crate) use shallow::{drawable_features, kept_to_first_draws};
pub(crate) use table::{ComputedColumn, SearchTable, TableSpec};
