//! Grows many trees from one table.

use std::sync::Arc;

use fearless_simd::Simd;

use super::builder::TreeBuilder;
use super::codes::Codes;
use super::node::{RootBuffers, TreeLabeller};
use super::search::{Context, Storage};
use super::table::SearchTable;
use super::tree::{Grower, ScratchPool};
use super::{Params, honest};
use crate::encoding::Hiding;
use crate::error::ensure;
use crate::memory::{ensure_room, tasks_in_flight};
use crate::model::Draft;
use crate::sample::{Bag, Sampler, check_row_count};
use crate::simd::dispatch;
use crate::strategy::{Labeller, LeafLayout, Rule, WIDTH_LIMIT};
use crate::{Job, Matrix, Result};

/// What trees learn from, and the strategies that their kind has chosen.
#[derive(Clone, Copy)]
pub(crate) struct Training<'a> {
    /// The values behind the table's ranks. Thresholds are looked up here.
    pub x: &'a Matrix<'a>,
    pub labeller: Labeller<'a>,
    pub rule: Rule,
    pub leaves: &'a LeafLayout,
    pub sampler: &'a Sampler,
    /// The cells of a dense table that each tree sees as NaN.
    pub hiding: Option<&'a Hiding>,
}

/// Refuses a table that trees cannot grow on.
pub(crate) fn check_table(x: &Matrix, sampler: &Sampler) -> Result<()> {
    let (n_rows, n_columns, drawn_from) = (x.n_rows(), x.n_columns(), sampler.n_rows());
    check_row_count(n_rows)?;
    ensure!(
        (1..=WIDTH_LIMIT).contains(&n_columns),
        "X must have 1 to {WIDTH_LIMIT} columns, not {n_columns}"
    );
    ensure!(drawn_from == n_rows, "the bags are drawn from {drawn_from} rows, not {n_rows}");
    Ok(())
}

/// Grows one tree per seed and returns what `finish` makes of each, in order.
///
/// A tree depends on its seed, `training` and `params` alone. `finish` runs on the thread that grew
/// the tree, and the job's progress then advances by one. To hide levels, the table is changed for
/// a while, so it must then have no other owner.
pub(crate) fn grow_trees<T: Send>(
    job: &Job,
    table: &mut Arc<SearchTable>,
    training: &Training,
    params: &Params,
    seeds: &[u32],
    finish: &(dyn Fn(&Draft) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let grow = |table: &SearchTable, seeds: &[u32], hidden_set| {
        let context = Context::new(job, table, training, params);
        grow_batch(&context, training, params, seeds, hidden_set, finish)
    };
    let Some(hiding) = training.hiding else { return grow(table, seeds, 0) };
    let seeds_of = |trees: &[usize]| trees.iter().map(|&tree| seeds[tree]).collect::<Vec<_>>();
    let (n_rows, n_features, sets) = (table.n_rows, table.n_features, hiding.sets(seeds.len()));
    // If one set has too few trees for the threads, all sets grow at once, each on its own copy of
    // the table. That is only for small tables, since large ones leave no room for more trees.
    const COPYING_BYTES: usize = 1 << 30;
    let in_flight = job.threads().min(seeds.len());
    let bytes = sets.len() * own_codes(table).n_bytes() + in_flight * tree_bytes(training);
    if sets.iter().all(|(_, trees)| trees.len() < in_flight) && bytes <= COPYING_BYTES {
        let codes = &*own_codes(table);
        let grow_set = |(): &mut (), (set, trees): (usize, Vec<usize>)| {
            let storage = Storage::Dense(codes.copy_hiding(job, hiding, set)?);
            grow(&SearchTable { storage, order: None, n_rows, n_features }, &seeds_of(&trees), set)
        };
        return job.map(sets.into_iter(), || (), grow_set).map(Hiding::in_tree_order);
    }
    hiding.by_set(seeds.len(), |set, trees| {
        let hidden = own_codes(table).hidden(job, hiding, set)?;
        own_codes(table).toggle(&hidden);
        let trees = grow(table, &seeds_of(trees), set)?;
        own_codes(table).toggle(&hidden);
        Ok(trees)
    })
}

fn own_codes(table: &mut Arc<SearchTable>) -> &mut Codes {
    match &mut Arc::get_mut(table).expect("a table that hides levels is not shared").storage {
        Storage::Dense(codes) => codes,
        Storage::Sparse(_) => unreachable!("a sparse X has no levels to hide"),
    }
}

/// As [`grow_trees`], for trees that see the same table, in which `hidden_set` is hidden.
pub(super) fn grow_batch<T: Send>(
    context: &Context,
    training: &Training,
    params: &Params,
    seeds: &[u32],
    hidden_set: usize,
    finish: &(dyn Fn(&Draft) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let (job, bytes) = (context.job, tree_bytes(training));
    ensure_room::<u8>(bytes / 2, "The rows of a growing tree")?;
    let in_flight = tasks_in_flight(job.threads(), bytes);
    let rationed = in_flight < job.threads();
    let grow_tree = dispatch!(job.simd(), simd => tree_grower(simd, context, training, params));
    let gather = |cells: &[[u32; 2]], values: &mut [f32]| {
        training.x.gather(cells, values);
        let Some(hiding) = training.hiding else { return };
        for (value, &[row, column]) in values.iter_mut().zip(cells) {
            if hiding.hides(hidden_set, row as usize, column as usize) {
                *value = f32::NAN;
            }
        }
    };
    let scratch = <(Bag, RootBuffers, TreeBuilder)>::default;
    job.map_few(
        in_flight,
        seeds.iter().enumerate(),
        scratch,
        |(bag, buffers, builder), (index, &seed)| {
            training.sampler.draw(job, seed, bag)?;
            if params.balance_draws {
                match training.labeller {
                    Labeller::Classes { codes, counts } => bag.balance(codes, counts)?,
                    Labeller::Values { .. } | Labeller::Events(_) | Labeller::Effects(_) => {}
                }
            }
            // Threads that have no tree of their own, as near the end, help with subtrees.
            let shared = job.threads() > 1 && (rationed || index + job.threads() >= seeds.len());
            grow_tree(bag, buffers, builder, seed, shared)?;
            builder.finish(job, gather)?;
            let (n_grown, draft) = (builder.draft.nodes.len(), &mut builder.draft);
            if params.ccp_alpha > 0.0 {
                *draft = std::mem::take(draft).pruned(
                    training.leaves,
                    training.rule,
                    params.ccp_alpha,
                )?;
            }
            if training.sampler.is_honest() {
                let labels = (training.labeller, training.leaves.channels());
                let rows = (&training.sampler.held_back(seed)?[..], training.sampler.row_weights());
                *draft = honest::refill(job, draft, labels, rows, gather)?;
            }
            let tree = finish(draft)?;
            // A large tree's buffers would add to the peak of memory, which comes at the next root.
            const MAX_KEPT_NODES: usize = 1 << 16;
            if n_grown > MAX_KEPT_NODES {
                *builder = TreeBuilder::default();
            }
            job.advance(1);
            Ok(tree)
        },
    )
}

/// Roughly what a tree holds while it grows: a count for each row of the table, and for each
/// row of its bag two copies, its keys in eight views, its samples and its part of the nodes.
fn tree_bytes(Training { sampler, labeller, .. }: &Training) -> usize {
    4 * sampler.n_rows() + sampler.draws().min(sampler.n_rows()) * (80 + 24 * labeller.outputs())
}

/// Grows the tree of a bag and its seed. The flag says whether other threads may help.
type GrowTree<'a> =
    Box<dyn Fn(&Bag, &mut RootBuffers, &mut TreeBuilder, u32, bool) -> Result<()> + Sync + 'a>;

/// Fixes the SIMD level in a closure, so that its callers need not be compiled for each level.
fn tree_grower<'a, S: Simd>(
    simd: S,
    context: &'a Context,
    training: &'a Training,
    params: &'a Params,
) -> GrowTree<'a> {
    let mut directions = params.monotonic.clone();
    match training.labeller {
        // Constraints name the second class, and the search tracks the first.
        Labeller::Classes { .. } => directions.iter_mut().for_each(|sign| *sign = -*sign),
        Labeller::Values { .. } | Labeller::Events(_) | Labeller::Effects(_) => {}
    }
    if directions.iter().all(|&direction| direction == 0) {
        directions.clear();
    }
    let (job, pool) = (context.job, ScratchPool::new(simd, training.rule, context.n_features));
    let order = context.order.map(|order| &order.ids[..]);
    Box::new(move |bag, buffers, builder, seed, shared| {
        let root = simd.vectorize(
            #[inline(always)]
            || buffers.root(bag, training.labeller, context.n_rows, order),
        )?;
        let grower = Grower {
            context,
            params,
            directions: &directions,
            pool: &pool,
            labeller: TreeLabeller::new(job, training.labeller, training.rule, &root),
            root_weight: root.weight,
            shared_rows: if shared { root.rows.len() / (32 * job.threads()) } else { usize::MAX },
        };
        grower.grow(root, seed, builder)
    })
}
