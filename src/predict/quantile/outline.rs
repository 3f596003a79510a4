//! The *outline* of a row's distribution: a robust centre, and a spread on each side of it. A
//! prediction interval is `[centre - k * below, centre + k * above]`, for a calibrated `k`.
//! The Python layer finds `k`, and first adds a floor to both spreads.
//!
//! Each leaf is represented by five of its quantiles, its *marks*, so the cost does not depend on
//! its size. The marks are winsorised: the most extreme are pulled in before they are averaged.

use super::select::{QuantileLevels, QuantileSelector};
use crate::error::ensure;
use crate::model::Forest;
use crate::model::leaf_targets::{LeafDistribution, MARKS};
use crate::{Job, Matrix, Result};

/// The share of the trees whose marks are pulled in, at each end.
const EXTREME_SHARE: f64 = 0.05;
/// The share of a leaf's weight beyond any value exceeds the share of its marks there by less than
/// 0.1. So if under 0.4 of all marks lie beyond a value, under half of the weight does, and the
/// median cannot. This is 0.4 less a margin.
const SHORT_OF_MEDIAN: f64 = 0.39;

#[derive(Default)]
struct OutlineScratch<'a> {
    /// The marks of one leaf after another.
    marks: Vec<f64>,
    /// How many each leaf has there: one is enough if all leaves are pure.
    per_leaf: usize,
    column: Vec<i64>,
    selector: QuantileSelector<'a>,
}

impl Forest {
    /// The numbers that [`Self::predict_outline`] gives for each row and output.
    pub const OUTLINE_FIELDS: usize = 5;

    /// Writes five numbers for each row and output:
    ///
    /// - the median, or the centre in its place if the median is sure to lie near it;
    /// - the centre, which is the mean of the winsorised marks;
    /// - the spread below and the spread above, which add up to the marks' mean distance from the
    ///   centre, and divide it according to their skew;
    /// - the number of trees.
    ///
    /// `limits` holds `([least, most], k)` for each output. Marks are clamped to that range. The
    /// median is near the centre if it is within `[centre - k * below, centre + k * above]`.
    ///
    /// With `out_of_bag`, `x` is the training table and each row has only the trees that left it
    /// out. A row that has none gets NaN. To keep a fit quick, the median of the leaves' medians
    /// then stands for the median. The two are equal if each leaf has one target.
    pub fn predict_outline(
        &self,
        job: &Job,
        x: &Matrix,
        out_of_bag: bool,
        limits: &[([f64; 2], f64)],
        out: &mut [f64],
    ) -> Result<()> {
        ensure!(
            limits.len() == self.leaf_layout().outputs()
                && limits.iter().all(|([low, high], _)| low <= high),
            "each output needs a lower and an upper fence"
        );
        let (half, width) = (QuantileLevels::new(&[0.5]), Self::OUTLINE_FIELDS);
        self.for_mixtures(
            job,
            x,
            out_of_bag,
            out,
            width,
            |room: &mut OutlineScratch, output, leaves, out| {
                if leaves.is_empty() {
                    return out.copy_from_slice(&[f64::NAN, f64::NAN, f64::NAN, f64::NAN, 0.0]);
                }
                let (fences, reach) = limits[output];
                room.load(leaves);
                let [centre, below, above] = room.centre_and_spreads(fences);
                let mut median = [centre];
                if out_of_bag {
                    median[0] = room.ranked(room.per_leaf / 2, 1.0, (leaves.len() - 1) / 2)[0];
                } else if !room.surely_holds_median(centre - reach * below, centre + reach * above)
                {
                    room.selector.quantiles(leaves, &half, &mut median);
                }
                out.copy_from_slice(&[median[0], centre, below, above, leaves.len() as f64]);
            },
        )
    }
}

impl OutlineScratch<'_> {
    fn load(&mut self, leaves: &[LeafDistribution]) {
        self.marks.clear();
        self.marks.extend(leaves.iter().map_while(|leaf| match *leaf {
            LeafDistribution::Pure(value) => Some(value),
            _ => None,
        }));
        self.per_leaf = 1;
        if self.marks.len() < leaves.len() {
            self.marks.clear();
            leaves.iter().for_each(|leaf| self.marks.extend(leaf.marks()));
            self.per_leaf = MARKS;
        }
    }

    /// Takes the mark at position `mark` of every leaf, and returns the one of this `rank` and the
    /// next, if there is one. Ranks count from 0: from the lowest if `sign` is 1, and from the
    /// highest if it is -1.
    fn ranked(&mut self, mark: usize, sign: f64, rank: usize) -> [f64; 2] {
        // This maps the bits of floats to integers of the same order, and back again.
        let flip = |bits: i64| bits ^ (bits >> 63 & i64::MAX);
        let values = self.marks[mark..].iter().step_by(self.per_leaf);
        self.column.clear();
        self.column.extend(values.map(|value| flip((sign * value).to_bits() as i64)));
        let (_, &mut key, rest) = self.column.select_nth_unstable(rank);
        let next = rest.iter().copied().min().unwrap_or(key);
        [key, next].map(|key| sign * f64::from_bits(flip(key) as u64))
    }

    fn centre_and_spreads(&mut self, [least, most]: [f64; 2]) -> [f64; 3] {
        // The bounds for winsorising are interpolated between ranks, so that they shrink the
        // spreads equally for any number of trees. That matters because intervals are calibrated on
        // out-of-bag rows, which have fewer trees than new rows do.
        let place = EXTREME_SHARE * (self.marks.len() / self.per_leaf) as f64;
        let [low, high] = [(0, 1.0), (self.per_leaf - 1, -1.0)].map(|(mark, sign)| {
            let [outer, inner] =
                self.ranked(mark, sign, place as usize).map(|at| at.clamp(least, most));
            outer + place.fract() * (inner - outer)
        });
        // Distances from `low` are summed, so that equal marks have exactly their value as mean.
        let distance = |mark: f64| at_least(0.0, -at_least(-high, -mark) - low);
        let centre = self.mean(distance);
        let below = self.mean(|mark| at_least(0.0, centre - distance(mark)).powi(2));
        let above = self.mean(|mark| at_least(0.0, distance(mark) - centre).powi(2));
        // A mean distance is more robust than a variance, but is the same on both sides.
        let spread = self.mean(|mark| (distance(mark) - centre).abs());
        // The skew is noisy, so it tilts the spreads only by the root of the semideviations' ratio.
        let [down, up] = [below, above].map(|variance| variance.sqrt().sqrt());
        let tilt = if up > 0.0 { up / (down + up) } else { 0.5 };
        [low + centre, spread * (1.0 - tilt), spread * tilt]
    }

    fn surely_holds_median(&self, low: f64, high: f64) -> bool {
        let under = self.marks.iter().filter(|&&mark| mark < low).count();
        let over = self.marks.iter().filter(|&&mark| mark > high).count();
        (under.max(over) as f64) < SHORT_OF_MEDIAN * self.marks.len() as f64
    }

    /// The mean of `term` over the marks, in several sums that can share a vector register.
    fn mean(&self, term: impl Fn(f64) -> f64) -> f64 {
        let (chunks, rest) = self.marks.as_chunks::<4>();
        let mut sums = [rest.iter().map(|&mark| term(mark)).sum(), 0.0, 0.0, 0.0];
        for chunk in chunks {
            sums.iter_mut().zip(chunk).for_each(|(sum, &mark)| *sum += term(mark));
        }
        sums.iter().sum::<f64>() / self.marks.len() as f64
    }
}

/// As `f64::max`, in one instruction because it has no care for NaN.
fn at_least(least: f64, value: f64) -> f64 {
    if value > least { value } else { least }
}
