//! Fitted trees and forests. A tree knows how its leaves are stored, and a forest what they mean.

mod arrays;
mod bytes;
pub(crate) mod crown;
mod cut;
mod derive;
mod deviance;
mod draft;
mod file;
mod forest;
mod join;
pub(crate) mod leaf_targets;
pub(crate) mod nodes;
mod origin;
mod prune;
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
