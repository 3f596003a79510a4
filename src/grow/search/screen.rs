//! Tells, at a cost that does not grow with the number of classes, which cuts of a sweep are
//! worth scoring under Gini.
//!
//! With weights `L` on the left and `W` in all, of which a class has `l` and `t`, the score is
//! `Σ (l W - t L)² / (L (W - L))`. Multiplied out, it needs only `Σ l²`, `Σ l t` and `Σ t²`, in
//! which a row changes one term. That form cancels, so it serves only as a ceiling.

use fearless_simd::Simd;

use super::score::{Formula, Scorer};
use super::sweep::Side;

pub(super) struct Screen {
    /// `Σ l²`.
    squares: f64,
    /// `Σ l t`.
    products: f64,
    /// `Σ t²`.
    total_squares: f64,
    /// More than rounding can move this form and the true score apart, as a share of its
    /// positive terms.
    rounding: f64,
}

impl Screen {
    /// Whether the criterion is Gini of several classes.
    pub const fn suits<F: Formula>() -> bool {
        F::CLASSES && !F::LOGARITHMIC && !F::SINGLE
    }

    /// For a sweep that moves `rows` more rows to `left`, if the criterion suits.
    #[inline(always)]
    pub fn new<S: Simd, F: Formula>(
        scorer: &Scorer<S, F>,
        left: &Side,
        rows: usize,
    ) -> Option<Self> {
        if !Self::suits::<F>() {
            return None;
        }
        let terms = scorer.channels().len() + rows * scorer.outputs();
        let rounding = 16.0 * f64::EPSILON * (terms + 16) as f64;
        let mut screen = Self { squares: 0.0, products: 0.0, total_squares: 0.0, rounding };
        for (channel, sum) in scorer.channels().iter().zip(&left.sums) {
            screen.squares += sum * sum;
            screen.products += sum * channel.total;
            screen.total_squares += channel.total * channel.total;
        }
        Some(screen)
    }

    /// Notes that the row at `position` has joined `left`.
    #[inline(always)]
    pub fn add<S: Simd, F: Formula>(
        &mut self,
        scorer: &Scorer<S, F>,
        left: &Side,
        position: usize,
    ) {
        for output in 0..scorer.outputs() {
            let sample = scorer.node.samples(output)[position];
            let (weight, channel) = (sample.weight(true), sample.channel());
            self.squares += weight * (2.0 * left.sums[channel] - weight);
            self.products += weight * scorer.channels()[channel].total;
        }
    }

    /// Whether the cut after `left` could score `floor` or more.
    #[inline(always)]
    pub fn may_reach<S: Simd, F>(&self, scorer: &Scorer<S, F>, left: &Side, floor: f64) -> bool {
        let (all, left) = (scorer.node.weight, left.weight);
        let positive = all * all * self.squares + left * left * self.total_squares;
        let ceiling = positive * (1.0 + self.rounding) - 2.0 * all * left * self.products;
        ceiling >= floor * left * (all - left)
    }
}
