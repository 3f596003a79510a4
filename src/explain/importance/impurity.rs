//! Impurity importance, debiased with out-of-bag rows, in the spirit of Li et al. (2019) and of
//! Zhou and Hooker (2021).
//!
//! Let `wl` and `wr` be the weights of a split's sides, and `gap` the difference of their means.
//! The usual gain is `wl * wr / (wl + wr) * gap^2`. It is positive even for noise, because the same
//! rows chose the split. Here the weights and one of the two gaps come from out-of-bag rows:
//!
//! ```text
//! gain = wl * wr / (wl + wr) * in-bag gap * out-of-bag gap
//! ```
//!
//! For a useless feature, the out-of-bag gap is 0 on average, and so is the gain.

use super::OobTable;
use super::routes::Routes;
use crate::memory::zeroed;
use crate::model::Draft;
use crate::strategy::LeafLayout;
use crate::{Job, Result};

/// The total gain of each group that the tree tests. Its splits must have summaries.
pub(super) fn gains(
    job: &Job,
    oob: &OobTable,
    draft: &Draft,
    layout: &LeafLayout,
    routes: &Routes,
) -> Result<Vec<(u32, f64)>> {
    let (values, outputs) = (&draft.summaries.values, layout.outputs());
    let mut gaps: Vec<f64> = zeroed(layout.channels())?;
    let mut totals = Vec::new();
    for splits in routes.splits.chunk_by(|a, b| a.group == b.group) {
        let mut total = 0.0;
        for split in splits {
            job.check()?;
            let places = &split.reached.rows;
            let sides =
                [places.start..split.middle, split.middle..places.end].map(|side| routes.at(side));
            if sides.iter().any(|rows| rows.is_empty()) {
                continue;
            }
            let first_child = draft.nodes[split.reached.node as usize].left as usize;
            let [left, right] = [0, 1].map(|side| draft.nodes[first_child + side].summary as usize);
            match layout {
                LeafLayout::Shares { classes } => {
                    values.shares(left).for_each(|(class, share)| gaps[class as usize] = share);
                    values.shares(right).for_each(|(class, share)| gaps[class as usize] -= share);
                    total += gain(oob, sides, outputs, |codes| {
                        let (mut start, mut sum) = (0, 0.0);
                        for (&code, count) in codes.iter().zip(classes) {
                            sum += gaps[start + code as usize];
                            start += count;
                        }
                        sum
                    });
                    let classes = values.shares(left).chain(values.shares(right));
                    classes.for_each(|(class, _)| gaps[class as usize] = 0.0);
                }
                LeafLayout::Dense { .. } => {
                    let [left, right] =
                        [left, right].map(|side| &values.numbers[side * outputs..][..outputs]);
                    total += gain(oob, sides, outputs, |y| {
                        y.iter().zip(left).zip(right).map(|((y, l), r)| (y - r) * (l - r)).sum()
                    });
                }
            }
        }
        totals.push((splits[0].group, total));
    }
    Ok(totals)
}

/// The gain of a split whose out-of-bag rows fall on these `sides`. `along_gap` is the dot product
/// of a row's targets with the in-bag gap, plus any constant, which cancels.
fn gain(
    oob: &OobTable,
    sides: [&[u32]; 2],
    outputs: usize,
    along_gap: impl Fn(&[f64]) -> f64,
) -> f64 {
    let [(left_weight, left), (right_weight, right)] = sides.map(|rows| {
        let (mut weight, mut sum) = (0.0, 0.0);
        for &row in rows {
            weight += oob.weight(row);
            sum += oob.weight(row) * along_gap(&oob.y[row as usize * outputs..][..outputs]);
        }
        (weight, sum / weight)
    });
    left_weight / (left_weight + right_weight) * right_weight * (left - right)
}
