//! Places the random cuts of extra trees on a dense table.

use fearless_simd::{mask32x8, prelude::*, u32x8};
use fearless_simd_macros::simd;

use super::{DenseScratch, Query, sort_each};
use crate::Result;
use crate::grow::codes::{Codes, Extent, Extents, KeyLine, LANES, LaneViews, Scale, View, extents};
use crate::grow::draw::NodeSeed;
use crate::grow::search::reader::KeyReader;
use crate::grow::search::score::{Best, Formula};
use crate::grow::search::{Cut, lanes, random, set_bits, sorted};

/// Larger nodes are read view by view, which overlaps more cache misses.
const MAX_SMALL_ROWS: usize = lanes::MAX_ROWS;

/// As [`super::best_cuts`], with one random cut per candidate.
#[simd]
#[inline(never)]
pub(super) fn random_cuts<S: Simd, F: Formula>(
    simd: S,
    query: &Query<S, F>,
    first: usize,
    scratch: &mut DenseScratch<S>,
    sorted: &mut sorted::SortedScratch<S>,
    best: &mut Best,
) -> Result<bool> {
    let Query { context, codes, scorer, seed } = *query;
    let DenseScratch { drawn, thresholds, lines, surveyed, sums, lanes, .. } = scratch;
    let (job, rows, end) = (context.job, scorer.node.rows, drawn.len().min(first + LANES));
    let (views, small) = (&mut drawn[first..end], rows.len() <= MAX_SMALL_ROWS);
    let Extents { all, present } = survey(simd, query, views, &mut lanes.keys, lines)?;
    let (cuts, values) = cuts_without_nan(codes, views, present, seed);
    let varies = all.least.simd_lt(all.most) & mask32x8::from_bitmask(simd, (1 << views.len()) - 1);
    let mut cuts = varies.select(u32x8::load_array(simd, cuts), u32x8::splat(simd, u32::MAX));
    thresholds.extend_from_slice(&values);
    let mut turned = false;
    for lane in set_bits((varies & present.most.simd_lt(all.most)).to_bitmask()) {
        let cut =
            random_cut(codes, views[lane], [present.least[lane], present.most[lane]], true, seed);
        turned |= cut.view.missing_left();
        (views[lane], cuts[lane]) = (cut.view, cut.key);
        thresholds[first + lane] = cut.threshold.unwrap_or_default();
    }
    if turned {
        survey(simd, query, views, &mut lanes.keys, lines)?;
    }
    *surveyed = (!small).then_some(first);
    if all.varying() == 0 {
        return Ok(false);
    } else if context.plain || !context.rule.is_additive() {
        return sort_each(query, views, first, Some(cuts), sorted, best);
    }
    let scores = if small {
        random::score_small(simd, scorer, views, &lanes.keys, cuts, sums)
    } else {
        let reader = &mut KeyReader::new(simd, job, codes, views, rows, lines).resume();
        random::score_large(simd, scorer, reader, cuts, sums)?
    };
    best.offer_lanes(scores, |lane| ((first + lane) as u32, cuts[lane]));
    Ok(true)
}

/// Each lane's cut and threshold, worked out in all lanes alike so that vectors can do it.
#[inline(always)]
fn cuts_without_nan<S: Simd>(
    codes: &Codes,
    views: &[View],
    present: Extent<u32x8<S>>,
    seed: NodeSeed,
) -> ([u32; LANES], [f32; LANES]) {
    let (mut scales, mut fractions) = ([Scale::default(); LANES], [0.0; LANES]);
    for (lane, view) in views.iter().enumerate().take(LANES) {
        (scales[lane], fractions[lane]) =
            (codes.scale(view.column), seed.random_cut(view.column).0);
    }
    let (least, most) = (present.least.to_array(), present.most.to_array());
    let (mut cuts, mut values) = ([0; LANES], [0.0; LANES]);
    for lane in 0..LANES {
        (cuts[lane], values[lane]) =
            random::cut(scales[lane], least[lane], most[lane], fractions[lane]);
    }
    (cuts, values)
}

/// Reads a node's keys: a small node's into `keys`, and a large one's into `lines`.
#[inline(always)]
fn survey<S: Simd, F: Formula>(
    simd: S,
    &Query { context, codes, scorer, .. }: &Query<S, F>,
    views: &[View],
    keys: &mut [u32x8<S>],
    lines: &mut Vec<KeyLine>,
) -> Result<Extents<S>> {
    match scorer.node.rows {
        rows if rows.len() <= MAX_SMALL_ROWS => {
            Ok(extents(simd, &LaneViews::new(simd, codes, views), rows, keys))
        }
        rows => KeyReader::new(simd, context.job, codes, views, rows, lines).survey(),
    }
}

/// The random cut of a view that varies and sorts NaN last, given the range of its other keys.
#[inline(always)]
pub(super) fn random_cut(
    codes: &Codes,
    view: View,
    [least, most]: [u32; 2],
    has_missing: bool,
    seed: NodeSeed,
) -> Cut {
    if least == most {
        return Cut { view, key: most, threshold: Some(f32::INFINITY) };
    }
    let (scale, (fraction, missing_left)) =
        (codes.scale(view.column), seed.random_cut(view.column));
    let (key, threshold) = random::cut(scale, least, most, fraction);
    // With NaN first, every number's key is one higher.
    let turn = has_missing & missing_left;
    let view = if turn { view.with_missing_left() } else { view };
    Cut { view, key: key + u32::from(turn), threshold: Some(threshold) }
}
