//! What the package needs to put a model into a file or an ONNX graph.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::forest::Forest;
use super::run::{Call, file_call};
use crate::Result;
use crate::model::{seal, unseal, write_atomically};

/// Writes the model file `data` to `path` with more `sections`, as `Forest.save` writes.
#[pyfunction]
pub(super) fn save_with_sections(
    py: Python<'_>,
    path: PathBuf,
    data: &[u8],
    sections: Vec<(String, Bound<PyBytes>)>,
) -> PyResult<()> {
    let mut all = unseal(data)?;
    all.extend(sections.iter().map(|(name, body)| (name.as_str(), body.as_bytes())));
    let bytes = py.detach(|| seal(&all))?;
    file_call(py, &path, || write_atomically(&path, &bytes))
}

/// The sections of the model file `data` that have these `names`; None for each that it lacks.
#[pyfunction]
pub(super) fn read_sections<'py>(
    py: Python<'py>,
    data: &[u8],
    names: Vec<String>,
) -> Result<Vec<Option<Bound<'py, PyBytes>>>> {
    let all = unseal(data)?;
    let section = |name: &String| all.get(name.as_str()).map(|body| PyBytes::new(py, body));
    Ok(names.iter().map(section).collect())
}

/// The array attributes of an ONNX `TreeEnsemble` that adds up the trees of `forest`.
///
/// None if it would have more than `most_splits` splits.
#[pyfunction]
pub(super) fn tree_ensemble<'py>(
    py: Python<'py>,
    forest: &Forest,
    most_splits: usize,
) -> PyResult<Option<Bound<'py, PyDict>>> {
    let call = Call::new(forest.model.n_nodes().saturating_mul(50), None);
    let Some(terms) = call.run(py, |job| forest.model.terms(job, forest.voting, most_splits))?
    else {
        return Ok(None);
    };
    let (dict, splits, leaves) = (PyDict::new(py), &terms.splits, &terms.leaves);
    macro_rules! put {
        ($name:expr, $items:expr, $field:expr) => {
            dict.set_item($name, PyArray1::from_iter(py, $items.iter().map($field)))?
        };
    }
    put!("tree_roots", terms.roots, |&root| root);
    put!("nodes_featureids", splits, |split| split.column);
    put!("nodes_splits", splits, |split| f64::from(split.threshold));
    put!("nodes_missing_value_tracks_true", splits, |split| u8::from(split.missing_left));
    for (side, name) in ["true", "false"].into_iter().enumerate() {
        put!(format!("nodes_{name}nodeids"), splits, |split| split.branches[side].index);
        put!(format!("nodes_{name}leafs"), splits, |split| u8::from(split.branches[side].is_leaf));
    }
    put!("leaf_targetids", leaves, |leaf| leaf.0);
    put!("leaf_weights", leaves, |leaf| leaf.1);
    Ok(Some(dict))
}
