//! Learns a category's two views: *codes*, which put its levels in a random order, and *scores*,
//! which are its target encoding.
//!
//! Codes let a tree single out any level, and scores let one cut divide thousands of levels well. A
//! score is the level's mean target, shrunk towards the overall mean (Micci-Barreca, 2001):
//!
//! ```text
//! score = sum of weight * (target - overall mean) / (sum of weight + prior)
//! ```
//!
//! A rare level's score would be made largely of a row's own target, and leak it. So rare levels
//! are cross-fitted: the rows are dealt into folds, and a row gets the score learned without its
//! fold.
//!
//! With several classes or outputs, the targets are first projected on the first principal
//! component of the levels' means (Coppersmith, Hong and Hosking, 1999).

use super::{Categories, LabelledTable, hiding, stand_in};
use crate::encoding::{FOLDS, FoldDealer, HiddenLevels, Levels, Step, Transform, level_slot};
use crate::error::ensure_column;
use crate::hash::{mix, placed};
use crate::memory::{check_headroom, zeroed};
use crate::sample::check_weights;
use crate::strategy::Labeller;
use crate::{Job, Matrix, Result};

/// A level needs at least this many rows, or groups, to be scored without cross-fitting. A table
/// with fewer rows gets no scores at all, and `prior` is never larger.
const FREQUENT: f64 = 50.0;
/// Codes may skip numbers, but not so many that their table dwarfs the data.
const SPARE_CODES: usize = 1 << 24;
/// Levels are scored only if they differ by this many standard errors more than chance would make
/// them.
const STANDARD_ERRORS: f64 = 2.0;
const POWER_ITERATIONS: usize = 12;

/// What is learned about one category.
pub(super) struct CategorySteps {
    pub codes: Step,
    /// Only where they can add something.
    pub scores: Option<Step>,
    pub hidden: Option<HiddenLevels>,
}

/// The views of each category.
///
/// The codes of each of `sources` are in the column of X that `inputs` gives. A companion of one
/// level has no steps, since its source has a view without them.
pub(super) fn learn(
    job: &Job,
    table: LabelledTable,
    categories: &Categories,
    sources: &[usize],
    inputs: &[usize],
) -> Result<Vec<CategorySteps>> {
    if inputs.is_empty() {
        return Ok(Vec::new());
    }
    let mut scored = ScoredRows::new(table, categories)?;
    let read = |(): &mut (), (&source, &input)| {
        CategoryColumn::new(table.x, source, input, &scored.weights)
    };
    let mut columns = job.map(sources.iter().zip(inputs), || (), read)?;
    columns.retain(|column| column.varies() || column.input == column.source);
    scored.n_columns = columns.iter().filter(|column| column.varies()).count();
    let hidden = if categories.hide_levels && !categories.unsupervised && scored.n_columns > 0 {
        let (x, rows, seed) = (table.x, &scored.rows[..], categories.seed.into());
        let target = |row| scored.targets.as_number(row);
        let stand_ins = stand_in::grades(job, x, rows, target, &columns, seed)?;
        hiding::plan(job, x.n_rows(), rows, &columns, &stand_ins, target, seed)?
    } else {
        columns.iter().map(|_| None).collect()
    };
    job.map(
        columns.into_iter().zip(hidden),
        || (),
        |(), (column, hidden)| {
            let CategoryColumn { source, input, .. } = column;
            let seed = placed(source, categories.seed.into());
            let step = |levels: Levels| Step {
                input,
                ..Step::new(source, Transform::Levels(levels.into()))
            };
            // Scores add nothing with two levels, which any order separates, or if every level has
            // a single row.
            let has_scores = !categories.unsupervised
                && scored.rows.len() as f64 >= FREQUENT
                && (3..scored.rows.len()).contains(&column.seen.len());
            let mut scores = has_scores.then(|| column.scores(job, &scored, seed)).transpose()?;
            if let (Some(scores), Some(_)) = (&mut scores, &hidden) {
                column.blank_unseen(scores);
            }
            Ok(CategorySteps { codes: step(column.codes(seed)), scores: scores.map(step), hidden })
        },
    )
}

/// As [`learn`], with one view: the logarithm of each level's weight. An unseen level lies below all.
///
/// A cut at a random place sets the ends of a column apart soonest, so rare levels belong at an end.
pub(super) fn rarities(
    job: &Job,
    x: &Matrix,
    categories: &Categories,
    sources: &[usize],
    inputs: &[usize],
) -> Result<Vec<CategorySteps>> {
    if inputs.is_empty() {
        return Ok(Vec::new());
    }
    let weights = row_weights(categories, x.n_rows())?;
    let view = |(): &mut (), (&source, &input): (&usize, &usize)| {
        let column = CategoryColumn::new(x, source, input, &weights)?;
        let logs = column.weights.iter().map(|&weight| libm::log(weight) as f32);
        let unseen = logs.clone().filter(|log| log.is_finite()).fold(f32::MAX, f32::min) - 1.0;
        let values = logs.map(|log| log.max(unseen)).collect();
        let levels = Levels { width: 1, codes: None, values, unseen, seed: 0 };
        let codes = Step { input, ..Step::new(source, Transform::Levels(levels.into())) };
        Ok(CategorySteps { codes, scores: None, hidden: None })
    };
    job.map(sources.iter().zip(inputs), || (), view)
}

/// How much each row counts, with a mean of 1 over those that count at all.
fn row_weights(categories: &Categories, n_rows: usize) -> Result<Vec<f64>> {
    check_headroom::<f64>(n_rows)?;
    let mut weights = categories.weights.map_or_else(|| vec![1.0; n_rows], <[f64]>::to_vec);
    check_weights(&weights, n_rows)?;
    let heaviest = weights.iter().copied().fold(0.0, f64::max);
    weights.iter_mut().for_each(|weight| *weight /= heaviest);
    let counted = weights.iter().filter(|&&weight| weight > 0.0).count();
    let mean = weights.iter().sum::<f64>() / counted as f64;
    weights.iter_mut().for_each(|weight| *weight /= mean);
    Ok(weights)
}

/// What all columns share: the rows that count, their weights and their targets.
struct ScoredRows<'a> {
    /// Those of positive weight, one group after another.
    rows: Vec<u32>,
    /// For all rows, with a mean of 1 over those that count.
    weights: Vec<f64>,
    folds: FoldDealer<'a>,
    /// The number of categorical columns that have two levels or more.
    n_columns: usize,
    targets: ChannelTargets<'a>,
    /// The weighted mean of each channel.
    means: Vec<f64>,
    /// The weighted sum of squares about those means.
    variation: f64,
}

/// Each row's target as a vector with an entry per channel.
enum ChannelTargets<'a> {
    /// Shifted and scaled to lie within 1 of 0.
    Values { values: Vec<f64>, outputs: usize },
    /// A 1 for the class of each output, which starts at this channel.
    Classes { codes: &'a [u32], starts: Vec<usize> },
}

impl ChannelTargets<'_> {
    /// Only `rows` decide the scale.
    fn of_values(given: &[f64], outputs: usize, rows: &[u32]) -> Self {
        let first = &given[rows[0] as usize * outputs..][..outputs];
        let mut values: Vec<_> =
            given.iter().zip(first.iter().cycle()).map(|(y, first)| y - first).collect();
        let counted = rows.iter().flat_map(|&row| &values[row as usize * outputs..][..outputs]);
        let reach = counted.fold(f64::MIN_POSITIVE, |most, y| most.max(y.abs()));
        values.iter_mut().for_each(|value| *value /= reach);
        Self::Values { values, outputs }
    }

    /// A row's channels in one number. Each has another weight, so that classes differ.
    fn as_number(&self, row: usize) -> f64 {
        let mut sum = 0.0;
        self.visit(row, |channel, y| sum += (channel + 1) as f64 * y);
        sum
    }

    #[inline(always)]
    fn visit(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Values { values, outputs } => {
                (0..*outputs).for_each(|output| visit(output, values[row * outputs + output]));
            }
            Self::Classes { codes, starts } => {
                let codes = starts.iter().zip(&codes[row * starts.len()..]);
                codes.for_each(|(start, &code)| visit(start + code as usize, 1.0));
            }
        }
    }
}

impl<'a> ScoredRows<'a> {
    fn new(table: LabelledTable<'a>, categories: &Categories<'a>) -> Result<Self> {
        let (LabelledTable { x, labeller, groups }, seed) = (table, categories.seed);
        let n_rows = x.n_rows();
        check_headroom::<f64>(n_rows * (3 + labeller.outputs()))?;
        let weights = row_weights(categories, n_rows)?;
        let mut rows: Vec<_> =
            (0..n_rows as u32).filter(|&row| weights[row as usize] > 0.0).collect();
        if let Some(groups) = groups {
            rows.sort_by_key(|&row| groups[row as usize]);
        }

        let targets = match labeller {
            Labeller::Values { values, outputs } => {
                ChannelTargets::of_values(values, outputs, &rows)
            }
            Labeller::Events(follow_up) => {
                ChannelTargets::of_values(&follow_up.residuals(&weights)?, 1, &rows)
            }
            // They are never used, since the levels of a causal forest get no scores.
            Labeller::Effects(_) => ChannelTargets::Values { values: zeroed(n_rows)?, outputs: 1 },
            Labeller::Classes { codes, counts } => {
                let next =
                    |end: &mut usize, count: &usize| Some(std::mem::replace(end, *end + count));
                ChannelTargets::Classes { codes, starts: counts.iter().scan(0, next).collect() }
            }
        };
        let (mut means, mut squares) = (vec![0.0; labeller.channels()], 0.0);
        for &row in &rows {
            targets.visit(row as usize, |channel, y| {
                means[channel] += weights[row as usize] * y;
                squares += weights[row as usize] * y * y;
            });
        }
        means.iter_mut().for_each(|mean| *mean /= rows.len() as f64);
        let variation = squares - rows.len() as f64 * squared_length(&means);
        let folds = FoldDealer { seed, groups };
        Ok(Self { rows, weights, folds, n_columns: 0, targets, means, variation })
    }

    /// The most directions in which the targets can vary. An output's classes add up to 1.
    fn freedom(&self) -> usize {
        match &self.targets {
            ChannelTargets::Values { outputs, .. } => *outputs,
            ChannelTargets::Classes { starts, .. } => self.means.len() - starts.len(),
        }
    }

    /// How many directions like `direction`, which has this `variation`, the targets vary in.
    fn dimensions(&self, direction: &[f64], variation: f64) -> f64 {
        let share = variation / squared_length(direction) / self.variation;
        share.recip().min(self.freedom() as f64).max(1.0)
    }

    /// Calls `visit` with each row, its weight, and its centred target along `direction`.
    #[inline(always)]
    fn project(&self, direction: &[f64], mut visit: impl FnMut(usize, f64, f64)) {
        let centre: f64 = direction.iter().zip(&self.means).map(|(a, b)| a * b).sum();
        for &row in &self.rows {
            let mut target = -centre;
            self.targets.visit(row as usize, |channel, y| target += direction[channel] * y);
            visit(row as usize, self.weights[row as usize], target);
        }
    }
}

fn squared_length(vector: &[f64]) -> f64 {
    vector.iter().map(|part| part * part).sum()
}

/// One level's rows, by fold.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct LevelSums {
    weights: [f64; FOLDS],
    sums: [f64; FOLDS],
    /// The sum of the squared weights of the groups; without groups, of the rows.
    squares: f64,
    pairs: PairSums,
    /// The group whose rows are being added.
    open: GroupSums,
}

/// The rows that one group has in a level.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
struct GroupSums {
    group: usize,
    weight: f64,
    sum: f64,
}

/// With `s` the weighted sum of targets in each of a level's groups: the totals of `s` and `s^2`
/// over the groups, and of `s_i * s_j` and its square over all pairs of groups.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct PairSums {
    sum: f64,
    squares: f64,
    products: f64,
    squared_products: f64,
}

impl LevelSums {
    fn close_group(&mut self) {
        let (GroupSums { weight, sum, .. }, pairs) =
            (std::mem::take(&mut self.open), &mut self.pairs);
        self.squares += weight * weight;
        pairs.products += pairs.sum * sum;
        pairs.squared_products += pairs.squares * (sum * sum);
        pairs.sum += sum;
        pairs.squares += sum * sum;
    }
}

/// One categorical column.
pub(super) struct CategoryColumn {
    /// Its feature.
    pub source: usize,
    /// Its place in X.
    pub input: usize,
    /// Each row's place in a table of levels.
    slots: Vec<u32>,
    /// The weight in each place.
    weights: Vec<f64>,
    /// The places that have any.
    seen: Vec<usize>,
}

impl CategoryColumn {
    fn new(x: &Matrix, source: usize, input: usize, row_weights: &[f64]) -> Result<Self> {
        let limit = x.n_rows() + SPARE_CODES;
        let mut slots: Vec<u32> = zeroed(x.n_rows())?;
        x.numbers(0..x.n_rows(), input, |row, code| {
            slots[row] = level_slot(code.nearest).map_or(u32::MAX, |slot| slot as u32);
        });
        let last = slots.iter().copied().fold(0, u32::max) as usize;
        ensure_column!(
            input,
            last <= limit,
            "column {{column}} of X is categorical, so it must hold whole numbers from 0 and below \
             {limit}, with NaN or -1 for a missing value"
        );
        let mut weights: Vec<f64> = zeroed(last + 1)?;
        slots.iter().zip(row_weights).for_each(|(&slot, w)| weights[slot as usize] += w);
        let seen = (0..=last).filter(|&slot| weights[slot] > 0.0).collect();
        Ok(Self { source, input, slots, weights, seen })
    }

    pub fn slot(&self, row: u32) -> usize {
        self.slots[row as usize] as usize
    }

    pub fn n_slots(&self) -> usize {
        self.weights.len()
    }

    pub fn n_levels(&self) -> usize {
        self.seen.len()
    }

    pub fn varies(&self) -> bool {
        self.seen.len() > 1
    }

    /// Makes an unseen level NaN, as a hidden one is, in place of the score of an average level.
    fn blank_unseen(&self, scores: &mut Levels) {
        scores.unseen = f32::NAN;
        let rows = scores.values.chunks_mut(scores.width).zip(&self.weights);
        rows.filter(|&(_, &weight)| weight == 0.0).for_each(|(row, _)| row.fill(f32::NAN));
    }

    /// The levels, numbered in a random order. An unseen level is NaN, so a split sends it where
    /// the hidden rows went, or else where most rows did.
    fn codes(&self, seed: u64) -> Levels {
        let mut order = self.seen.clone();
        order.sort_by_cached_key(|&slot| placed(slot, seed));
        let mut values = vec![f32::NAN; self.weights.len()];
        order.iter().enumerate().for_each(|(code, &slot)| values[slot] = code as f32);
        Levels { width: 1, codes: None, values, unseen: f32::NAN, seed: 0 }
    }

    /// The direction in which the levels' mean targets differ most. It is their first principal
    /// component, found by power iteration.
    fn direction(&self, job: &Job, scored: &ScoredRows, seed: u64) -> Result<Vec<f64>> {
        // With one degree of freedom there is no choice: it is the output, or the second class.
        let only = match &scored.targets {
            ChannelTargets::Values { .. } => &[1.0][..],
            ChannelTargets::Classes { starts, .. }
                if starts.len() == 1 && scored.means.len() == 2 =>
            {
                &[0.0, 1.0]
            }
            ChannelTargets::Classes { .. } => &[1.0],
        };
        if only.len() == scored.means.len() {
            return Ok(only.to_vec());
        }
        let random = |channel| placed(channel, mix(seed)) as i64 as f64 / i64::MAX as f64;
        let mut direction: Vec<_> = (0..scored.means.len()).map(random).collect();
        let mut sums: Vec<f64> = zeroed(self.weights.len())?;
        for _ in 0..POWER_ITERATIONS {
            job.check()?;
            sums.fill(0.0);
            scored
                .project(&direction, |row, w, target| sums[self.slots[row] as usize] += w * target);
            // Damped, so that the noise of rare levels does not set the direction.
            sums.iter_mut().zip(&self.weights).for_each(|(sum, weight)| *sum /= weight + 5.0);
            let (mut next, mut total) = (vec![0.0; direction.len()], 0.0);
            for &row in &scored.rows {
                let pull = scored.weights[row as usize] * sums[self.slot(row)];
                scored.targets.visit(row as usize, |channel, y| next[channel] += pull * y);
                total += pull;
            }
            next.iter_mut().zip(&scored.means).for_each(|(next, mean)| *next -= total * mean);
            let length = next.iter().fold(0.0, |most: f64, part| most.max(part.abs()));
            if length > 0.0 {
                direction = next.iter().map(|part| part / length).collect();
            }
        }
        Ok(direction)
    }

    /// The target encoding: each level's mean target less the overall mean, shrunk towards 0. If
    /// the levels show no effect on the target, it is a second random order instead.
    fn scores(&self, job: &Job, scored: &ScoredRows, seed: u64) -> Result<Levels> {
        let mut level_sums: Vec<LevelSums> = zeroed(self.weights.len())?;
        let (direction, mut variation) = (self.direction(job, scored, seed)?, 0.0);
        scored.project(&direction, |row, weight, target| {
            let (level, fold) = (&mut level_sums[self.slots[row] as usize], scored.folds.of(row));
            level.weights[fold] += weight;
            level.sums[fold] += weight * target;
            variation += weight * target * target;
            let group = scored.folds.groups.map_or(row, |groups| groups[row] as usize);
            if level.open.group != group {
                level.close_group();
            }
            let open = &mut level.open;
            *open =
                GroupSums { group, weight: open.weight + weight, sum: open.sum + weight * target };
        });
        level_sums.iter_mut().for_each(LevelSums::close_group);
        // Little is lost here: an effect too small to pass the test explains only about `10 / rows`
        // of the variance. And cross-fitted means of pure noise would leak: within a level, the
        // rows with a low score are those whose own fold has high targets. A second random order
        // cannot leak, and still helps trees to find interactions.
        if !self.has_effect(&level_sums, scored.dimensions(&direction, variation)) {
            return Ok(self.codes(mix(seed)));
        }
        let prior_rows = self.prior_rows(&level_sums, variation, scored.rows.len() as f64);
        let prior = prior_rows.min(FREQUENT);
        // A score without cross-fitting leaks to the extent that it is noise, and the leaks of all
        // columns add up. `rows` is the level's effective sample size.
        let frequent = |slot: usize| {
            let rows = self.weights[slot].powi(2) / level_sums[slot].squares;
            let noise = 1.0 - rows / (rows + prior_rows);
            rows >= FREQUENT * (noise * scored.n_columns as f64).max(1.0)
        };
        let width = if self.seen.iter().all(|&slot| frequent(slot)) { 1 } else { FOLDS };
        let mut values = zeroed(level_sums.len() * width)?;
        for &slot in &self.seen {
            for left_out in 0..width {
                let kept = (0..FOLDS).filter(|&fold| fold != left_out || frequent(slot));
                let total =
                    |parts: &[f64; FOLDS]| kept.clone().map(|fold| parts[fold]).sum::<f64>();
                let weight = total(&level_sums[slot].weights);
                if weight > 0.0 {
                    values[slot * width + left_out] =
                        (total(&level_sums[slot].sums) / (weight + prior)) as f32;
                }
            }
        }
        Ok(Levels { width, codes: None, values, unseen: 0.0, seed: scored.folds.seed })
    }

    /// How many rows the overall mean is worth as a prior: the variance within levels divided by
    /// that between them. Both are estimated as in a one-way random-effects ANOVA.
    fn prior_rows(&self, level_sums: &[LevelSums], variation: f64, total: f64) -> f64 {
        let (mut explained, mut squares, levels) = (0.0, 0.0, self.seen.len() as f64);
        for &slot in &self.seen {
            let (sum, weight) = (level_sums[slot].sums.iter().sum::<f64>(), self.weights[slot]);
            explained += sum * sum / weight;
            squares += weight * weight;
        }
        let within = (variation - explained).max(0.0) / (total - levels);
        let excess = explained / (levels - 1.0) - within;
        let between = excess * (levels - 1.0) / (total - squares / total);
        if between > 0.0 { within / between } else { f64::INFINITY }
    }

    /// Whether the targets of a level's rows, or groups, agree more than chance would have them.
    ///
    /// The statistic adds up the products of the centred targets of all pairs within a level.
    /// Without an effect, each product has a mean of zero and is uncorrelated with the others,
    /// whatever the weights and the distribution of the targets. So the sum of their squares
    /// estimates its variance.
    fn has_effect(&self, level_sums: &[LevelSums], dimensions: f64) -> bool {
        let (mut agreement, mut variance) = (0.0, 0.0);
        for &slot in &self.seen {
            let (pairs, weight) = (&level_sums[slot].pairs, self.weights[slot]);
            agreement += pairs.products / weight;
            variance += pairs.squared_products / weight / weight;
        }
        // The direction was chosen as the best of many, and even noise has a best one. `chosen`
        // allows for that: it is how many standard errors the largest eigenvalue of a random
        // covariance matrix lies above the mean.
        let others = dimensions - 1.0;
        let chosen = (2.0 * others).sqrt() + others / (2.0 * self.seen.len() as f64).sqrt();
        agreement > (STANDARD_ERRORS + chosen) * variance.sqrt()
    }
}
