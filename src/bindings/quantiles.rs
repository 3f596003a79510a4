//! The distributions in the leaves of a [`PyForest`].

use std::sync::Arc;

use pyo3::prelude::*;

use super::arrays::{Array, Contiguous};
use super::dataset::GivenTable;
use super::forest::PyForest;
use super::predict::{EncodeRows, per_row};
use super::run::Call;
use super::sampling::{GivenBags, Sampling};
use super::targets::TargetArray;
use crate::kinds::Kind;
use crate::model::Forest;
use crate::predict::SPREAD_FIELDS;

fn encoder(out_of_bag: bool) -> EncodeRows {
    if out_of_bag { Forest::encode_training } else { Forest::encode }
}

#[pymethods]
impl PyForest {
    /// The same regression trees, with their leaves' targets for `predict_quantiles`.
    ///
    /// A fit with `kind="quantile"` has them already. X and y must be those of the fit. `bags` is
    /// its `Bootstrap` and seeds; without them every tree has every row, with its `sample_weight`.
    #[pyo3(signature = (X, y, bags=None, sample_weight=None, n_jobs=None))]
    fn with_leaf_targets<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        y: &Bound<'py, PyAny>,
        bags: Option<GivenBags<'py>>,
        sample_weight: Option<&Bound<'py, PyAny>>,
        n_jobs: Option<isize>,
    ) -> PyResult<Self> {
        let (given, y) = (GivenTable::new(X)?, TargetArray::new(y, Kind::Quantile)?);
        let (data, y, model) = (given.dataset()?, y.targets(), &self.model);
        // Seeds make no difference to trees that have every row.
        let (sampling, seeds) = match bags {
            Some(GivenBags(bootstrap, seeds)) => {
                (Sampling::Given(bootstrap), Contiguous::new(&seeds)?.values().to_vec())
            }
            None => (
                Sampling::Default(false),
                model.seeds().map_or(vec![0; model.trees().len()], <[u32]>::to_vec),
            ),
        };
        let mut sampler = sampling.sampler(data.x().n_rows(), sample_weight)?;
        Call::new(model.quantile_work(data.x().n_rows()), n_jobs).run(X.py(), |job| {
            // Without a bootstrap, the fit found the copies itself and kept them in one fold.
            if !sampler.leaves_rows_out()
                && model.encoding().is_some()
                && let Some(copies) = data.find_copies(job, y)?
            {
                sampler = Arc::new(Arc::unwrap_or_clone(sampler).with_copies(&copies)?);
            }
            let model = model.clone().with_bags(Some(sampler), &seeds)?;
            model.with_leaf_targets(job, data.x(), y.values()?).map(Self::from)
        })
    }

    /// Quantiles of the training targets in each row's leaves: rows by outputs by quantiles.
    ///
    /// With `out_of_bag`, X is the training table and each row has only the trees that left it out;
    /// NaN if there are none. A forest that does not know its bags can be given them as `bags`, a
    /// `Bootstrap` and seeds, which implies `out_of_bag`.
    #[pyo3(signature = (X, quantiles, n_jobs=None, *, out_of_bag=false, bags=None))]
    fn predict_quantiles<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        quantiles: Vec<f64>,
        n_jobs: Option<isize>,
        out_of_bag: bool,
        bags: Option<GivenBags<'py>>,
    ) -> PyResult<Array<'py, f64>> {
        let with_bags = bags.map(|bags| bags.put_into(&self.model)).transpose()?;
        let out_of_bag = out_of_bag || with_bags.is_some();
        let model = with_bags.as_ref().unwrap_or(&self.model);
        per_row(
            model,
            X,
            encoder(out_of_bag),
            Forest::quantile_work,
            n_jobs,
            &[model.leaf_layout().outputs(), quantiles.len()],
            |job, x, out| model.predict_quantiles(job, x, out_of_bag, &quantiles, out),
        )
    }

    /// Describes each output at each row by five numbers: the median; a robust mean; the spreads
    /// below and above that; and the number of trees. `limits` holds, for each output, the least
    /// and the greatest value that a target counts as, and the multiple of the spreads within which
    /// the mean may take the median's place. `out_of_bag` is as in `predict_quantiles`.
    #[pyo3(signature = (X, limits, out_of_bag=false, n_jobs=None))]
    fn _predict_outline<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        limits: Vec<([f64; 2], f64)>,
        out_of_bag: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        let entry = [self.model.leaf_layout().outputs(), Forest::OUTLINE_FIELDS];
        per_row(
            &self.model,
            X,
            encoder(out_of_bag),
            Forest::quantile_work,
            n_jobs,
            &entry,
            |job, x, out| self.model.predict_outline(job, x, out_of_bag, &limits, out),
        )
    }
}

/// Describes the distribution of each output at each row by four numbers: its mean; the parts of
/// its variance from below and from above that; and the number of trees.
#[pyfunction]
#[pyo3(signature = (forest, X, n_jobs=None))]
pub(super) fn predict_spread<'py>(
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Array<'py, f64>> {
    let entry = [forest.model.leaf_layout().outputs(), SPREAD_FIELDS];
    per_row(
        &forest.model,
        X,
        Forest::encode,
        Forest::quantile_work,
        n_jobs,
        &entry,
        |job, x, out| forest.model.predict_spread(job, x, out),
    )
}
