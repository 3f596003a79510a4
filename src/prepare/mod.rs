//! Learns the encoding that a table needs: for its categories, and for numbers too fine for `f32`.

mod blend;
mod hiding;
mod levels;
pub(crate) mod precise;
mod stand_in;

use std::collections::HashMap;
use std::sync::Arc;

use levels::CategorySteps;

use crate::encoding::{Encoding, Hiding, Step, check_companions};
use crate::error::{ensure, ensure_column};
use crate::strategy::Labeller;
use crate::{Job, Matrix, Result};

/// Which columns hold categories, and how their levels are scored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Categories<'a> {
    /// The columns that hold codes from 0, with NaN or -1 for a missing value.
    pub columns: &'a [usize],
    /// The features that are categories as well as numbers, in rising order. Their codes are the
    /// last columns of X.
    pub companions: &'a [usize],
    /// Whether to leave the targets unused, and only shuffle the codes.
    pub unsupervised: bool,
    /// Whether trees see some rows without their level, to learn what to do with an unseen one.
    /// Nothing is hidden from unsupervised trees.
    pub hide_levels: bool,
    /// How much each row counts towards its level's score.
    pub weights: Option<&'a [f64]>,
    /// Orders the codes and deals the folds.
    pub seed: u32,
    /// The place of the first new tree in the whole forest, which decides the trees' folds
    /// and hidden rows.
    pub first_tree: usize,
}

/// The rows that an encoding is learned from.
#[derive(Clone, Copy)]
pub(crate) struct LabelledTable<'a> {
    pub x: &'a Matrix<'a>,
    /// Levels are scored on the same labels as the root of a tree.
    pub labeller: Labeller<'a>,
    /// Each row's group. A group is never split between folds.
    pub groups: Option<&'a [u32]>,
}

/// Learns the encoding, and which rows' levels to hide from the trees. None if it is enough to cast
/// every column to `f32`.
///
/// `precise_steps` is [`precise::learn`] for this table, which the caller may have done before.
pub(crate) fn learn(
    job: &Job,
    rows: LabelledTable,
    categories: &Categories,
    monotonic: &[i8],
    precise_steps: impl FnOnce(&[usize]) -> Result<Vec<Step>>,
) -> Result<Option<(Encoding, Option<Hiding>)>> {
    let views =
        |sources: &[usize], inputs: &[usize]| levels::learn(job, rows, categories, sources, inputs);
    assemble(rows.x, categories, monotonic, precise_steps, views)
}

/// As [`learn`] for isolation trees, which see each level as how rare it is.
pub(crate) fn learn_rarities(
    job: &Job,
    x: &Matrix,
    categories: &Categories,
    is_modest: bool,
) -> Result<Option<Encoding>> {
    let precise_steps =
        |categorical: &[usize]| precise::learn_knowing(job, x, categorical, is_modest);
    let views =
        |sources: &[usize], inputs: &[usize]| levels::rarities(job, x, categories, sources, inputs);
    Ok(assemble(x, categories, &[], precise_steps, views)?.map(|(encoding, _)| encoding))
}

/// Joins the steps for numbers with the `views` of the categories, which is given their sources and
/// the columns of X that hold their codes.
fn assemble(
    x: &Matrix,
    categories: &Categories,
    monotonic: &[i8],
    precise_steps: impl FnOnce(&[usize]) -> Result<Vec<Step>>,
    views: impl FnOnce(&[usize], &[usize]) -> Result<Vec<CategorySteps>>,
) -> Result<Option<(Encoding, Option<Hiding>)>> {
    let companions = categories.companions;
    let n_sources = x.n_columns().saturating_sub(companions.len());
    check_companions(n_sources, companions)?;
    let mut columns = categories.columns.to_vec();
    columns.sort_unstable();
    columns.dedup();
    for &column in &columns {
        ensure!(column < n_sources, "X has no column {column} to be categorical");
        ensure_column!(
            column,
            companions.binary_search(&column).is_err(),
            "column {{column}} of X is categorical, so it cannot have a companion"
        );
    }
    let sources: Vec<_> = columns.iter().chain(companions).copied().collect();
    let inputs: Vec<_> = columns.into_iter().chain(n_sources..x.n_columns()).collect();
    ensure!(inputs.is_empty() || x.sparse().is_none(), "sparse X cannot hold categories");
    let mut learned = precise_steps(&inputs)?;
    if learned.is_empty() && inputs.is_empty() {
        return Ok(None);
    }
    let (mut further, mut hidden_of) = (Vec::new(), HashMap::new());
    for CategorySteps { codes, scores, hidden } in views(&sources, &inputs)? {
        ensure_column!(
            codes.source,
            monotonic.get(codes.source).is_none_or(|&direction| direction == 0),
            "Categorical features cannot have monotonic constraints: column {{column}} of X has \
             levels without an order."
        );
        hidden_of.extend(hidden.map(|hidden| (codes.input, Arc::new(hidden))));
        if codes.reads_companion() { &mut further } else { &mut learned }.push(codes);
        further.extend(scores);
    }
    further.sort_by_key(|step| step.source);
    let mut steps = Encoding::identity(n_sources).steps().to_vec();
    for step in learned {
        let source = step.source;
        steps[source] = step;
    }
    steps.extend(further);
    let hiding = (!hidden_of.is_empty()).then(|| Hiding {
        first_tree: categories.first_tree,
        steps: steps.iter().map(|step| hidden_of.get(&step.input).cloned()).collect(),
    });
    Ok(Some((Encoding::new(n_sources, companions.to_vec(), steps)?, hiding)))
}
