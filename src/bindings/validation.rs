//! The sums behind out-of-bag curves, searches and prediction intervals.
// Python spells the table of features `X`.
#![allow(non_snake_case)]

use numpy::{PyArrayDyn, PyReadwriteArrayDyn};
use pyo3::prelude::*;

use super::arrays::{Contiguous, shaped};
use super::bootstrap::Bootstrap;
use super::features::Features;
use super::forest::Forest;
use super::run::Call;
use crate::error::ensure;
use crate::memory::zeroed;
use crate::model::Limits;
use crate::predict::{Membership, SPREAD_FIELDS, Tally};

type Array<'py> = Bound<'py, PyArrayDyn<f64>>;
/// A fit's `Bootstrap` and seeds.
pub(super) type Bags<'py> = (Bound<'py, Bootstrap>, Bound<'py, PyAny>);

/// Adds each tree's predictions for the training rows that it did not draw to `sums`, and counts
/// them in `counts`.
///
/// `sums` is by stage, limit, row and channel, and `counts` by stage and row. `stages` are rising
/// numbers of trees, and the first adds to what the arrays hold. Each of `limits` is a `max_depth`
/// and a `min_samples_split` at which to cut the trees short. `squares` is the targets by row and
/// channel, and an array that gains the squares of the trees' errors.
#[pyfunction]
#[pyo3(signature = (forest, X, bags, stages, sums, counts, *, limits=None, squares=None, n_jobs=None))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub(super) fn tally_oob<'py>(
    forest: &Forest,
    X: &Bound<'py, PyAny>,
    bags: Bags<'py>,
    stages: Vec<usize>,
    mut sums: PyReadwriteArrayDyn<'py, f64>,
    mut counts: PyReadwriteArrayDyn<'py, u32>,
    limits: Option<Vec<(Option<usize>, usize)>>,
    mut squares: Option<(Bound<'py, PyAny>, PyReadwriteArrayDyn<'py, f64>)>,
    n_jobs: Option<isize>,
) -> PyResult<()> {
    let (features, seeds) = (Features::new(X)?, Contiguous::new(&bags.1)?);
    let (model, bags) = (&forest.model, (&bags.0.get().0, seeds.values()));
    let x = model.encode_training(features.matrix()?, bags.0.groups())?;
    let limit = |(max_depth, min_samples_split): (Option<usize>, usize)| Limits {
        max_depth: max_depth.unwrap_or(usize::MAX),
        min_samples_split,
    };
    let limits: Vec<_> = limits.into_iter().flatten().map(limit).collect();
    let truth = Contiguous::optional(squares.as_ref().map(|(truth, _)| truth))?;
    let squares = squares.as_mut().map(|(_, squares)| squares.as_slice_mut()).transpose()?;
    let tally = Tally {
        stages: &stages,
        limits: &limits,
        sums: sums.as_slice_mut()?,
        counts: counts.as_slice_mut()?,
        squares: truth.as_ref().map(Contiguous::values).zip(squares),
    };
    let work = model.work(x.n_rows()).saturating_mul(2 + limits.len());
    Call::new(work, n_jobs).run(X.py(), |job| model.tally_oob(job, &x, bags, forest.voting, tally))
}

/// Describes the distribution of each output at each row by five numbers: its mean; the parts of
/// its variance from below and from above that; the variance between the trees' means; and the
/// number of trees. With `bags`, X is the training table and only out-of-bag trees count.
#[pyfunction]
#[pyo3(signature = (forest, X, bags=None, n_jobs=None))]
pub(super) fn predict_spread<'py>(
    forest: &Forest,
    X: &Bound<'py, PyAny>,
    bags: Option<Bags<'py>>,
    n_jobs: Option<isize>,
) -> PyResult<Array<'py>> {
    let (model, features) = (&forest.model, Features::new(X)?);
    let seeds = Contiguous::optional(bags.as_ref().map(|bags| &bags.1))?;
    let bags =
        bags.as_ref().map(|bags| &bags.0.get().0).zip(seeds.as_ref().map(Contiguous::values));
    let x = match bags {
        Some((bootstrap, _)) => model.encode_training(features.matrix()?, bootstrap.groups())?,
        None => model.encode(features.matrix()?)?,
    };
    let shape = [x.n_rows(), model.task().outputs(), SPREAD_FIELDS];
    let mut out = zeroed(shape.into_iter().fold(1, usize::saturating_mul))?;
    let call = Call::new(model.quantile_work(x.n_rows()), n_jobs);
    call.run(X.py(), |job| model.predict_spread(job, &x, bags, &mut out))?;
    Ok(shaped(X.py(), out, &shape))
}

pub(super) fn predict_quantiles<'py>(
    forest: &Forest,
    X: &Bound<'py, PyAny>,
    quantiles: &[f64],
    n_jobs: Option<isize>,
) -> PyResult<Array<'py>> {
    let (model, features) = (&forest.model, Features::new(X)?);
    let x = model.encode(features.matrix()?)?;
    let shape = [x.n_rows(), model.task().outputs(), quantiles.len()];
    let mut out = zeroed(shape.into_iter().fold(1, usize::saturating_mul))?;
    let call = Call::new(model.quantile_work(x.n_rows()), n_jobs);
    call.run(X.py(), |job| model.predict_quantiles(job, &x, quantiles, &mut out))?;
    Ok(shaped(X.py(), out, &shape))
}

pub(super) fn with_leaf_targets<'py>(
    forest: &Forest,
    (X, y): (&Bound<'py, PyAny>, &Bound<'py, PyAny>),
    bags: Option<Bags<'py>>,
    sample_weight: Option<&Bound<'py, PyAny>>,
    n_jobs: Option<isize>,
) -> PyResult<Forest> {
    check_weighting(bags.is_some(), sample_weight.is_some())?;
    let (model, features, y) = (&forest.model, Features::new(X)?, Contiguous::new(y)?);
    let seeds = Contiguous::optional(bags.as_ref().map(|bags| &bags.1))?;
    let weights = Contiguous::optional(sample_weight)?;
    let bootstrap = bags.as_ref().map(|bags| &bags.0.get().0);
    let membership = match bootstrap.zip(seeds.as_ref()) {
        Some((bootstrap, seeds)) => Membership::Drawn(bootstrap, seeds.values()),
        None => Membership::All(weights.as_ref().map(Contiguous::values)),
    };
    let x =
        model.encode_training(features.matrix()?, bootstrap.and_then(|drawn| drawn.groups()))?;
    let (y, call) = (y.values(), Call::new(model.quantile_work(x.n_rows()), n_jobs));
    let model = call.run(X.py(), |job| model.with_leaf_targets(job, &x, y, membership))?;
    Ok(Forest { model, voting: forest.voting })
}

fn check_weighting(drawn: bool, weighted: bool) -> crate::Result<()> {
    ensure!(!(drawn && weighted), "give the weights to the Bootstrap, not as sample_weight");
    Ok(())
}
