//! The distributions in the leaves of a [`Forest`].

use pyo3::prelude::*;

use super::arrays::{Array, Contiguous};
use super::bootstrap::Bags;
use super::features::Features;
use super::fit::check_weighting;
use super::forest::Forest;
use super::run::Call;
use crate::encoding::Rows;
use crate::grow::Targets;
use crate::model;
use crate::predict::{Bagging, Membership, SPREAD_FIELDS};

/// Bags come with the training table, and only with it.
fn rows_of(bags: Option<Bagging<'_>>) -> Rows<'_> {
    bags.map_or(Rows::New, |bags| Rows::Training { groups: bags.bootstrap.groups() })
}

#[pymethods]
impl Forest {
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
        check_weighting(bags.is_some(), sample_weight.is_some())?;
        let (model, features, y) = (&self.model, Features::new(X)?, Contiguous::new(y)?);
        let (bags, weights) = (bags.as_ref().map(Bags::get), Contiguous::optional(sample_weight)?);
        let membership = match bags {
            Some(bags) => Membership::Drawn(bags),
            None => Membership::All(weights.as_ref().map(Contiguous::values)),
        };
        let (x, y) = (features.matrix()?, y.values());
        Call::new(model.quantile_work(x.n_rows()), n_jobs).run(X.py(), |job| {
            // Without a bootstrap, the fit found the copies itself and kept them in one fold.
            let copies = match (bags, model.encoding()) {
                (None, Some(_)) => crate::find_copies(job, &x, Targets::Values(y))?,
                _ => None,
            };
            let groups = bags.map_or(copies.as_deref(), |bags| bags.bootstrap.groups());
            let x = model.encode_training(x.clone(), groups)?;
            Self::new(model.with_leaf_targets(job, &x, y, membership)?, self.voting)
        })
    }

    /// Quantiles of the training targets that share each row's leaves: rows by outputs by quantiles.
    ///
    /// With `bags`, X is the training table and only out-of-bag trees count; NaN if there are none.
    #[pyo3(signature = (X, quantiles, n_jobs=None, *, bags=None))]
    fn predict_quantiles<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        quantiles: Vec<f64>,
        n_jobs: Option<isize>,
        bags: Option<Bags<'py>>,
    ) -> PyResult<Array<'py, f64>> {
        let bags = bags.as_ref().map(Bags::get);
        let entry = [self.model.task().outputs(), quantiles.len()];
        self.per_row(
            (X, rows_of(bags)),
            (model::Forest::quantile_work, n_jobs),
            &entry,
            |job, x, out| self.model.predict_quantiles(job, x, bags, &quantiles, out),
        )
    }

    /// Describes each output at each row by five numbers: the median; a robust mean; the spreads
    /// below and above that; and the number of trees. `limits` holds, for each output, the least
    /// and the greatest value that a target counts as, and the multiple of the spreads within which
    /// the mean may take the median's place. `bags` is as in `predict_quantiles`.
    #[pyo3(signature = (X, limits, bags=None, n_jobs=None))]
    fn _predict_outline<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        limits: Vec<([f64; 2], f64)>,
        bags: Option<Bags<'py>>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        let bags = bags.as_ref().map(Bags::get);
        let entry = [self.model.task().outputs(), model::Forest::OUTLINE_FIELDS];
        self.per_row(
            (X, rows_of(bags)),
            (model::Forest::quantile_work, n_jobs),
            &entry,
            |job, x, out| self.model.predict_outline(job, x, bags, &limits, out),
        )
    }
}

/// Describes the distribution of each output at each row by four numbers: its mean; the parts of
/// its variance from below and from above that; and the number of trees.
#[pyfunction]
#[pyo3(signature = (forest, X, n_jobs=None))]
pub(super) fn predict_spread<'py>(
    forest: &Forest,
    X: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Array<'py, f64>> {
    let entry = [forest.model.task().outputs(), SPREAD_FIELDS];
    forest.per_row((X, Rows::New), (model::Forest::quantile_work, n_jobs), &entry, |job, x, out| {
        forest.model.predict_spread(job, x, out)
    })
}
