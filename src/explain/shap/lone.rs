//! One row and one channel at a time, with a point in each SIMD lane.
//!
//! It needs no plan and takes no branch, which suits a few rows. It does the arithmetic of
//! [`tiles`](super::tiles) in the same order, and so gives the same bits.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::Part;
use super::leaves::Leaves;
use super::outline::{Outline, indicator};
use super::plan::Register;
use crate::model::Tree;
use crate::simd::dispatch;
use crate::{Job, Result};

/// What a split adds to the outline. The first entry stands for any leaf.
#[derive(Clone, Copy, Default)]
struct Terms {
    /// The values of its children where they are leaves, and otherwise 0.
    leaves: [f64; 2],
    pull: f64,
    place: u32,
}

/// One tree's part of the SHAP values of `rows`, in the only channel that there is to explain.
pub(super) fn explain<'a>(
    job: &Job,
    (tree, outline): (&Tree, &Outline),
    (leaves, channel): (&Leaves, usize),
    rows: impl Iterator<Item = &'a [f32]>,
    places: &mut Register,
) -> Result<Part> {
    // Plus one, a split's summary wraps to 0.
    let position = |summary: u32| summary.wrapping_add(1) as usize;
    let mut values = vec![0.0; tree.table().payloads(leaves.mirrored.len()) + 1];
    for (value, payload) in values[1..].iter_mut().zip(0..) {
        leaves.read(tree, payload, |_, found| *value = found);
    }

    places.clear();
    let splits = &outline.splits[..];
    let (mut terms, mut means) = (vec![Terms::default(); splits.len()], vec![0.0; splits.len()]);
    for (rank, split) in splits.iter().enumerate().skip(1) {
        let [left, right] = outline.payloads(split);
        let own = [values[position(left)], values[position(right)]];
        let place = places.add(split.source as usize * leaves.mirrored.len() + channel);
        terms[rank] = Terms { leaves: own, pull: 0.0, place };
        let left = means[split.children[0] as usize] + own[0];
        let right = means[split.children[1] as usize] + own[1];
        means[rank] = right + split.share * (left - right);
    }
    let mean = means[splits.len() - 1] + values[position(outline.nodes[0].summary)];

    let (mut credits, mut followed) = (Vec::new(), vec![true; 2 * splits.len()]);
    for row in rows {
        for (rank, split) in splits.iter().enumerate().skip(1).rev() {
            let (node, passed) =
                (&outline.nodes[split.node as usize], followed[split.kin.0 as usize]);
            let left = node.sends_left(row[node.column as usize]);
            (followed[2 * rank], followed[2 * rank + 1]) = (passed & left, passed & !left);
            terms[rank].pull = indicator(passed) * (indicator(left) - split.share);
        }
        let start = credits.len();
        credits.resize(start + places.items().len(), 0.0);
        let credits = &mut credits[start..];
        dispatch!(job.simd(), simd => passes(simd, job, outline, &terms, credits))?;
        job.advance(1);
    }
    Ok(Part { credits, places: places.items().to_vec(), base: vec![(channel, mean)] })
}

#[simd]
#[inline(never)]
fn passes<S: Simd>(
    simd: S,
    job: &Job,
    outline: &Outline,
    terms: &[Terms],
    credits: &mut [f64],
) -> Result<()> {
    // Each split's chance on the way down, and its expected value on the way up.
    let mut vectors = Vec::new();
    vectors.try_reserve_exact(terms.len())?;
    vectors.resize(terms.len(), f64x8::splat(simd, 0.0));
    let splits = || outline.splits.iter().zip(terms).enumerate().skip(1);
    for pass in 0..outline.rule.passes() {
        job.check()?;
        let points = outline.rule.pass(simd, pass);
        vectors[terms.len() - 1] = f64x8::splat(simd, 1.0);
        for (rank, (split, &Terms { pull, .. })) in splits().rev() {
            let (chance, shift) = (vectors[rank], points.at(split.kept).revealed * pull);
            vectors[split.children[0] as usize] = chance * (shift + split.share);
            vectors[split.children[1] as usize] = chance * (-shift + (1.0 - split.share));
        }
        vectors[0] = f64x8::splat(simd, 0.0);
        for (rank, (split, &Terms { leaves, pull, place })) in splits() {
            let factors = points.at(split.kept);
            let right = vectors[split.children[1] as usize] + leaves[1];
            let gap = vectors[split.children[0] as usize] + leaves[0] - right;
            let parts: [f64; 8] = (vectors[rank] * factors.rates * gap).into();
            vectors[rank] = right + (factors.revealed * pull + split.share) * gap;
            credits[place as usize] += pull * parts.iter().sum::<f64>();
        }
    }
    Ok(())
}
