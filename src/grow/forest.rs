//! Grows many trees from one table.

use fearless_simd::Simd;

use super::cache::Loan;
use super::codes::Codes;
use super::columns::Columns;
use super::node::{Tally, TreeWeights};
use super::search::{Context, Order, Table};
use super::sketch::Sketch;
use super::tree::{Grower, Spares};
use super::{Params, Splitter, Training, Weights, check::check};
use crate::encoding::Hiding;
use crate::memory::{ensure_room, tasks_in_flight};
use crate::model::{Criterion, Draft, Task};
use crate::simd::dispatch;
use crate::{Job, Result};

/// Grows one tree per seed and returns what `finish` makes of each, in order.
///
/// A tree depends on its seed, `training` and `params` alone. `finish` runs on the thread
/// that grew the tree, and the job's progress then advances by one.
pub fn grow_trees<T: Send>(
    job: &Job,
    training: &Training,
    params: &Params,
    seeds: &[u32],
    finish: impl Fn(Draft) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    grow(job, training, params, (seeds, None), false, &finish)
}

/// As [`grow_trees`], where each tree sees NaN in the cells of a dense X that `hiding` picks for it.
pub(crate) fn grow_trees_hiding<T: Send>(
    job: &Job,
    training: &Training,
    params: &Params,
    (seeds, hiding): (&[u32], Option<&Hiding>),
    finish: impl Fn(Draft) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    grow(job, training, params, (seeds, hiding), false, &finish)
}

/// With `plain`, every candidate is sorted and swept, and sparse features stay sparse.
pub(super) fn grow<T: Send>(
    job: &Job,
    training: &Training,
    params: &Params,
    (seeds, hiding): (&[u32], Option<&Hiding>),
    plain: bool,
    finish: &(dyn Fn(Draft) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    check(training, params, training.x.n_columns().saturating_sub(params.further_views.len()))?;
    training.x.check_stored()?;
    let hideable: Vec<_> =
        hiding.iter().flat_map(|hiding| &hiding.steps).map(Option::is_some).collect();
    let loan = params
        .ranks
        .as_ref()
        .map(|cache| cache.open(job, training, params, &hideable))
        .transpose()?;
    let mut table =
        match training.x.sparse().filter(|rows| rows.width > 1 && (plain || Columns::suit(rows))) {
            Some(rows) => Table::Sparse(Columns::new(job, rows)?),
            None => match loan.as_ref().and_then(Loan::take) {
                Some(codes) => Table::Dense(codes),
                None => Table::Dense(Codes::new(job, training.x, params, &hideable)?),
            },
        };
    let grow = |table: &Table, seeds: &[u32], hidden| {
        grow_from(job, table, training, params, (seeds, hidden), plain, finish)
    };
    let trees = match hiding {
        None => grow(&table, seeds, None)?,
        Some(hiding) => hiding.by_set(seeds.len(), |set, trees| {
            let seeds: Vec<_> = trees.iter().map(|&tree| seeds[tree]).collect();
            let overwritten = dense(&mut table).hide(job, hiding, set, training.x.n_rows())?;
            let trees = grow(&table, &seeds, Some((hiding, set)))?;
            dense(&mut table).restore(overwritten);
            Ok(trees)
        })?,
    };
    if let (Some(loan), Table::Dense(codes)) = (loan, table) {
        loan.put(codes);
    }
    Ok(trees)
}

fn dense<'a>(table: &'a mut Table) -> &'a mut Codes {
    let Table::Dense(codes) = table else { unreachable!("a sparse X has no levels to hide") };
    codes
}

fn grow_from<T: Send>(
    job: &Job,
    table: &Table,
    training: &Training,
    params: &Params,
    (seeds, hidden): (&[u32], Option<(&Hiding, usize)>),
    plain: bool,
    finish: &(dyn Fn(Draft) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let order = match (table, params.splitter) {
        (Table::Dense(codes), Splitter::Best) => Order::new(job, codes, training.x.n_rows())?,
        _ => None,
    };
    let context = Context {
        job,
        table,
        order,
        criterion: params.criterion,
        splitter: params.splitter,
        max_features: params.max_features,
        plain: plain || params.criterion == Criterion::AbsoluteError,
    };
    let grow_tree = tree_grower(&context, training, params);
    let trees = seeds.iter().enumerate();
    let bytes = tree_bytes(training);
    ensure_room::<u8>(bytes / 2, "The rows of a growing tree")?;
    let in_flight = tasks_in_flight(job.threads(), bytes);
    let rationed = in_flight < job.threads();
    job.map_few(in_flight, trees, TreeWeights::default, |weights, (index, &seed)| {
        // Threads that have no tree of their own, as near the end, help with subtrees.
        let shared = job.threads() > 1 && (rationed || index + job.threads() >= seeds.len());
        let mut draft = grow_tree(weights, seed, shared)?.finish(job, |row, column| {
            let is_hidden = hidden.is_some_and(|(hiding, set)| hiding.hides(set, row, column));
            if is_hidden { f32::NAN } else { training.x.get(row, column) }
        })?;
        if params.ccp_alpha > 0.0 {
            draft = draft.pruned(training.task, params.criterion, params.ccp_alpha)?;
        }
        let tree = finish(draft)?;
        job.advance(1);
        Ok(tree)
    })
}

/// Roughly what a tree holds while it grows: a count for each row of the table, and for each
/// row of its bag two copies, its keys in eight views, its samples and its part of the nodes.
fn tree_bytes(training: &Training) -> usize {
    let n_rows = training.x.n_rows();
    let bag = match training.weights {
        Weights::Drawn(bootstrap) | Weights::DrawnThenBalanced(bootstrap) => bootstrap.draws(),
        Weights::Equal | Weights::Fixed(_) => n_rows,
    };
    4 * n_rows + bag.min(n_rows) * (80 + 16 * training.task.outputs())
}

/// Grows the tree of a seed. The flag says whether other threads may help.
type GrowTree<'a> = Box<dyn Fn(&mut TreeWeights, u32, bool) -> Result<Sketch> + Sync + 'a>;

/// Picks the SIMD level once, so that the callers need not be compiled for each.
fn tree_grower<'a>(
    context: &'a Context,
    training: &'a Training,
    params: &'a Params,
) -> GrowTree<'a> {
    dispatch!(context.job.simd(), simd => tree_grower_at(simd, context, training, params))
}

fn tree_grower_at<'a, S: Simd>(
    simd: S,
    context: &'a Context,
    training: &'a Training,
    params: &'a Params,
) -> GrowTree<'a> {
    let job = context.job;
    let mut class_starts = vec![0];
    let mut directions = params.monotonic.clone();
    if let Task::Classification { classes } = training.task {
        for &count in classes {
            class_starts.push(class_starts[class_starts.len() - 1] + count as u32);
        }
        // Constraints name the second class, and search tracks the first.
        directions.iter_mut().for_each(|direction| *direction = -*direction);
    }
    if directions.iter().all(|&direction| direction == 0) {
        directions.clear();
    }
    let n_features = training.x.n_columns() - params.further_views.len();
    let spares = Spares::new(simd, params.criterion, n_features);
    let ids = context.order.as_ref().map(|order| &order.ids[..]);
    Box::new(move |weights, seed, shared| {
        let root = simd.vectorize(
            #[inline(always)]
            || weights.root(job, training, &class_starts, ids, seed),
        )?;
        let grower = Grower {
            context,
            params,
            directions: &directions,
            spares: &spares,
            tally: Tally::new(job, training, params.criterion, &class_starts, &root),
            root_weight: root.weight,
            shared_rows: if shared { root.rows.len() / (32 * job.threads()) } else { usize::MAX },
        };
        let channels = class_starts.get(1).copied().unwrap_or(0);
        grower.grow(root, channels, seed)
    })
}
