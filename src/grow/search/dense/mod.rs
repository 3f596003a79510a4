//! Draws a node's features from a dense table and sends them to the kernel that suits the node.

mod extra;

use extra::{random_cut, random_cuts};
use fearless_simd::{f64x8, prelude::*, u32x8};
use fearless_simd_macros::simd;

use super::log_rank::LogRankQuery;
use super::own_sweep::OwnSweep;
use super::reader::KeyReader;
use super::refine::Sorters;
use super::score::{Best, Formula, Scorer};
use super::sweep::{Entry, sort_keys};
use super::{Context, Cut, across, buckets, lanes, sorted};
use crate::Result;
use crate::grow::Splitter;
use crate::grow::codes::{Codes, KeyLine, LANES, LaneViews, View, extents};
use crate::grow::draw::{Deck, NodeSeed};
use crate::grow::node::Row;
use crate::grow::partition::{Divider, Division, partition};
use crate::memory::reserve;

pub(super) struct DenseScratch<S: Simd> {
    /// The candidates, in the order of drawing.
    drawn: Vec<View>,
    /// Their thresholds, if cuts are random.
    thresholds: Vec<f32>,
    lines: Vec<KeyLine>,
    /// The first candidate whose keys are in `lines`, if the node's are there.
    surveyed: Option<usize>,
    sums: Vec<f64x8<S>>,
    lanes: lanes::LaneScratch<S>,
    buckets: buckets::BucketScratch<S>,
}

impl<S: Simd> DenseScratch<S> {
    pub fn new(simd: S) -> Self {
        Self {
            drawn: Vec::new(),
            thresholds: Vec::new(),
            lines: Vec::new(),
            surveyed: None,
            sums: Vec::new(),
            lanes: lanes::LaneScratch::new(simd),
            buckets: buckets::BucketScratch::new(),
        }
    }

    /// Makes the views of `features` the candidates. A random cut picks its own side for NaN.
    #[inline(always)]
    fn draw(&mut self, codes: &Codes, splitter: Splitter, features: &[u32]) {
        if let Some(views) = codes.single_views() {
            self.drawn.resize(features.len(), views[0]);
            for (view, &feature) in self.drawn.iter_mut().zip(features) {
                *view = views[feature as usize];
            }
            return;
        }
        let views = features.iter().flat_map(|&feature| codes.views(feature));
        self.drawn.clear();
        self.drawn.extend(views.filter(|view| splitter == Splitter::Best || !view.missing_left()));
    }
}

/// What stays the same while a node's candidates are searched.
struct Query<'a, S: Simd, F> {
    context: &'a Context<'a>,
    codes: &'a Codes,
    scorer: &'a Scorer<'a, S, F>,
    seed: NodeSeed,
}

impl<S: Simd, F: Formula> Query<'_, S, F> {
    #[inline(always)]
    fn is_across_outputs(&self) -> bool {
        across::suits(self.scorer, self.codes)
            && !self.context.plain
            && self.context.splitter == Splitter::Best
    }
}

/// The best legal cut of the features that `deck` deals, and its score.
#[simd]
#[inline(never)]
pub(super) fn search<S: Simd, F: Formula>(
    simd: S,
    context: &Context,
    codes: &Codes,
    scorer: &Scorer<S, F>,
    deck: &mut Deck,
    scratch: &mut DenseScratch<S>,
    sorted: &mut sorted::SortedScratch<S>,
) -> Result<Option<(Cut, f64)>> {
    let query = Query { context, codes, scorer, seed: deck.seed() };
    if query.is_across_outputs() {
        sorted.across.open(simd, scorer)?;
    }
    scratch.surveyed = None;
    scratch.draw(codes, context.splitter, deck.deal(context.max_features));
    let mut best = Best::NONE;
    loop {
        let mut varies = false;
        scratch.thresholds.clear();
        for first in (0..scratch.drawn.len()).step_by(LANES) {
            context.job.check()?;
            varies |= match context.splitter {
                Splitter::Best => best_cuts(&query, first, scratch, sorted, &mut best),
                Splitter::Random => random_cuts(simd, &query, first, scratch, sorted, &mut best),
            }?;
        }
        if varies {
            break;
        }
        // Constant features count towards the budget, but drawing goes on until one varies.
        let Some(feature) = next_varying(simd, context, codes, scorer.node.rows, deck, scratch)?
        else {
            break;
        };
        scratch.draw(codes, context.splitter, &[feature]);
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
    deck: &mut Deck,
) -> Option<Cut> {
    while let Some(feature) = deck.deal_one() {
        for &view in codes.views(feature) {
            let [a, b] = [codes.key(view, &rows[0]), codes.key(view, &rows[1])];
            let (least, most) = (a.min(b), a.max(b));
            if least == most {
                continue;
            } else if splitter == Splitter::Best {
                return Some(Cut { view, key: least, threshold: None });
            }
            let has_missing = view.missing_key() == Some(most);
            let most = if has_missing { least } else { most };
            return Some(random_cut(codes, view, [least, most], has_missing, deck.seed()));
        }
    }
    None
}

/// Offers the best cut of up to eight candidates, from number `first`. Returns whether any varies.
#[inline(always)]
fn best_cuts<S: Simd, F: Formula>(
    query: &Query<S, F>,
    first: usize,
    scratch: &mut DenseScratch<S>,
    sorted: &mut sorted::SortedScratch<S>,
    best: &mut Best,
) -> Result<bool> {
    let Query { context, codes, scorer, .. } = *query;
    let (simd, rows) = (scorer.simd, scorer.node.rows);
    let views = &scratch.drawn[first..scratch.drawn.len().min(first + LANES)];
    if context.plain || query.is_across_outputs() {
        return sort_each(query, views, first, None, sorted, best);
    } else if let (true, Some(OwnSweep::LogRank(log_rank))) =
        (F::HOSTS_OWN_SWEEP, &mut sorted.own_sweep)
    {
        scratch.surveyed = Some(first);
        let reader = &mut KeyReader::new(simd, context.job, codes, views, rows, &mut scratch.lines);
        let query = LogRankQuery::new(context.job, scorer, first as u32);
        return log_rank.search_views(simd, query, reader, best);
    } else if let (true, Some(OwnSweep::Balanced(balanced))) =
        (F::HOSTS_OWN_SWEEP, &mut sorted.own_sweep)
    {
        let query = (context.job, &scorer.node, scorer.limits.min_rows);
        let group = LaneViews::new(simd, codes, views);
        return balanced.search_views(simd, query, (&group, first as u32), best);
    } else if lanes::suits(scorer, codes) {
        let group = LaneViews::new(simd, codes, views);
        return Ok(lanes::search(simd, scorer, &group, first as u32, &mut scratch.lanes, best));
    }
    scratch.surveyed = Some(first);
    let reader = &mut KeyReader::new(simd, context.job, codes, views, rows, &mut scratch.lines);
    let sorters = Sorters { short: &mut scratch.lanes, long: sorted };
    buckets::search(simd, scorer, reader, first as u32, &mut scratch.buckets, sorters, best)
}

/// Sends each view that varies to the plain search; if `only` is given, with just that cut.
#[inline(always)]
fn sort_each<S: Simd, F: Formula>(
    query: &Query<S, F>,
    views: &[View],
    first: usize,
    only: Option<u32x8<S>>,
    sorted: &mut sorted::SortedScratch<S>,
    best: &mut Best,
) -> Result<bool> {
    let Query { context, codes, scorer, .. } = *query;
    let mut varies = false;
    for (lane, &view) in views.iter().enumerate() {
        context.job.check()?;
        let entry = |(position, row)| Entry::new(codes.key(view, row), position);
        sorted.entries.clear();
        reserve(&mut sorted.entries, scorer.node.rows.len())?;
        sorted.entries.extend(scorer.node.rows.iter().enumerate().map(entry));
        if sorted.entries.iter().any(|entry| entry.key() != sorted.entries[0].key()) {
            varies = true;
            if view.missing_left() {
                // NaN takes the least number's key, so that no cut sets it apart.
                let keys = sorted.entries.iter().map(|entry| entry.key());
                let least = keys.filter(|&key| key >= view.lowest_cut()).fold(u32::MAX, u32::min);
                for entry in &mut sorted.entries {
                    *entry = Entry::new(entry.key().max(least), entry.position());
                }
            }
            let candidate = scorer.candidate((first + lane) as u32, view.column);
            if query.is_across_outputs() {
                let sorted::SortedScratch { entries, sweep, across, .. } = sorted;
                sort_keys(context.job, entries)?;
                across.search(
                    scorer.simd,
                    context.job,
                    scorer,
                    (candidate, entries),
                    sweep,
                    best,
                )?;
                continue;
            }
            let unlisted_key = only.map_or(0, |cuts| sorted.keep_one_cut(cuts[lane], u32::MAX));
            sorted::search(
                scorer.simd,
                context.job,
                scorer,
                candidate,
                unlisted_key,
                sorted,
                best,
            )?;
        }
    }
    sorted.sweep.flush(scorer, best);
    Ok(varies)
}

/// Deals until a feature is not constant on `rows`.
#[simd]
#[inline(never)]
fn next_varying<S: Simd>(
    simd: S,
    context: &Context,
    codes: &Codes,
    rows: &[Row],
    deck: &mut Deck,
    scratch: &mut DenseScratch<S>,
) -> Result<Option<u32>> {
    loop {
        context.job.check()?;
        scratch.draw(codes, context.splitter, deck.deal(LANES));
        if scratch.drawn.is_empty() {
            return Ok(None);
        }
        for views in scratch.drawn.chunks(LANES) {
            let varying =
                extents(simd, &LaneViews::new(simd, codes, views), rows, &mut scratch.lanes.keys)
                    .all
                    .varying();
            if varying != 0 {
                return Ok(Some(codes.feature(views[varying.trailing_zeros() as usize])));
            }
        }
    }
}

/// Divides the node that was just searched, as [`partition`] does.
#[simd]
#[inline(never)]
pub(super) fn divide<S: Simd>(
    simd: S,
    context: &Context,
    codes: &Codes,
    cut: &Cut,
    rows: &[Row],
    out: &mut [Row],
    scratch: &mut DenseScratch<S>,
) -> Result<Division> {
    let view = cut.view;
    if context.plain || rows.len() < Divider::<S>::MIN_ROWS {
        return Ok(partition(
            rows,
            out,
            cut.key,
            view.missing_key(),
            #[inline(always)]
            |row| codes.key(view, row),
        ));
    }
    // The search may have left the cut's keys in `lines`, which spares reading the table again.
    let surveyed = scratch.surveyed.map_or(&[][..], |first| &scratch.drawn[first..]);
    let lane = surveyed.iter().position(|&other| other == view);
    let (job, alone) = (context.job, [view]);
    let mut reader = match lane {
        Some(_) => KeyReader::new(simd, job, codes, surveyed, rows, &mut scratch.lines).resume(),
        None => KeyReader::new(simd, job, codes, &alone, rows, &mut scratch.lines),
    };
    let lane = lane.unwrap_or(0);
    let mut divider = Divider::new(simd, rows, out, cut.key, view.missing_key());
    for block in reader.blocks() {
        divider.add(block.clone(), &reader.lines(block, lane..lane + 1)?[0]);
    }
    Ok(divider.finish())
}
