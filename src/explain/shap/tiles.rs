//! Runs a plan on a *tile* of up to 64 rows at a time, with a row in each SIMD lane.
//!
//! Lanes never mix and nothing uses fused multiply-add, so a row's result has the same bits in any
//! tile and at any SIMD level.

use std::ops::Range;

use fearless_simd::{f32x16, f64x8, mask64x8, prelude::*};
use fearless_simd_macros::simd;

use super::outline::{indicator, share_of_side};
use super::pairs::PairCredits;
use super::plan::{CONSTANT_CELLS, ChannelMix, CompactIds, EnterSplit, PlanStep, TilePlan};
use super::quadrature::{PASS_POINTS, PassPoints, PullFactors};
use super::{RowShape, TreeCredits};
use crate::memory::{with_capacity, zeroed};
use crate::simd::dispatch;
use crate::{Job, Matrix, Result};

pub(super) const LANES: usize = 8;
/// The rows that share a step: one for each bit of a mask.
pub(super) const TILE_ROWS: usize = 64;
/// Tiles have fewer rows where their vectors would take more memory than this.
const TILE_BYTES: usize = 16 << 20;

/// The values of some rows in the columns that a tree tests.
struct TestedValues {
    values: Vec<f32>,
    /// The distance between columns.
    stride: usize,
    /// A bit for each NaN of each column.
    missing: Vec<u64>,
}

impl TestedValues {
    fn load(&mut self, tested: &CompactIds, x: &Matrix, rows: Range<usize>) {
        let stride = self.stride;
        if let Some(sparse) = x.sparse() {
            self.values.fill(0.0);
            for (lane, (columns, values)) in rows.map(|row| sparse.line(row)).enumerate() {
                for (&column, &value) in columns.iter().zip(values) {
                    if let Some(id) = tested.id(column as usize) {
                        self.values[id * stride + lane] = value;
                    }
                }
            }
        } else {
            for (&column, out) in tested.items().iter().zip(self.values.chunks_mut(stride)) {
                x.read(rows.clone(), column..column + 1, out, [1, stride]);
            }
        }
    }

    #[inline(always)]
    fn find_missing<S: Simd>(&mut self, simd: S) {
        for column in 0..self.missing.len() {
            self.missing[column] = !self.at_most(simd, column, f32::INFINITY);
        }
    }

    /// A bit for each row whose value is at most `threshold`.
    #[inline(always)]
    fn at_most<S: Simd>(&self, simd: S, column: usize, threshold: f32) -> u64 {
        let mut bits = 0;
        let parts = self.values[column * self.stride..][..self.stride].chunks_exact(16);
        for (index, part) in parts.enumerate() {
            bits |= f32x16::from_slice(simd, part).simd_le(threshold).to_bitmask() << (16 * index);
        }
        bits
    }
}

/// What all rows share at one of the splits on the current path.
#[derive(Clone, Copy)]
pub(super) struct PathFrame {
    revealed: [f64; PASS_POINTS],
    rates: [f64; PASS_POINTS],
    pub share: f64,
    /// The rows that go left, and right, having passed all earlier tests of the feature.
    pub followers: [u64; 2],
}

/// The state of a tile's visit to a tree. Each buffer but `frames` has `vectors` entries, of eight
/// rows each, for every level, cell or place.
struct PathStack<S: Simd, const POINTS: usize> {
    vectors: usize,
    frames: Vec<PathFrame>,
    pulls: Vec<f64x8<S>>,
    chances: Vec<[f64x8<S>; POINTS]>,
    cells: Vec<[f64x8<S>; POINTS]>,
    credits: Vec<f64x8<S>>,
}

pub(super) fn filled<T: Clone>(item: T, len: usize) -> Result<Vec<T>> {
    let mut items = with_capacity(len)?;
    items.resize(len, item);
    Ok(items)
}

impl<S: Simd, const POINTS: usize> PathStack<S, POINTS> {
    /// Level 0 is a split that sends every row left, to the root.
    fn new(simd: S, plan: &TilePlan, vectors: usize) -> Result<Self> {
        let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
        let top = PathFrame { revealed: [0.0; _], rates: [0.0; _], share: 1.0, followers: [!0, 0] };
        Ok(Self {
            vectors,
            frames: filled(top, plan.levels)?,
            pulls: filled(zero, plan.levels * vectors)?,
            chances: filled([one; POINTS], plan.levels * vectors)?,
            cells: filled([zero; POINTS], plan.cells as usize * vectors)?,
            credits: filled(zero, plan.places.len() * vectors)?,
        })
    }

    #[inline(always)]
    fn enter(
        &mut self,
        simd: S,
        split: &EnterSplit,
        tile: &TestedValues,
        points: PassPoints<f64x8<S>>,
    ) {
        let (level, column, n) = (split.level as usize, split.column as usize, self.vectors);
        let missing = tile.missing[column] * u64::from(split.missing_left);
        let left = tile.at_most(simd, column, split.threshold) | missing;
        let passed = self.frames[split.kin as usize].followers[usize::from(split.right_of_kin)];
        let followers = [passed & left, passed & !left];
        let PullFactors { revealed, rates } = points.at(simd, split.kept);
        self.frames[level] = PathFrame {
            revealed: revealed.into(),
            rates: rates.into(),
            share: split.share,
            followers,
        };

        let parent = &self.frames[level - 1];
        let (share, sign) =
            (share_of_side(parent.share, split.right), 1.0 - 2.0 * indicator(split.right));
        let revealed = parent.revealed;
        let (pulls_above, pulls) = self.pulls[(level - 1) * n..][..2 * n].split_at_mut(n);
        let (above, chances) = self.chances[(level - 1) * n..][..2 * n].split_at_mut(n);
        let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
        let (leftwards, rightwards) = (one - split.share, zero - split.share);
        for v in 0..n {
            let pull = pulls_above[v] * sign;
            for q in 0..POINTS {
                chances[v][q] = above[v][q] * (pull * revealed[q] + share);
            }
            let left = mask64x8::from_bitmask(simd, followers[0] >> (LANES * v));
            let right = mask64x8::from_bitmask(simd, followers[1] >> (LANES * v));
            pulls[v] = left.select(leftwards, right.select(rightwards, zero));
        }
    }

    /// If `terms` is given, it gets the credit of each vector of rows at each point.
    #[inline(always)]
    fn mix(&mut self, simd: S, mix: &ChannelMix, mut terms: Option<&mut [[f64x8<S>; POINTS]]>) {
        let (level, n) = (mix.level as usize, self.vectors);
        let PathFrame { revealed, rates, share, .. } = self.frames[level];
        let (pulls, chances) = (&self.pulls[level * n..][..n], &self.chances[level * n..][..n]);
        let credits = &mut self.credits[mix.place as usize * n..][..n];
        // A child whose value is constant is written to one entry, which every vector reads with a
        // stride of 0. So the loop needs no branch for constants.
        let cells = &mut self.cells[..];
        cells[0] = [f64x8::splat(simd, mix.constants[0]); POINTS];
        cells[n] = [f64x8::splat(simd, mix.constants[1]); POINTS];
        let [left, right] = mix.children;
        let strides = [usize::from(left >= CONSTANT_CELLS), usize::from(right >= CONSTANT_CELLS)];
        for v in 0..n {
            let (left, right) =
                (left as usize * n + v * strides[0], right as usize * n + v * strides[1]);
            let own = mix.cell as usize * n + v;
            assert!((left < cells.len()) & (right < cells.len()) & (own < cells.len()));
            let (pull, mut credit) = (pulls[v], f64x8::splat(simd, -0.0));
            for q in 0..POINTS {
                let gap = cells[left][q] - cells[right][q];
                let part = chances[v][q] * rates[q] * gap;
                credit += part;
                if let Some(terms) = &mut terms {
                    terms[v][q] = pull * part;
                }
                cells[own][q] = cells[right][q] + (pull * revealed[q] + share) * gap;
            }
            credits[v] += pull * credit;
        }
    }
}

/// Adds the credits of one pass of points.
#[simd]
#[inline(never)]
fn run<S: Simd, const POINTS: usize>(
    simd: S,
    plan: &TilePlan,
    tile: &mut TestedValues,
    pass: usize,
    stack: &mut PathStack<S, POINTS>,
    pairs: Option<&mut PairCredits<S, POINTS>>,
) {
    if pass == 0 {
        tile.find_missing(simd);
    }
    let points = plan.quadrature.pass(simd, pass);
    let Some(pairs) = pairs else {
        for step in &plan.steps {
            match step {
                PlanStep::EnterSplit(split) => stack.enter(simd, split, tile, points),
                PlanStep::ChannelMix(mix) => stack.mix(simd, mix, None),
            }
        }
        return;
    };
    let stray_slopes = points.stray_slopes(simd).into();
    for step in &plan.steps {
        match step {
            PlanStep::EnterSplit(split) => {
                stack.enter(simd, split, tile, points);
                pairs.enter(simd, split, &stack.frames[split.level as usize - 1], points);
            }
            PlanStep::ChannelMix(mix) => {
                stack.mix(simd, mix, Some(&mut pairs.terms));
                pairs.credit(simd, mix, stack.vectors, &stray_slopes);
            }
        }
    }
}

/// For each of `rows`, the credit of each place. With `with_pairs`, that of each place and partner
/// follows.
fn tiles<S: Simd, const POINTS: usize>(
    simd: S,
    job: &Job,
    plan: &TilePlan,
    tested: &CompactIds,
    x: &Matrix,
    rows: Range<usize>,
    with_pairs: bool,
) -> Result<Vec<f64>> {
    let n_pairs = plan.places.len() * plan.sources.len() * usize::from(with_pairs);
    let (columns, width) = (plan.columns.len(), plan.places.len() + n_pairs);
    let vector_bytes =
        ((plan.levels + plan.cells as usize) * POINTS + n_pairs) * size_of::<f64x8<S>>();
    let vectors = (TILE_BYTES / vector_bytes).min(rows.len().min(TILE_ROWS).div_ceil(LANES)).max(1);
    let mut stack = PathStack::<S, POINTS>::new(simd, plan, vectors)?;
    let mut pairs = with_pairs.then(|| PairCredits::new(simd, plan, vectors)).transpose()?;
    let stride = (vectors * LANES).next_multiple_of(16);
    let mut tile =
        TestedValues { values: zeroed(columns * stride)?, stride, missing: zeroed(columns)? };
    let mut out: Vec<f64> = zeroed(rows.len() * width)?;
    for first in rows.clone().step_by(vectors * LANES) {
        let len = (rows.end - first).min(vectors * LANES);
        tile.load(tested, x, first..first + len);
        stack.vectors = len.div_ceil(LANES);
        for pass in 0..plan.quadrature.passes() {
            job.check()?;
            run(simd, plan, &mut tile, pass, &mut stack, pairs.as_mut());
        }
        let out = &mut out[(first - rows.start) * width..][..len * width];
        let singles = &mut stack.credits[..plan.places.len() * stack.vectors];
        hand_over(simd, singles, stack.vectors, out, width);
        if let Some(pairs) = &mut pairs {
            let credits = &mut pairs.credits[..n_pairs * stack.vectors];
            hand_over(simd, credits, stack.vectors, &mut out[plan.places.len()..], width);
        }
        job.advance(len);
    }
    Ok(out)
}

/// Moves `credits`, of which each place has so many `vectors`, to rows that are `width` apart.
fn hand_over<S: Simd>(
    simd: S,
    credits: &mut [f64x8<S>],
    vectors: usize,
    out: &mut [f64],
    width: usize,
) {
    for (lane, row) in out.chunks_mut(width.max(1)).enumerate() {
        for (value, credits) in row.iter_mut().zip(credits.chunks(vectors)) {
            *value = credits[lane / LANES][lane % LANES];
        }
    }
    credits.fill(f64x8::splat(simd, 0.0));
}

/// One tree's part of the SHAP values of `rows` of `x`. `tested` is scratch.
pub(super) fn explain(
    job: &Job,
    plan: &TilePlan,
    tested: &mut CompactIds,
    x: &Matrix,
    rows: Range<usize>,
    shape: RowShape,
) -> Result<TreeCredits> {
    tested.clear();
    for &column in &plan.columns {
        tested.add(column);
    }
    let pairs = shape.has_pairs;
    let credits = dispatch!(job.simd(), simd => match plan.quadrature.pass_points {
        2 => tiles::<_, 2>(simd, job, plan, tested, x, rows, pairs),
        4 => tiles::<_, 4>(simd, job, plan, tested, x, rows, pairs),
        6 => tiles::<_, 6>(simd, job, plan, tested, x, rows, pairs),
        _ => tiles::<_, PASS_POINTS>(simd, job, plan, tested, x, rows, pairs),
    })?;
    let places = shape.places(&plan.places, &plan.sources)?;
    Ok(TreeCredits { credits, places, base: plan.base.clone() })
}
