//! Nodes of survival trees. Their rows stay in the order of time, so nothing here sorts.
//!
//! An open node has two runs of samples. The first has each row's weight `w`, and as its amount
//! `w (event - H)`, where `H` is the node's cumulative hazard at the row's time. The second has the
//! row's [`RiskSet`].

use bytemuck::{Pod, Zeroable};

use super::{Channel, LabelScratch, OpenNode, ROUNDER, Row, TreeLabeller, snap_weight};
use crate::Result;
use crate::grow::scale::normaliser;
use crate::model::Summaries;
use crate::timeline::{EventMark, Timeline, for_each_hazard};

/// The variance has `at_risk - 1` as a divisor. Rounding must not make that tiny instead of 0.
const LEAST_AT_RISK: f64 = 1.0 + 1.0 / (1 << 20) as f64;

/// A row and all the rows after it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::grow) struct RiskSet {
    /// Their weight, `Y`.
    pub at_risk: f64,
    /// In the first row of a time whose events weigh `d`, `d (Y - d) / (Y^2 (Y - 1))`; else 0.
    pub factor: f64,
}

impl Row {
    #[inline(always)]
    fn mark(&self) -> EventMark {
        EventMark(self.number)
    }
}

impl OpenNode<'_> {
    /// In a node of a survival tree, the risk set of each row.
    #[inline(always)]
    pub fn risk_sets(&self) -> &[RiskSet] {
        bytemuck::cast_slice(self.samples(1))
    }
}

/// A partition reverses the rows that it sends right.
#[inline(always)]
fn is_reversed(rows: &[Row]) -> bool {
    rows[0].mark() > rows[rows.len() - 1].mark()
}

impl TreeLabeller<'_> {
    /// None if no cut could have any variance, as when the node has no event.
    #[inline(never)]
    pub(super) fn open_events<'n>(
        &self,
        rows: &'n mut [Row],
        scratch: &'n mut LabelScratch,
    ) -> Option<OpenNode<'n>> {
        if is_reversed(rows) {
            rows.reverse();
        }
        let LabelScratch { channels, samples, .. } = scratch;
        let (labels, sets) = samples[..2 * rows.len()].split_at_mut(rows.len());
        let (labels, sets): (&mut [[f64; 2]], &mut [RiskSet]) =
            (bytemuck::cast_slice_mut(labels), bytemuck::cast_slice_mut(sets));
        let scale =
            self.real_weights.map(|_| normaliser(rows.iter().map(|r| self.weight(r)).sum()));

        let (mut at_risk, mut events) = (0.0, 0.0);
        for (position, row) in rows.iter().enumerate().rev() {
            let weight = self.weight(row);
            let weight = scale.map_or(weight, |scale| snap_weight(weight * scale) / scale);
            (at_risk, events) = (at_risk + weight, events + weight * row.mark().events());
            let earlier = rows.get(position.wrapping_sub(1)).map(|row| row.mark().time());
            // The events of a time are all counted at its first row. A branch could not predict that.
            let counted = events * f64::from(earlier != Some(row.mark().time()));
            events -= counted;
            labels[position] = [weight, counted];
            sets[position].at_risk = at_risk;
        }

        let mut varies = false;
        for ([_, events], RiskSet { at_risk, factor }) in labels.iter_mut().zip(&mut *sets) {
            let (hazard, spread) = (*events / *at_risk, *at_risk - *events);
            let divisor = *at_risk * (*at_risk - 1.0);
            *factor = if *at_risk >= LEAST_AT_RISK { hazard * spread / divisor } else { 0.0 };
            varies |= *factor > 0.0;
            *events = hazard;
        }
        if !varies {
            return None;
        }

        // The amounts are on a grid and add up to exactly 0, so both sides of a cut score the same.
        let (rounder, mut cumulative, mut total) = (ROUNDER / normaliser(at_risk), 0.0, 0.0);
        for ([weight, amount], row) in labels.iter_mut().zip(&*rows) {
            cumulative += *amount;
            *amount = (*weight * (row.mark().events() - cumulative) + rounder) - rounder;
            total += *amount;
        }
        labels[rows.len() - 1][1] -= total;
        channels.push(Channel::default());
        Some(OpenNode::of_own_rule(rows, samples, channels, at_risk))
    }

    /// Appends the hazards of `rows`, and their risk.
    #[inline(never)]
    pub(super) fn summarise_events(
        &self,
        timeline: &Timeline,
        rows: &[Row],
        out: &mut Summaries,
    ) -> Result<()> {
        let (jumps, reversed) = (&mut out.jumps, is_reversed(rows));
        jumps.reserve(1, rows.len(), true)?;
        let first = jumps.numbers.len();
        let latest_first = (0..rows.len()).map(|step| {
            let row = &rows[if reversed { step } else { rows.len() - 1 - step }];
            (row.mark(), self.weight(row))
        });
        for_each_hazard(latest_first, |time, hazard| {
            jumps.channels.push(time);
            jumps.numbers.push(hazard);
        });
        jumps.channels[first..].reverse();
        jumps.numbers[first..].reverse();
        jumps.ends.push(jumps.numbers.len() as u32);
        out.values.numbers.push(timeline.risk(jumps.shares(jumps.ends.len() - 1)));
        Ok(())
    }
}
