//! Refuses data and parameters that growth cannot work with.

use super::{Params, Targets, Training, Weights};
use crate::Result;
use crate::bag::{Bootstrap, check_weights};
use crate::error::ensure;
use crate::model::{Criterion, Task, WIDTH_LIMIT};

/// Beyond this, a variance no longer fits an `f64`.
const MAX_TARGET: f64 = 1e150;
/// A row keeps its class in 16 bits.
const MAX_CHANNELS: usize = 1 << 16;

/// The first `n_features` columns of X are the features.
pub(crate) fn check(training: &Training, params: &Params, n_features: usize) -> Result<()> {
    let (n_rows, n_columns) = (training.x.n_rows(), training.x.n_columns());
    let max_rows = Bootstrap::LIMIT;
    ensure!((1..=max_rows).contains(&n_rows), "X must have 1 to {max_rows} rows, not {n_rows}");
    ensure!(
        (1..=WIDTH_LIMIT).contains(&n_columns),
        "X must have 1 to {WIDTH_LIMIT} columns, not {n_columns}"
    );
    check_targets(training, params.criterion)?;
    match training.weights {
        Weights::Equal => {}
        Weights::Fixed(weights) => check_weights(weights, n_rows)?,
        Weights::Drawn(bootstrap) | Weights::DrawnThenBalanced(bootstrap) => {
            let drawn_from = bootstrap.n_rows();
            ensure!(
                drawn_from == n_rows,
                "the bags are drawn from {drawn_from} rows, not {n_rows}"
            );
        }
    }
    let further = &params.further_views;
    ensure!(
        further.is_sorted()
            && further
                .last()
                .is_none_or(|&last| (last as usize) < n_features && training.x.sparse().is_none()),
        "further views must be of the features of a dense X, in order"
    );
    check_params(params, training.task, n_features)
}

fn check_targets(training: &Training, criterion: Criterion) -> Result<()> {
    let (n_rows, outputs) = (training.x.n_rows(), training.task.outputs());
    let classes = training.task.classes().iter().copied().reduce(usize::saturating_add);
    let channels = classes.unwrap_or(outputs);
    ensure!(
        outputs > 0 && channels <= MAX_CHANNELS,
        "y must have 1 to {MAX_CHANNELS} outputs or classes, not {channels}"
    );
    let for_classes = matches!(criterion, Criterion::Gini | Criterion::Entropy);
    let len = match (training.targets, training.task) {
        (Targets::Classes(labels), Task::Classification { classes }) if for_classes => {
            let mut limits = labels.iter().zip(classes.iter().cycle());
            ensure!(
                limits.all(|(&label, &classes)| (label as usize) < classes),
                "class codes must be below the number of classes"
            );
            labels.len()
        }
        (Targets::Values(values), Task::Regression { .. }) if !for_classes => {
            ensure!(!values.iter().any(|value| value.is_nan()), "Input y contains NaN.");
            ensure!(
                values.iter().all(|value| value.abs() <= MAX_TARGET),
                "Input y contains infinity or a value too large: the limit is {MAX_TARGET:e}."
            );
            if criterion == Criterion::Poisson {
                ensure!(
                    values.iter().all(|&value| value >= 0.0),
                    "Some value(s) of y are negative which is not allowed for Poisson regression."
                );
                ensure!(
                    values.iter().any(|&value| value > 0.0),
                    "Sum of y is not strictly positive which is necessary for Poisson regression."
                );
            }
            values.len()
        }
        _ => {
            return Err(crate::Error::Invalid(format!(
                "{criterion:?} does not suit these targets"
            )));
        }
    };
    ensure!(len == n_rows * outputs, "{len} targets for {n_rows} rows of {outputs} outputs");
    Ok(())
}

fn check_params(params: &Params, task: &Task, n_columns: usize) -> Result<()> {
    ensure!(params.max_features >= 1, "max_features must be at least 1");
    ensure!(params.min_samples_leaf >= 1, "min_samples_leaf must be at least 1");
    ensure!(
        (0.0..=0.5).contains(&params.min_weight_fraction_leaf),
        "min_weight_fraction_leaf must be from 0 to 0.5"
    );
    ensure!(params.min_impurity_decrease >= 0.0, "min_impurity_decrease must be at least 0");
    ensure!(params.ccp_alpha >= 0.0, "ccp_alpha must be at least 0");
    if !params.monotonic.is_empty() {
        ensure!(
            task.outputs() == 1,
            "Monotonicity constraints are not supported with multiple outputs."
        );
        let len = params.monotonic.len();
        ensure!(
            len == n_columns,
            "monotonic_cst has shape {len} but the input data X has {n_columns} features."
        );
        ensure!(
            params.monotonic.iter().all(|direction| (-1..=1).contains(direction)),
            "monotonic_cst must hold only -1, 0 or 1"
        );
        ensure!(
            task.channels() <= 2,
            "Monotonicity constraints are not supported with multiclass classification."
        );
    }
    Ok(())
}
