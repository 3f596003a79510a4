//! Exact random forests at histogram speed.
//!
//! Data flows from a borrowed [`Matrix`] through an [`encoding`] and [`grow`] into a [`model`],
//! which predicts; [`prepare`] joins these steps.
//! A [`Job`] gives each call its threads and a way to stop it.

pub mod bag;
#[cfg(feature = "python")]
mod bindings;
mod copies;
pub mod encoding;
mod error;
pub mod explain;
mod fingerprint;
pub mod grow;
mod hash;
mod job;
pub mod matrix;
mod memory;
pub mod model;
mod pool;
pub mod predict;
pub mod prepare;
mod simd;

pub use copies::find_copies;
pub use error::{Error, Result};
pub use fingerprint::fingerprint;
pub use job::Job;
pub use matrix::Matrix;
pub use simd::SimdLevel;
