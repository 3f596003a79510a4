//! Large nodes: bound the score inside buckets of keys, and sort only the buckets that could win.
//!
//! A bucket's edges are real cuts, so the best legal edge is a floor. Inside a bucket, a cut's
//! (left weight, left sum) lies in a polygon that the bucket's totals fix. Each channel's term
//! is convex, so it is largest at a corner; and the two edges need no check, since from either
//! of them the term rises towards a neighbouring corner. A bucket whose corners stay below the
//! floor cannot hold the best cut.

use fearless_simd::{f64x8, mask64x8, prelude::*, u8x64, u32x8};
use fearless_simd_macros::simd;

use super::grid::{self, Grid};
use super::histogram::Histogram;
use super::reader::KeyReader;
use super::refine::{self, BucketRun, BucketSurvey, Edges, Runs, Sorters};
use super::score::{Best, Formula, ILLEGAL, Left, Scorer};
use super::set_bits;
use crate::Result;
use crate::grow::codes::LaneViews;
use crate::memory::lengthen;

/// Covers the rounding of the bounds.
const SLACK: f64 = 1.0 - 1e-9;

pub(super) struct BucketScratch<S: Simd> {
    histogram: Histogram<S>,
    /// As [`Edges`].
    edges: Vec<f64x8<S>>,
    /// Per bucket, a score that no cut inside it exceeds.
    ceilings: Vec<f64x8<S>>,
    /// Per channel, the least weight that comes with a rise, and with a fall, of 1.
    slopes: Vec<[f64; 2]>,
    /// Per bucket, a bit for each lane in which it must be sorted.
    open: Vec<u8>,
    runs: Runs,
}

impl<S: Simd> BucketScratch<S> {
    pub fn new() -> Self {
        let (histogram, runs) = (Histogram::new(), Runs::default());
        Self {
            histogram,
            edges: Vec::new(),
            ceilings: Vec::new(),
            slopes: Vec::new(),
            open: Vec::new(),
            runs,
        }
    }
}

/// Bounding costs per bucket and channel, and sorting per row of a bucket, so the best number
/// grows with the root of the rows per channel.
fn wanted_buckets(rows: usize, channels: usize) -> usize {
    (16 * rows / channels).isqrt().clamp(24, 1024)
}

/// Offers the best cut of the reader's views, numbering them from `first`. Returns whether
/// any varies.
#[simd]
#[inline(never)]
pub(super) fn search<S: Simd, F: Formula>(
    simd: S,
    scorer: &Scorer<S, F>,
    reader: &mut KeyReader<S>,
    first: u32,
    scratch: &mut BucketScratch<S>,
    sorters: Sorters<S>,
    best: &mut Best,
) -> Result<bool> {
    let extents = reader.survey()?;
    let varying = extents.all.varying();
    if varying == 0 {
        return Ok(false);
    }
    let wanted = wanted_buckets(scorer.node.rows.len(), scorer.channels().len());
    let group = LaneViews::new(simd, reader.codes, reader.views);
    let common = grid::common_keys(simd, &group, scorer.node.rows, extents.present.least);
    let grid = Grid::new(simd, extents, common, wanted);
    scratch.histogram.fill(simd, scorer, reader, &grid, varying)?;
    let (stride, zero) = (2 + scorer.channels().len(), scorer.splat(0.0));
    lengthen(&mut scratch.edges, (grid.len + 1) * stride, zero)?;
    lengthen(&mut scratch.ceilings, grid.len, zero)?;
    let (scores, cuts) = scan(simd, scorer, scorer.directions(reader.views), &grid, scratch);
    best.offer_lanes(scores, |lane| (first + lane as u32, cuts[lane]));
    if grid.shift.simd_gt(0).any_true()
        && find_runs(simd, &grid, best.score.max(0.0) * SLACK, scratch)
    {
        refine::collect(simd, reader, &mut scratch.runs)?;
        let survey =
            BucketSurvey { reader, first, edges: Edges { numbers: &scratch.edges, stride } };
        refine::search(simd, scorer, &survey, &scratch.runs, sorters, best)?;
    }
    Ok(true)
}

/// Fills in the edges and ceilings. Returns each lane's best edge: its score and its cut.
#[simd]
#[inline(never)]
fn scan<S: Simd, F: Formula>(
    simd: S,
    scorer: &Scorer<S, F>,
    directions: f64x8<S>,
    grid: &Grid<S>,
    scratch: &mut BucketScratch<S>,
) -> (f64x8<S>, u32x8<S>) {
    let BucketScratch { histogram, edges, ceilings, slopes, .. } = scratch;
    let (scorer, zero) = (*scorer, scorer.splat(0.0));
    let channels = scorer.channels();
    let stride = 2 + channels.len();
    slopes.clear();
    if !F::CLASSES {
        let inverse = |slope: f64| 1.0 / slope.max(f64::MIN_POSITIVE.sqrt());
        slopes
            .extend(channels.iter().map(|channel| [inverse(channel.rise), -inverse(channel.fall)]));
    }
    let bounded = grid.shift.simd_gt(0).any_true();
    let classes = if F::SINGLE {
        2
    } else {
        scorer.node.channels.partition_point(|channel| channel.output == 0)
    };

    let (start, edges) = edges.split_at_mut(stride);
    start.fill(zero);
    let mut before = &start[2..];
    let (mut rows, mut weight) = (zero, zero);
    let (mut top, mut top_bucket) = (scorer.splat(ILLEGAL), u32x8::splat(simd, 0));
    for (bucket, (edge, ceiling)) in
        edges.chunks_exact_mut(stride).zip(&mut ceilings[..grid.len]).enumerate()
    {
        let (cells, low) = (histogram.bucket(bucket), weight);
        weight += if F::CLASSES { cells.class_weights(classes) } else { cells.weight() };
        let mut most = scorer.splat(-0.0);
        for (index, (channel, &sum)) in channels.iter().zip(before).enumerate() {
            if F::CLASSES {
                // The class's rows come first in the bucket, or last.
                let added = cells.class_weight(index);
                edge[2 + index] = sum + added;
                if bounded {
                    most += scorer
                        .ceiling(channel, [(low + added, sum + added), (weight - added, sum)]);
                }
            } else {
                // The rows above the mean come first and those below last, or the reverse.
                let (rise, fall) = cells.rise_and_fall(index);
                edge[2 + index] = sum + (rise + fall);
                if bounded {
                    let (rising, falling) = (rise * slopes[index][0], fall * slopes[index][1]);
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
        if let Some(added) = histogram.rows(bucket) {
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

/// Lists the runs of buckets that hold several keys and reach `floor`. Returns whether there are any.
#[simd]
#[inline(never)]
fn find_runs<S: Simd>(simd: S, grid: &Grid<S>, floor: f64, scratch: &mut BucketScratch<S>) -> bool {
    let BucketScratch { ceilings, open, runs: Runs { runs, .. }, .. } = scratch;
    let len = (grid.len + 1).next_multiple_of(64);
    open.clear();
    open.resize(len, 0);
    let mut any = 0;
    for (bucket, (open, ceiling)) in
        open[..grid.len].iter_mut().zip(ceilings.iter()).enumerate().skip(1)
    {
        let reaches = simd.cast_mask64x8_to_mask32x8(ceiling.simd_ge(floor));
        *open = (reaches & grid.is_wide(bucket as u32)).to_bitmask() as u8;
        any |= *open;
    }
    runs.clear();
    for lane in set_bits(u64::from(any)) {
        let (mut carry, mut start) = (0, 0);
        for (word, open) in open.as_chunks::<64>().0.iter().enumerate() {
            let inside = (u8x64::load_array_ref(simd, open) & 1 << lane).simd_ne(0).to_bitmask();
            let before = inside << 1 | std::mem::replace(&mut carry, inside >> 63);
            // A run may end in the word after the one where it starts.
            let mut starts = set_bits(inside & !before).map(|bit| 64 * word + bit);
            for end in set_bits(!inside & before).map(|bit| 64 * word + bit) {
                let edge = if start > 0 {
                    std::mem::take(&mut start)
                } else {
                    starts.next().unwrap_or(end)
                };
                let before = grid.ends(u32x8::splat(simd, edge as u32 - 1))[lane];
                let last = grid.ends(u32x8::splat(simd, end as u32 - 1))[lane];
                runs.push(BucketRun { lane, edge, first_key: before + 1, span: last - before });
            }
            start = starts.next().unwrap_or(start);
        }
    }
    any != 0
}
