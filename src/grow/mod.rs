//! Growing trees.
//!
//! `table` prepares the features once, as `codes` if they are dense and as `sparse_columns` if not.
//! Then for each node of each tree, `node` labels the rows, `search` finds the best cut, and
//! `partition` moves the rows to the children. `tree` drives those three, and records the result in
//! a `builder`. `shallow` spares the ranking of columns that no node will draw.
//!
//! Two jobs read X itself, through a `descent`: `honest` refills the leaves of a grown tree, and
//! `isolation` grows trees that score no cuts.

mod builder;
mod codes;
mod descent;
mod draw;
mod forest;
mod honest;
mod isolation;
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

pub use codes::ColumnRanks;
pub use draw::draw_order;
pub(crate) use forest::{Training, check_table, grow_trees};
pub use isolation::usual_path_length;
pub(crate) use isolation::{drawn_columns, isolation_tree};
pub use params::{Params, Splitter};
pub(crate) use shallow::{drawable_features, kept_to_first_draws};
pub(crate) use table::{ComputedColumn, SearchTable, TableSpec};
