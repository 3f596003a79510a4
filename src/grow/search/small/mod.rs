//! Searches the nodes of a small subtree in 32-bit lanes, and still exactly.
//!
//! Most nodes are small, and for those, setting up the general search costs more than the search
//! itself. Here a subtree's `rows` are copied and labelled once. Each node then sorts them by its
//! `candidates`, four at a time, and has them `scan`ned.
//!
//! The scan works in `f32`, so it only finds the *contenders*: the cuts that rounding could make the
//! best. Usually there is one. Otherwise `counts` scores them exactly, and `values` shows that they
//! all part the rows in the same way, or else leaves the node to the general search.

mod candidates;
mod counts;
mod rows;
mod scan;
mod values;

use candidates::Candidates;
pub(in crate::grow) use counts::ClassCounts;
use fearless_simd::{f32x8, i32x8, prelude::*, u32x4, u32x8};
pub(in crate::grow) use rows::{EntrySpan, MAX_ROWS, RowList};
use scan::{Contenders, CutChoice, SortedGroup};
pub(in crate::grow) use values::RoughValues;

use super::network::{self, BLOCK};
use crate::Result;
use crate::grow::codes::{Codes, QUAD, View};
use crate::grow::draw::{Deck, NodeSeed};
use crate::grow::node::{Row, TreeLabeller};
use crate::grow::partition::Division;
use crate::memory::lengthen;

/// What the scan needs to know of each row: [`ClassCounts`] or [`RoughValues`].
pub(in crate::grow) trait SmallLabels<S: Simd> {
    /// Whether candidates may be preloaded. Then an entry must hold nothing but its position, and
    /// [`Self::decide`] must fill in [`Contenders::ties`].
    const ALLOWS_PRELOADING: bool;

    /// Labels the rows of a new subtree, whose classes are below `channels`. Returns the bits of an
    /// entry below the key, or None if these labels cannot serve.
    fn load(&mut self, labeller: &TreeLabeller, rows: &mut RowList, channels: u32) -> Option<u32>;

    /// Labels a node afresh, after the general search has had to divide its parent.
    fn refresh(&mut self, labeller: &TreeLabeller, rows: &RowList, span: EntrySpan);

    /// Adds up a node, and returns whether its targets differ.
    fn open(&mut self, rows: &mut RowList, span: &mut EntrySpan) -> bool;

    /// The weight of that node, if weights are counts.
    fn weight(&self) -> f32;

    /// Scores the cuts of one group, and returns what [`SortedGroup::scan`] does.
    fn scan(&mut self, simd: S, group: SortedGroup<S>, scores: &mut [i32x8<S>]) -> [i32x8<S>; 2];

    /// The score that a contender must reach, given the greatest lower bound of any cut. It allows
    /// for whatever errors the scan's bounds leave out.
    fn floor(&self, lower: i32) -> i32;

    /// The best of several contenders, of which `first` would win a tie. None if it is unclear.
    fn decide(
        &mut self,
        simd: S,
        contenders: &mut Contenders<S>,
        first: CutChoice,
    ) -> Option<CutChoice>;
}

/// What the search made of a node.
pub(in crate::grow) enum SmallVerdict {
    Pure,
    NoCut,
    /// The node's entries have been divided, left side first.
    Cut(View, Division),
    /// Only the general search can tell.
    TooClose,
}

/// What the nodes of a subtree share.
#[derive(Clone, Copy)]
pub(in crate::grow) struct SmallRules<'a> {
    pub codes: &'a Codes,
    pub max_features: usize,
    pub min_rows: usize,
    /// The least weight of a child. It must be 0 unless weights are counts.
    pub min_weight: f64,
}

/// One thread's buffers. They must serve only trees with the same limits on their leaves.
pub(in crate::grow) struct SmallSearch<S: Simd> {
    pub rows: RowList,
    /// The bits of an entry that hold its key.
    key_mask: u32,
    candidates: Candidates<S>,
    /// These three are as in [`Contenders`].
    sorted: Vec<u32x8<S>>,
    scores: Vec<i32x8<S>>,
    ties: Vec<u8>,
    /// As [`SortedGroup::min_balances`].
    min_balances: [f32x8<S>; MAX_ROWS / 2 + 1],
}

impl<S: Simd> SmallSearch<S> {
    pub fn new(simd: S) -> Self {
        let mut min_balances = [f32x8::splat(simd, 0.0); _];
        limit_balances(simd, &mut min_balances, f32::MIN_POSITIVE, 1, 0);
        Self {
            rows: RowList::new(),
            key_mask: 0,
            candidates: Candidates::new(),
            sorted: Vec::new(),
            scores: Vec::new(),
            ties: Vec::new(),
            min_balances,
        }
    }

    /// Starts a subtree of `rows`, whose classes are below `channels`, and returns its root. None if
    /// its entries do not fit 32 bits, or `labels` cannot serve.
    #[inline(always)]
    pub fn load<L: SmallLabels<S>>(
        &mut self,
        simd: S,
        SmallRules { codes, max_features, .. }: SmallRules,
        (labeller, labels): (&TreeLabeller, &mut L),
        rows: &[Row],
        channels: u32,
    ) -> Result<Option<EntrySpan>> {
        let root = self.rows.restart(rows, channels);
        let bits = labels.load(labeller, &mut self.rows, channels);
        let Some(bits) = bits.filter(|bits| bits + codes.widest() <= 32) else { return Ok(None) };
        self.key_mask = u32::MAX << bits;
        self.candidates.restart(simd, codes, rows, max_features, L::ALLOWS_PRELOADING)?;
        Ok(Some(root))
    }

    /// Finds the best cut of a node that has enough rows for two children, and divides it.
    #[inline(always)]
    pub fn search<L: SmallLabels<S>>(
        &mut self,
        simd: S,
        rules: SmallRules,
        labels: &mut L,
        span: &mut EntrySpan,
        (deck, seed): (&mut Deck, NodeSeed),
    ) -> Result<SmallVerdict> {
        if !labels.open(&mut self.rows, span) {
            return Ok(SmallVerdict::Pure);
        }
        let (codes, span) = (rules.codes, *span);
        let mut may_draw_on = !self.candidates.are_preloaded;
        if may_draw_on {
            deck.shuffle(seed);
            self.candidates.draw(codes, deck.deal(rules.max_features));
        }
        loop {
            // A constant number of steps lets the smallest nodes, which are most, run unrolled.
            let found = match span.len().div_ceil(2) {
                2 => self.search_groups(simd, rules, labels, span, 2, (deck, seed)),
                3 => self.search_groups(simd, rules, labels, span, 3, (deck, seed)),
                steps => self.search_groups(simd, rules, labels, span, steps, (deck, seed)),
            }?;
            if let Some(finding) = found {
                return Ok(finding);
            }
            if !may_draw_on
                || !self.candidates.draw_until_varying(simd, codes, &self.rows, span, deck)?
            {
                return Ok(SmallVerdict::NoCut);
            }
            may_draw_on = false;
        }
    }

    /// Sorts and scans the candidates, four at a time. None if none has a cut that is allowed.
    /// `steps` is half the node's rows, rounded up.
    #[inline(always)]
    fn search_groups<L: SmallLabels<S>>(
        &mut self,
        simd: S,
        rules: SmallRules,
        labels: &mut L,
        span: EntrySpan,
        steps: usize,
        (deck, seed): (&mut Deck, NodeSeed),
    ) -> Result<Option<SmallVerdict>> {
        let (n_rows, n_groups) = (span.len(), self.candidates.views.len().div_ceil(QUAD));
        let room = n_groups * (steps + 1) + 2 * BLOCK;
        if self.sorted.len() < room || self.ties.len() < n_groups {
            self.make_room(simd, room, n_groups)?;
        }
        if rules.min_rows > 1 || rules.min_weight > 0.0 {
            let least = least_balance(rules.min_weight, labels.weight());
            limit_balances(simd, &mut self.min_balances[..steps], least, rules.min_rows, n_rows);
        }
        // With an odd number of rows, the filler replaces the middle entry in the lower half. That
        // half is stored inverted, so there the filler is all ones.
        let filler =
            u32x4::splat(simd, (n_rows as u32 & 1).wrapping_neg()).combine(u32x4::splat(simd, 0));
        let entries = self.rows.of(span);
        let [mut top, mut lower] = [i32x8::splat(simd, -1); 2];
        for group in 0..n_groups {
            let block = &mut self.sorted[group * (steps + 1)..];
            self.candidates.read(
                simd,
                rules.codes,
                group,
                (&self.rows, entries),
                &mut block[1..][..steps],
            );
            block[steps] |= filler;
            network::sort_folded(simd, &mut block[1..], steps);
            let (low, high) = block[1].split();
            block[0] = high.combine(low);
            let sorted = SortedGroup {
                entries: &block[..=steps],
                min_balances: &self.min_balances,
                key_mask: self.key_mask,
            };
            let scores = &mut self.scores[group * (steps + 1)..][..=steps];
            let [own_top, own_lower] = labels.scan(simd, sorted, scores);
            (scores[steps], top, lower) = (own_top, top.max(own_top), lower.max(own_lower));
        }
        if top.simd_lt(0).all_true() {
            return Ok(None);
        }
        let mut contenders = Contenders {
            sorted: &self.sorted,
            scores: &self.scores,
            n_rows,
            steps,
            key_mask: self.key_mask,
            floor: labels.floor(lower.reduce_max()).max(0),
            count: 0,
            ties: &mut self.ties[..n_groups],
        };
        let mut choice = contenders.find(simd);
        if contenders.count > 1 {
            let Some(best) = labels.decide(simd, &mut contenders, choice) else {
                return Ok(Some(SmallVerdict::TooClose));
            };
            choice = best;
            if L::ALLOWS_PRELOADING && self.candidates.are_preloaded {
                deck.shuffle(seed);
                choice = self.candidates.first_dealt(choice, &self.ties, n_rows, deck);
            }
        }
        Ok(Some(self.divide(rules.codes, span, steps, choice)))
    }

    #[cold]
    fn make_room(&mut self, simd: S, vectors: usize, groups: usize) -> Result<()> {
        lengthen(&mut self.sorted, vectors, u32x8::splat(simd, 0))?;
        lengthen(&mut self.scores, vectors, i32x8::splat(simd, 0))?;
        lengthen(&mut self.ties, groups, 0)
    }

    /// Puts a node's entries in the order of the chosen candidate.
    #[inline(always)]
    fn divide(
        &mut self,
        codes: &Codes,
        span: EntrySpan,
        steps: usize,
        choice: CutChoice,
    ) -> SmallVerdict {
        let (candidate, left, n_rows) = (choice.candidate(), choice.left(), span.len());
        let (view, lane) = (self.candidates.views[candidate], candidate % QUAD);
        let sorted = &self.sorted[candidate / QUAD * (steps + 1) + 1..][..steps];
        // The filler overwrites the entry before this node. Left children go first, so that entry
        // belongs to a finished node.
        let middle = usize::from(span.start) + n_rows / 2;
        let (lows, highs) = self.rows.entries[middle - steps..][..2 * steps].split_at_mut(steps);
        for step in 0..steps {
            lows[steps - 1 - step] = sorted[step][lane] & !self.key_mask;
            highs[step] = sorted[step][lane + QUAD] & !self.key_mask;
        }
        let (rows, entries) = (&self.rows, self.rows.of(span));
        let neighbours = [rows.row(entries[left - 1]).id(), rows.row(entries[left]).id()];
        let has_missing = view.missing_key().is_some_and(|missing| {
            let end = entries[if view.missing_left() { 0 } else { n_rows - 1 }];
            codes.key(view, rows.row(end)) == missing
        });
        SmallVerdict::Cut(view, Division { left, neighbours, has_missing })
    }
}

/// The least product of two sides' weights, if each is a whole number of at least `min_weight` and
/// they add up to `weight`.
#[inline(always)]
fn least_balance(min_weight: f64, weight: f32) -> f32 {
    let side = min_weight.ceil() as f32;
    if 2.0 * side > weight {
        f32::INFINITY
    } else {
        (side * (weight - side)).max(f32::MIN_POSITIVE)
    }
}

/// Fills in [`SortedGroup::min_balances`] for a node of `n_rows`, whose sides need `min_rows` each.
#[inline(always)]
fn limit_balances<S: Simd>(
    simd: S,
    balances: &mut [f32x8<S>],
    least: f32,
    min_rows: usize,
    n_rows: usize,
) {
    let (allowed, never) = (f32x8::splat(simd, least), f32x8::splat(simd, f32::INFINITY));
    let outermost = balances.len() - min_rows;
    balances[..=outermost].fill(allowed);
    balances[outermost + 1..].fill(never);
    if n_rows % 2 == 1 {
        // The lower half starts with the filler, which is no row.
        balances[outermost] = never.split().0.combine(allowed.split().1);
    }
    // Both halves end at the cut in the middle, and only the lower one offers it.
    balances[0] = balances[0].split().0.combine(never.split().1);
}
