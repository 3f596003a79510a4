//! A [`PyForest`]'s nodes as other libraries hold them: scikit-learn's arrays, and those of ONNX.

use std::sync::Arc;

use numpy::{Element, IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Contiguous, Vector, shaped};
use super::forest::PyForest;
use super::run::Call;
use crate::kinds::{Kind, Recipe};
use crate::memory::zeroed;
use crate::model::{Forest, NodeArrays, Tree};

/// A call that passes over so many nodes a few times, on one thread.
fn over(n_nodes: usize) -> Call<'static> {
    Call::new(n_nodes.saturating_mul(100), Some(1))
}

impl PyForest {
    fn over_tree(&self, index: usize) -> Call<'static> {
        over(self.model.trees().get(index).map_or(0, |tree| tree.n_nodes()))
    }
}

#[pymethods]
impl PyForest {
    /// One tree as arrays, by the names of scikit-learn's node fields, and "value".
    ///
    /// Under hard voting, the values are the leaves' votes.
    fn nodes<'py>(&self, py: Python<'py>, tree: usize) -> PyResult<Bound<'py, PyDict>> {
        let arrays = self.over_tree(tree).run(py, |_| self.model.node_arrays(tree))?;
        to_dict(py, arrays, NodeArrays::value_shape(self.model.leaf_layout()))
    }

    /// The forest of one tree, from arrays such as `nodes` returns.
    #[staticmethod]
    #[pyo3(signature = (nodes, *, n_features, criterion="squared_error", n_classes=None))]
    fn from_nodes(
        nodes: &Bound<PyAny>,
        n_features: usize,
        criterion: &str,
        n_classes: Option<Vec<usize>>,
    ) -> PyResult<Self> {
        let (arrays, outputs) = from_dict(nodes)?;
        let outputs = n_classes.as_ref().map_or(outputs, Vec::len);
        let recipe = Recipe::new(Kind::choose(None, criterion)?, criterion, outputs, n_classes)?;
        over(arrays.left_child.len()).run(nodes.py(), |_| {
            let trees = vec![Arc::new(Tree::from_arrays(&arrays, n_features, recipe.leaves())?)];
            Forest::new(n_features, recipe, trees).map(Self::from)
        })
    }

    /// Whether each node is a leaf, by id, one tree after another.
    fn leaf_mask<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, bool>> {
        let mask = over(self.model.n_nodes()).run(py, |job| {
            let (mut mask, mut start) = (zeroed(self.model.n_nodes())?, 0);
            for tree in self.model.trees() {
                job.check()?;
                for (node, &id) in tree.plain_nodes().iter().zip(tree.ids()) {
                    mask[start + id as usize] = node.is_leaf();
                }
                start += tree.n_nodes();
            }
            Ok(mask)
        })?;
        Ok(mask.into_pyarray(py))
    }

    /// The steps of weakest-link pruning of one tree, from all of it down to its root.
    ///
    /// The first array holds the least `ccp_alpha` that gives each step, the second the weighted
    /// impurity of the leaves that are left.
    fn pruning_path<'py>(
        &self,
        py: Python<'py>,
        tree: usize,
    ) -> PyResult<(Vector<'py, f64>, Vector<'py, f64>)> {
        let path = self.over_tree(tree).run(py, |_| self.model.pruning_path(tree))?;
        Ok((path.alphas.into_pyarray(py), path.impurities.into_pyarray(py)))
    }
}

/// Calls `$action!` on each field that has one entry per node.
macro_rules! for_node_fields {
    ($action:ident) => {
        $action!(left_child);
        $action!(right_child);
        $action!(feature);
        $action!(threshold);
        $action!(impurity);
        $action!(n_node_samples);
        $action!(weighted_n_node_samples);
        $action!(missing_go_to_left);
    };
}

fn to_dict(
    py: Python<'_>,
    arrays: NodeArrays,
    [outputs, most]: [usize; 2],
) -> PyResult<Bound<'_, PyDict>> {
    let dict = PyDict::new(py);
    let shape = [arrays.left_child.len(), outputs, most];
    macro_rules! put {
        ($field:ident) => {
            dict.set_item(stringify!($field), arrays.$field.into_pyarray(py))?
        };
    }
    for_node_fields!(put);
    dict.set_item("value", shaped(py, arrays.value, &shape))?;
    Ok(dict)
}

/// The arrays, and the number of outputs that their values have.
fn from_dict(dict: &Bound<PyAny>) -> PyResult<(NodeArrays, usize)> {
    fn field<T: Element + Clone>(dict: &Bound<PyAny>, name: &str) -> PyResult<Vec<T>> {
        Ok(Contiguous::new(&dict.get_item(name)?)?.values().to_vec())
    }
    let value = Contiguous::new(&dict.get_item("value")?)?;
    let mut arrays = NodeArrays { value: value.values().to_vec(), ..NodeArrays::default() };
    macro_rules! take {
        ($field:ident) => {
            arrays.$field = field(dict, stringify!($field))?
        };
    }
    for_node_fields!(take);
    Ok((arrays, value.shape().get(1).copied().unwrap_or(1)))
}

/// The array attributes of an ONNX `TreeEnsemble` that adds up the trees of `forest`.
///
/// None if it would have more than `most_splits` splits.
#[pyfunction]
pub(super) fn tree_ensemble<'py>(
    py: Python<'py>,
    forest: &PyForest,
    most_splits: usize,
    n_jobs: Option<isize>,
) -> PyResult<Option<Bound<'py, PyDict>>> {
    let call = Call::new(forest.model.n_nodes().saturating_mul(50), n_jobs);
    let Some(trees) = call.run(py, |job| forest.model.additive_trees(job, most_splits))? else {
        return Ok(None);
    };
    let (dict, splits, leaves) = (PyDict::new(py), &trees.splits, &trees.leaves);
    macro_rules! put {
        ($name:expr, $items:expr, $field:expr) => {
            dict.set_item($name, PyArray1::from_iter(py, $items.iter().map($field)))?
        };
    }
    put!("tree_roots", trees.roots, |&root| root);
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
