//! Finishes a small subtree, on the entries of [`SmallSearch`] in place of whole rows.
//!
//! It grows the very subtree that the general search would, with its nodes in the same order.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::pool::GrowScratch;
use super::{Grower, Pending, Verdict};
use crate::Result;
use crate::grow::Splitter;
use crate::grow::builder::TreeBuilder;
use crate::grow::draw::NodeSeed;
use crate::grow::node::Row;
use crate::grow::partition::partition;
use crate::grow::search::small::{
    ClassCounts, EntrySpan, MAX_ROWS, RoughValues, RowList, SmallLabels, SmallRules, SmallSearch,
    SmallVerdict,
};
use crate::grow::search::{Storage, set_bits};
use crate::model::DraftNode;
use crate::strategy::{Labeller, Rule};

/// With more candidates than this, a small node's sorted entries would take much memory.
const MAX_FEATURES: usize = 1 << 14;

/// One thread's buffers.
pub(super) struct SmallScratch<S: Simd> {
    search: SmallSearch<S>,
    counts: ClassCounts,
    values: RoughValues,
    waiting: Vec<SmallNode>,
}

impl<S: Simd> SmallScratch<S> {
    pub fn new(simd: S) -> Self {
        let (counts, values, waiting) =
            (ClassCounts::new(), RoughValues::new(), Vec::with_capacity(MAX_ROWS));
        Self { search: SmallSearch::new(simd), counts, values, waiting }
    }
}

#[derive(Clone, Copy)]
struct SmallNode {
    seed: NodeSeed,
    index: u32,
    depth: u32,
    span: EntrySpan,
    /// Whether the general search would have the rows by falling position. Sums that are rounded
    /// depend on that.
    is_reversed: bool,
}

impl<S: Simd> Grower<'_, S> {
    /// What the search of small subtrees must keep to, if it can serve this tree.
    pub(super) fn small_rules(&self) -> Option<SmallRules<'_>> {
        let (context, params) = (self.context, self.params);
        let Storage::Dense(codes) = context.table else { return None };
        let min_weight = params.min_weight_fraction_leaf * self.root_weight;
        let suits = match context.rule {
            Rule::Squares => !context.plain && context.labeller.outputs() == 1,
            Rule::Deviance | Rule::Median | Rule::LogRank | Rule::Balanced => false,
        } && params.splitter == Splitter::Best
            && params.max_features.min(context.n_features) <= MAX_FEATURES
            && params.min_impurity_decrease == 0.0
            && (min_weight == 0.0 || self.labeller.has_counts())
            && self.directions.is_empty()
            && context.order.is_none();
        let (max_features, min_rows) =
            (params.max_features.min(context.n_features), params.min_samples_leaf);
        suits.then_some(SmallRules { codes, max_features, min_rows, min_weight })
    }

    /// Grows all of the subtree of `root`, if it is small and suits. Returns whether it did.
    #[inline(always)]
    pub(super) fn finish_small(
        &self,
        rules: SmallRules,
        root: &mut Pending,
        (small, scratch): (&mut SmallScratch<S>, &mut GrowScratch<S>),
        builder: &mut TreeBuilder,
    ) -> Result<bool> {
        if root.rows.len() <= 2
            || root.rows.len() > MAX_ROWS
            || self.stops(root.depth, root.rows.len())
        {
            return Ok(false);
        }
        // The parent may have had more classes than an entry can hold. Opening the node drops those
        // that it lacks.
        if root.coding.channels as usize > MAX_ROWS {
            let mut coding = root.coding;
            if self
                .labeller
                .open(self.pool.simd, root.rows, &mut coding, &mut scratch.labeller)?
                .is_none()
            {
                return Ok(false);
            }
            root.coding = coding;
        }
        let SmallScratch { search, counts, values, waiting } = small;
        let subtree = SmallSubtree { grower: self, rules, search, waiting, scratch, builder };
        match self.context.labeller {
            Labeller::Classes { .. } if self.labeller.has_counts() => {
                subtree.finish(self.pool.simd, counts, root)
            }
            // Until the rows' whole weights are final, each node must make them afresh.
            Labeller::Classes { .. }
                if root.coding.channels > 2 || root.coding.weight_exponent.is_none() =>
            {
                Ok(false)
            }
            Labeller::Events(_) | Labeller::Effects(_) => Ok(false),
            Labeller::Classes { .. } | Labeller::Values { .. } => {
                subtree.finish(self.pool.simd, values, root)
            }
        }
    }
}

struct SmallSubtree<'a, 'g, S: Simd> {
    grower: &'a Grower<'g, S>,
    rules: SmallRules<'a>,
    search: &'a mut SmallSearch<S>,
    waiting: &'a mut Vec<SmallNode>,
    scratch: &'a mut GrowScratch<S>,
    builder: &'a mut TreeBuilder,
}

impl<S: Simd> SmallSubtree<'_, '_, S> {
    /// The rows of `root` are overwritten: they serve as room for those of one node at a time.
    #[simd]
    #[inline(never)]
    fn finish<L: SmallLabels<S>>(
        mut self,
        simd: S,
        labels: &mut L,
        root: &mut Pending,
    ) -> Result<bool> {
        let (grower, rules) = (self.grower, self.rules);
        grower.context.job.check()?;
        let loaded = self.search.load(
            simd,
            rules,
            (&grower.labeller, labels),
            root.rows,
            root.coding.channels,
        )?;
        let Some(span) = loaded else { return Ok(false) };
        let (any_pair_may_split, summarises) =
            (grower.any_pair_may_split(), grower.summarises_splits());
        let mut node = SmallNode {
            seed: root.seed,
            index: root.index,
            depth: root.depth,
            span,
            is_reversed: false,
        };
        self.waiting.clear();
        loop {
            let n_rows = node.span.len();
            if n_rows == 1 {
                let list = &self.search.rows;
                self.close_single(node.index, *list.row(list.of(node.span)[0]))?;
            } else if grower.stops(node.depth, n_rows) {
                self.close(node, false, root)?;
            } else if n_rows == 2 && any_pair_may_split && !summarises {
                self.finish_pair(node, root)?;
            } else {
                let deck = self.scratch.searcher.deck();
                let mut finding =
                    self.search.search(simd, rules, labels, &mut node.span, (deck, node.seed))?;
                if let SmallVerdict::TooClose = finding {
                    finding = self.search_in_general(simd, node, root)?;
                    if let SmallVerdict::Cut(_, division) = finding {
                        for side in node.span.split(division.left) {
                            labels.refresh(&grower.labeller, &self.search.rows, side);
                        }
                    }
                }
                match finding {
                    SmallVerdict::Cut(view, division) => {
                        let summary = if summarises {
                            self.summarise(node, false, root)?
                        } else {
                            DraftNode::DERIVED
                        };
                        let first = self.builder.split(
                            node.index,
                            (view, None),
                            division,
                            n_rows,
                            summary,
                        )?;
                        let [left, right] = node.span.split(division.left);
                        let depth = node.depth + 1;
                        let (seed, is_reversed) = (node.seed.child(true), !node.is_reversed);
                        self.waiting.push(SmallNode {
                            seed,
                            index: first + 1,
                            depth,
                            span: right,
                            is_reversed,
                        });
                        node = SmallNode {
                            seed: node.seed.child(false),
                            index: first,
                            depth,
                            span: left,
                            ..node
                        };
                        continue;
                    }
                    SmallVerdict::Pure if grower.labeller.has_counts() => {
                        let row = self.search.rows.row(self.search.rows.of(node.span)[0]);
                        self.builder.close_pure(
                            node.index,
                            &grower.labeller,
                            row,
                            n_rows,
                            labels.weight().into(),
                        )?;
                    }
                    SmallVerdict::Pure => self.close(node, true, root)?,
                    SmallVerdict::NoCut | SmallVerdict::TooClose => {
                        self.close(node, false, root)?
                    }
                }
            }
            let Some(next) = self.waiting.pop() else { return Ok(true) };
            node = next;
        }
    }

    #[inline(always)]
    fn close_single(&mut self, index: u32, row: Row) -> Result<()> {
        let labeller = &self.grower.labeller;
        self.builder.close_pure(index, labeller, &row, 1, labeller.weight(&row))
    }

    #[inline(always)]
    fn finish_pair(&mut self, node: SmallNode, root: &mut Pending) -> Result<()> {
        let (labeller, list) = (&self.grower.labeller, &self.search.rows);
        let entries = [list.of(node.span)[0], list.of(node.span)[1]];
        let rows = [*list.row(entries[0]), *list.row(entries[1])];
        if labeller.agree(&rows[0], &rows[1]) {
            let weight = labeller.weight(&rows[0]) + labeller.weight(&rows[1]);
            return self.builder.close_pure(node.index, labeller, &rows[0], 2, weight);
        }
        let Some(cut) = self.scratch.searcher.cut_pair(self.grower.context, rows, node.seed) else {
            return self.close(node, false, root);
        };
        let (codes, view, mut sides) = (self.rules.codes, cut.view, rows);
        let division = partition(
            &rows,
            &mut sides,
            cut.key,
            view.missing_key(),
            #[inline(always)]
            |row| codes.key(view, row),
        );
        let first =
            self.builder.split(node.index, (view, None), division, 2, DraftNode::DERIVED)?;
        self.close_single(first, sides[0])?;
        self.close_single(first + 1, sides[1])
    }

    #[inline(always)]
    fn close(&mut self, node: SmallNode, pure: bool, root: &mut Pending) -> Result<()> {
        let summary = self.summarise(node, pure, root)?;
        self.builder.draft.nodes[node.index as usize] = DraftNode::leaf(summary);
        Ok(())
    }

    #[inline(never)]
    fn summarise(&mut self, node: SmallNode, pure: bool, root: &mut Pending) -> Result<u32> {
        let (labeller, list) = (&self.grower.labeller, &self.search.rows);
        let rows = &mut root.rows[..node.span.len()];
        if labeller.adds_exactly() {
            rows.iter_mut()
                .zip(list.of(node.span))
                .for_each(|(row, &entry)| *row = *list.row(entry));
        } else {
            copy_in_order(list, node, rows, |_| {});
        }
        labeller.summarise(
            rows,
            pure,
            &mut self.scratch.labeller,
            &mut self.builder.draft.summaries,
        )
    }

    /// Has the general search divide a node whose entries are bare positions, and divides them alike.
    #[inline(never)]
    fn search_in_general(
        &mut self,
        simd: S,
        node: SmallNode,
        root: &mut Pending,
    ) -> Result<SmallVerdict> {
        let (n_rows, mut positions) = (node.span.len(), [0; MAX_ROWS]);
        let (rows, spare) = (&mut root.rows[..n_rows], &mut root.spare[..n_rows]);
        copy_in_order(&self.search.rows, node, rows, |(place, position)| {
            positions[place] = position as u8
        });
        let SmallNode { seed, index, depth, .. } = node;
        let mut pending =
            Pending { rows, spare, seed, index, depth, bounds: root.bounds, coding: root.coding };
        let chosen = match self.grower.search_by_call(simd, &mut pending, self.scratch)? {
            Verdict::Pure => return Ok(SmallVerdict::Pure),
            Verdict::Leaf => return Ok(SmallVerdict::NoCut),
            Verdict::Split(chosen) => chosen,
        };
        // The rows on the left have kept their order.
        let mut lefts = pending.spare[..chosen.division.left].iter().map(Row::id).peekable();
        let (entries, mut next) = (self.search.rows.of_mut(node.span), [0, chosen.division.left]);
        for (row, &position) in pending.rows.iter().zip(&positions) {
            let side = usize::from(lefts.next_if_eq(&row.id()).is_none());
            entries[next[side]] = position.into();
            next[side] += 1;
        }
        Ok(SmallVerdict::Cut(chosen.cut.view, chosen.division))
    }
}

/// Copies a node's rows to `out` in the order of the general search, and tells `note` each one's place
/// there and its position.
#[inline(always)]
fn copy_in_order(
    list: &RowList,
    node: SmallNode,
    out: &mut [Row],
    mut note: impl FnMut((usize, usize)),
) {
    let mut present = [0u64; 4];
    for position in list.of(node.span).iter().map(|&entry| list.position(entry)) {
        present[position / 64] |= 1 << (position % 64);
    }
    let (mut place, step) = if node.is_reversed { (out.len() - 1, usize::MAX) } else { (0, 1) };
    for (word, &bits) in present.iter().enumerate() {
        for position in set_bits(bits).map(|bit| 64 * word + bit) {
            out[place] = list.rows[position];
            note((place, position));
            place = place.wrapping_add(step);
        }
    }
}
