//! The sums behind the infinitesimal jackknife of Wager, Hastie and Efron (2014).
//!
//! It is a quadratic form in the trees' predictions for a row, less their mean. Each row and channel
//! has a lane of its own and is added up in one order, so its result depends on no other.

use fearless_simd::{f32x16, prelude::*};

use super::average::LeafAdder;
use super::walk::LeafReport;
use crate::error::ensure;
use crate::memory::zeroed;
use crate::model::Forest;
use crate::simd::dispatch;
use crate::{Job, Matrix, Result};

/// The greatest deviation of a tree; and in that unit, the form and the sum of squared deviations.
pub const JACKKNIFE_FIELDS: usize = 3;
/// Predictions whose forms are worked out together: enough vectors to hide an addition's delay.
const LANES: usize = 32;

impl Forest {
    /// Writes the [`JACKKNIFE_FIELDS`] of each row and channel. `triangle` has the factor of each
    /// product of two trees' deviations: for each tree, with the trees up to and including itself.
    pub fn jackknife(
        &self,
        job: &Job,
        x: &Matrix,
        triangle: &[f32],
        out: &mut [f64],
    ) -> Result<()> {
        let (trees, adder) = (self.trees(), LeafAdder::new(self));
        let n_trees = trees.len();
        ensure!(triangle.len() == n_trees * (n_trees + 1) / 2, "each pair of trees needs a factor");
        self.check_shapes(x, out.len(), adder.width * JACKKNIFE_FIELDS)?;
        let plan = self.plan_holding(job, x, n_trees * adder.width);
        let parts = out.chunks_mut(plan.block_rows * adder.width * JACKKNIFE_FIELDS);
        self.for_blocks(job, x, plan, parts, |block, _, part| {
            let len = (block.keys.n_rows() * adder.width).next_multiple_of(LANES);
            let mut values: Vec<f64> = zeroed(n_trees * len)?;
            block.walk_all(job, trees, LeafReport::Payload, |tree, rows, payloads| {
                let own = &mut values[tree * len + rows.start * adder.width..(tree + 1) * len];
                adder.add(trees[tree].table(), payloads.iter().copied().enumerate(), own);
            })?;
            let mut deviations: Vec<[f32; LANES]> = zeroed(n_trees)?;
            for (group, out) in part.chunks_mut(LANES * JACKKNIFE_FIELDS).enumerate() {
                job.check()?;
                let by_tree = values.chunks(len).map(|all| &all.as_chunks().0[group]);
                let fields = dispatch!(job.simd(), simd => {
                    let [unit, squares] = deviate(by_tree, &mut deviations);
                    [unit, form(simd, triangle, &deviations), squares]
                });
                for (lane, out) in out.chunks_mut(JACKKNIFE_FIELDS).enumerate() {
                    out.iter_mut().zip(&fields).for_each(|(out, field)| *out = field[lane]);
                }
            }
            Ok(())
        })
    }
}

/// Writes each tree's deviations in units of the greatest. Returns that unit, and their squares' sum.
#[inline(always)]
fn deviate<'a>(
    by_tree: impl Iterator<Item = &'a [f64; LANES]> + Clone,
    deviations: &mut [[f32; LANES]],
) -> [[f64; LANES]; 2] {
    // Measuring from the first tree leaves exactly 0 where all agree.
    let first = *by_tree.clone().next().expect("a forest has a tree");
    let [mut mean, mut unit, mut squares] = [[0.0; LANES]; 3];
    for values in by_tree.clone() {
        (0..LANES).for_each(|lane| mean[lane] += values[lane] - first[lane]);
    }
    mean.iter_mut().for_each(|sum| *sum /= deviations.len() as f64);
    let deviation = |values: &[f64; LANES], lane: usize| values[lane] - first[lane] - mean[lane];
    for values in by_tree.clone() {
        (0..LANES).for_each(|lane| unit[lane] = deviation(values, lane).abs().max(unit[lane]));
    }
    for (values, out) in by_tree.zip(deviations) {
        for lane in 0..LANES {
            let scaled = deviation(values, lane) / unit[lane].max(f64::MIN_POSITIVE);
            (out[lane], squares[lane]) = (scaled as f32, squares[lane] + scaled * scaled);
        }
    }
    [unit, squares]
}

#[inline(always)]
fn form<S: Simd>(simd: S, mut triangle: &[f32], deviations: &[[f32; LANES]]) -> [f64; LANES] {
    let mut total = [0.0; LANES];
    for (tree, own) in deviations.iter().enumerate() {
        let factors = triangle.split_off(..=tree).expect("the triangle has been checked");
        let [mut low, mut high] = [f32x16::splat(simd, 0.0); 2];
        for (&factor, other) in factors.iter().zip(deviations) {
            low += f32x16::from_slice(simd, &other[..LANES / 2]) * factor;
            high += f32x16::from_slice(simd, &other[LANES / 2..]) * factor;
        }
        let sums: [f32; LANES] = bytemuck::cast([low.to_array(), high.to_array()]);
        (0..LANES).for_each(|lane| total[lane] += f64::from(sums[lane] * own[lane]));
    }
    total
}
