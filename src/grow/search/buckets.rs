//! Large nodes: bound the score inside buckets of keys, and sort only the buckets that could win.
//!
//! A bucket's edges are real cuts, so the best legal edge is a floor. Inside a bucket, a cut's
//! (left weight, left sum) lies in a polygon that the bucket's totals fix. Each channel's term
//! is convex, so it is largest at a corner; and the two edges need no check, since from either
//! of them the term rises towards a neighbouring corner. A bucket whose corners stay below the
//! floor cannot hold the best cut.

use fearless_simd::{f64x8, mask64x8, prelude::*, u32x8};
use fearless_simd_macros::simd;

use super::histogram::{Grid, Histogram};
use super::reader::{BLOCK_ROWS, Reader};
use super::score::{Best, Candidate, ILLEGAL, Kind, Left, Scorer};
use super::sweep::{Entry, Sweep};
use crate::Result;
use crate::grow::codes::{Group, LANES};

/// Covers the rounding of the bounds.
const SLACK: f64 = 1.0 - 1e-9;

pub(super) struct Scratch<S: Simd> {
    histogram: Histogram<S>,
    /// Per edge, from the one before the first bucket: rows, weight, then the scored sums.
    edges: Vec<f64x8<S>>,
    /// Per bucket, a score that no cut inside it exceeds.
    ceilings: Vec<f64x8<S>>,
    /// Per bucket, a bit for each lane in which it must be sorted.
    open: Vec<u8>,
    entries: [Vec<Entry>; LANES],
}

impl<S: Simd> Scratch<S> {
    pub fn new(simd: S) -> Self {
        Self {
            histogram: Histogram::new(simd),
            edges: Vec::new(),
            ceilings: Vec::new(),
            open: Vec::new(),
            entries: Default::default(),
        }
    }
}

#[doc(hidden)]
pub static TUNE: [std::sync::atomic::AtomicUsize; 8] =
    [const { std::sync::atomic::AtomicUsize::new(0) }; 8];
pub fn tune(i: usize, default: usize) -> usize {
    let v = TUNE[i].load(std::sync::atomic::Ordering::Relaxed);
    if v == 0 { default } else { v }
}

/// Bounding costs per bucket and channel, and sorting per row of a bucket, so the best number
/// grows with the root of the rows per channel.
fn wanted_buckets(rows: usize, channels: usize) -> usize {
    ((tune(0, 8) as f32 * rows as f32 / channels as f32).sqrt() as usize)
        .clamp(tune(1, 16), tune(2, 512))
}

/// Offers the group's best cut, numbering its lanes from `first`.
#[simd]
pub(super) fn search<S: Simd, K: Kind>(
    simd: S,
    scorer: &Scorer<S, K>,
    (group, first): (&Group<S>, u32),
    reader: &mut Reader<S>,
    (scratch, sweep): (&mut Scratch<S>, &mut Sweep<S>),
    best: &mut Best,
) -> Result<()> {
    let wanted = wanted_buckets(scorer.node.rows.len(), scorer.channels().len());
    let grid = Grid::new(simd, reader, wanted);
    scratch.histogram.fill(scorer, reader, &grid, group.views.len())?;
    let (scores, cuts) = scan(simd, scorer, scorer.directions(group), &grid, scratch);
    best.offer_lanes(scores, |lane| (first + lane as u32, cuts[lane]));
    if !collect(simd, reader, &grid, best.score.max(0.0) * SLACK, scratch)? {
        return Ok(());
    }
    sweep.restart(scorer);
    for (lane, view) in group.views.iter().enumerate() {
        if !scratch.entries[lane].is_empty() {
            let candidate = scorer.candidate(first + lane as u32, view.column);
            refine(simd, scorer, (candidate, lane), &grid, (scratch, sweep), best);
        }
    }
    sweep.flush(scorer, best);
    Ok(())
}

/// Fills in the edges and ceilings. Returns each lane's best edge: its score and its cut.
#[simd]
#[inline(never)]
fn scan<S: Simd, K: Kind>(
    simd: S,
    scorer: &Scorer<S, K>,
    directions: f64x8<S>,
    grid: &Grid<S>,
    scratch: &mut Scratch<S>,
) -> (f64x8<S>, u32x8<S>) {
    let Scratch { histogram, edges, ceilings, .. } = scratch;
    let (scorer, zero) = (*scorer, scorer.splat(0.0));
    let channels = scorer.channels();
    let stride = 2 + channels.len();
    super::reserve(edges, (grid.len + 1) * stride, zero);
    super::reserve(ceilings, grid.len, zero);
    let bounded = grid.shift.simd_gt(0).any_true();
    let first_output = scorer.node.channels.partition_point(|channel| channel.output == 0);

    let (start, edges) = edges.split_at_mut(stride);
    start.fill(zero);
    let mut before = &start[2..];
    let (mut rows, mut weight) = (zero, zero);
    let (mut top, mut top_bucket) = (scorer.splat(ILLEGAL), u32x8::splat(simd, 0));
    let steps = histogram.buckets().zip(edges.chunks_exact_mut(stride)).zip(ceilings);
    for (bucket, ((cells, edge), ceiling)) in steps.enumerate() {
        let low = weight;
        if K::CLASSES && K::SINGLE {
            weight += cells[0] + cells[1];
        } else if K::CLASSES {
            weight += cells[..first_output].iter().fold(
                zero,
                #[inline(always)]
                |sum, &cell| sum + cell,
            );
        } else {
            weight += (cells[0] + cells[2]).unzip_low(cells[1] + cells[3]);
        }
        let mut most = scorer.splat(-0.0);
        for (index, (channel, &sum)) in channels.iter().zip(before).enumerate() {
            if K::CLASSES {
                // The class's rows come first in the bucket, or last.
                let added = cells[index];
                edge[2 + index] = sum + added;
                if bounded {
                    most += scorer
                        .ceiling(channel, [(low + added, sum + added), (weight - added, sum)]);
                }
            } else {
                // The rows above the mean come first and those below last, or the reverse.
                let cells = &cells[4 * index..][..4];
                let (fall, rise) = (cells[0].unzip_high(cells[1]), cells[2].unzip_high(cells[3]));
                edge[2 + index] = sum + (rise + fall);
                if bounded {
                    let (rising, falling) =
                        (rise * channel.weight_per_rise, fall * -channel.weight_per_fall);
                    let (peak, trough) = (sum + rise, sum + fall);
                    let above =
                        scorer.ceiling(channel, [(low + rising, peak), (weight - falling, peak)]);
                    let below = scorer
                        .ceiling(channel, [(low + falling, trough), (weight - rising, trough)]);
                    most += above.max(below);
                }
            }
        }
        *ceiling = most;
        let mut possible = mask64x8::splat(simd, true);
        if let Some(&added) = histogram.rows.get(bucket) {
            let room = (rows + added).simd_ge(scorer.limits.min_rows as f64)
                & rows.simd_le((scorer.node.rows.len() - scorer.limits.min_rows) as f64);
            *ceiling = room.select(most, scorer.splat(ILLEGAL));
            rows += added;
            possible = scorer.has_rows(rows);
        }
        (edge[0], edge[1]) = (rows, weight);
        before = &edge[2..];
        let scores = scorer.score(Left { weight, sums: before }, possible, directions);
        let better = simd.cast_mask64x8_to_mask32x8(scores.simd_gt(top));
        top_bucket = better.select(u32x8::splat(simd, bucket as u32), top_bucket);
        top = top.max(scores);
    }
    (top, grid.ends(top_bucket))
}

/// Gathers, lane by lane, the rows of the buckets that reach `floor`. Returns whether any does.
#[simd]
#[inline(never)]
fn collect<S: Simd>(
    simd: S,
    reader: &mut Reader<S>,
    grid: &Grid<S>,
    floor: f64,
    scratch: &mut Scratch<S>,
) -> Result<bool> {
    let (Scratch { ceilings, open, entries, .. }, grid) = (scratch, *grid);
    let none = u32x8::splat(simd, 0);
    let last_wide = grid.shift.simd_gt(0).select(grid.last_present, none);
    // A first sieve, of 32 bits per lane, that a row passes in a few vector steps.
    let coarseness = (grid.len - 1).max(31).ilog2() - 4;
    let mut sieve = none;
    super::reserve(open, grid.len, 0);
    open[0] = 0;
    for (bucket, (open, ceiling)) in
        open[..grid.len].iter_mut().zip(ceilings.iter()).enumerate().skip(1)
    {
        let reaches = simd.cast_mask64x8_to_mask32x8(ceiling.simd_ge(floor));
        let lanes = reaches & last_wide.simd_ge(bucket as u32);
        *open = lanes.to_bitmask() as u8;
        sieve = lanes.select(sieve | 1 << (bucket >> coarseness), sieve);
    }
    if sieve.simd_eq(0).all_true() {
        return Ok(false);
    }

    entries.iter_mut().for_each(Vec::clear);
    let mut hits = [(0u8, 0u8); BLOCK_ROWS];
    for block in reader.blocks() {
        let keys = reader.keys(block.clone())?;
        let mut len = 0;
        for (offset, &keys) in keys.iter().enumerate() {
            let lanes = (sieve >> (grid.buckets(keys) >> coarseness) & 1).simd_ne(0).to_bitmask();
            hits[len % BLOCK_ROWS] = (offset as u8, lanes as u8);
            len += usize::from(lanes != 0);
        }
        for &(offset, mut lanes) in &hits[..len] {
            let keys = &keys[usize::from(offset)];
            let buckets = grid.buckets(*keys);
            while lanes != 0 {
                let lane = lanes.trailing_zeros() as usize % LANES;
                lanes &= lanes - 1;
                let entries = &mut entries[lane];
                entries.push(Entry::new(keys[lane], block.start + usize::from(offset)));
                entries.truncate(
                    entries.len() - usize::from(!open[buckets[lane] as usize] >> lane & 1),
                );
            }
        }
    }
    Ok(true)
}

/// Sweeps the open buckets of one lane.
#[simd]
#[inline(never)]
fn refine<S: Simd, K: Kind>(
    simd: S,
    scorer: &Scorer<S, K>,
    (candidate, lane): (Candidate, usize),
    grid: &Grid<S>,
    (scratch, sweep): (&mut Scratch<S>, &mut Sweep<S>),
    best: &mut Best,
) {
    let stride = 2 + scorer.channels().len();
    let entries = &mut scratch.entries[lane][..];
    entries.sort_unstable();
    let mut rest = &entries[..];
    while let Some(entry) = rest.first() {
        let bucket = grid.buckets(u32x8::splat(simd, entry.key()))[lane] as usize;
        let run = scratch.open[bucket..grid.len].iter().take_while(|&&open| open >> lane & 1 == 1);
        let end = grid.ends(u32x8::splat(simd, (bucket + run.count() - 1) as u32))[lane];
        let inside;
        (inside, rest) = rest.split_at(rest.partition_point(|entry| entry.key() <= end));
        let edge = &scratch.edges[bucket * stride..][..stride];
        // Rows are counted only if there is a limit on them, which 0 here would not break.
        (sweep.left.rows, sweep.left.weight) = (edge[0][lane] as usize, edge[1][lane]);
        for (sum, edge) in sweep.left.sums.iter_mut().zip(&edge[2..]) {
            *sum = edge[lane];
        }
        sweep.advance(scorer, candidate, inside, best);
    }
}
