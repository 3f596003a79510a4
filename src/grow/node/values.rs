//! Nodes of regression trees. Targets are centred and scaled per node, so neither their
//! offset nor their units affect which cut wins.

use super::{Channel, GRID, Node, Row, Sample, Tally, TallyScratch, normaliser, snap, snap_weight};
use crate::model::{Criterion, Values};

/// Where one output's targets lie, measured from one of them so that no offset costs digits.
#[derive(Clone, Copy)]
struct Spread {
    origin: f64,
    mean: f64,
    least: f64,
    most: f64,
    /// At least the weighted sum of distances from the mean.
    distance: f64,
}

impl Spread {
    #[inline(always)]
    fn new(rows: &[Row], origin: f64, weighed: impl Fn(&Row) -> (f64, f64)) -> (f64, Self) {
        let (mut total, mut sum, mut distance, mut least, mut most) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for row in rows {
            let (weight, target) = weighed(row);
            let offset = target - origin;
            total += weight;
            sum += weight * offset;
            distance += (weight * offset).abs();
            least = if offset < least { offset } else { least };
            most = if offset > most { offset } else { most };
        }
        (total, Self { origin, mean: sum / total, least, most, distance: distance + sum.abs() })
    }
}

impl Tally<'_> {
    #[inline(always)]
    fn target(&self, values: &[f64], row: &Row, output: usize) -> f64 {
        if output == 0 { row.number } else { values[row.id() as usize * self.outputs + output] }
    }

    /// A row to measure from. A very light one could lie too far from the others.
    #[inline(always)]
    fn anchor<'r>(&self, rows: &'r [Row]) -> &'r Row {
        let Some(weights) = self.real_weights else { return &rows[0] };
        let weight = |row: &Row| weights[row.id() as usize];
        rows.iter().fold(&rows[0], |best, row| if weight(row) > weight(best) { row } else { best })
    }

    #[inline(always)]
    pub(super) fn open_values<'n>(
        &self,
        values: &[f64],
        rows: &'n [Row],
        spare: &'n mut [Row],
        scratch: &'n mut TallyScratch,
    ) -> Option<Node<'n>> {
        let TallyScratch { channels, samples, .. } = scratch;
        let samples =
            if self.outputs == 1 { bytemuck::cast_slice_mut(spare) } else { &mut samples[..] };
        let count = |row: &Row| f64::from(row.tag());
        let target = |row: &Row, output| self.target(values, row, output);
        match self.real_weights {
            None if self.outputs == 1 => {
                self.centre(rows, (1, 1.0), count, |row, _| row.number, samples, channels)
            }
            None => self.centre(rows, (self.outputs, 1.0), count, target, samples, channels),
            Some(weights) => {
                let scale = normaliser(rows.iter().map(|row| weights[row.id() as usize]).sum());
                let weight = |row: &Row| snap_weight(weights[row.id() as usize] * scale);
                self.centre(rows, (self.outputs, scale), weight, target, samples, channels)
            }
        }
    }

    #[inline(always)]
    fn centre<'n>(
        &self,
        rows: &'n [Row],
        (outputs, weight_scale): (usize, f64),
        weight_of: impl Fn(&Row) -> f64,
        target_of: impl Fn(&Row, usize) -> f64,
        samples: &'n mut [Sample],
        channels: &'n mut Vec<Channel>,
    ) -> Option<Node<'n>> {
        let anchor = self.anchor(rows);
        let spread_of = |output| {
            Spread::new(rows, target_of(anchor, output), |row| {
                (weight_of(row), target_of(row, output))
            })
        };
        let (weight, first) = spread_of(0);
        let others: Vec<_> = (1..outputs).map(|output| spread_of(output).1).collect();
        let spreads = || std::iter::once(&first).chain(&others);
        if spreads().all(|spread| spread.least == spread.most) {
            return None;
        }
        // One scale for all outputs, because their gains are added.
        let scale = normaliser(spreads().map(|spread| spread.distance).fold(0.0, f64::max));
        let lightest = if self.real_weights.is_some() { GRID } else { 1.0 };
        // Rounding to the grid can steepen a row, but never to more than double.
        let weight_per = |slope: f64| 1.0 / (slope + slope.min(GRID / lightest)).max(GRID * GRID);
        for (output, spread) in spreads().enumerate() {
            let mut total = 0.0;
            for (sample, row) in samples[output * rows.len()..].iter_mut().zip(rows) {
                let offset = (target_of(row, output) - spread.origin) - spread.mean;
                let amount = match self.real_weights {
                    None => weight_of(row) * snap(offset * scale),
                    Some(_) => snap(weight_of(row) * (offset * scale)),
                };
                total += amount;
                *sample = Sample { weight: weight_of(row), payload: amount.to_bits() };
            }
            channels.push(Channel {
                total,
                mean: (spread.origin + spread.mean) * scale,
                weight_per_rise: weight_per((spread.most - spread.mean) * scale),
                weight_per_fall: weight_per((spread.mean - spread.least) * scale),
                output: output as u32,
            });
        }
        let centre = first.origin + first.mean;
        Some(Node {
            rows,
            samples,
            channels,
            outputs,
            weight,
            weight_scale,
            target_scale: scale,
            centre,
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
        scratch: &mut TallyScratch,
        out: &mut Values,
    ) -> f64 {
        let mut impurity = 0.0;
        for output in 0..self.outputs {
            if pure {
                out.numbers.push(self.target(values, &rows[0], output));
                continue;
            }
            let scale = normaliser(weight);
            let weighed = |row: &Row| (self.weight(row) * scale, self.target(values, row, output));
            let origin = self.target(values, self.anchor(rows), output);
            let (total, spread) = Spread::new(rows, origin, weighed);
            let mut value = origin + spread.mean.clamp(spread.least, spread.most);
            if self.criterion == Criterion::AbsoluteError {
                scratch.pairs.clear();
                scratch.pairs.extend(rows.iter().map(|row| <[f64; 2]>::from(weighed(row))));
                value = weighted_median(&mut scratch.pairs);
            }
            let loss = |target: f64| {
                let offset = (target - origin) - spread.mean;
                match self.criterion {
                    Criterion::AbsoluteError => (target - value).abs(),
                    Criterion::Poisson => poisson_loss(target, offset, value),
                    _ => offset * offset,
                }
            };
            let losses = rows.iter().map(weighed).map(|(weight, target)| weight * loss(target));
            impurity += losses.sum::<f64>().max(0.0) / total;
            out.numbers.push(value);
        }
        impurity
    }
}

/// `y ln(y / mean) - (y - mean)`. The second term sums to 0, and keeps each loss positive.
fn poisson_loss(target: f64, offset: f64, mean: f64) -> f64 {
    let ratio = offset / mean;
    if ratio.abs() < 1e-4 {
        offset * ratio * (1.0 / 2.0 - ratio * (1.0 / 6.0 - ratio / 12.0))
    } else if ratio > -1.0 && target > 0.0 {
        target * libm::log1p(ratio) - offset
    } else {
        mean
    }
}

/// The median of `[weight, target]` pairs; where half the weight ends exactly between two
/// targets, their mean.
fn weighted_median(pairs: &mut [[f64; 2]]) -> f64 {
    pairs.sort_unstable_by(|a, b| a[1].total_cmp(&b[1]));
    let half = pairs.iter().map(|[weight, _]| weight).sum::<f64>() / 2.0;
    let mut below = 0.0;
    for pair in pairs.windows(2) {
        below += pair[0][0];
        if below == half {
            return pair[0][1].midpoint(pair[1][1]);
        } else if below > half {
            return pair[0][1];
        }
    }
    pairs[pairs.len() - 1][1]
}
