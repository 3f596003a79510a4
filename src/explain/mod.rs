//! What a forest's predictions rest on: SHAP values, partial dependence, out-of-bag importances
//! and proximities.
//!
//! These functions take encoded tables, but report their results for the *sources*: the caller's
//! features before any [encoding](crate::encoding).

mod dependence;
mod importance;
mod leaves;
mod proximity;
mod shap;

pub use dependence::PointGrid;
pub use importance::{ImportanceMethod, Importances, LeafChange, OobTable, Shuffles};
pub use proximity::Proximity;
pub use shap::{Shap, ShapMemo};
