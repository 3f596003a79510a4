//! Nodes of causal trees.
//!
//! With `y` and the treatment `z` measured from the node's means, and `t` the node's slope of `y` on
//! `z`, a row's label is `z (y - t z)`. That is in proportion to its pull on the slope, so a cut that
//! parts high labels from low ones parts large effects from small ones.

use bytemuck::{Pod, Zeroable};

use super::{Channel, LabelScratch, OpenNode, ROUNDER, Row, TreeLabeller, snap_weight};
use crate::grow::scale::{Rescale, normaliser};

/// What a row adds to a side. Each is on the grid. It takes the place of two samples.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::grow) struct EffectTerms {
    pub weight: f64,
    /// The weight times the label.
    pub amount: f64,
    /// The weight times `z`. Its sign is that of `z`, even if it has been rounded to 0.
    pub treatment: f64,
    /// The weight times `z^2`.
    pub square: f64,
}

impl OpenNode<'_> {
    /// In a node of a causal tree, the terms of each row.
    #[inline(always)]
    pub fn effect_terms(&self) -> &[EffectTerms] {
        bytemuck::cast_slice(&self.samples[..2 * self.rows.len()])
    }
}

impl TreeLabeller<'_> {
    /// None if the treatment or the labels are all alike.
    #[inline(never)]
    pub(super) fn open_effects<'n>(
        &self,
        pairs: &[[f64; 2]],
        rows: &'n [Row],
        scratch: &'n mut LabelScratch,
    ) -> Option<OpenNode<'n>> {
        let LabelScratch { channels, samples, .. } = scratch;
        let terms: &mut [EffectTerms] = bytemuck::cast_slice_mut(&mut samples[..2 * rows.len()]);
        let scale = Rescale::normalising(rows.iter().map(|row| self.weight(row)).sum());
        // Measuring from one of the rows leaves exactly 0 where all are equal.
        let [first_y, first_z] = pairs[rows[0].id() as usize];
        let [mut total, mut sum_y, mut sum_z] = [0.0; 3];
        for (term, row) in terms.iter_mut().zip(rows) {
            let [y, z] = pairs[row.id() as usize];
            let weight = snap_weight(scale.apply(self.weight(row)));
            let (y, z) = (y - first_y, z - first_z);
            (total, sum_y, sum_z) = (total + weight, sum_y + weight * y, sum_z + weight * z);
            *term = EffectTerms { weight, amount: y, treatment: z, square: 0.0 };
        }

        let (mean_y, mean_z) = (sum_y / total, sum_z / total);
        let [mut products, mut squares, mut reach] = [0.0; 3];
        for EffectTerms { weight, amount: y, treatment: z, .. } in &mut *terms {
            (*y, *z) = (*y - mean_y, *z - mean_z);
            (products, squares) = (products + *weight * *z * *y, squares + *weight * *z * *z);
            reach = if z.abs() > reach { z.abs() } else { reach };
        }
        let (slope, mut size) = (products / squares, 0.0);
        for EffectTerms { weight, amount, treatment: z, .. } in &mut *terms {
            *amount = *weight * *z * (*amount - slope * *z);
            size += amount.abs();
        }
        if !(squares > 0.0 && size > 0.0) {
            return None;
        }

        let (label_scale, z_scale) = (normaliser(size), normaliser(reach) / 2.0);
        let snap = |number: f64| (number + ROUNDER) - ROUNDER;
        for EffectTerms { weight, amount, treatment, square } in terms {
            let z = *treatment * z_scale;
            *amount = snap(*amount * label_scale);
            (*treatment, *square) = (snap(*weight * z).copysign(z + 0.0), snap(*weight * z * z));
        }
        channels.push(Channel::default());
        Some(OpenNode::of_own_rule(rows, samples, channels, total))
    }
}
