//! The fitted model as a Python class. It never changes, so any number of threads can use it.
// Python spells the table of features `X`.
#![allow(non_snake_case)]

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyArrayDyn};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::arrays::{Contiguous, shaped};
use super::bootstrap::{self, Bootstrap};
use super::encoding::{self, Categorical};
use super::features::Features;
use super::fit::{Fit, Labels, RankCache, Sampling};
use super::names::Named;
use super::nodes;
use super::run::Call;
use super::validation::{self, Bags};
use crate::encoding::{Encoding, Rows};
use crate::error::ensure;
use crate::grow::{Params, Splitter};
use crate::memory::zeroed;
use crate::model::{self, Criterion, Sections, Task, Tree, write_atomically};
use crate::predict::Voting;
use crate::{Job, Matrix, Result};

/// The section of a model file that names its voting, unless that is soft.
const VOTING: &str = "voting";

type Array<'py, T> = Bound<'py, PyArrayDyn<T>>;
type Floats<'py> = Bound<'py, PyArray1<f64>>;
type Indices<'py> = Bound<'py, PyArray1<i64>>;

/// Fitted trees that predict together. Make one with `fit`, `load` or `from_bytes`.
///
/// X is a two-dimensional NumPy array or a CSR or CSC matrix, of any real type and layout, in
/// which NaN is a missing value. It may also be a tuple of arrays that stand side by side, where
/// a column may be a pair of its values and a mask of the missing ones. `n_jobs` is as in
/// `thread_count`, and never changes a result.
#[pyclass(frozen, module = "quickwood.core")]
pub(super) struct Forest {
    pub model: model::Forest,
    pub voting: Voting,
}

impl Forest {
    fn new(model: model::Forest, voting: Voting) -> Result<Self> {
        check_voting(voting, model.criterion())?;
        Ok(Self { model, voting })
    }

    /// Returns the array, with `width` columns or none, that `fill` writes for the rows of `x`.
    fn per_row<'py, T: numpy::Element + bytemuck::Zeroable>(
        &self,
        (x, rows): (&Bound<'py, PyAny>, Rows),
        n_jobs: Option<isize>,
        width: Option<usize>,
        fill: impl FnOnce(&Job, &Matrix, &mut [T]) -> Result<()> + Send,
    ) -> PyResult<Array<'py, T>> {
        let (py, features) = (x.py(), Features::new(x)?);
        let x = self.model.encode_as(features.matrix()?, rows)?;
        let shape = [x.n_rows(), width.unwrap_or(1)];
        let mut out = zeroed(shape[0].saturating_mul(shape[1]))?;
        Call::new(self.model.work(x.n_rows()), n_jobs).run(py, |job| fill(job, &x, &mut out))?;
        Ok(shaped(py, out, &shape[..1 + usize::from(width.is_some())]))
    }

    /// The columns of a prediction; a single number per row has none.
    fn prediction_width(&self) -> Option<usize> {
        let task = self.model.task();
        (*task != Task::Regression { outputs: 1 }).then(|| task.channels())
    }

    /// A call that visits every node once.
    fn over_nodes(&self) -> Call<'static> {
        Call::new(self.model.n_nodes().saturating_mul(20), None)
    }

    fn file_contents(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let voting = (self.voting != Voting::Soft).then(|| (VOTING, self.voting.name().as_bytes()));
        self.over_nodes().run(py, |job| self.model.to_bytes(job, &Sections::from_iter(voting)))
    }

    fn per_tree<'py>(&self, py: Python<'py>, measure: fn(&Tree) -> usize) -> Indices<'py> {
        PyArray1::from_iter(py, self.model.trees().iter().map(|tree| measure(tree) as i64))
    }
}

fn check_voting(voting: Voting, criterion: Criterion) -> Result<()> {
    ensure!(voting == Voting::Soft || criterion.classifies(), "only classifiers can vote");
    Ok(())
}

#[pymethods]
impl Forest {
    /// Grows a tree for each of `seeds`: by default, `tree_seeds(0, 100)`.
    ///
    /// `y` has a value, or a row of them, for each row of X. Under the criteria "gini" and
    /// "entropy" these are class codes from 0, and `n_classes` may give each output's number of
    /// classes. The other criteria are "squared_error", "poisson" and "absolute_error".
    ///
    /// `bootstrap` is True to draw as many rows as there are, in proportion to `sample_weight`;
    /// False to give every tree every row, with that weight; or a `Bootstrap`. `balance_draws`
    /// weights each tree's draws so that its classes weigh the same.
    ///
    /// `categorical` names the columns that hold codes of levels. `first_tree` is the place of
    /// the first of these trees in a forest that is grown in parts.
    ///
    /// The limits mean what they do in scikit-learn, with every share of rows or features given
    /// as a count. `progress` is called now and then with the number of finished trees.
    ///
    /// Fits on one table that share a `RankCache` as `ranks` sort its columns only once.
    /// `summarise_splits` stores in each split the very value that it would have as a leaf.
    #[staticmethod]
    #[pyo3(signature = (
        X, y, *, criterion="squared_error", n_classes=None, sample_weight=None, seeds=None,
        bootstrap=Sampling::Default(true), balance_draws=false, splitter="best",
        max_features=None, max_depth=None, min_samples_split=2, min_samples_leaf=1,
        min_weight_fraction_leaf=0.0, min_impurity_decrease=0.0, max_leaf_nodes=None,
        ccp_alpha=0.0, monotonic_cst=None, voting="soft", categorical=None, first_tree=0,
        n_jobs=None, progress=None, ranks=None, summarise_splits=false,
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn fit<'py>(
        X: &Bound<'py, PyAny>,
        y: &Bound<'py, PyAny>,
        criterion: &str,
        n_classes: Option<Vec<usize>>,
        sample_weight: Option<&Bound<'py, PyAny>>,
        seeds: Option<&Bound<'py, PyAny>>,
        bootstrap: Sampling<'py>,
        balance_draws: bool,
        splitter: &str,
        max_features: Option<usize>,
        max_depth: Option<usize>,
        min_samples_split: usize,
        min_samples_leaf: usize,
        min_weight_fraction_leaf: f64,
        min_impurity_decrease: f64,
        max_leaf_nodes: Option<usize>,
        ccp_alpha: f64,
        monotonic_cst: Option<Vec<i8>>,
        voting: &str,
        categorical: Option<Bound<'py, Categorical>>,
        first_tree: usize,
        n_jobs: Option<isize>,
        progress: Option<Bound<'py, PyAny>>,
        ranks: Option<&RankCache>,
        summarise_splits: bool,
    ) -> PyResult<Self> {
        let (criterion, voting) = (Criterion::parse(criterion)?, Voting::parse(voting)?);
        check_voting(voting, criterion)?;
        let fit = Fit {
            features: Features::new(X)?,
            labels: Labels::new(y, criterion)?,
            n_classes,
            sample_weight: Contiguous::optional(sample_weight)?,
            sampling: bootstrap,
            balance_draws,
            seeds: match seeds {
                Some(seeds) => Contiguous::new(seeds)?.values().to_vec(),
                None => bootstrap::seeds(0, 100)?,
            },
            params: Params {
                criterion,
                splitter: Splitter::parse(splitter)?,
                max_features: max_features.unwrap_or(usize::MAX),
                max_depth: max_depth.unwrap_or(usize::MAX),
                min_samples_split,
                min_samples_leaf,
                min_weight_fraction_leaf,
                min_impurity_decrease,
                max_leaf_nodes,
                ccp_alpha,
                monotonic: monotonic_cst.unwrap_or_default(),
                summarise_splits,
                ranks: ranks.map(|ranks| Arc::clone(&ranks.0)),
                further_views: Vec::new(),
            },
            categorical,
            first_tree,
        };
        Ok(Self { model: fit.run(X.py(), n_jobs, progress)?, voting })
    }

    /// The trees' mean prediction for each row.
    ///
    /// That is a number, a number per output, or the probabilities of the classes of one output
    /// after another.
    #[pyo3(signature = (X, n_jobs=None))]
    fn predict<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        self.per_row((X, Rows::New), n_jobs, self.prediction_width(), |job, x, out| {
            self.model.predict(job, x, self.voting, out)
        })
    }

    /// The code of the most probable class, rows by outputs. The lowest wins a tie.
    #[pyo3(signature = (X, n_jobs=None))]
    fn predict_classes<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, i64>> {
        self.per_row((X, Rows::New), n_jobs, Some(self.n_outputs()), |job, x, out| {
            self.model.predict_classes(job, x, self.voting, out)
        })
    }

    /// As `predict` on the training rows, each by the trees that did not draw it; NaN if all did.
    ///
    /// `bootstrap` and `seeds` must be those of the fit.
    #[pyo3(signature = (X, bootstrap, seeds, n_jobs=None))]
    fn predict_oob<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        bootstrap: &Bootstrap,
        seeds: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        let seeds = Contiguous::new(seeds)?;
        let seeds = seeds.values();
        self.per_row(
            (X, Rows::Training { groups: bootstrap.0.groups() }),
            n_jobs,
            self.prediction_width(),
            |job, x, out| self.model.predict_oob(job, x, &bootstrap.0, seeds, self.voting, out),
        )
    }

    /// The same regression trees, with their leaves' targets for `predict_quantiles`.
    ///
    /// X and y must be those of the fit. `bags` is its `Bootstrap` and seeds; without them every
    /// tree has every row, with its `sample_weight`.
    #[pyo3(signature = (X, y, bags=None, sample_weight=None, n_jobs=None))]
    fn with_leaf_targets<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        y: &Bound<'py, PyAny>,
        bags: Option<Bags<'py>>,
        sample_weight: Option<&Bound<'py, PyAny>>,
        n_jobs: Option<isize>,
    ) -> PyResult<Self> {
        validation::with_leaf_targets(self, (X, y), bags, sample_weight, n_jobs)
    }

    /// Quantiles of the training targets that share each row's leaves: rows by outputs by quantiles.
    #[pyo3(signature = (X, quantiles, n_jobs=None))]
    fn predict_quantiles<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        quantiles: Vec<f64>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        validation::predict_quantiles(self, X, &quantiles, n_jobs)
    }

    /// The node id of the leaf reached, rows by trees.
    #[pyo3(signature = (X, n_jobs=None))]
    fn apply<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, i64>> {
        self.per_row((X, Rows::New), n_jobs, Some(self.n_trees()), |job, x, out| {
            self.model.apply(job, x, out)
        })
    }

    /// The nodes that each row passes, as the `indices` and `indptr` of a CSR matrix.
    ///
    /// Its columns are the nodes of one tree after another.
    #[pyo3(signature = (X, n_jobs=None))]
    fn decision_path<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Indices<'py>, Indices<'py>)> {
        let (py, features) = (X.py(), Features::new(X)?);
        let x = self.model.encode(features.matrix()?)?;
        let call = Call::new(self.model.work(x.n_rows()).saturating_mul(40), n_jobs);
        let paths = call.run(py, |job| self.model.decision_path(job, &x))?;
        Ok((paths.indices.into_pyarray(py), paths.indptr.into_pyarray(py)))
    }

    /// Each feature's share of the fall in impurity, averaged over the trees that split.
    #[pyo3(signature = (n_jobs=None))]
    fn importances<'py>(&self, py: Python<'py>, n_jobs: Option<isize>) -> PyResult<Floats<'py>> {
        let call = Call { n_jobs, ..self.over_nodes() };
        Ok(call.run(py, |job| self.model.feature_importances(job))?.into_pyarray(py))
    }

    /// The float32 columns that the trees test, for new rows.
    fn encode<'py>(&self, X: &Bound<'py, PyAny>) -> PyResult<Array<'py, f32>> {
        let width = self.model.n_features();
        self.per_row((X, Rows::New), None, Some(width), |_, x, out| {
            x.read(0..x.n_rows(), 0..width, out, [width, 1]);
            Ok(())
        })
    }

    /// The steps that make the columns which the trees test; None if X is only cast to float32.
    ///
    /// Each is a dict of its "source" column, its "kind", and the fields that
    /// docs/file-format.md gives for that kind. The steps' outputs stand side by side.
    #[getter]
    fn encoding<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyDict>>>> {
        self.model.encoding().map(|encoding| encoding::describe(py, encoding)).transpose()
    }

    /// The same trees, for the columns that `encode` returns.
    fn without_encoding(&self) -> Self {
        Self { model: self.model.without_encoding(), voting: self.voting }
    }

    /// Whether the trees test anything but the columns of X cast to float32.
    #[getter]
    fn is_encoded(&self) -> bool {
        self.model.encoding().is_some()
    }

    /// The same model for a categorical `column` whose level `i` now has the code `codes[i]`.
    fn recoded(&self, column: usize, codes: Vec<u32>) -> Result<Self> {
        let identity = Encoding::identity(self.model.n_sources());
        let encoding = self.model.encoding().unwrap_or(&identity).recoded(column, &codes)?;
        Self::new(self.model.clone().with_encoding(encoding.into())?, self.voting)
    }

    /// The steps of weakest-link pruning of one tree, from all of it down to its root.
    ///
    /// The first array holds the least `ccp_alpha` that gives each step, the second the weighted
    /// impurity of the leaves that are left.
    fn pruning_path<'py>(
        &self,
        py: Python<'py>,
        tree: usize,
    ) -> Result<(Floats<'py>, Floats<'py>)> {
        let path = self.model.pruning_path(tree)?;
        Ok((path.alphas.into_pyarray(py), path.impurities.into_pyarray(py)))
    }

    /// One tree as arrays, by the names of scikit-learn's node fields, and "value".
    ///
    /// Under hard voting, the values are the leaves' votes.
    fn nodes<'py>(&self, py: Python<'py>, tree: usize) -> PyResult<Bound<'py, PyDict>> {
        let mut arrays = self.model.node_arrays(tree)?;
        if self.voting == Voting::Hard {
            nodes::harden(&mut arrays, self.model.task());
        }
        nodes::to_dict(py, arrays, self.model.task())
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
        let (arrays, outputs) = nodes::from_dict(nodes)?;
        let task = match n_classes {
            Some(classes) => Task::Classification { classes },
            None => Task::Regression { outputs },
        };
        let tree = Arc::new(Tree::from_arrays(&arrays, n_features, &task)?);
        let model = model::Forest::new(n_features, task, Criterion::parse(criterion)?, vec![tree])?;
        Ok(Self { model, voting: Voting::Soft })
    }

    /// Whether each node is a leaf, by id, one tree after another.
    fn leaf_mask<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<bool>> {
        let mut mask = Vec::with_capacity(self.model.n_nodes());
        for tree in self.model.trees() {
            let start = mask.len();
            mask.resize(start + tree.n_nodes(), false);
            for (node, &id) in tree.plain_nodes().iter().zip(tree.ids()) {
                mask[start + id as usize] = node.is_leaf();
            }
        }
        mask.into_pyarray(py)
    }

    /// The forest of the trees at these positions. Forests share trees, so none is copied.
    fn select(&self, trees: Vec<usize>) -> Result<Self> {
        Self::new(self.model.select(trees)?, self.voting)
    }

    /// The forest of all the trees of `forests`, which votes as the first does unless told.
    #[staticmethod]
    #[pyo3(signature = (forests, voting=None))]
    fn concatenate(forests: Vec<Bound<Self>>, voting: Option<&str>) -> Result<Self> {
        let model = model::Forest::concat(forests.iter().map(|forest| &forest.get().model))?;
        Self::new(model, voting.map_or(Ok(forests[0].get().voting), Voting::parse)?)
    }

    /// The contents of a model file.
    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let bytes = self.file_contents(py)?;
        PyBytes::new_with(py, bytes.len(), |copy| {
            copy.copy_from_slice(&bytes);
            Ok(())
        })
    }

    /// The forest in the contents of a model file. Damaged contents raise `ValueError`.
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        Call::new(data.len().saturating_mul(4), None).run(py, |job| {
            let (model, sections) = model::Forest::from_bytes(job, data)?;
            let voting = sections.get(VOTING).map(|name| String::from_utf8_lossy(name));
            Self::new(model, voting.map_or(Ok(Voting::Soft), |name| Voting::parse(&name))?)
        })
    }

    /// Writes a model file. If that fails, any earlier file at `path` stays whole.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let bytes = self.file_contents(py)?;
        super::run::file_call(py, &path, || write_atomically(&path, &bytes))
    }

    /// Reads a model file. No code in it is run.
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Self::from_bytes(py, &super::run::file_call(py, &path, || std::fs::read(&path))?)
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        Ok((py.get_type::<Self>().getattr("from_bytes")?, (self.to_bytes(py)?,)))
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

    /// The number of columns of X.
    #[getter]
    fn n_features(&self) -> usize {
        self.model.n_sources()
    }

    /// The number of columns of y.
    #[getter]
    fn n_outputs(&self) -> usize {
        self.model.task().outputs()
    }

    /// The number of classes of each output; None in regression.
    #[getter]
    fn n_classes(&self) -> Option<Vec<usize>> {
        self.model.criterion().classifies().then(|| self.model.task().classes().to_vec())
    }

    /// The impurity that the trees reduce.
    #[getter]
    fn criterion(&self) -> &'static str {
        self.model.criterion().name()
    }

    /// "soft" if the trees' probabilities are averaged, "hard" if each tree casts one vote.
    #[getter]
    fn voting(&self) -> &'static str {
        self.voting.name()
    }

    /// The number of splits and leaves in each tree.
    #[getter]
    fn node_counts<'py>(&self, py: Python<'py>) -> Indices<'py> {
        self.per_tree(py, Tree::n_nodes)
    }

    /// The depth of each tree.
    #[getter]
    fn depths<'py>(&self, py: Python<'py>) -> Indices<'py> {
        self.per_tree(py, Tree::depth)
    }
}
