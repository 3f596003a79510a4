//! Made-up rows that resemble a forest's training rows, which the model does not keep.
//!
//! A row goes down a few trees. Where its values do not yet decide a split, it takes a side with
//! the odds that the training rows had, which narrows the range of one column. Each value is then
//! drawn from the thresholds in its range, since those lie where the training values did.

use super::{Draft, Forest};
use crate::hash::{mix, placed};
use crate::memory::{collect, reserve, zeroed};
use crate::{Job, Result};

/// The first trees of the forest, which guide all the rows.
const GUIDES: usize = 16;
/// How many of them each row goes down. Each further one ties more of its columns together.
const GUIDES_PER_ROW: usize = 4;

impl Forest {
    /// `n_rows` such rows, one after another, in the columns that the trees test.
    pub fn invent_rows(&self, job: &Job, n_rows: usize) -> Result<Vec<f32>> {
        let (width, guides) = (self.n_features(), self.trees().iter().take(GUIDES));
        let guides = job.map(
            guides,
            || (),
            |(), tree| {
                tree.check_draft_headroom()?;
                let mut draft = tree.to_draft();
                draft.derive_summaries(self.leaf_layout(), self.rule())?;
                Ok(draft)
            },
        )?;
        let choices = values_beside_thresholds(&guides, width)?;
        let mut rows: Vec<f32> = zeroed(n_rows.saturating_mul(width))?;
        let mut ranges: Vec<[f32; 2]> = zeroed(width)?;
        for (number, row) in rows.chunks_mut(width).enumerate() {
            job.check()?;
            let mut draws = 0;
            let mut uniform = || {
                draws += 1;
                (placed(draws, mix(number as u64)) >> 11) as f64 / (1u64 << 53) as f64
            };
            ranges.fill([f32::NEG_INFINITY, f32::INFINITY]);
            for turn in 0..GUIDES_PER_ROW {
                narrow(&guides[(number + turn) % guides.len()], &mut ranges, &mut uniform);
            }
            for ((value, &[above, up_to]), all) in row.iter_mut().zip(&ranges).zip(&choices) {
                let [start, end] = [above, up_to].map(|end| all.partition_point(|&v| v <= end));
                let chosen = (uniform() * (end - start) as f64) as usize;
                // Only NaN lies above infinity, and a column that no guide tests has no choices.
                let otherwise = if above == f32::INFINITY { f32::NAN } else { 0.0 };
                *value = all[start..end].get(chosen).copied().unwrap_or(otherwise);
            }
        }
        Ok(rows)
    }
}

/// For each column in rising order, the two values on either side of each of its thresholds.
fn values_beside_thresholds(guides: &[Draft], width: usize) -> Result<Vec<Vec<f32>>> {
    let mut choices = collect((0..width).map(|_| Vec::new()))?;
    for split in guides.iter().flat_map(|draft| &draft.nodes).filter(|node| !node.is_leaf()) {
        let own = &mut choices[split.column as usize];
        reserve(own, 2)?;
        own.extend([split.threshold, split.threshold.next_up()].iter().filter(|v| v.is_finite()));
    }
    choices.iter_mut().for_each(|own| own.sort_unstable_by(f32::total_cmp));
    Ok(choices)
}

/// Takes a row down one tree. Each of `ranges` excludes its lower end, and includes its upper one.
fn narrow(guide: &Draft, ranges: &mut [[f32; 2]], mut uniform: impl FnMut() -> f64) {
    let weight = |node: u32| guide.summaries.weights[guide.nodes[node as usize].summary as usize];
    let mut at = 0;
    while let split = guide.nodes[at as usize]
        && !split.is_leaf()
    {
        let [above, up_to] = &mut ranges[split.column as usize];
        let may_go_right = split.threshold < *up_to || *up_to == f32::INFINITY;
        let goes_left = *above < split.threshold
            && (!may_go_right || uniform() * weight(at) < weight(split.left));
        if goes_left {
            *up_to = up_to.min(split.threshold);
        } else {
            *above = above.max(split.threshold);
        }
        at = split.left + u32::from(!goes_left);
    }
}
