//! The sums behind out-of-bag curves and searches.

use numpy::PyReadwriteArrayDyn;
use pyo3::prelude::*;

use super::arrays::Contiguous;
use super::bootstrap::Bags;
use super::features::Features;
use super::forest::Forest;
use super::run::Call;
use crate::model::Limits;
use crate::predict::Tally;

/// Adds each tree's predictions for the training rows that it did not draw to `sums`, and counts
/// them in `counts`.
///
/// `sums` is by stage, limit, row and channel, and `counts` by stage and row. `stages` are rising
/// numbers of trees, and the first adds to what the arrays hold. Each of `limits` is a `max_depth`
/// and a `min_samples_split` at which to cut the trees short. `squares` is the targets by row and
/// channel, and an array that gains the squares of the trees' errors.
#[pyfunction]
#[pyo3(signature = (forest, X, bags, stages, sums, counts, *, limits=None, squares=None, n_jobs=None))]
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
    let (model, features, bags) = (&forest.model, Features::new(X)?, bags.get());
    let x = model.encode_training(features.matrix()?, bags.bootstrap.groups())?;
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
