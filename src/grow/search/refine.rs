//! Searches the runs of buckets that could hold a large node's best cut.

use fearless_simd::{f64x8, prelude::*, u32x8};
use fearless_simd_macros::simd;

use super::lanes;
use super::network;
use super::reader::KeyReader;
use super::score::{Best, Formula, Scorer};
use super::screen::Screen;
use super::sorted;
use super::sweep::{Entry, sort_keys};
use crate::Result;
use crate::grow::codes::{BLOCK_ROWS, LANES, LINE_STEP};
use crate::memory::{lengthen, reserve};

/// With more classes, screening the cuts of a short run beats scoring eight runs at once.
const SCREENED_CLASSES: usize = 32;

/// Neighbouring buckets of one view.
#[derive(Clone, Copy)]
pub(super) struct BucketRun {
    pub lane: usize,
    /// The edge on its left.
    pub edge: usize,
    pub first_key: u32,
    /// The number of keys that it covers.
    pub span: u32,
}

/// The positions of a run's rows, with room to write a block past them.
#[derive(Clone, Default)]
struct RunMembers {
    positions: Vec<u32>,
    len: usize,
}

#[derive(Default)]
pub(super) struct Runs {
    /// By lane, then by key.
    pub runs: Vec<BucketRun>,
    members: Vec<RunMembers>,
}

/// Per edge, from the one before the first bucket: rows, weight, then the scored sums.
/// Rows are counted only if there is a limit on them.
#[derive(Clone, Copy)]
pub(super) struct Edges<'a, S: Simd> {
    pub numbers: &'a [f64x8<S>],
    pub stride: usize,
}

impl<S: Simd> Edges<'_, S> {
    /// What lies left of a run.
    #[inline(always)]
    fn before(&self, run: &BucketRun) -> (f64, f64, impl Iterator<Item = f64>) {
        let (edge, lane) =
            (&self.numbers[run.edge * self.stride..][..self.stride], run.lane % LANES);
        (edge[0][lane], edge[1][lane], edge[2..].iter().map(move |sums| sums[lane]))
    }
}

/// What the search by buckets knows of its views.
pub(super) struct BucketSurvey<'a, S: Simd> {
    pub reader: &'a KeyReader<'a, S>,
    /// The candidate number of the reader's first view.
    pub first: u32,
    pub edges: Edges<'a, S>,
}

/// The buffers for sorting runs: short ones eight at a time, and long ones alone.
pub(super) struct Sorters<'a, S: Simd> {
    pub short: &'a mut lanes::LaneScratch<S>,
    pub long: &'a mut sorted::SortedScratch<S>,
}

/// A run, and the positions of its rows.
#[derive(Clone, Copy)]
struct Collected<'a> {
    run: &'a BucketRun,
    positions: &'a [u32],
}

/// Finds the rows of each run.
#[simd]
#[inline(never)]
pub(super) fn collect<S: Simd>(simd: S, reader: &mut KeyReader<S>, runs: &mut Runs) -> Result<()> {
    let Runs { runs, members } = runs;
    lengthen(members, runs.len(), RunMembers::default())?;
    members[..runs.len()].iter_mut().for_each(|members| members.len = 0);
    let lanes = runs[0].lane..runs[runs.len() - 1].lane + 1;
    for block in reader.blocks() {
        let lines = reader.lines(block.clone(), lanes.clone())?;
        let first = S::u32s::from_fn(simd, |lane| lane as u32) + block.start as u32;
        for (run, members) in runs.iter().zip(members.iter_mut()) {
            lengthen(&mut members.positions, members.len + BLOCK_ROWS + LINE_STEP, 0)?;
            let out = &mut members.positions[members.len..][..BLOCK_ROWS + LINE_STEP];
            let (mut positions, mut len, first_key, last) = (first, 0, run.first_key, run.span - 1);
            for keys in lines[run.lane - lanes.start].vectors(block.len()) {
                for keys in keys.chunks_exact(S::u32s::LEN) {
                    let inside = (S::u32s::from_slice(simd, keys) - first_key).simd_le(last);
                    positions
                        .compress(inside)
                        .store_slice(&mut out[len % BLOCK_ROWS..][..S::u32s::LEN]);
                    len += inside.to_bitmask().count_ones() as usize;
                    positions += S::u32s::LEN as u32;
                }
            }
            // The last key fills up its vector, so those repeats are found if and only if it is.
            let repeats = block.len().next_multiple_of(LINE_STEP) - block.len();
            let has_repeats = len > 0 && out[len - 1] as usize >= block.end;
            members.len += len - repeats * usize::from(has_repeats);
        }
    }
    Ok(())
}

/// Offers the best cut inside the runs.
#[simd]
#[inline(never)]
pub(super) fn search<S: Simd, F: Formula>(
    simd: S,
    scorer: &Scorer<S, F>,
    survey: &BucketSurvey<S>,
    runs: &Runs,
    Sorters { short, long }: Sorters<S>,
    best: &mut Best,
) -> Result<()> {
    let payload = scorer.payload();
    let screens = Screen::suits::<F>() && scorer.channels().len() > SCREENED_CLASSES;
    let mut batch = [Collected { run: &runs.runs[0], positions: &[] }; LANES];
    let mut len = 0;
    for (run, members) in runs.runs.iter().zip(&runs.members) {
        let positions = &members.positions[..members.len];
        if screens || positions.len() > lanes::MAX_ROWS || run.span >= u32::MAX >> payload.bits {
            sweep(simd, scorer, survey, Collected { run, positions }, long, best)?;
        } else if positions.len() > 1 {
            batch[len] = Collected { run, positions };
            len += 1;
        }
        if len == LANES {
            search_batch(simd, scorer, survey, &batch, short, best);
            len = 0;
        }
    }
    if len > 0 {
        search_batch(simd, scorer, survey, &batch[..len], short, best);
    }
    Ok(())
}

/// Gives each run a lane. Short ones are filled up with one high key, so the last cut that they
/// offer is their right edge.
#[simd]
#[inline(never)]
fn search_batch<S: Simd, F: Formula>(
    simd: S,
    scorer: &Scorer<S, F>,
    survey: &BucketSurvey<S>,
    batch: &[Collected],
    scratch: &mut lanes::LaneScratch<S>,
    best: &mut Best,
) {
    let BucketSurvey { reader, first, edges } = *survey;
    let (node, payload) = (scorer.node, scorer.payload());
    let len = batch.iter().map(|run| run.positions.len()).fold(0, usize::max);
    scratch.keys[..len].fill(u32x8::splat(simd, u32::MAX << payload.bits));
    scratch.restart(scorer);
    for (lane, &Collected { run, positions }) in batch[..batch.len().min(LANES)].iter().enumerate()
    {
        let view = reader.views[run.lane];
        for (keys, &position) in scratch.keys.iter_mut().zip(positions) {
            let position = position as usize;
            let key = reader.codes.key(view, &node.rows[position]) - run.first_key;
            keys[lane] = key << payload.bits | payload.of(position, &node.samples[position]);
        }
        let (rows, weight, sums) = edges.before(run);
        (scratch.rows[lane], scratch.weight[lane]) = (rows, weight);
        scratch.sums.iter_mut().zip(sums).for_each(|(sums, sum)| sums[lane] = sum);
        scratch.directions[lane] = scorer.limits.direction(view.column);
    }
    network::sort(simd, &mut scratch.keys, len);
    // SAFETY: the keys were made with this node's payload, and the filler's is 0.
    let (scores, cuts) = unsafe { lanes::scan(scorer, scratch, len) };
    best.offer_lanes(scores, |lane| {
        let run = batch[lane.min(batch.len() - 1)].run;
        (first + run.lane as u32, run.first_key.wrapping_add(cuts[lane]))
    });
}

/// Searches one run by the plain sweep.
#[simd]
#[inline(never)]
fn sweep<S: Simd, F: Formula>(
    _simd: S,
    scorer: &Scorer<S, F>,
    survey: &BucketSurvey<S>,
    Collected { run, positions }: Collected,
    sorted::SortedScratch { entries, sweep, .. }: &mut sorted::SortedScratch<S>,
    best: &mut Best,
) -> Result<()> {
    let BucketSurvey { reader, first, edges } = *survey;
    let view = reader.views[run.lane];
    let entry =
        |position: usize| Entry::new(reader.codes.key(view, &scorer.node.rows[position]), position);
    entries.clear();
    reserve(entries, positions.len())?;
    entries.extend(positions.iter().map(|&position| entry(position as usize)));
    sort_keys(reader.job, entries)?;
    sweep.restart(scorer);
    let (rows, weight, sums) = edges.before(run);
    (sweep.left.rows, sweep.left.weight) = (rows as usize, weight);
    sweep.left.sums.iter_mut().zip(sums).for_each(|(left, sum)| *left = sum);
    let candidate = scorer.candidate(first + run.lane as u32, view.column);
    let screen = Screen::new(scorer, &sweep.left, entries.len());
    sweep.advance(reader.job, scorer, candidate, entries, screen, best)?;
    sweep.flush(scorer, best);
    Ok(())
}
