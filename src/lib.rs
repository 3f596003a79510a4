//! Exact random forests at histogram speed.
//!
//! [`fit()`] is the place to start. It takes a [`Dataset`] and a recipe from [`kinds`], and learns
//! an [`encoding`] of the columns. A [`sample::Sampler`] draws each tree's rows, its *bag*, and
//! [`grow`] makes a tree from them. The result is a [`model`]. A [`Job`] gives each call its
//! threads and a way to stop it.
//!
//! docs/architecture.md has a map of the modules and a glossary.

#[cfg(feature = "python")]
mod bindings;
mod concordance;
pub mod curves;
mod dataset;
pub mod distinct;
pub mod encoding;
mod error;
pub mod explain;
mod fit;
mod grouping;
pub mod grow;
mod hash;
mod isolate;
mod job;
pub mod kinds;
pub mod matrix;
mod memory;
pub mod model;
mod pool;
pub mod predict;
mod prepare;
pub mod sample;
mod simd;
pub mod strategy;
mod targets;
pub mod timeline;

pub use dataset::{Dataset, Findings, RankCache};
pub use error::{Error, Result, TableFault};
pub use fit::{FitPlan, fit};
pub use isolate::isolate;
pub use job::Job;
pub use matrix::Matrix;
pub use prepare::Categories;
pub use simd::SimdLevel;
pub use targets::Targets;
