//! The fitted model as a Python class. It never changes, so any number of threads can use it.
//!
//! This file has its attributes, and the methods that select and join trees. Its other methods are
//! in the files of their subjects, such as `fit` and `predict`.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::Vector;
use super::names::NamedChoice;
use super::run::Call;
use crate::Result;
use crate::explain::ShapMemo;
use crate::model::{Forest, Tree, Voting};

/// Fitted trees that predict together. Make one with `fit`, `load` or `from_bytes`.
///
/// X is a two-dimensional NumPy array or a CSR or CSC matrix, of any real type and layout, in which
/// NaN is a missing value. It may also be a `Dataset`, or a tuple of arrays that stand side by
/// side, where a column may be a pair of its values and a mask of the missing ones.
///
/// `n_jobs` is as in `thread_count`, and never changes a result.
///
/// Examples
/// --------
/// >>> import numpy as np
/// >>> from quickwood.core import Forest
/// >>> X = np.arange(20.0).reshape(-1, 1)
/// >>> forest = Forest.fit(X, X[:, 0] >= 10, criterion="gini")
/// >>> forest.predict(np.array([[0.0], [19.0]])).tolist()
/// [[1.0, 0.0], [0.0, 1.0]]
#[pyclass(frozen, name = "Forest", module = "quickwood.core")]
pub(super) struct PyForest {
    pub model: Forest,
    pub shap_memo: ShapMemo,
}

impl From<Forest> for PyForest {
    fn from(model: Forest) -> Self {
        Self { model, shap_memo: ShapMemo::default() }
    }
}

impl PyForest {
    /// A call that visits every node once.
    pub fn over_nodes(&self) -> Call<'static> {
        Call::new(self.model.n_nodes().saturating_mul(20), None)
    }

    fn per_tree<'py>(&self, py: Python<'py>, measure: fn(&Tree) -> usize) -> Vector<'py, i64> {
        PyArray1::from_iter(py, self.model.trees().iter().map(|tree| measure(tree) as i64))
    }
}

#[pymethods]
impl PyForest {
    /// Each feature's share of the fall in impurity, averaged over the trees that split.
    #[pyo3(signature = (n_jobs=None))]
    fn importances<'py>(
        &self,
        py: Python<'py>,
        n_jobs: Option<isize>,
    ) -> PyResult<Vector<'py, f64>> {
        let call = Call { n_jobs, ..self.over_nodes() };
        Ok(call.run(py, |job| self.model.feature_importances(job))?.into_pyarray(py))
    }

    /// The forest of the trees at these positions. Forests share trees, so none is copied.
    fn select(&self, trees: Vec<usize>) -> Result<Self> {
        self.model.select(trees).map(Self::from)
    }

    /// The forest of all the trees of `forests`, which votes as the first does unless told.
    #[staticmethod]
    #[pyo3(signature = (forests, voting=None))]
    fn concatenate(forests: Vec<Bound<Self>>, voting: Option<&str>) -> Result<Self> {
        let model = Forest::concat(forests.iter().map(|forest| &forest.get().model))?;
        let voting = voting.map_or(Ok(model.voting()), Voting::parse)?;
        model.with_voting(voting).map(Self::from)
    }

    fn __repr__(&self) -> String {
        let (trees, features, criterion) = (self.n_trees(), self.n_features(), self.criterion());
        format!("<Forest of {trees} {criterion} trees on {features} features>")
    }

    /// The number of trees.
    #[getter]
    fn n_trees(&self) -> usize {
        self.model.trees().len()
    }

    /// The number of columns of X, not counting `companions`.
    #[getter]
    fn n_features(&self) -> usize {
        self.model.n_sources()
    }

    /// The number of columns of y.
    #[getter]
    fn n_outputs(&self) -> usize {
        self.model.leaf_layout().outputs()
    }

    /// The number of classes of each output; None in regression.
    #[getter]
    fn n_classes(&self) -> Option<Vec<usize>> {
        Some(self.model.leaf_layout().classes().to_vec()).filter(|classes| !classes.is_empty())
    }

    /// The impurity that the trees reduce.
    #[getter]
    fn criterion(&self) -> &'static str {
        self.model.recipe().criterion()
    }

    /// "soft" if the trees' probabilities are averaged, "hard" if each tree casts one vote.
    #[getter]
    fn voting(&self) -> &'static str {
        self.model.voting().name()
    }

    /// The number of splits and leaves in each tree.
    #[getter]
    fn node_counts<'py>(&self, py: Python<'py>) -> Vector<'py, i64> {
        self.per_tree(py, Tree::n_nodes)
    }

    /// The depth of each tree.
    #[getter]
    fn depths<'py>(&self, py: Python<'py>) -> Vector<'py, i64> {
        self.per_tree(py, Tree::depth)
    }
}
