//! Bounds on the variance of the log-rank statistic, which rule out nearly all cuts.
//!
//! Let `a` be the sum of the [`RiskSet::factor`](crate::grow::node::RiskSet) up to a row's time.
//! Then the variance of a cut is a sum over the pairs of rows that it parts:
//!
//! ```text
//! V = sum over left rows and right rows of w w' min(a, a')
//! ```
//!
//! **Roughly.** Divide the range of `a` into four *spans*, and let `p` be the part of a span of
//! length `s` that lies below a row's `a`. Since `min(p, p') >= p p' / s`, `V` is at least the sum
//! over spans of `P P' / s`, where `P` and `P'` add up `w p` on each side. That costs one vector
//! addition a row, and is usually within a few percent.
//!
//! **Closely.** In a large node with a strong signal, many cuts are that near the best. There, with
//! `b` the sum of `w' min(a, a')` over all rows of the node:
//!
//! ```text
//! V = sum over one side of w b  -  sum over ordered pairs on that side of w w' min(a, a')
//! ```
//!
//! As rows join the side one by one, a tree of prefix sums over the times keeps the second sum, in
//! n log n. Only rounding is then left to allow for.

use fearless_simd::{f64x2, f64x4, f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::log_rank::LogRankQuery;
use super::sweep::Entry;
use crate::Result;
use crate::grow::node::OpenNode;
use crate::memory::{lengthen, reserve};

/// Stands in for a variance that is 0, or that rounding may have made so.
const TINY_VARIANCE: f64 = 1e-200;
/// The shares of the sum of `factor * at_risk^2`, which is about the number of events, at which the
/// spans end. `a` rises ever faster, so later spans are given fewer.
const SPAN_ENDS: [f64; 4] = [0.36, 0.67, 0.88, 0.985];

/// A cut that could be the best.
#[derive(Clone, Copy, Default)]
struct BoundedCut {
    /// It scores no more than this.
    ceiling: f64,
    key: u32,
    /// The number of rows on its left.
    left: u32,
}

/// What a row brings to a side, for the rough bound.
#[derive(Clone, Copy)]
struct RoughTerms {
    /// `w p / sqrt(s)` for each span.
    parts: [f64; 4],
    weight: f64,
    amount: f64,
}

/// The same for the close bound.
#[derive(Clone, Copy)]
struct CloseTerms {
    a: f64,
    b: f64,
    /// Its time's index below the last level of the tree.
    leaf: usize,
}

/// A node of the tree. For each of its four children, it holds two sums over the children before
/// that one: of `w`, and of `w a`. Node `i` has the children `4 i + 1` to `4 i + 4`.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct EarlierSums([f64; 8]);

/// For each child, ones in the places of those after it.
static AFTER: [EarlierSums; 4] = [
    EarlierSums([0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]),
    EarlierSums([0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0]),
    EarlierSums([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0]),
    EarlierSums([0.0; 8]),
];

/// The terms of a node's rows, by position, and the contenders of one candidate.
#[derive(Default)]
pub(super) struct VarianceScreen {
    /// These two are empty until a candidate of the node needs them.
    rough: Vec<RoughTerms>,
    close: Vec<CloseTerms>,
    /// The sum of all rows' `parts`.
    all_parts: [f64; 4],
    tree: Vec<EarlierSums>,
    /// Only the first `n_contenders` count.
    contenders: Vec<BoundedCut>,
    n_contenders: usize,
}

/// The sums here and in the score have at most `n_rows` terms, of which none is negative. So any two
/// ways to one of them agree to well within this share of it.
#[inline(always)]
fn rounding(n_rows: usize) -> f64 {
    32.0 * f64::EPSILON * (n_rows + 16) as f64
}

impl VarianceScreen {
    /// Forgets the last node.
    pub fn forget(&mut self) {
        self.rough.clear();
        self.close.clear();
    }

    #[inline(always)]
    fn prepare_roughly<S: Simd>(&mut self, simd: S, node: &OpenNode) -> Result<()> {
        let sets = node.risk_sets();
        let events = sets.iter().map(|set| set.factor * set.at_risk * set.at_risk);
        let (total, mut timeline) = (events.clone().sum::<f64>(), events.zip(sets));
        let (mut edges, mut passed) = ([0.0; 5], 0.0);
        for (span, share) in SPAN_ENDS.into_iter().enumerate() {
            edges[span + 1] = edges[span];
            while passed < share * total
                && let Some((events, set)) = timeline.next()
            {
                (passed, edges[span + 1]) = (passed + events, edges[span + 1] + set.factor);
            }
        }
        let starts = f64x4::from_slice(simd, &edges[..4]);
        let lengths = f64x4::from_slice(simd, &edges[1..]) - starts;
        let scales = f64x4::splat(simd, 1.0) / lengths.max(TINY_VARIANCE).sqrt();
        let (mut a, mut all) = (0.0, f64x4::splat(simd, 0.0));
        reserve(&mut self.rough, sets.len())?;
        for (sample, set) in node.samples(0).iter().zip(sets) {
            a += set.factor;
            let weight = sample.weight(false);
            let parts = (f64x4::splat(simd, a) - starts).max(0.0).min(lengths) * scales * weight;
            all += parts;
            self.rough.push(RoughTerms {
                parts: parts.to_array(),
                weight,
                amount: sample.amount(),
            });
        }
        self.all_parts = all.to_array();
        lengthen(&mut self.contenders, sets.len(), BoundedCut::default())
    }

    /// Lists the cuts between `sorted` entries whose rough ceiling reaches `floor`.
    #[simd]
    #[inline(never)]
    pub fn bound_roughly<S: Simd>(
        &mut self,
        simd: S,
        query: LogRankQuery,
        sorted: &[Entry],
        floor: f64,
    ) -> Result<()> {
        if self.rough.is_empty() {
            self.prepare_roughly(simd, query.node)?;
        }
        let (terms, contenders) = (&self.rough[..], &mut self.contenders[..]);
        // The right side's sums are differences, whose errors follow the whole.
        let all = f64x4::load_array(simd, self.all_parts) * (1.0 - rounding(sorted.len()));
        let (mut parts, mut weight, mut sum, mut count) = (f64x4::splat(simd, 0.0), 0.0, 0.0, 0);
        let (most_weight, last) =
            (query.node.weight - query.min_weight, sorted.len() - query.min_rows);
        for (pair, left) in sorted[..=last].windows(2).zip(1..) {
            let row = &terms[pair[0].position()];
            parts += f64x4::load_array_ref(simd, &row.parts);
            (weight, sum) = (weight + row.weight, sum + row.amount);
            let (low, high) = (parts * (all - parts).max(0.0)).split();
            let halves = low + high;
            let ceiling = sum * sum / (halves[0] + halves[1] + TINY_VARIANCE);
            contenders[count] = BoundedCut { ceiling, key: pair[0].key(), left };
            count += usize::from(
                (ceiling >= floor)
                    & (pair[0].key() != pair[1].key())
                    & (left as usize >= query.min_rows)
                    & (weight >= query.min_weight)
                    & (weight <= most_weight),
            );
        }
        self.n_contenders = count;
        Ok(())
    }

    /// Drops the contenders that cannot reach `floor`, and returns how many are left.
    #[inline(always)]
    pub fn keep_from(&mut self, floor: f64) -> usize {
        let (contenders, mut count) = (&mut self.contenders[..self.n_contenders], 0);
        for at in 0..contenders.len() {
            contenders[count] = contenders[at];
            count += usize::from(contenders[at].ceiling >= floor);
        }
        self.n_contenders = count;
        count
    }

    /// Moves up to `most` contenders to `cuts`, adding `least` to their keys. They are the highest
    /// and its neighbours.
    #[inline(always)]
    pub fn take_highest(&mut self, most: usize, least: u32, cuts: &mut Vec<u32>) -> Result<()> {
        let contenders = &mut self.contenders[..self.n_contenders];
        let mut taken = 0..contenders.len();
        if most < contenders.len() {
            let bits = contenders.iter().map(|cut| cut.ceiling.to_bits());
            let highest = bits.clone().fold(0, u64::max);
            let first = bits.take_while(|&bits| bits != highest).count().saturating_sub(most / 2);
            taken.start = first.min(contenders.len() - most);
            taken.end = taken.start + most;
        }
        cuts.clear();
        reserve(cuts, taken.len())?;
        for cut in &mut contenders[taken] {
            cuts.push(least + cut.key);
            cut.ceiling = f64::NEG_INFINITY;
        }
        Ok(())
    }

    #[inline(always)]
    fn prepare_closely(&mut self, node: &OpenNode) -> Result<()> {
        let n_times = 1 + node.risk_sets().iter().filter(|set| set.factor > 0.0).count();
        let levels = (n_times - 1).ilog2() / 2 + 1;
        let (mut leaf, mut a, mut b) = ((4usize.pow(levels) - 1) / 3, 0.0, 0.0);
        reserve(&mut self.close, node.rows.len())?;
        for set in node.risk_sets() {
            (a, b) = (a + set.factor, b + set.factor * set.at_risk);
            leaf += usize::from(set.factor > 0.0);
            self.close.push(CloseTerms { a, b, leaf });
        }
        self.tree.clear();
        lengthen(&mut self.tree, (leaf - 1) / 4 + 1, EarlierSums([0.0; 8]))
    }

    /// Keeps the contenders whose close ceiling reaches `floor`, and what any other is sure to score.
    ///
    /// Each is reached from the nearer end. The sums over a small side then stay small, and so do
    /// their errors.
    #[simd]
    #[inline(never)]
    pub fn bound_closely<S: Simd>(
        &mut self,
        simd: S,
        query: LogRankQuery,
        sorted: &[Entry],
        mut floor: f64,
    ) -> Result<()> {
        if self.close.is_empty() {
            self.prepare_closely(query.node)?;
        }
        let (n, contenders) = (sorted.len(), &mut self.contenders[..self.n_contenders]);
        let n_low = contenders.partition_point(|cut| cut.left as usize <= n / 2);
        for (from_right, count) in [(false, n_low), (true, contenders.len() - n_low)] {
            let mut side = GrowingSide::new(&mut self.tree);
            let mut idles = false;
            for step in 0..count {
                query.job.check()?;
                let at = if from_right { contenders.len() - 1 - step } else { step };
                let left = contenders[at].left as usize;
                let joining = if from_right { left..n - side.rows } else { side.rows..left };
                let mut has_changed = false;
                for entry in &sorted[joining] {
                    let close = &self.close[entry.position()];
                    side.add(simd, &self.rough[entry.position()], close);
                    has_changed |= close.a > 0.0;
                }
                let [least, most] = side.variance(rounding(n));
                let square = side.sum * side.sum;
                contenders[at].ceiling = square / least.max(TINY_VARIANCE);
                if least > 0.0 {
                    floor = floor.max(square / most);
                }
                // Rows that end before the first event change no score, and there can be very many.
                // So can cuts that score 0. Of cuts that tie, only the lowest can win.
                let is_idle = square == 0.0 && least > 0.0;
                let was_idle = std::mem::replace(&mut idles, is_idle);
                if (step > 0 && !has_changed) || (is_idle && was_idle) {
                    contenders[at + usize::from(from_right)].ceiling = f64::NEG_INFINITY;
                }
            }
        }
        self.keep_from(floor);
        Ok(())
    }
}

/// The rows on one side of a cut, as the close bound needs them.
struct GrowingSide<'a> {
    tree: &'a mut [EarlierSums],
    rows: usize,
    weight: f64,
    sum: f64,
    /// The two sums whose difference is the variance.
    singles: f64,
    pairs: f64,
}

impl<'a> GrowingSide<'a> {
    #[inline(always)]
    fn new(tree: &'a mut [EarlierSums]) -> Self {
        tree.fill(EarlierSums([0.0; 8]));
        Self { tree, rows: 0, weight: 0.0, sum: 0.0, singles: 0.0, pairs: 0.0 }
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, row: &RoughTerms, &CloseTerms { a, b, leaf }: &CloseTerms) {
        let both = f64x8::block_splat(f64x2::load_array(simd, [row.weight, row.weight * a]));
        let (mut index, mut earlier) = (leaf, [0.0; 2]);
        while index > 0 {
            let child = (index - 1) % 4;
            index = (index - 1) / 4;
            let sums = &mut self.tree[index].0;
            earlier = [earlier[0] + sums[2 * child], earlier[1] + sums[2 * child + 1]];
            let after = f64x8::load_array_ref(simd, &AFTER[child].0);
            *sums = (f64x8::load_array_ref(simd, sums) + after * both).to_array();
        }
        let with_others = earlier[1] + a * (self.weight - earlier[0]);
        self.pairs += row.weight * (2.0 * with_others + row.weight * a);
        self.singles += row.weight * b;
        (self.rows, self.weight, self.sum) =
            (self.rows + 1, self.weight + row.weight, self.sum + row.amount);
    }

    /// The least and the most that the variance can be.
    #[inline(always)]
    fn variance(&self, rounding: f64) -> [f64; 2] {
        let (variance, error) = (self.singles - self.pairs, rounding * self.singles);
        [variance - error, variance + error]
    }
}
