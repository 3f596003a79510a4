//! A tree as a dictionary of scikit-learn's node arrays, in both directions.

use numpy::{Element, IntoPyArray};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Contiguous, shaped};
use crate::model::{NodeArrays, Task};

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

pub(super) fn to_dict<'py>(
    py: Python<'py>,
    arrays: NodeArrays,
    task: &Task,
) -> PyResult<Bound<'py, PyDict>> {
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
pub(super) fn from_dict(dict: &Bound<PyAny>) -> PyResult<(NodeArrays, usize)> {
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
pub(super) fn harden(arrays: &mut NodeArrays, task: &Task) {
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
