//! The log-rank statistic, `U^2 / V`, at every cut of a survival tree.
//!
//! `U` is the sum of the left side's amounts, which [`crate::grow::node`] defines. With `Y` the
//! weight at risk at a time, `L` the left side's part of that, and `c` the time's
//! [`RiskSet::factor`]:
//!
//! ```text
//! V = sum over times of c L (Y - L)
//! ```
//!
//! [`score`] works that out for eight cuts, in one pass over the node's rows. It alone decides
//! between cuts, and its result depends only on which rows go left. In a small node, or on a column
//! of few values, it is given every cut. Elsewhere that would take quadratic time, so it gets only
//! the cuts that pass the screens of [`variance`](super::variance).

use fearless_simd::{f64x8, i64x8, prelude::*};
use fearless_simd_macros::simd;

use super::reader::KeyReader;
use super::score::{Best, Formula, ILLEGAL, Scorer};
use super::set_bits;
use super::sweep::Entry;
use super::variance::VarianceScreen;
use crate::grow::codes::LANES;
use crate::grow::key_sort::KeySorter;
use crate::grow::node::{OpenNode, RiskSet, whole_to_float};
use crate::memory::{lengthen, reserve};
use crate::{Job, Result};

/// Up to this many cuts are scored without a further screen.
const FEW_CUTS: usize = 3 * LANES;

/// One candidate of a node, and what its cuts must satisfy.
#[derive(Clone, Copy)]
pub(super) struct LogRankQuery<'a> {
    pub job: &'a Job,
    pub node: &'a OpenNode<'a>,
    pub min_rows: usize,
    pub min_weight: f64,
    candidate: u32,
}

impl<'a> LogRankQuery<'a> {
    #[inline(always)]
    pub fn new<S: Simd, F: Formula>(
        job: &'a Job,
        scorer: &'a Scorer<S, F>,
        candidate: u32,
    ) -> Self {
        let (min_rows, min_weight) = (scorer.limits.min_rows, scorer.min_weight);
        Self { job, node: &scorer.node, min_rows, min_weight, candidate }
    }
}

/// The state of the search in one node.
#[derive(Default)]
pub(super) struct LogRank {
    /// Whether to score every cut, as the tests of the screens do.
    is_plain: bool,
    /// The candidate's key of each row.
    keys: Vec<u32>,
    /// The cuts to be scored.
    cuts: Vec<u32>,
    sorter: KeySorter,
    screen: VarianceScreen,
}

impl LogRank {
    /// Forgets the last node.
    pub fn open(&mut self, is_plain: bool) {
        self.is_plain = is_plain;
        self.screen.forget();
    }

    /// Offers `best` the best cut of a candidate. Rows that lack an entry have `unlisted_key`.
    #[simd]
    #[inline(never)]
    pub fn search_entries<S: Simd>(
        &mut self,
        simd: S,
        query: LogRankQuery,
        (entries, unlisted_key): (&[Entry], u32),
        best: &mut Best,
    ) -> Result<()> {
        self.keys.clear();
        lengthen(&mut self.keys, query.node.rows.len(), unlisted_key)?;
        entries.iter().for_each(|entry| self.keys[entry.position()] = entry.key());
        let ends = self.keys.iter().fold([u32::MAX, 0], |[a, b], &key| [a.min(key), b.max(key)]);
        self.search_keys(simd, query, ends, best)
    }

    /// The same for the views of `reader`, numbered from the query's. Returns whether any varies.
    #[simd]
    #[inline(never)]
    pub fn search_views<S: Simd>(
        &mut self,
        simd: S,
        query: LogRankQuery,
        reader: &mut KeyReader<S>,
        best: &mut Best,
    ) -> Result<bool> {
        let extents = reader.survey()?;
        for lane in set_bits(extents.all.varying().into()) {
            // If NaN sorts first it takes the least number's key, so that no cut sets it apart.
            let ends = [extents.present.least[lane], extents.all.most[lane]];
            self.keys.clear();
            reserve(&mut self.keys, query.node.rows.len())?;
            for block in reader.blocks() {
                let keys = &reader.lines(block.clone(), lane..lane + 1)?[0].0[..block.len()];
                self.keys.extend(keys.iter().map(|&key| key.max(ends[0])));
            }
            let candidate = query.candidate + lane as u32;
            self.search_keys(simd, LogRankQuery { candidate, ..query }, ends, best)?;
        }
        Ok(extents.all.varying() != 0)
    }

    #[simd]
    #[inline(never)]
    fn search_keys<S: Simd>(
        &mut self,
        simd: S,
        query: LogRankQuery,
        [least, most]: [u32; 2],
        best: &mut Best,
    ) -> Result<()> {
        let Self { is_plain, keys, cuts, sorter, screen } = self;
        cuts.clear();
        if (most - least) as usize <= keys.len().min(FEW_CUTS) {
            cuts.extend(least..most);
            return offer(simd, query, keys, cuts, best);
        } else if keys.len() <= FEW_CUTS || *is_plain {
            return offer(simd, query, keys, keys, best);
        }
        let sorted = bytemuck::cast_slice(sorter.sort(simd, keys, [least, most])?);
        screen.bound_roughly(simd, query, sorted, best.score)?;
        // The most promising cuts raise the score that the others must reach.
        screen.take_highest(LANES, least, cuts)?;
        offer(simd, query, keys, cuts, best)?;
        if screen.keep_from(best.score) > FEW_CUTS {
            screen.bound_closely(simd, query, sorted, best.score)?;
        }
        screen.take_highest(usize::MAX, least, cuts)?;
        offer(simd, query, keys, cuts, best)
    }
}

/// Scores `cuts`, and offers the best of them.
#[simd]
#[inline(never)]
fn offer<S: Simd>(
    simd: S,
    query: LogRankQuery,
    keys: &[u32],
    cuts: &[u32],
    best: &mut Best,
) -> Result<()> {
    for cuts in cuts.chunks(LANES) {
        query.job.check()?;
        let cut_in = |lane: usize| cuts[lane.min(cuts.len() - 1)];
        let scores = score(simd, query, keys, i64x8::from_fn(simd, |lane| cut_in(lane).into()));
        let score = scores.reduce_max();
        if score >= best.score.max(0.0) {
            let tops = set_bits(scores.simd_eq(score).to_bitmask());
            let cut = tops.map(cut_in).fold(u32::MAX, u32::min);
            best.offer(Best { score, candidate: query.candidate, cut });
        }
    }
    Ok(())
}

/// The score of sending the keys up to each of `cuts` left, or [`ILLEGAL`].
#[inline(always)]
fn score<S: Simd>(simd: S, query: LogRankQuery, keys: &[u32], cuts: i64x8<S>) -> f64x8<S> {
    let (node, ends) = (query.node, cuts + 1);
    let (mut rows, [mut left, mut sum, mut variance]) =
        (i64x8::splat(simd, 0), [f64x8::splat(simd, 0.0); 3]);
    let by_time = keys.iter().zip(node.samples(0)).zip(node.risk_sets());
    for ((&key, sample), &RiskSet { at_risk, factor }) in by_time.rev() {
        let goes_left = ends.simd_gt(i64::from(key)).to_vector();
        rows -= goes_left;
        left += (goes_left & sample.whole_weight() as i64).bitcast::<f64x8<S>>();
        sum += (goes_left & sample.amount().to_bits() as i64).bitcast::<f64x8<S>>();
        variance += left * (f64x8::splat(simd, at_risk) - left) * factor;
    }
    let lesser = |part: f64x8<S>, all: f64| part.min(f64x8::splat(simd, all) - part);
    let is_legal = variance.simd_gt(0.0)
        & lesser(whole_to_float(rows.bitcast()), keys.len() as f64).simd_ge(query.min_rows as f64)
        & lesser(left, node.weight).simd_ge(query.min_weight);
    is_legal.select(sum * sum / variance, f64x8::splat(simd, ILLEGAL))
}
