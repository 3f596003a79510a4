//! What a forest's predictions rest on: SHAP values, out-of-bag importances and proximities.
//!
//! These functions take encoded tables, but report their results for the *sources*: the caller's
//! features before any [encoding](crate::encoding).

mod importance;
mod proximity;
mod shap;

pub use importance::{ImportanceMethod, Importances, LeafChange, OobTable, Shuffles};
pub use proximity::Proximity;
pub use shap::{Shap, ShapMemo};
