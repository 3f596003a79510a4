//! Nodes of regression trees. Targets are centred and scaled per node, so neither their
//! offset nor their units affect which cut wins.

use fearless_simd::{f64x8, prelude::*, u64x8};
use fearless_simd_macros::simd;

use super::{
    Channel, GRID, LabelScratch, OpenNode, ROUNDER, Row, Sample, TreeLabeller, Zeros, snap_weight,
    whole_to_float,
};
use crate::grow::scale::{Rescale, normaliser};
use crate::grow::sort::{sort_by_key, total_order};
use crate::memory::reserve;
use crate::model::{Values, deviance};
use crate::strategy::Rule;
use crate::{Job, Result};

/// Rows per vector.
pub(super) const WIDTH: usize = 8;

/// Only an output that is constant in a node can have a larger scaled mean. It gains nothing
/// whatever its mean is, so long as that is finite.
const MAX_MEAN: f64 = 1e100;

/// Where one output's targets lie, measured from one of them so that no offset costs digits.
#[derive(Clone, Copy)]
pub(super) struct TargetSpread {
    weight: f64,
    origin: f64,
    mean: f64,
    least: f64,
    most: f64,
    /// At least the weighted sum of distances from the mean.
    distance: f64,
}

/// Calls `visit` with the weights and targets of each eight rows, which `weighed` gives.
/// The last vector is filled up with rows that weigh nothing.
#[inline(always)]
fn for_each_eight<S: Simd>(
    simd: S,
    rows: &[Row],
    weighed: impl Fn(&[Row; WIDTH]) -> [f64x8<S>; 2],
    mut visit: impl FnMut(usize, f64x8<S>, f64x8<S>),
) {
    let (eights, _) = rows[..rows.len() - 1].as_chunks::<WIDTH>();
    for (index, eight) in eights.iter().enumerate() {
        let [weights, targets] = weighed(eight);
        visit(WIDTH * index, weights, targets);
    }
    let first = WIDTH * eights.len();
    let (rest, last) = (&rows[first..], rows.len() - 1 - first);
    let clamp = |index: usize| index.min(last);
    let [weights, targets] = weighed(&seq_macro::seq!(N in 0..8 { [#(rest[clamp(N)],)*] }));
    let real = f64x8::from_fn(simd, |lane| lane as f64).simd_lt((rows.len() - first) as i32 as f64);
    visit(first, real.select(weights, f64x8::splat(simd, 0.0)), targets);
}

/// Adds the lanes in one order at every SIMD level.
#[inline(always)]
fn sum<S: Simd>(lanes: f64x8<S>) -> f64 {
    let (low, high) = lanes.split();
    let (low, high) = (low + high).split();
    let pair = low + high;
    pair[0] + pair[1]
}

impl TargetSpread {
    #[inline(always)]
    fn new<S: Simd>(
        simd: S,
        rows: &[Row],
        origin: f64,
        weighed: impl Fn(&[Row; WIDTH]) -> [f64x8<S>; 2],
    ) -> Self {
        let [mut weight, mut total, mut distance, mut least, mut most] =
            [f64x8::splat(simd, 0.0); 5];
        for_each_eight(
            simd,
            rows,
            weighed,
            #[inline(always)]
            |_, weights, targets| {
                let offsets = targets - origin;
                weight += weights;
                total += weights * offsets;
                distance += (weights * offsets).abs();
                (least, most) = (least.min(offsets), most.max(offsets));
            },
        );
        let (weight, total) = (sum(weight), sum(total));
        let (least, most) = (least.reduce_min(), most.reduce_max());
        Self {
            weight,
            origin,
            mean: total / weight,
            least,
            most,
            distance: sum(distance) + total.abs(),
        }
    }
}

impl TreeLabeller<'_> {
    #[inline(always)]
    fn target(&self, values: &[f64], row: &Row, output: usize) -> f64 {
        if output == 0 {
            row.first_target()
        } else {
            values[row.id() as usize * self.outputs + output]
        }
    }

    /// A row to measure from. A very light one could lie too far from the others.
    #[inline(always)]
    fn anchor<'r>(&self, rows: &'r [Row]) -> &'r Row {
        let Some(weights) = self.real_weights else { return &rows[0] };
        let weight = |row: &Row| weights[row.id() as usize];
        rows.iter().fold(&rows[0], |best, row| if weight(row) > weight(best) { row } else { best })
    }

    #[simd]
    #[inline(never)]
    pub(super) fn open_values<'n, S: Simd>(
        &self,
        simd: S,
        values: &[f64],
        rows: &'n [Row],
        scratch: &'n mut LabelScratch,
    ) -> Option<OpenNode<'n>> {
        let real = |row: &Row| self.real_weights.map_or(0.0, |weights| weights[row.id() as usize]);
        let scale = match self.real_weights {
            Some(_) => Rescale::normalising(rows.iter().map(real).sum()),
            None => Rescale::NONE,
        };
        self.centre(
            simd,
            values,
            rows,
            scale.exponent(),
            scratch,
            #[inline(always)]
            |eight, output| {
                let [low, high]: [[u64; WIDTH]; 2] = bytemuck::cast(*eight);
                let (numbers, links) =
                    u64x8::load_array(simd, low).deinterleave(u64x8::load_array(simd, high));
                let mut weighed = [whole_to_float(links >> 32), numbers.bitcast()];
                if self.real_weights.is_some() {
                    weighed[0] =
                        f64x8::from_fn(simd, |lane| snap_weight(scale.apply(real(&eight[lane]))));
                }
                if output > 0 {
                    weighed[1] =
                        f64x8::from_fn(simd, |lane| self.target(values, &eight[lane], output));
                }
                weighed
            },
        )
    }

    #[inline(always)]
    fn centre<'n, S: Simd>(
        &self,
        simd: S,
        values: &[f64],
        rows: &'n [Row],
        weight_exponent: i32,
        scratch: &'n mut LabelScratch,
        weighed: impl Fn(&[Row; WIDTH], usize) -> [f64x8<S>; 2],
    ) -> Option<OpenNode<'n>> {
        let LabelScratch { channels, samples, spreads, .. } = scratch;
        let (anchor, mut pure, mut distance) = (self.anchor(rows), true, 0.0);
        spreads.clear();
        for output in 0..self.outputs {
            let origin = self.target(values, anchor, output);
            let spread = TargetSpread::new(
                simd,
                rows,
                origin,
                #[inline(always)]
                |eight| weighed(eight, output),
            );
            pure &= spread.least == spread.most;
            distance = if spread.distance > distance { spread.distance } else { distance };
            spreads.push(spread);
        }
        if pure {
            return None;
        }
        // One scale for all outputs, because their gains are added.
        let target_scale = normaliser(distance);
        // A row's slope is its amount per weight. Rounding to the grid can raise it a little, but
        // never to more than double.
        let steepening = if self.real_weights.is_some() { 1.0 } else { GRID };
        let slope = |offset: f64| offset * target_scale + (offset * target_scale).min(steepening);
        let needs_positive_sides = match self.rule {
            Rule::Deviance => true,
            Rule::Squares | Rule::Median | Rule::LogRank | Rule::Balanced => false,
        };
        for (output, spread) in spreads.iter().enumerate() {
            let zeros = (needs_positive_sides && spread.least == -spread.origin).then(|| {
                let offset = (spread.least - spread.mean) * target_scale;
                match self.real_weights {
                    None => Zeros { offset: (offset + ROUNDER) - ROUNDER, rounding: 0.0 },
                    Some(_) => Zeros { offset, rounding: GRID * rows.len() as f64 },
                }
            });
            let (run, mut total) = (&mut samples[output * rows.len()..], f64x8::splat(simd, 0.0));
            for_each_eight(
                simd,
                rows,
                #[inline(always)]
                |eight| weighed(eight, output),
                #[inline(always)]
                |first, weights, targets| {
                    let mut offsets = ((targets - spread.origin) - spread.mean) * target_scale;
                    if let Some(zeros) = zeros {
                        // However small, a positive target must not round to where 0 does.
                        offsets =
                            targets.simd_gt(0.0).select(offsets.max(zeros.offset + GRID), offsets);
                    }
                    let amounts = match self.real_weights {
                        None => weights * ((offsets + ROUNDER) - ROUNDER),
                        Some(_) => (weights * offsets + ROUNDER) - ROUNDER,
                    };
                    total += amounts;
                    let (low, high) = weights.interleave(amounts);
                    let eight: [Sample; WIDTH] = bytemuck::cast([low.to_array(), high.to_array()]);
                    run[first..][..WIDTH].copy_from_slice(&eight);
                },
            );
            channels.push(Channel {
                total: sum(total),
                mean: ((spread.origin + spread.mean) * target_scale).min(MAX_MEAN),
                rise: slope(spread.most - spread.mean),
                fall: slope(spread.mean - spread.least),
                zeros,
                output: output as u32,
            });
        }
        let (weight, centre) = (spreads[0].weight, spreads[0].origin + spreads[0].mean);
        Some(OpenNode {
            rows,
            samples,
            channels,
            outputs: self.outputs,
            weight,
            weight_exponent,
            target_scale,
            centre,
            weight_bits: None,
        })
    }

    /// Appends the means or medians and returns the impurity, summed over outputs.
    #[inline(always)]
    pub(super) fn summarise_values(
        &self,
        values: &[f64],
        rows: &[Row],
        weight: f64,
        pure: bool,
        scratch: &mut LabelScratch,
        out: &mut Values,
    ) -> Result<f64> {
        let mut impurity = 0.0;
        for output in 0..self.outputs {
            if pure {
                out.numbers.push(self.target(values, &rows[0], output));
                continue;
            }
            let scale = normaliser(weight);
            let weighed = |row: &Row| (self.weight(row) * scale, self.target(values, row, output));
            let origin = self.target(values, self.anchor(rows), output);
            let total = weight * scale;
            let mean = rows.iter().map(weighed).map(|(weight, target)| weight * (target - origin));
            let mean = mean.sum::<f64>() / total;
            let value = match self.rule {
                Rule::Squares | Rule::Deviance | Rule::LogRank | Rule::Balanced => origin + mean,
                Rule::Median => {
                    weighted_median(self.job, rows.iter().map(weighed), &mut scratch.pairs)?
                }
            };
            let loss = |target: f64| {
                let offset = (target - origin) - mean;
                match self.rule {
                    Rule::Squares | Rule::LogRank | Rule::Balanced => offset * offset,
                    Rule::Deviance => deviance(offset, value),
                    Rule::Median => (target - value).abs(),
                }
            };
            let losses = rows.iter().map(weighed).map(|(weight, target)| weight * loss(target));
            impurity += losses.sum::<f64>().max(0.0) / total;
            out.numbers.push(value);
        }
        Ok(impurity)
    }
}

fn target_order(&[_, target]: &[f64; 2]) -> i64 {
    total_order(target)
}

/// The median of some weights and targets; where half the weight ends exactly between two targets,
/// their mean. `pairs` is room to sort them in.
fn weighted_median(
    job: &Job,
    weighed: impl ExactSizeIterator<Item = (f64, f64)>,
    pairs: &mut Vec<[f64; 2]>,
) -> Result<f64> {
    pairs.clear();
    reserve(pairs, weighed.len())?;
    pairs.extend(weighed.map(<[f64; 2]>::from));
    sort_by_key(job, pairs, target_order)?;
    let half = pairs.iter().map(|[weight, _]| weight).sum::<f64>() / 2.0;
    let mut below = 0.0;
    for pair in pairs.windows(2) {
        below += pair[0][0];
        if below == half {
            return Ok(pair[0][1].midpoint(pair[1][1]));
        } else if below > half {
            return Ok(pair[0][1]);
        }
    }
    Ok(pairs[pairs.len() - 1][1])
}
