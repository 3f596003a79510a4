//! Searches one candidate from its sorted entries, under any rule.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::across::AcrossOutputs;
use super::own_sweep::OwnSweep;
use super::score::{Best, Candidate, Formula, Scorer};
use super::sweep::{End, Entry, Sweep, sorted_ends};
use crate::{Job, Result};

pub(super) struct SortedScratch<S: Simd> {
    pub entries: Vec<Entry>,
    pub sweep: Sweep<S>,
    /// Takes the place of `sweep`, if the rule has one.
    pub own_sweep: Option<OwnSweep<S>>,
    pub across: AcrossOutputs<S>,
}

impl<S: Simd> SortedScratch<S> {
    /// Leaves `cut` as the only cut, by merging the keys on each side of it. Returns the new
    /// key of the unlisted rows, whose side is no longer listed either.
    pub fn keep_one_cut(&mut self, cut: u32, unlisted_key: u32) -> u32 {
        let listed_right = unlisted_key <= cut;
        self.entries.retain(|entry| (entry.key() > cut) == listed_right);
        for entry in &mut self.entries {
            *entry = Entry::new(cut + u32::from(listed_right), entry.position());
        }
        cut + u32::from(!listed_right)
    }
}

/// Sorts the scratch's entries and considers all their cuts; flush the sweep afterwards.
///
/// Rows without an entry have `unlisted_key`, which no entry may then have.
#[simd]
#[inline(never)]
pub(super) fn search<S: Simd, F: Formula>(
    _simd: S,
    job: &Job,
    scorer: &Scorer<S, F>,
    candidate: Candidate,
    unlisted_key: u32,
    scratch: &mut SortedScratch<S>,
    best: &mut Best,
) -> Result<()> {
    let SortedScratch { entries, sweep, own_sweep, .. } = scratch;
    if let Some(own) = own_sweep.as_mut().filter(|_| F::HOSTS_OWN_SWEEP) {
        return own.search(job, scorer, candidate, (entries, unlisted_key), best);
    }
    for End { entries: part, from_right } in
        sorted_ends(job, entries, scorer.node.rows.len(), unlisted_key)?
    {
        sweep.restart(scorer);
        if from_right {
            for entry in part {
                sweep.add(scorer, entry.position());
            }
            sweep.swap_sides(scorer);
            sweep.consider(scorer, candidate, part[0].key() - 1, true, best);
        }
        sweep.advance(job, scorer, candidate, part, None, best)?;
    }
    Ok(())
}
