//! Fitted trees and forests. A tree knows how its leaves are stored, and a forest what they mean.
//!
//! A tree has two forms. A [`Draft`] is plain arrays, which are easy to build and to change. A
//! [`Tree`] is validated, immutable and packed for prediction. These words recur:
//!
//! - A node's *summary* describes its training rows: their number, weight and impurity, and what
//!   they predict. Every leaf has one. Those of splits are usually not stored, but *derived* from
//!   their children's when they are needed.
//! - A *cover* is a summary without the prediction. Predicting never reads it, so a tree keeps it
//!   compressed.
//! - A *payload* is the number that a packed leaf holds. It locates the leaf's prediction in the
//!   tree's table of leaves.
//! - The *crown* is the top of a tree, whose splits prediction tests all at once.

mod arrays;
mod bytes;
pub(crate) mod crown;
pub(crate) mod curves;
mod cut;
mod derive;
mod deviance;
mod draft;
mod file;
mod forest;
mod invent;
mod join;
pub(crate) mod leaf_targets;
pub(crate) mod nodes;
mod origin;
mod prune;
mod survey;
pub(crate) mod table;
mod tree;
mod voting;

pub use arrays::NodeArrays;
pub(crate) use arrays::round_down;
pub use cut::SizeLimits;
pub(crate) use deviance::deviance;
pub use draft::{Draft, DraftNode, NODE_LIMIT, Numbering, Summaries, Values};
pub use file::{FORMAT_VERSION, Sections, seal, unseal, write_atomically};
pub use forest::Forest;
pub use prune::PruningPath;
pub use tree::Tree;
pub use voting::Voting;
pub(crate) use voting::votes;
