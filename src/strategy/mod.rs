//! The choices that the engine leaves to a kind of forest.
//!
//! There are three: a [`Labeller`] says what rows are scored on, a [`Rule`] scores a cut, and a
//! [`LeafLayout`] says what a leaf stores. A file in [`kinds`](crate::kinds) picks one of each.
//!
//! The rest of the engine asks these types what to do, and never which kind it serves. Every match
//! on them lists all the variants, so a new variant does not compile until each place that it
//! concerns handles it.

mod labeller;
mod leaves;
mod rule;

pub(crate) use labeller::EFFECT_MOMENTS;
pub use labeller::{Labeller, Labels};
pub use leaves::LeafLayout;
pub(crate) use leaves::WIDTH_LIMIT;
pub use rule::Rule;
