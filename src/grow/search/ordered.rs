//! A table of one view, which would leave seven lanes idle in the other kernels.
//!
//! Its trees start with their rows in the order of that view, and keep it. So no node needs
//! sorting, and the lanes can hold neighbouring cuts.

use fearless_simd::{f64x8, mask64x8, prelude::*, u64x8};
use fearless_simd_macros::simd;

use super::Cut;
use super::score::{Formula, ILLEGAL, Left, Scorer};
use super::sweep::{Entry, sort_entries};
use crate::grow::codes::{Codes, LANES, View};
use crate::grow::node::{CHANNEL_SHIFT, Row, Sample, whole_to_float};
use crate::grow::partition::Division;
use crate::memory::collect;
use crate::{Job, Result};

/// The only view of a table, and the ids of all rows by rising key.
pub(in crate::grow) struct Order {
    view: View,
    pub ids: Vec<u32>,
}

impl Order {
    pub fn new(job: &Job, codes: &Codes, n_rows: usize) -> Result<Option<Self>> {
        let Some(&[view]) = codes.single_views() else { return Ok(None) };
        if view.has_missing() {
            return Ok(None);
        }
        let entry = |id: usize| Entry::new(codes.key_by_id(view, id), id);
        let mut entries = collect((0..n_rows).map(entry))?;
        sort_entries(job, &mut entries)?;
        let ids = collect(entries.iter().map(|entry| entry.position() as u32))?;
        Ok(Some(Self { view, ids }))
    }

    /// Finds where `cut` parts `rows`, which need not move. `guess` is the likely number on the left.
    #[inline(always)]
    pub(super) fn divide(&self, codes: &Codes, cut: u32, rows: &[Row], guess: usize) -> Division {
        let goes_left = |row: &Row| codes.key(self.view, row) <= cut;
        let mut left = guess.clamp(1, rows.len() - 1);
        if !goes_left(&rows[left - 1]) || goes_left(&rows[left]) {
            left = rows.partition_point(goes_left);
        }
        Division { left, neighbours: [rows[left - 1].id(), rows[left].id()], has_missing: false }
    }

    /// The best legal cut of a node with one scored channel, and its score. Sets `left` to the
    /// number of rows that it sends left.
    #[simd]
    #[inline(never)]
    pub(super) fn search<S: Simd, F: Formula>(
        &self,
        simd: S,
        scorer: &Scorer<S, F>,
        codes: &Codes,
        left: &mut usize,
    ) -> Option<(Cut, f64)> {
        let (rows, view) = (scorer.node.rows, self.view);
        let key = |position: usize| codes.key(view, &rows[position.min(rows.len() - 1)]);
        if key(0) == key(rows.len() - 1) {
            return None;
        }
        let directions = scorer.splat(scorer.limits.direction(view.column));
        // Keys lie scattered, and the best place to cut is seldom between equal ones.
        let (mut score, mut last) = scan(scorer, directions, |_| mask64x8::splat(simd, true));
        if key(last) == key(last + 1) {
            (score, last) = scan(
                scorer,
                directions,
                #[inline(always)]
                |first| {
                    let ends = |lane: usize| u64::from(key(first + lane) != key(first + lane + 1));
                    mask64x8::from_bitmask(simd, (0..LANES).map(|lane| ends(lane) << lane).sum())
                },
            );
        }
        *left = last + 1;
        (score >= 0.0).then(|| (Cut { view, key: key(last), threshold: None }, score))
    }
}

/// The best score, and the last position that goes left for it. `possible` tells which of the
/// eight positions from a first one may be followed by a cut.
#[inline(always)]
fn scan<S: Simd, F: Formula>(
    scorer: &Scorer<S, F>,
    directions: f64x8<S>,
    possible: impl Fn(usize) -> mask64x8<S>,
) -> (f64, usize) {
    let (scorer, simd, samples) = (*scorer, scorer.simd, scorer.node.samples(0));
    let (mut weight, mut sum, zero) = (0.0, 0.0, scorer.splat(0.0));
    let mut rows = f64x8::from_fn(simd, |lane| (lane + 1) as f64);
    let (mut top, mut top_rows) = (scorer.splat(ILLEGAL), rows);
    // Past the last row the right side weighs nothing or less, which is illegal.
    let (eights, last) = (samples.as_chunks::<LANES>().0, samples.len() - 1);
    let padded = |lane: usize| samples[last.min(LANES * eights.len() + lane)];
    let rest: [Sample; LANES] = seq_macro::seq!(N in 0..8 { [#(padded(N),)*] });
    for index in 0..last.div_ceil(LANES) {
        let [low, high]: [[u64; LANES]; 2] = bytemuck::cast(*eights.get(index).unwrap_or(&rest));
        let (weights, payloads) =
            u64x8::load_array(simd, low).deinterleave(u64x8::load_array(simd, high));
        let (weights, amounts) = if F::CLASSES {
            let weights = whole_to_float(weights);
            (weights, (payloads >> CHANNEL_SHIFT).simd_eq(0).select(weights, zero))
        } else {
            (weights.bitcast(), payloads.bitcast())
        };
        let (weights, amounts) = (running_sums(weights), running_sums(amounts));
        let left = Left { weight: weights + weight, sums: &[amounts + sum] };
        let scores =
            scorer.score(left, possible(LANES * index) & scorer.has_rows(rows), directions);
        (top, top_rows) = (top.max(scores), scores.simd_gt(top).select(rows, top_rows));
        (weight, sum) = (weight + weights[LANES - 1], sum + amounts[LANES - 1]);
        rows += LANES as f64;
    }
    let score = top.reduce_max();
    let rows = top.simd_eq(score).select(top_rows, rows).reduce_min();
    (score, rows as usize - 1)
}

#[inline(always)]
fn running_sums<S: Simd>(mut numbers: f64x8<S>) -> f64x8<S> {
    numbers += numbers.shift_elements_right::<1>(0.0);
    numbers += numbers.shift_elements_right::<2>(0.0);
    numbers + numbers.shift_elements_right::<4>(0.0)
}
