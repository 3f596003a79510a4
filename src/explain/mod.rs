//! What a forest's predictions rest on: SHAP values, out-of-bag importances and proximities.
//!
//! Tables come in encoded, and results are reported for the source columns.

mod importance;
mod proximity;
mod shap;

pub use importance::{Importances, Method, Move, OobTable, Shuffles};
pub use proximity::Proximity;
pub use shap::{Shap, ShapMemo};
