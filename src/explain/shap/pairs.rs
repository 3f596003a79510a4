//! SHAP interaction values (Lundberg et al., 2020), for a tile of rows.
//!
//! The interaction of two features is half the integral, over `t`, of the expected prediction's
//! derivative by both their probabilities. A split's credit at a point is a derivative by one
//! feature already. It depends on another feature only through the chance of reaching the split,
//! where each feature tested above has one factor. So the second derivative is the credit times that
//! factor's *relative slope*:
//!
//! ```text
//! (1 - kept) / (t + (1 - t) * kept)     if the row has followed every split on that feature
//! -1 / (1 - t)                          if it has not
//! ```
//!
//! A pair of splits is counted at the lower one. So the whole interaction of `i` and `j` is what
//! splits on `i` credit to their *partner* `j`, plus the reverse.

use fearless_simd::{f64x8, mask64x8, prelude::*};

use super::outline::share_of_side;
use super::plan::{ChannelMix, EnterSplit, TilePlan};
use super::quadrature::{PASS_POINTS, PassPoints};
use super::tiles::{LANES, PathFrame, filled};
use crate::Result;

/// A split on the current path, and the side that the path takes there.
#[derive(Clone, Copy, Default)]
struct PathEdge {
    /// The id of its feature in [`TilePlan::sources`].
    source: usize,
    /// The level of the nearest split above that tests the same feature, or 0.
    kin: usize,
    kept: f64,
    /// The rows that take this side, and have followed every split above on its feature.
    followers: u64,
    /// The relative slope for those rows, at each point.
    slopes: [f64; PASS_POINTS],
}

/// What a tile's visit to a tree keeps in addition, to credit pairs of features.
pub(super) struct PairCredits<S: Simd, const POINTS: usize> {
    /// By level.
    edges: Vec<PathEdge>,
    /// The level of the lowest split on the path.
    level: usize,
    /// The distinct features on the path.
    partners: Vec<usize>,
    /// For each feature, the level of the lowest split on the path that tests it.
    lowest: Vec<usize>,
    /// The credit of the current mix, by vector of rows and point.
    pub terms: Vec<[f64x8<S>; POINTS]>,
    /// Its interaction with any feature that the rows have not followed, by vector.
    strayed: Vec<f64x8<S>>,
    /// By place, partner and vector.
    pub credits: Vec<f64x8<S>>,
}

impl<S: Simd, const POINTS: usize> PairCredits<S, POINTS> {
    pub fn new(simd: S, plan: &TilePlan, vectors: usize) -> Result<Self> {
        let zero = f64x8::splat(simd, 0.0);
        Ok(Self {
            edges: filled(PathEdge::default(), plan.levels)?,
            level: 0,
            partners: Vec::new(),
            lowest: filled(0, plan.sources.len())?,
            terms: filled([zero; POINTS], vectors)?,
            strayed: filled(zero, vectors)?,
            credits: filled(zero, plan.places.len() * plan.sources.len() * vectors)?,
        })
    }

    /// Takes the splits below `level` off the path.
    #[inline(always)]
    fn climb_to(&mut self, level: usize) {
        for edge in self.edges[level + 1..=self.level].iter().rev() {
            self.lowest[edge.source] = edge.kin;
            if edge.kin == 0 {
                self.partners.pop();
            }
        }
        self.level = level;
    }

    #[inline(always)]
    pub fn enter(
        &mut self,
        simd: S,
        split: &EnterSplit,
        parent: &PathFrame,
        points: PassPoints<f64x8<S>>,
    ) {
        let (level, source) = (split.level as usize, split.source as usize);
        self.climb_to(level - 1);
        let edge = &mut self.edges[level - 1];
        edge.followers = parent.followers[usize::from(split.right)];
        edge.slopes =
            points.slopes(simd, edge.kept * share_of_side(parent.share, split.right)).into();
        let own = &mut self.edges[level];
        (own.source, own.kin, own.kept) = (source, split.kin as usize, split.kept);
        (self.level, self.lowest[source]) = (level, level);
        if split.kin == 0 {
            self.partners.push(source);
        }
    }

    /// Shares out [`Self::terms`], which hold the credit of `mix` for `n` vectors of rows.
    /// `stray_slopes` is the relative slope of a feature that a row has not followed.
    #[inline(always)]
    pub fn credit(
        &mut self,
        simd: S,
        mix: &ChannelMix,
        n: usize,
        stray_slopes: &[f64; PASS_POINTS],
    ) {
        self.climb_to(mix.level as usize);
        let (terms, strayed) = (&self.terms[..n], &mut self.strayed[..n]);
        for v in 0..n {
            strayed[v] = weighted_sum(&terms[v], stray_slopes);
        }
        let (own, first) = (self.edges[self.level].source, mix.place as usize * self.lowest.len());
        for &partner in &self.partners {
            if partner == own {
                continue;
            }
            let PathEdge { followers, slopes, .. } = self.edges[self.lowest[partner]];
            let credits = &mut self.credits[(first + partner) * n..][..n];
            for v in 0..n {
                let followed = mask64x8::from_bitmask(simd, followers >> (LANES * v));
                credits[v] += followed.select(weighted_sum(&terms[v], &slopes), strayed[v]);
            }
        }
    }
}

#[inline(always)]
fn weighted_sum<S: Simd, const POINTS: usize>(
    terms: &[f64x8<S>; POINTS],
    factors: &[f64; PASS_POINTS],
) -> f64x8<S> {
    let mut sum = terms[0] * factors[0];
    for q in 1..POINTS {
        sum += terms[q] * factors[q];
    }
    sum
}

/// Turns one row's sums, by feature, partner and channel, into interaction values. The diagonal
/// holds the SHAP values at first, which are moved to `values`, and then what the pairs leave of them.
pub(super) fn complete(pairs: &mut [f64], values: &mut [f64], channels: usize) {
    let n = values.len() / channels;
    for channel in 0..channels {
        let at = |i: usize, j: usize| (i * n + j) * channels + channel;
        for i in 0..n {
            for j in i + 1..n {
                let half = (pairs[at(i, j)] + pairs[at(j, i)]) / 2.0;
                (pairs[at(i, j)], pairs[at(j, i)]) = (half, half);
            }
            let value = std::mem::take(&mut pairs[at(i, i)]);
            values[i * channels + channel] = value;
            pairs[at(i, i)] = value - (0..n).map(|j| pairs[at(i, j)]).sum::<f64>();
        }
    }
}
