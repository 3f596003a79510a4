//! A [`Forest`]'s nodes as other libraries hold them: scikit-learn's arrays, and those of ONNX.

use std::sync::Arc;

use numpy::{Element, IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Contiguous, Vector, shaped};
use super::forest::Forest;
use super::names::Named;
use super::run::Call;
use crate::memory::zeroed;
use crate::model::{self, Criterion, NodeArrays, Task, Tree};
use crate::predict::Voting;

/// A call that passes over so many nodes a few times, on one thread.
fn over(n_nodes: usize) -> Call<'static> {
    Call::new(n_nodes.saturating_mul(100), Some(1))
}

impl Forest {
    fn over_tree(&self, index: usize) -> Call<'static> {
        over(self.model.trees().get(index).map_or(0, |tree| tree.n_nodes()))
    }
}

#[pymethods]
impl Forest {
    /// One tree as arrays, by the names of scikit-learn's node fields, and "value".
    ///
    /// Under hard voting, the values are the leaves' votes.
    fn nodes<'py>(&self, py: Python<'py>, tree: usize) -> PyResult<Bound<'py, PyDict>> {
        let arrays = self.over_tree(tree).run(py, |_| {
            let mut arrays = self.model.node_arrays(tree)?;
            if self.voting == Voting::Hard {
                harden(&mut arrays, self.model.task());
            }
            Ok(arrays)
        })?;
        to_dict(py, arrays, self.model.task())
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
        let task = match n_classes {
            Some(classes) => Task::Classification { classes },
            None => Task::Regression { outputs },
        };
        over(arrays.left_child.len()).run(nodes.py(), |_| {
            let trees = vec![Arc::new(Tree::from_arrays(&arrays, n_features, &task)?)];
            let model = model::Forest::new(n_features, task, Criterion::parse(criterion)?, trees)?;
            Self::new(model, Voting::Soft)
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

fn widest(task: &Task) -> usize {
    task.classes().iter().copied().max().unwrap_or(1)
}

fn to_dict<'py>(py: Python<'py>, arrays: NodeArrays, task: &Task) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    let shape = [arrays.left_child.len(), task.outputs(), widest(task)];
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

/// Replaces each leaf's class shares by its vote, and each split's by its leaves' votes.
fn harden(arrays: &mut NodeArrays, task: &Task) {
    let (widest, width) = (widest(task), task.outputs() * widest(task));
    // Children have greater ids than their parents.
    for node in (0..arrays.left_child.len()).rev() {
        let (value, later) = arrays.value[node * width..].split_at_mut(width);
        let Ok(left) = usize::try_from(arrays.left_child[node]) else {
            for shares in value.chunks_mut(widest) {
                let best = (0..widest).fold(0, |a, b| if shares[b] > shares[a] { b } else { a });
                shares.fill(0.0);
                shares[best] = 1.0;
            }
            continue;
        };
        let children = [left, arrays.right_child[node] as usize];
        let [left, right] = children.map(|child| &later[(child - node - 1) * width..][..width]);
        let [a, b] = children.map(|child| arrays.weighted_n_node_samples[child]);
        for (index, share) in value.iter_mut().enumerate() {
            *share = (a * left[index] + b * right[index]) / (a + b);
        }
    }
}

/// The array attributes of an ONNX `TreeEnsemble` that adds up the trees of `forest`.
///
/// None if it would have more than `most_splits` splits.
#[pyfunction]
pub(super) fn tree_ensemble<'py>(
    py: Python<'py>,
    forest: &Forest,
    most_splits: usize,
    n_jobs: Option<isize>,
) -> PyResult<Option<Bound<'py, PyDict>>> {
    let call = Call::new(forest.model.n_nodes().saturating_mul(50), n_jobs);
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
