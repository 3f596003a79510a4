//! Explains one row and one channel at a time, with a quadrature point in each SIMD lane.
//!
//! It needs no plan and takes no branch, which suits a few rows. It does the arithmetic of
//! [`tiles`](super::tiles) in the same order, and so gives the same bits.

use fearless_simd::{f64x4, f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::TreeCredits;
use super::outline::{Outline, indicator};
use super::plan::CompactIds;
use super::quadrature::{PointLanes, Quadrature};
use crate::explain::leaves::ExplainedLeaves;
use crate::memory::{with_capacity, zeroed};
use crate::model::Tree;
use crate::simd::dispatch;
use crate::{Job, Matrix, Result};

/// All that a row needs of an [`OutlineSplit`](super::outline::OutlineSplit).
#[derive(Clone, Copy, Default)]
struct LoneSplit {
    /// The place in a row of [`LoneRows`] to compare with the threshold.
    slot: u32,
    threshold: f32,
    kin: u32,
    /// The id of its feature in [`LoneTree::places`].
    place: u32,
    children: [u32; 2],
    share: f64,
    kept: f64,
    /// The values of its children where they are leaves, and otherwise 0.
    leaves: [f64; 2],
}

/// A few rows with each value stored twice: as it is, for splits that send NaN right, and with NaN
/// as minus infinity, for those that send it left.
#[derive(Default)]
pub(super) struct LoneRows {
    slots: Vec<f32>,
    width: usize,
}

impl LoneRows {
    pub fn new(x: &Matrix) -> Result<Self> {
        let width = 2 * x.n_columns();
        let mut slots: Vec<f32> = zeroed(x.n_rows() * width)?;
        x.read(0..x.n_rows(), 0..x.n_columns(), &mut slots, [width, 2]);
        for [value, leftwards] in slots.as_chunks_mut().0 {
            *leftwards = if value.is_nan() { f32::NEG_INFINITY } else { *value };
        }
        Ok(Self { slots, width })
    }
}

/// A tree made ready for single rows, in the only channel that there is to explain.
pub(super) struct LoneTree {
    /// The splits by rank. Entry 0 is a dummy that stands for any leaf.
    splits: Vec<LoneSplit>,
    quadrature: Quadrature,
    places: Vec<usize>,
    /// The channel and its mean prediction.
    base: (usize, f64),
}

impl LoneTree {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.splits[..]) + size_of_val(&self.places[..])
    }

    pub fn new(
        tree: &Tree,
        outline: &Outline,
        leaves: &ExplainedLeaves,
        channel: usize,
        places: &mut CompactIds,
    ) -> Result<Self> {
        let (outlined, channels) = (&outline.splits[..], leaves.mirrored.len());
        // A split has the summary `u32::MAX`. Adding 1 wraps that to position 0, which holds zero,
        // so no branch is needed to tell splits from leaves.
        let position = |summary: u32| summary.wrapping_add(1) as usize;
        let mut values: Vec<f64> = zeroed(tree.table().payloads(channels) + 1)?;
        for (value, payload) in values[1..].iter_mut().zip(0..) {
            leaves.read(tree, payload, |_, found| *value = found);
        }

        places.clear();
        let (mut splits, mut means) =
            (with_capacity(outlined.len())?, zeroed::<f64>(outlined.len())?);
        splits.push(LoneSplit::default());
        splits.extend(outlined.iter().enumerate().skip(1).map(|(rank, split)| {
            let (node, [left, right]) =
                (&outline.nodes[split.node as usize], outline.payloads(split));
            let leaves = [values[position(left)], values[position(right)]];
            let left = means[split.children[0] as usize] + leaves[0];
            let right = means[split.children[1] as usize] + leaves[1];
            means[rank] = right + split.share * (left - right);
            LoneSplit {
                slot: 2 * node.column + u32::from(node.missing_left),
                threshold: node.threshold,
                kin: split.kin.0,
                place: places.add(split.source as usize * channels + channel),
                children: split.children,
                share: split.share,
                kept: split.kept,
                leaves,
            }
        }));
        let mean = means[outlined.len() - 1] + values[position(outline.nodes[0].summary)];
        let (quadrature, places) = (outline.quadrature.clone(), places.items().to_vec());
        Ok(Self { splits, quadrature, places, base: (channel, mean) })
    }

    /// The tree's part of the SHAP values of `rows`.
    pub fn explain(&self, job: &Job, rows: &LoneRows) -> Result<TreeCredits> {
        let credits = dispatch!(job.simd(), simd => if self.quadrature.pass_points <= 4 {
            credits::<_, f64x4<_>>(simd, job, self, rows)
        } else {
            credits::<_, f64x8<_>>(simd, job, self, rows)
        })?;
        Ok(TreeCredits { credits, places: self.places.clone(), base: vec![self.base] })
    }
}

#[simd]
#[inline(never)]
fn credits<S: Simd, V: PointLanes<S>>(
    simd: S,
    job: &Job,
    tree: &LoneTree,
    rows: &LoneRows,
) -> Result<Vec<f64>> {
    let (splits, n_places) = (&tree.splits[..], tree.places.len());
    let mut credits: Vec<f64> = zeroed(rows.slots.len() / rows.width * n_places)?;
    // For each edge, whether the row takes it and every edge above it that tests the same feature.
    let (mut followed, mut pulls) =
        (zeroed::<bool>(2 * splits.len())?, zeroed::<f64>(splits.len())?);
    followed[0] = true;
    // Each split's chance on the way down, and its expected value on the way up.
    let mut vectors = with_capacity(splits.len())?;
    vectors.resize(splits.len(), V::splat(simd, 0.0));
    let (vectors, pulls) = (&mut vectors[..splits.len()], &mut pulls[..splits.len()]);
    for (index, row) in rows.slots.chunks(rows.width).enumerate() {
        let credits = &mut credits[index * n_places..][..n_places];
        for pass in 0..tree.quadrature.passes() {
            job.check()?;
            let points = tree.quadrature.pass::<S, V>(simd, pass);
            vectors[splits.len() - 1] = V::splat(simd, 1.0);
            for rank in (1..splits.len()).rev() {
                let split = &splits[rank];
                let passed = followed[split.kin as usize];
                let left = row[split.slot as usize] <= split.threshold;
                followed[2 * rank..][..2].copy_from_slice(&[passed & left, passed & !left]);
                let pull = indicator(passed) * (indicator(left) - split.share);
                pulls[rank] = pull;
                let (chance, shift) = (vectors[rank], points.at(simd, split.kept).revealed * pull);
                vectors[split.children[0] as usize] = chance * (shift + split.share);
                vectors[split.children[1] as usize] = chance * (-shift + (1.0 - split.share));
            }
            vectors[0] = V::splat(simd, 0.0);
            for rank in 1..splits.len() {
                let (split, pull) = (&splits[rank], pulls[rank]);
                let factors = points.at(simd, split.kept);
                let right = vectors[split.children[1] as usize] + split.leaves[1];
                let gap = vectors[split.children[0] as usize] + split.leaves[0] - right;
                let parts = vectors[rank] * factors.rates * gap;
                vectors[rank] = right + (factors.revealed * pull + split.share) * gap;
                credits[split.place as usize] += pull * parts.as_slice().iter().sum::<f64>();
            }
        }
        job.advance(1);
    }
    Ok(credits)
}
