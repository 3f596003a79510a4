//! Extra trees: one uniform cut per drawn column.

use std::ops::Range;

use fearless_simd::{f64x8, mask64x8, prelude::*, u32x8, u32x16, u64x8};
use fearless_simd_macros::simd;

use super::reader::KeyReader;
use super::score::{Formula, Left, Scorer};
use crate::Result;
use crate::grow::codes::{KeyLine, LANES, Scale, View};
use crate::grow::node::whole_to_float;
use crate::model::round_down;

/// The threshold at `fraction` of the way from `least` to `most`. It is below `most`.
#[inline(always)]
pub(super) fn threshold(least: f32, most: f32, fraction: f64) -> f32 {
    let exact = f64::from(least) + (f64::from(most) - f64::from(least)) * fraction;
    let rounded = round_down(exact);
    if rounded < most { rounded } else { least }
}

/// That threshold between two codes of a column, after the last code that it sends left.
#[inline(always)]
pub(super) fn cut(scale: Scale, least: u32, most: u32, fraction: f64) -> (u32, f32) {
    let threshold = threshold(scale.value(least), scale.value(most), fraction);
    (scale.code(threshold), threshold)
}

/// The score of sending the keys up to `cuts` left in each of `views`, given each row's keys.
#[simd]
#[inline(never)]
pub(super) fn score_small<S: Simd, F: Formula>(
    simd: S,
    scorer: &Scorer<S, F>,
    views: &[View],
    keys: &[u32x8<S>],
    cuts: u32x8<S>,
    sums: &mut Vec<f64x8<S>>,
) -> f64x8<S> {
    let (scorer, mut single) = (*scorer, [scorer.splat(0.0)]);
    let mut sides = Sides::new(&scorer, scorer.zeroed_sums(&mut single, sums));
    let goes_left = |keys: &u32x8<S>| simd.cast_mask32x8_to_mask64x8(keys.simd_le(cuts));
    sides.add(&scorer, 0..scorer.node.rows.len(), keys, goes_left);
    sides.score(&scorer, views)
}

/// As [`score_small`], from a reader that has surveyed the node.
#[simd]
#[inline(never)]
pub(super) fn score_large<S: Simd, F: Formula>(
    simd: S,
    scorer: &Scorer<S, F>,
    reader: &mut KeyReader<S>,
    cuts: u32x8<S>,
    sums: &mut Vec<f64x8<S>>,
) -> Result<f64x8<S>> {
    let (scorer, mut single) = (*scorer, [scorer.splat(0.0)]);
    let mut sides = Sides::new(&scorer, scorer.zeroed_sums(&mut single, sums));
    for block in reader.blocks() {
        // For each row, a bit per lane in which it goes left.
        let mut lefts = KeyLine::ZERO;
        for (lane, line) in reader.lines(block.clone(), 0..reader.views.len())?.iter().enumerate() {
            let keys = line.vectors(block.len());
            for (lefts, keys) in lefts.vectors_mut(block.len()).zip(keys) {
                let bits = u32x16::from_slice(simd, lefts);
                let left = u32x16::from_slice(simd, keys).simd_le(cuts[lane % LANES]);
                left.select(bits | 1 << lane, bits).store_slice(lefts);
            }
        }
        sides.add(&scorer, block, &lefts.0, |&bits| mask64x8::from_bitmask(simd, bits.into()));
    }
    Ok(sides.score(&scorer, reader.views))
}

/// The left side of each lane's cut. With classes, the bits of the floats are whole numbers.
struct Sides<'a, S: Simd> {
    rows: u64x8<S>,
    weight: f64x8<S>,
    sums: &'a mut [f64x8<S>],
}

impl<'a, S: Simd> Sides<'a, S> {
    #[inline(always)]
    fn new<F: Formula>(scorer: &Scorer<S, F>, sums: &'a mut [f64x8<S>]) -> Self {
        Self { rows: u64x8::splat(scorer.simd, 0), weight: scorer.splat(0.0), sums }
    }

    /// Adds the rows at `positions`, in the lanes that `goes_left` finds from their `items`.
    #[inline(always)]
    fn add<F: Formula, T>(
        &mut self,
        scorer: &Scorer<S, F>,
        positions: Range<usize>,
        items: &[T],
        goes_left: impl Fn(&T) -> mask64x8<S>,
    ) {
        let Self { mut rows, mut weight, ref mut sums } = *self;
        for output in 0..scorer.outputs() {
            for (item, sample) in items.iter().zip(&scorer.node.samples(output)[positions.clone()])
            {
                let left = goes_left(item);
                if output == 0 {
                    rows = left.select(rows + 1, rows);
                    add::<S, F>(&mut weight, left, sample.whole_weight());
                }
                match (F::CLASSES, F::SINGLE) {
                    (true, true) => {
                        // All ones in channel 0, and nothing in channel 1.
                        let first_class = (sample.channel() as u64).wrapping_sub(1);
                        add::<S, F>(&mut sums[0], left, sample.whole_weight() & first_class);
                    }
                    (true, false) => {
                        add::<S, F>(&mut sums[sample.channel()], left, sample.whole_weight())
                    }
                    (false, _) => add::<S, F>(&mut sums[output], left, sample.amount().to_bits()),
                }
            }
        }
        (self.rows, self.weight) = (rows, weight);
    }

    #[inline(always)]
    fn score<F: Formula>(self, scorer: &Scorer<S, F>, views: &[View]) -> f64x8<S> {
        let Self { rows, mut weight, sums } = self;
        if F::CLASSES {
            for sum in sums.iter_mut().chain([&mut weight]) {
                *sum = whole_to_float(sum.bitcast());
            }
        }
        let possible = scorer.has_rows(whole_to_float(rows));
        scorer.score(Left { weight, sums }, possible, scorer.directions(views))
    }
}

/// Adds a whole number, or with values the `f64` that has these bits, in some lanes.
#[inline(always)]
fn add<S: Simd, F: Formula>(sums: &mut f64x8<S>, lanes: mask64x8<S>, bits: u64) {
    *sums = if F::CLASSES {
        let whole: u64x8<S> = sums.bitcast();
        lanes.select(whole + bits, whole).bitcast()
    } else {
        lanes.select(*sums + f64::from_bits(bits), *sums)
    };
}
