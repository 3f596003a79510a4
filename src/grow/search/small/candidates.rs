//! Chooses the views that a small node searches, and reads their keys four at a time.
//!
//! Usually each node draws its own. But if every feature is drawn, all nodes of a subtree have the
//! same candidates, so their keys are read once, or *preloaded*. The features are then dealt only
//! when candidates tie.

use fearless_simd::{prelude::*, u32x4, u32x8};
use fearless_simd_macros::simd;

use super::rows::{EntrySpan, MAX_ROWS, RowList};
use super::scan::CutChoice;
use crate::Result;
use crate::grow::codes::{Codes, Differences, QUAD, Quad, View};
use crate::grow::draw::Deck;
use crate::grow::node::Row;
use crate::memory::{lengthen, reserve};

/// A column with more bits than this is seldom constant in a node.
const FEW_BITS: u32 = 8;

pub(super) struct Candidates<S: Simd> {
    /// In the order that breaks ties, unless they are preloaded.
    pub views: Vec<View>,
    pub are_preloaded: bool,
    /// For each group of four views, the rows' entries by position.
    preloaded: Vec<[u32x4<S>; MAX_ROWS + 1]>,
    /// With preloaded views: where each feature's start, then their number.
    feature_starts: Vec<u32>,
    /// Whether `in_subtree` has been found, so that views which are constant there can be dropped.
    knows_constants: bool,
    in_subtree: Differences,
    in_node: Differences,
}

impl<S: Simd> Candidates<S> {
    pub fn new() -> Self {
        Self {
            views: Vec::new(),
            are_preloaded: false,
            preloaded: Vec::new(),
            feature_starts: Vec::new(),
            knows_constants: false,
            in_subtree: Differences::default(),
            in_node: Differences::default(),
        }
    }

    /// Starts a subtree of `rows`, in which each node draws `max_features`.
    #[inline(always)]
    pub fn restart(
        &mut self,
        simd: S,
        codes: &Codes,
        rows: &[Row],
        max_features: usize,
        may_preload: bool,
    ) -> Result<()> {
        self.are_preloaded = may_preload && max_features >= codes.n_features();
        // Dropping views pays only if it can save a whole group, and if comparing whole rows costs
        // less than reading the drawn features on a few levels.
        let has_groups = max_features > QUAD || codes.single_views().is_none();
        let pays = has_groups
            && codes.narrowest() <= FEW_BITS
            && codes.reads_rows_within(64 * max_features);
        self.knows_constants = self.are_preloaded || pays;
        if self.knows_constants {
            self.in_subtree.find(simd, codes, rows.iter().map(Row::id))?;
        }
        if self.are_preloaded { self.preload(simd, codes, rows) } else { Ok(()) }
    }

    /// Makes every view that varies a candidate, and reads its keys.
    #[simd]
    #[inline(never)]
    fn preload(&mut self, simd: S, codes: &Codes, rows: &[Row]) -> Result<()> {
        self.views.clear();
        self.feature_starts.clear();
        reserve(&mut self.feature_starts, codes.n_features() + 1)?;
        for feature in 0..codes.n_features() as u32 {
            self.feature_starts.push(self.views.len() as u32);
            for &view in codes.views(feature) {
                // Without NaN, the view that puts it first repeats the one that puts it last.
                let is_new =
                    || !view.missing_left() || rows.iter().any(|row| codes.key(view, row) == 0);
                if self.in_subtree.in_view(codes, view) && is_new() {
                    reserve(&mut self.views, 1)?;
                    self.views.push(view);
                }
            }
        }
        self.feature_starts.push(self.views.len() as u32);
        let groups = self.views.chunks(QUAD);
        if self.preloaded.len() < groups.len() {
            lengthen(&mut self.preloaded, groups.len(), [u32x4::splat(simd, 0); _])?;
        }
        for (views, entries) in groups.zip(&mut self.preloaded) {
            let quad = Quad::new(simd, codes, views);
            for low in (1..=rows.len()).step_by(2) {
                let high = (low + 1).min(rows.len());
                let keys = quad.keys(&rows[low - 1], &rows[high - 1]).split();
                entries[usize::from(low as u8)] = keys.0 | low as u32;
                entries[usize::from(high as u8)] = keys.1 | high as u32;
            }
        }
        Ok(())
    }

    /// Makes the views of `features` the candidates, but for those that are known to be constant.
    #[inline(always)]
    pub fn draw(&mut self, codes: &Codes, features: &[u32]) {
        self.views.clear();
        match codes.single_views() {
            Some(views) => {
                self.views.extend(features.iter().map(|&feature| views[feature as usize]))
            }
            None => self.views.extend(features.iter().flat_map(|&feature| codes.views(feature))),
        }
        if self.knows_constants && self.views.len() > QUAD {
            // Unlike `retain`, this has no branch to mispredict.
            let mut len = 0;
            for place in 0..self.views.len() {
                let view = self.views[place];
                self.views[len] = view;
                len += usize::from(self.in_subtree.in_view(codes, view));
            }
            self.views.truncate(len);
        }
    }

    /// If every candidate is constant in the node, deals until a feature varies and makes that the
    /// candidate. Returns whether it found one.
    #[simd]
    #[inline(never)]
    pub fn draw_until_varying(
        &mut self,
        simd: S,
        codes: &Codes,
        rows: &RowList,
        span: EntrySpan,
        deck: &mut Deck,
    ) -> Result<bool> {
        let ids = rows.of(span).iter().map(|&entry| rows.row(entry).id());
        let any_varies = self.in_node.find(simd, codes, ids)?;
        let varies = |&view: &View| self.in_node.in_view(codes, view);
        if !any_varies || self.views.iter().any(varies) {
            return Ok(false);
        }
        while let Some(feature) = deck.deal_one() {
            if codes.views(feature).iter().any(varies) {
                self.draw(codes, &[feature]);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Puts a node's `entries`, with their keys in one `group` of views, into `out` as
    /// [`sort_folded`](super::super::network::sort_folded) takes them. The middle entry of an odd
    /// number goes into both halves of the last vector.
    #[inline(always)]
    pub fn read(
        &self,
        simd: S,
        codes: &Codes,
        group: usize,
        (rows, entries): (&RowList, &[u32]),
        out: &mut [u32x8<S>],
    ) {
        let steps = out.len();
        let (lows, highs) = (&entries[..steps], &entries[entries.len() - steps..][..steps]);
        if self.are_preloaded {
            let known = &self.preloaded[group];
            let complement = u32x4::splat(simd, u32::MAX).combine(u32x4::splat(simd, 0));
            for step in 0..steps {
                let [low, high] = [lows[step] as u8, highs[steps - 1 - step] as u8];
                out[step] = known[usize::from(low)].combine(known[usize::from(high)]) ^ complement;
            }
            return;
        }
        let views = &self.views[QUAD * group..];
        codes.prefetch_panels(
            views.get(QUAD..).unwrap_or_default(),
            entries.iter().map(|&entry| rows.row(entry)),
        );
        let quad = Quad::new(simd, codes, views);
        for step in 0..steps {
            let (low, high) = (lows[step], highs[steps - 1 - step]);
            let own = u32x4::splat(simd, !low).combine(u32x4::splat(simd, high));
            out[step] = quad.keys(rows.row(low), rows.row(high)) ^ own;
        }
    }

    /// Of the preloaded candidates in `ties`, which all part `n_rows` rows as `choice` does, the one
    /// that a freshly shuffled `deck` deals first.
    #[inline(always)]
    pub fn first_dealt(
        &self,
        choice: CutChoice,
        ties: &[u8],
        n_rows: usize,
        deck: &mut Deck,
    ) -> CutChoice {
        let near = choice.left().min(n_rows - choice.left());
        while let Some(feature) = deck.deal_one() {
            let feature = feature as usize;
            for candidate in
                self.feature_starts[feature] as usize..self.feature_starts[feature + 1] as usize
            {
                let lanes = ties[candidate / QUAD] >> (candidate % QUAD);
                let (from_below, from_above) = (lanes & 1 == 1, lanes >> QUAD & 1 == 1);
                if from_below | from_above {
                    return CutChoice::new(
                        candidate,
                        if from_below { near } else { n_rows - near },
                    );
                }
            }
        }
        choice
    }
}
