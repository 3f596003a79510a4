//! Nodes of classification trees. A node has a channel only for the classes that it holds,
//! so deep nodes cost little however many classes there are.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::{
    CHANNEL_SHIFT, Channel, GRID, LabelScratch, OpenNode, ROUNDER, Row, RowCoding, TreeLabeller,
    snap_weight,
};
use crate::grow::scale::{Rescale, exponent};
use crate::model::Values;
use crate::strategy::Rule;

impl TreeLabeller<'_> {
    #[inline(always)]
    pub(super) fn open_classes<'n, S: Simd>(
        &self,
        simd: S,
        codes: &[u32],
        rows: &'n mut [Row],
        coding: &mut RowCoding,
        scratch: &'n mut LabelScratch,
    ) -> Option<OpenNode<'n>> {
        let weight_exponent = match (self.real_weights, coding.weight_exponent) {
            (None, _) => 0,
            (_, Some(inherited)) => inherited,
            (Some(weights), None) => make_whole(simd, weights, rows, coding),
        };
        let old_channels = coding.channels as usize;
        let samples = if self.outputs == 1 {
            scratch.add_channels(simd, rows, old_channels, 0);
            if (2..old_channels).contains(&scratch.channels.len()) {
                scratch.renumber(rows);
            }
            bytemuck::cast_slice(rows)
        } else {
            let mut samples = std::mem::take(&mut scratch.samples);
            let runs = bytemuck::cast_slice_mut(&mut samples).chunks_exact_mut(rows.len());
            for (output, (run, range)) in runs.zip(self.class_starts.windows(2)).enumerate() {
                let classes = range[1] - range[0];
                for (sample, row) in run.iter_mut().zip(rows.iter()) {
                    let label = codes[row.id() as usize * self.outputs + output];
                    *sample = Row::of_class(0, label, classes, row.number);
                }
                scratch.add_channels(simd, run, classes as usize, output as u32);
                scratch.renumber(run);
            }
            scratch.samples = samples;
            &scratch.samples[..]
        };
        let channels = &mut scratch.channels[..];
        coding.channels = channels.len() as u32;
        if channels.len() == self.outputs {
            return None;
        }
        let first_output = channels.iter().take_while(|channel| channel.output == 0);
        let weight: f64 = first_output.map(|channel| channel.total).sum();
        match self.rule {
            Rule::Deviance => {
                channels.iter_mut().for_each(|class| class.mean = class.total / weight)
            }
            Rule::Squares | Rule::Median | Rule::LogRank | Rule::Balanced => {}
        }
        let outputs = self.outputs;
        let weight_bits = (outputs == 1 && self.has_counts()).then_some(self.count_bits);
        Some(OpenNode {
            rows,
            samples,
            channels,
            outputs,
            weight,
            weight_exponent,
            target_scale: 1.0,
            centre: 0.0,
            weight_bits,
        })
    }

    /// Appends the class shares and returns the impurity, summed over outputs.
    #[inline(always)]
    pub(super) fn summarise_classes(
        &self,
        codes: &[u32],
        rows: &[Row],
        weight: f64,
        pure: bool,
        scratch: &mut LabelScratch,
        out: &mut Values,
    ) -> f64 {
        let class = |row: &Row, output: usize| match output {
            0 => row.class(),
            _ => self.class_starts[output] + codes[row.id() as usize * self.outputs + output],
        };
        let mut impurity = 0.0;
        for output in 0..self.outputs {
            if pure {
                out.channels.push(class(&rows[0], output));
                out.numbers.push(1.0);
                continue;
            }
            let LabelScratch { totals, classes, .. } = scratch;
            totals.resize(totals.len().max(self.class_starts[self.outputs] as usize), 0.0);
            classes.clear();
            for row in rows {
                let class = class(row, output);
                if totals[class as usize] == 0.0 {
                    classes.push(class);
                }
                totals[class as usize] += self.weight(row);
            }
            classes.sort_unstable();
            for &class in classes.iter() {
                let share = (std::mem::take(&mut totals[class as usize]) / weight).min(1.0);
                out.channels.push(class);
                out.numbers.push(share);
                impurity += match self.rule {
                    Rule::Squares => share * (1.0 - share),
                    Rule::Deviance if share > 0.0 => -share * libm::log2(share),
                    Rule::Deviance => 0.0,
                    Rule::Median | Rule::LogRank | Rule::Balanced => {
                        unreachable!("no rule for classes")
                    }
                };
            }
        }
        out.ends.push(out.channels.len() as u32);
        impurity
    }
}

/// Gives `rows` whole weights in proportion to the real ones. The factor is a power of two, and
/// its exponent is returned.
#[simd]
#[inline(never)]
fn make_whole<S: Simd>(_simd: S, weights: &[f64], rows: &mut [Row], coding: &mut RowCoding) -> i32 {
    /// Whole weights will do for all the nodes below if each has this many bits.
    const ENOUGH: u64 = 1 << 34;
    let real = |row: &Row| weights[row.id() as usize];
    let (scale, mut least) = (Rescale::normalising(rows.iter().map(real).sum()), u64::MAX);
    for row in rows {
        // Next to `ROUNDER`, floats lie one step of the grid apart.
        row.number = (snap_weight(scale.apply(real(row))) + ROUNDER).to_bits() - ROUNDER.to_bits();
        least = least.min(row.number);
    }
    let weight_exponent = scale.exponent() - exponent(GRID);
    coding.weight_exponent = (least >= ENOUGH).then_some(weight_exponent);
    weight_exponent
}

impl LabelScratch {
    /// Adds a channel for each old one that occurs, in order.
    #[simd]
    #[inline(never)]
    fn add_channels<S: Simd>(&mut self, _simd: S, rows: &[Row], old_channels: usize, output: u32) {
        // A run of one class would be a chain of additions, each waiting for the last store.
        const BANKS: usize = 4;
        if self.slots.len() < BANKS * old_channels {
            self.slots.resize(BANKS * old_channels, 0);
        }
        if old_channels == 2 {
            let (mut all, mut second) = (0, 0);
            for row in rows {
                all += row.number;
                second += row.number & (row.channel() as u64).wrapping_neg();
            }
            self.slots[..2].copy_from_slice(&[all - second, second]);
        } else if rows.len() < 8 * BANKS {
            self.slots[..old_channels].fill(0);
            rows.iter().for_each(|row| self.slots[row.channel()] += row.number);
        } else {
            let banks = &mut self.slots.as_chunks_mut::<BANKS>().0[..old_channels];
            banks.fill([0; BANKS]);
            let (blocks, rest) = rows.as_chunks::<BANKS>();
            for block in blocks {
                for (bank, row) in block.iter().enumerate() {
                    banks[row.channel()][bank] += row.number;
                }
            }
            rest.iter().for_each(|row| banks[row.channel()][0] += row.number);
            for channel in 0..old_channels {
                self.slots[channel] = self.slots[BANKS * channel..][..BANKS].iter().sum();
            }
        }
        let first = self.channels.len();
        self.channels.resize(first + old_channels, Channel { output, ..Channel::default() });
        let mut end = first;
        for slot in &mut self.slots[..old_channels] {
            let total = std::mem::replace(slot, end as u64);
            self.channels[end].total = total as i64 as f64;
            end += usize::from(total > 0);
        }
        self.channels.truncate(end);
    }

    /// Replaces the rows' old channels by those that were just added for them.
    #[inline(never)]
    fn renumber(&self, rows: &mut [Row]) {
        for row in rows {
            row.link = row.link & !(u64::MAX << CHANNEL_SHIFT)
                | self.slots[row.channel()] << CHANNEL_SHIFT;
        }
    }
}
