//! A whole fit, from a table as the caller holds it to a forest.
//!
//! [`fit`] checks its arguments, learns an [`Encoding`] if the columns need one, grows the trees,
//! and fills their leaves with targets if the kind of forest keeps those.

use std::iter::repeat;
use std::sync::Arc;

use crate::dataset::hash_features;
use crate::encoding::{Encoding, Hiding, RowKind, Step, Transform};
use crate::error::ensure;
use crate::grow::{self, ComputedColumn, Params, SearchTable, TableSpec, Training};
use crate::hash::placed;
use crate::kinds::Recipe;
use crate::matrix::Strided;
use crate::memory::zeroed;
use crate::model::curves::LeafCurves;
use crate::model::{Draft, Forest, Tree, Voting};
use crate::prepare::{self, Categories, precise};
use crate::sample::Sampler;
use crate::strategy::Labeller;
use crate::{Dataset, Job, Matrix, Result, Targets};

/// Everything that a forest depends on, apart from X.
#[derive(Clone, Copy)]
pub struct FitPlan<'a> {
    /// The kind of forest.
    pub recipe: &'a Recipe,
    /// The targets.
    pub y: Targets<'a>,
    /// How each tree gets its rows.
    pub sampler: &'a Arc<Sampler>,
    /// A seed for each tree. It decides the tree's rows and the features that its nodes try.
    pub seeds: &'a [u32],
    /// How far trees grow.
    pub params: &'a Params,
    /// The columns that hold categories.
    pub categories: Categories<'a>,
    /// How the trees are combined.
    pub voting: Voting,
}

/// Grows a tree for each seed of `plan`. Progress counts trees.
pub fn fit(job: &Job, data: &Dataset, plan: &FitPlan) -> Result<Forest> {
    let (x, FitPlan { recipe, sampler, params, .. }) = (data.x(), *plan);
    plan.voting.check(recipe.leaves())?;
    grow::check_table(x, sampler)?;
    let labels = recipe.labels(job, plan.y, x.n_rows())?;
    let labeller = labels.labeller();
    params.check(labeller, x.n_columns().saturating_sub(plan.categories.companions.len()))?;
    ensure!(
        recipe.is_honest() == sampler.is_honest(),
        "honest and causal forests need the honest scheme of sampling, and no others take it"
    );
    if recipe.is_honest() {
        params.check_honest()?;
    }
    let snapshot = data.watch(job)?;

    let unsupervised = plan.categories.unsupervised || !recipe.scores_levels();
    let categories = Categories { unsupervised, ..plan.categories };
    let labelled = prepare::LabelledTable { x, labeller, groups: sampler.groups() };
    let precise_steps = |categorical: &[usize]| data.precise_steps(job, categorical);
    let learned = prepare::learn(job, labelled, &categories, &params.monotonic, precise_steps)?;

    let fit = Fit { job, data, plan, labeller };
    let forest = match learned {
        None => {
            let trees = fit.grow(&x.clone().cast()?, TableSpec::new(params.splitter), None)?;
            Forest::new(x.n_columns(), recipe.clone(), trees)?
        }
        Some((encoding, hiding)) => fit.grow_encoded(&encoding, hiding)?,
    };
    let mut forest =
        forest.with_voting(plan.voting)?.with_bags(Some(sampler.clone()), plan.seeds)?;
    if recipe.keeps_targets() {
        forest = forest.with_leaf_targets(job, x, plan.y.values()?)?;
    }
    snapshot.verify(job, x)?;
    Ok(forest)
}

/// A fit whose arguments have been checked.
struct Fit<'a> {
    job: &'a Job,
    data: &'a Dataset<'a>,
    plan: &'a FitPlan<'a>,
    labeller: Labeller<'a>,
}

impl Fit<'_> {
    /// Grows the trees on `x`, which is the dataset encoded as `spec` says.
    fn grow(&self, x: &Matrix, spec: TableSpec, hiding: Option<&Hiding>) -> Result<Vec<Arc<Tree>>> {
        let Self { job, data, labeller, .. } = *self;
        let FitPlan { recipe, sampler, seeds, params, .. } = *self.plan;
        let (rule, leaves, snapshot) = (recipe.rule(), recipe.leaves(), data.watch(job)?);
        let training = Training { x, labeller, rule, leaves, sampler, hiding };
        let pack = |draft: &Draft| {
            snapshot.glance(data.x())?;
            let tree = Tree::pack(job, draft, x.n_columns(), leaves)?;
            Ok(Arc::new(match labeller.follow_up() {
                Some(follow_up) => tree.with_curves(LeafCurves::new(draft, &follow_up.timeline)?),
                None => tree,
            }))
        };
        let grow = |table: &mut _, seeds: &[u32]| {
            grow::grow_trees(job, table, &training, params, seeds, &pack)
        };
        let is_plain =
            spec.computed.is_empty() && spec.further_views.is_empty() && x.sparse().is_none();
        // The proof that a tree needed no other columns reads its leaves, which honest trees lose.
        let may_skip_columns = is_plain && !data.has_ranks(spec.splitter) && !recipe.is_honest();
        let only = may_skip_columns
            .then(|| grow::drawable_features(params, seeds, x.n_columns()))
            .flatten();
        if only.is_none() {
            return data.with_ranks(job, x, spec, |table| grow(table, seeds));
        }

        let partial = SearchTable::new(job, x, &TableSpec { only, ..spec.clone() }, None, &[])?;
        let mut trees = grow(&mut Arc::new(partial), seeds)?;
        let is_doubtful = |&at: &usize| !grow::kept_to_first_draws(&trees[at], params, seeds[at]);
        let doubtful: Vec<_> = (0..trees.len()).filter(is_doubtful).collect();
        if !doubtful.is_empty() {
            job.take_back(doubtful.len());
            let seeds: Vec<_> = doubtful.iter().map(|&at| seeds[at]).collect();
            let regrown = data.with_ranks(job, x, spec, |table| grow(table, &seeds))?;
            doubtful.into_iter().zip(regrown).for_each(|(at, tree)| trees[at] = tree);
        }
        Ok(trees)
    }

    /// Grows the forest on the columns that `encoding` makes.
    ///
    /// A cross-fitted target encoding has a column for each fold, but trees grow on a single
    /// column, in which each row has the score that was learned without its own fold. New rows
    /// belong to no fold. So afterwards each tree is rewritten to test one fold's column, and the
    /// trees take the folds in turn.
    fn grow_encoded(&self, encoding: &Encoding, hiding: Option<Hiding>) -> Result<Forest> {
        let (job, x, plan, steps) = (self.job, self.data.x(), self.plan, encoding.steps());
        let rows = RowKind::Training { groups: plan.sampler.groups() };
        let changed = (0..steps.len()).filter(|&step| steps[step].transform != Transform::Cast);
        let further = steps[encoding.n_sources()..].iter().map(|step| step.source as u32);
        let mut spec =
            TableSpec { further_views: further.collect(), ..TableSpec::new(plan.params.splitter) };
        let mut describe = |step: usize, hash: u64| {
            let hideable = hiding.as_ref().is_some_and(|hiding| hiding.steps[step].is_some());
            spec.computed.insert(step, ComputedColumn { hash, hideable });
        };
        let trees = if x.sparse().is_some() {
            let encoded = encoding.view(x.clone(), rows)?;
            let hash = hash_features(job, &encoded, &[])?;
            changed.for_each(|step| describe(step, hash));
            self.grow(&encoded, spec, None)?
        } else {
            let computed = compute(job, x, steps, changed, rows)?;
            computed.iter().for_each(|column| describe(column.step, column.hash));
            self.grow(&side_by_side(x, steps.len(), &computed)?, spec, hiding.as_ref())?
        };

        let encoding = encoding.with_steps(precise::keep_used_cuts(job, steps, &trees)?)?;
        let point_at_fold = |(): &mut (), (index, tree): (usize, Arc<Tree>)| {
            let place = plan.categories.first_tree.wrapping_add(index);
            let column = |(index, step): (usize, &Step)| {
                (encoding.first_column(index) + place % step.transform.width()) as u32
            };
            let columns: Vec<_> = steps.iter().enumerate().map(column).collect();
            Tree::remapped(&tree, &columns, encoding.n_columns())
        };
        let trees = job.map(trees.into_iter().enumerate(), || (), point_at_fold)?;
        let forest = Forest::new(encoding.n_columns(), plan.recipe.clone(), trees)?;
        Ok(forest.with_encoding(encoding.into())?.with_hiding(hiding))
    }
}

/// The column that trees grow on, for a step of the encoding that does more than cast.
struct StepValues {
    step: usize,
    values: Vec<f32>,
    hash: u64,
}

/// The columns of the `changed` steps. One step can take far longer than the others, so the work is
/// divided by rows as well.
fn compute(
    job: &Job,
    x: &Matrix,
    steps: &[Step],
    changed: impl Iterator<Item = usize>,
    kind: RowKind,
) -> Result<Vec<StepValues>> {
    const TASK_ROWS: usize = 1 << 14;
    let blank = |step| Ok(StepValues { step, values: zeroed(x.n_rows())?, hash: 0 });
    let mut columns = changed.map(blank).collect::<Result<Vec<_>>>()?;
    let parts = columns.iter_mut().flat_map(|StepValues { step, values, .. }| {
        repeat(&steps[*step]).zip((0..).step_by(TASK_ROWS).zip(values.chunks_mut(TASK_ROWS)))
    });
    let fill = |(): &mut (), (step, (first, values)): (&Step, (usize, &mut [f32]))| {
        step.read(x, kind, first..first + values.len(), 0, values, 1);
        let hashes = (first..).zip(values).map(|(row, value)| placed(row, value.to_bits().into()));
        Ok(hashes.fold(0, u64::wrapping_add))
    };
    let hashes = job.map(parts.collect::<Vec<_>>().into_iter(), || (), fill)?;
    for (column, hashes) in columns.iter_mut().zip(hashes.chunks(x.n_rows().div_ceil(TASK_ROWS))) {
        column.hash = hashes.iter().copied().fold(0, u64::wrapping_add);
    }
    Ok(columns)
}

/// A table of `width` columns: the `computed` ones, with those of `x` in the gaps.
fn side_by_side<'a>(
    x: &Matrix<'a>,
    width: usize,
    computed: &'a [StepValues],
) -> Result<Matrix<'a>> {
    let (mut blocks, mut next) = (Vec::new(), 0);
    for column in computed {
        if next < column.step {
            blocks.extend(x.blocks_of(next..column.step));
        }
        blocks.push(Strided::from_rows(&column.values, 1)?);
        next = column.step + 1;
    }
    if next < width {
        blocks.extend(x.blocks_of(next..width));
    }
    Matrix::new(blocks)
}
