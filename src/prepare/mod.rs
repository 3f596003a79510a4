//! From a table as the caller holds it to a forest: learns an encoding, and grows trees on it.

mod blend;
mod hiding;
mod levels;
mod precise;
mod stand_in;

use std::collections::HashMap;
use std::sync::Arc;

use levels::Views;

use crate::encoding::{Encoding, Hiding, Rows, Step, Transform, check_companions};
use crate::error::ensure;
use crate::grow::{self, Params, Training};
use crate::matrix::{Strided, Watch};
use crate::memory::zeroed;
use crate::model::{Forest, Tree};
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
    pub hide_levels: bool,
    /// How much each row counts towards its level's score.
    pub weights: Option<&'a [f64]>,
    /// Each row's group. A group is never split between folds.
    pub groups: Option<&'a [u32]>,
    /// Orders the codes and deals the folds.
    pub seed: u32,
    /// The place of the first new tree in the whole forest, which decides the trees' folds
    /// and hidden rows.
    pub first_tree: usize,
}

/// Grows a tree for each of `seeds`, on whatever encoding `training.x` needs.
pub fn fit(
    job: &Job,
    training: &Training,
    categories: &Categories,
    params: &Params,
    seeds: &[u32],
) -> Result<Forest> {
    let watch = Watch::new(job, training.x)?;
    let grow = |x: &Matrix, params: &Params, hiding: Option<&Hiding>| {
        let pack = |draft| {
            watch.glance()?;
            Tree::pack(job, &draft, x.n_columns(), training.task).map(Arc::new)
        };
        let trees = grow::grow_trees_hiding(
            job,
            &Training { x, ..*training },
            params,
            (seeds, hiding),
            pack,
        )?;
        watch.verify(job).map(|()| trees)
    };
    let forest =
        |n_columns, trees| Forest::new(n_columns, training.task.clone(), params.criterion, trees);
    let Some((encoding, hiding)) = learn(job, training, categories, params)? else {
        return forest(training.x.n_columns(), grow(&training.x.clone().cast()?, params, None)?);
    };

    let (steps, kind) = (encoding.steps(), Rows::Training { groups: categories.groups });
    let further = steps[encoding.n_sources()..].iter().map(|step| step.source as u32);
    let params = Params { further_views: further.collect(), ..params.clone() };
    let trees = if training.x.sparse().is_some() {
        grow(&encoding.view(training.x.clone(), kind)?, &params, None)?
    } else {
        let computed = compute(job, training.x, steps, kind)?;
        grow(&side_by_side(training.x, &computed)?, &params, hiding.as_ref())?
    };

    let trimmed = precise::keep_used_cuts(job, steps, &trees)?;
    let encoding = Encoding::new(encoding.n_sources(), encoding.companions().to_vec(), trimmed)?;
    let trees = job.map(
        trees.into_iter().enumerate(),
        || (),
        |(), (index, tree)| {
            let place = categories.first_tree.wrapping_add(index);
            let column = |(index, step): (usize, &Step)| {
                (encoding.first_column(index) + place % step.transform.width()) as u32
            };
            let columns: Vec<_> = steps.iter().enumerate().map(column).collect();
            Tree::remapped(&tree, &columns, encoding.n_columns())
        },
    )?;
    Ok(forest(encoding.n_columns(), trees)?.with_encoding(encoding.into())?.with_hiding(hiding))
}

/// The encoding and what is to be hidden of it, unless casting every column will do.
fn learn(
    job: &Job,
    training: &Training,
    categories: &Categories,
    params: &Params,
) -> Result<Option<(Encoding, Option<Hiding>)>> {
    let (x, companions) = (training.x, categories.companions);
    let n_sources = x.n_columns().saturating_sub(companions.len());
    check_companions(n_sources, companions)?;
    let mut columns = categories.columns.to_vec();
    columns.sort_unstable();
    columns.dedup();
    for &column in &columns {
        ensure!(column < n_sources, "X has no column {column} to be categorical");
        ensure!(
            companions.binary_search(&column).is_err(),
            "column {column} of X is categorical, so it cannot have a companion"
        );
    }
    let sources: Vec<_> = columns.iter().chain(companions).copied().collect();
    let inputs: Vec<_> = columns.into_iter().chain(n_sources..x.n_columns()).collect();
    ensure!(inputs.is_empty() || x.sparse().is_none(), "sparse X cannot hold categories");
    let mut learned = precise::learn(job, x, &inputs)?;
    if learned.is_empty() && inputs.is_empty() {
        return Ok(None);
    }
    grow::check(training, params, n_sources)?;
    let (mut further, mut hidden_of) = (Vec::new(), HashMap::new());
    for Views { codes, scores, hidden } in
        levels::learn(job, training, categories, (&sources, &inputs))?
    {
        let column = codes.source;
        ensure!(
            params.monotonic.get(column).is_none_or(|&direction| direction == 0),
            "Categorical features cannot have monotonic constraints: column {column} of X has \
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

/// The one training column of each step that is more than a cast.
fn compute(job: &Job, x: &Matrix, steps: &[Step], kind: Rows) -> Result<Vec<Option<Vec<f32>>>> {
    job.map(
        steps.iter(),
        || (),
        |(), step| {
            if step.transform == Transform::Cast {
                return Ok(None);
            }
            let mut values = zeroed(x.n_rows())?;
            step.read((x, kind), (0..x.n_rows(), 0), &mut values, 1);
            Ok(Some(values))
        },
    )
}

/// The computed columns, with those of `x` in the gaps.
fn side_by_side<'a>(x: &Matrix<'a>, computed: &'a [Option<Vec<f32>>]) -> Result<Matrix<'a>> {
    let (mut blocks, mut column) = (Vec::new(), 0);
    for run in computed.chunk_by(|a, b| a.is_none() && b.is_none()) {
        match &run[0] {
            Some(values) => blocks.push(Strided::from_rows(values, 1)?),
            None => blocks.extend(x.blocks_of(column..column + run.len())),
        }
        column += run.len();
    }
    Matrix::new(blocks)
}
