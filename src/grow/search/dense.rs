//! Draws a node's features from a dense table and sends them to the kernel that suits the node.

use fearless_simd::{f64x8, prelude::*, u32x8};
use fearless_simd_macros::simd;

use super::reader::Reader;
use super::score::{Best, Kind, Scorer};
use super::sweep::Entry;
use super::{Context, Cut, buckets, lanes, random, sorted};
use crate::Result;
use crate::grow::Splitter;
use crate::grow::codes::{Codes, Group, LANES, View};
use crate::grow::draw::{Deck, NodeSeed};
use crate::grow::node::Row;

pub(super) struct Scratch<S: Simd> {
    /// The candidates, in the order of drawing.
    drawn: Vec<View>,
    /// Their thresholds, if cuts are random.
    thresholds: Vec<f32>,
    keys: Vec<u32x8<S>>,
    sums: Vec<f64x8<S>>,
    lanes: lanes::Scratch<S>,
    buckets: buckets::Scratch<S>,
}

impl<S: Simd> Scratch<S> {
    pub fn new(simd: S) -> Self {
        Self {
            drawn: Vec::new(),
            thresholds: Vec::new(),
            keys: Vec::new(),
            sums: Vec::new(),
            lanes: lanes::Scratch::new(simd),
            buckets: buckets::Scratch::new(simd),
        }
    }

    /// Makes `feature` a candidate. A random cut picks its own side for NaN.
    #[inline(always)]
    fn draw(&mut self, codes: &Codes, splitter: Splitter, feature: u32) {
        for &view in codes.views(feature) {
            if splitter == Splitter::Best || !view.missing_left() {
                self.drawn.push(view);
            }
        }
    }
}

/// The best legal cut of the features that `deck` deals, and its score.
#[simd]
#[inline(never)]
pub(super) fn search<S: Simd, K: Kind>(
    simd: S,
    (context, codes): (&Context, &Codes),
    scorer: &Scorer<S, K>,
    (deck, seed): (&mut Deck, NodeSeed),
    (scratch, sorted): (&mut Scratch<S>, &mut sorted::Scratch<S>),
) -> Result<Option<(Cut, f64)>> {
    scratch.drawn.clear();
    for feature in deck.take(context.max_features) {
        scratch.draw(codes, context.splitter, feature);
    }
    let mut best = Best::NONE;
    loop {
        let mut varies = false;
        scratch.thresholds.clear();
        for first in (0..scratch.drawn.len()).step_by(LANES) {
            varies |= match context.splitter {
                Splitter::Best => {
                    best_cuts(context, codes, scorer, first, (scratch, sorted), &mut best)
                }
                Splitter::Random => random_cuts(
                    simd,
                    (context, codes),
                    scorer,
                    (first, seed),
                    (scratch, sorted),
                    &mut best,
                ),
            }?;
        }
        if varies {
            break;
        }
        // Constant features count towards the budget, but drawing goes on until one varies.
        let Some(feature) = next_varying(simd, (context, codes), scorer.node.rows, deck, scratch)?
        else {
            break;
        };
        scratch.drawn.clear();
        scratch.draw(codes, context.splitter, feature);
    }
    Ok((best.score >= 0.0).then(|| {
        let view = scratch.drawn[best.candidate as usize];
        let threshold = scratch.thresholds.get(best.candidate as usize).copied();
        (Cut { view, key: best.cut, threshold }, best.score)
    }))
}

/// The cut of a node of two rows without limits, where every feature that varies ties.
#[inline(always)]
pub(super) fn cut_pair(
    codes: &Codes,
    splitter: Splitter,
    rows: [Row; 2],
    (deck, seed): (&mut Deck, NodeSeed),
) -> Option<Cut> {
    for feature in deck {
        for &view in codes.views(feature) {
            let [a, b] = [codes.key(view, rows[0].id()), codes.key(view, rows[1].id())];
            let (least, most) = (a.min(b), a.max(b));
            if least == most {
                continue;
            } else if splitter == Splitter::Best {
                return Some(Cut { view, key: least, threshold: None });
            }
            let has_missing = view.missing_key() == Some(most);
            let most = if has_missing { least } else { most };
            return Some(random_cut(codes, view, [least, most], has_missing, seed));
        }
    }
    None
}

#[inline(always)]
fn best_cuts<S: Simd, K: Kind>(
    context: &Context,
    codes: &Codes,
    scorer: &Scorer<S, K>,
    first: usize,
    (scratch, sorted): (&mut Scratch<S>, &mut sorted::Scratch<S>),
    best: &mut Best,
) -> Result<bool> {
    let (simd, rows) = (scorer.simd, scorer.node.rows);
    let views = &scratch.drawn[first..scratch.drawn.len().min(first + LANES)];
    let group = Group::new(simd, codes, views);
    if !context.plain
        && rows.len() <= buckets::tune(3, lanes::MAX_ROWS)
        && codes.widest() <= lanes::MAX_KEY_BITS
    {
        return Ok(lanes::search(simd, scorer, &group, first as u32, &mut scratch.lanes, best));
    }
    let mut reader = Reader::new(context.job, group, rows, &mut scratch.keys)?;
    if reader.extent.varying() == 0 {
        return Ok(false);
    } else if context.plain {
        sort_each(context, scorer, (views, first), &mut reader, None, sorted, best)?;
    } else {
        let scratch = (&mut scratch.buckets, &mut sorted.sweep);
        buckets::search(simd, scorer, (&group, first as u32), &mut reader, scratch, best)?;
    }
    Ok(true)
}

#[simd]
#[inline(never)]
fn random_cuts<S: Simd, K: Kind>(
    simd: S,
    (context, codes): (&Context, &Codes),
    scorer: &Scorer<S, K>,
    (first, seed): (usize, NodeSeed),
    (scratch, sorted): (&mut Scratch<S>, &mut sorted::Scratch<S>),
    best: &mut Best,
) -> Result<bool> {
    let Scratch { drawn, thresholds, keys, sums, .. } = scratch;
    let end = drawn.len().min(first + LANES);
    let views = &mut drawn[first..end];
    let mut dealt = [View::default(); LANES];
    dealt[..views.len()].copy_from_slice(views);
    let group = Group::new(simd, codes, &dealt[..views.len()]);
    let mut reader = Reader::new(context.job, group, scorer.node.rows, keys)?;
    let (extent, present) = (reader.extent, reader.present);
    let mut cuts = u32x8::splat(simd, u32::MAX);
    let mut turned = false;
    thresholds.resize(end, 0.0);
    for (lane, view) in views.iter_mut().enumerate() {
        if extent.least[lane] < extent.most[lane] {
            let range = [present.least[lane], present.most[lane]];
            let cut = random_cut(codes, *view, range, range[1] < extent.most[lane], seed);
            turned |= cut.view.missing_left();
            (*view, cuts[lane]) = (cut.view, cut.key);
            thresholds[first + lane] = cut.threshold.unwrap_or_default();
        }
    }
    if extent.varying() == 0 {
        return Ok(false);
    } else if turned {
        reader = Reader::new(context.job, Group::new(simd, codes, views), scorer.node.rows, keys)?;
    }
    if context.plain {
        sort_each(context, scorer, (views, first), &mut reader, Some(cuts), sorted, best)?;
    } else {
        let scores =
            random::score_cuts(simd, scorer, &mut reader, (cuts, scorer.directions(&group)), sums)?;
        best.offer_lanes(scores, |lane| ((first + lane) as u32, cuts[lane]));
    }
    Ok(true)
}

/// The random cut of a view that varies and sorts NaN last, given the range of its other keys.
#[inline(always)]
fn random_cut(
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
    let threshold = random::threshold(scale.value(least), scale.value(most), fraction);
    let turn = has_missing & missing_left;
    let view = if turn { view.with_missing_left() } else { view };
    Cut { view, key: scale.code(threshold) + u32::from(turn), threshold: Some(threshold) }
}

/// Sends each lane that varies to the plain search; if `only` is given, with just that cut.
#[inline(always)]
fn sort_each<S: Simd, K: Kind>(
    context: &Context,
    scorer: &Scorer<S, K>,
    (views, first): (&[View], usize),
    reader: &mut Reader<S>,
    only: Option<u32x8<S>>,
    sorted: &mut sorted::Scratch<S>,
    best: &mut Best,
) -> Result<()> {
    let varying = reader.extent.varying();
    for (lane, view) in views.iter().enumerate().filter(|(lane, _)| varying >> lane & 1 == 1) {
        context.job.check()?;
        sorted.entries.clear();
        for block in reader.blocks() {
            let keys = reader.keys(block.clone())?.iter().map(|keys| keys[lane]);
            sorted.entries.extend(keys.zip(block).map(|(key, position)| Entry::new(key, position)));
        }
        let candidate = scorer.candidate((first + lane) as u32, view.column);
        let unlisted_key = only.map_or(0, |cuts| sorted.keep_one_cut(cuts[lane], u32::MAX));
        sorted::search(scorer.simd, scorer, candidate, unlisted_key, sorted, best);
    }
    sorted.sweep.flush(scorer, best);
    Ok(())
}

/// Deals until a feature is not constant on `rows`.
#[simd]
#[inline(never)]
fn next_varying<S: Simd>(
    simd: S,
    (context, codes): (&Context, &Codes),
    rows: &[Row],
    deck: &mut Deck,
    scratch: &mut Scratch<S>,
) -> Result<Option<u32>> {
    loop {
        scratch.drawn.clear();
        scratch.drawn.extend(deck.take(LANES).flat_map(|feature| codes.views(feature)));
        if scratch.drawn.is_empty() {
            return Ok(None);
        }
        for views in scratch.drawn.chunks(LANES) {
            let group = Group::new(simd, codes, views);
            let varying =
                Reader::new(context.job, group, rows, &mut scratch.keys)?.extent.varying();
            if varying != 0 {
                return Ok(Some(views[varying.trailing_zeros() as usize].column));
            }
        }
    }
}
