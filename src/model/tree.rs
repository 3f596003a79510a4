//! A fitted tree in compact form. [`Tree::new`] checks all that the kernels rely on.

use std::sync::{Arc, OnceLock};

use super::bytes::{ByteReader, Cover};
use super::crown::Crown;
use super::curves::LeafCurves;
use super::leaf_targets::LeafTargets;
use super::nodes::{Nodes, Slots};
use super::survey::NodeSurvey;
use super::table::LeafTable;
use super::{Draft, DraftNode, Numbering, Summaries, Values};
use crate::error::ensure;
use crate::memory::{check_headroom, collect, zeroed};
use crate::strategy::{LeafLayout, WIDTH_LIMIT};
use crate::{Job, Result};

/// An immutable tree. Nodes keep the order of the draft, and summaries take the nodes' order.
#[derive(Clone, Debug)]
pub struct Tree {
    nodes: Nodes,
    crown: Crown,
    table: LeafTable,
    /// A packed [`Cover`] for each summary: its rows, weight and impurity.
    covers: Box<[u8]>,
    n_features: usize,
    channels: usize,
    holds_shares: bool,
    has_inner_summaries: bool,
    numbering: Numbering,
    depth: u32,
    usual_depth: u32,
    /// See [`Self::ids`].
    ids: OnceLock<Box<[u32]>>,
    /// Only in quantile forests.
    targets: Option<Arc<LeafTargets>>,
    /// Only in survival forests.
    curves: Option<Arc<LeafCurves>>,
}

/// Whether leaves hold class shares, so that the lowest payloads stand for pure leaves. Otherwise
/// the tree's table has a row of numbers for each summary.
fn holds_shares(layout: &LeafLayout) -> bool {
    match layout {
        LeafLayout::Dense { .. } => false,
        LeafLayout::Shares { .. } => true,
    }
}

fn check_features(n_features: usize) -> Result<()> {
    ensure!(
        (1..=WIDTH_LIMIT).contains(&n_features),
        "a model must have 1 to {WIDTH_LIMIT} features, not {n_features}"
    );
    Ok(())
}

fn check_summaries(summaries: &Summaries, layout: &LeafLayout, must_derive: bool) -> Result<()> {
    fn all<T: Copy>(items: &[T], holds: impl Fn(T) -> bool) -> bool {
        items.iter().fold(true, |all, &item| all & holds(item))
    }
    let Summaries { rows, weights, impurities, values, .. } = summaries;
    let Values { numbers, channels, ends } = values;
    let width = layout.channels();
    let values_fit = match layout {
        LeafLayout::Dense { .. } => Some(numbers.len()) == rows.len().checked_mul(width),
        LeafLayout::Shares { .. } => {
            ends.len() == rows.len()
                && ends.is_sorted()
                && ends.last().is_some_and(|&end| end as usize == numbers.len())
                && channels.len() == numbers.len()
                && numbers.iter().filter(|&&share| share != 0.0).count() / layout.outputs()
                    >= rows.len()
                && all(channels, |channel| channel < width as u32)
        }
    };
    ensure!(
        values_fit && weights.len() == rows.len() && impurities.len() == rows.len(),
        "a tree's summaries do not match its outputs or classes"
    );
    ensure!(all(numbers, f64::is_finite), "a tree's values are not all finite");
    ensure!(all(impurities, |impurity| !impurity.is_nan()), "a tree's impurities hold NaN");
    ensure!(
        all(weights, |weight| weight.is_finite() & (!must_derive | (weight > 0.0))),
        "a tree's weights are not all positive and finite"
    );
    Ok(())
}

impl Tree {
    /// Validates and packs a draft.
    pub fn new(draft: &Draft, n_features: usize, layout: &LeafLayout) -> Result<Self> {
        Self::pack(&Job::new(1), draft, n_features, layout)
    }

    /// [`Self::new`] for a tree so large that a cancelled job should not wait for all of it.
    pub(crate) fn pack(
        job: &Job,
        draft: &Draft,
        n_features: usize,
        layout: &LeafLayout,
    ) -> Result<Self> {
        layout.check()?;
        check_features(n_features)?;
        let NodeSurvey { summarised, rows, rows_by_depth, reach } =
            NodeSurvey::new(draft, n_features)?;
        job.check()?;
        let (nodes, all) = (&draft.nodes, &draft.summaries);
        let has_inner_summaries = draft.has_inner_summaries();
        check_summaries(all, layout, !has_inner_summaries && nodes.len() > 1)?;

        let depth = rows_by_depth.len() as u32 - 1;
        check_headroom::<[u8; Cover::MAX_BYTES]>(summarised.len())?;
        let mut covers = Vec::with_capacity(summarised.len() * 5 / 4);
        let summarise = |&index: &u32| {
            let summary = nodes[index as usize].summary;
            let at = summary as usize;
            Cover { rows: all.rows[at], weight: all.weights[at], impurity: all.impurities[at] }
                .put(&mut covers);
            summary
        };
        let summaries = collect(summarised.iter().map(summarise))?;

        job.check()?;
        let mut payloads = zeroed(nodes.len())?;
        let table = LeafTable::new(
            &all.values,
            layout,
            &summaries,
            |position| !has_inner_summaries || nodes[summarised[position] as usize].is_leaf(),
            |position, payload| payloads[summarised[position] as usize] = payload,
        )?;
        job.check()?;
        let slots = Slots::new(n_features);
        Ok(Self {
            nodes: Nodes::new(nodes, &payloads, slots, reach)?,
            crown: Crown::new(nodes, &rows, slots, depth, mean_depth(&rows_by_depth)),
            table,
            covers: covers.into(),
            n_features,
            channels: layout.channels(),
            holds_shares: holds_shares(layout),
            has_inner_summaries,
            numbering: draft.numbering,
            depth,
            usual_depth: usual_depth(&rows_by_depth),
            ids: OnceLock::new(),
            targets: None,
            curves: None,
        })
    }

    /// Fails unless there is memory for [`Self::to_draft`], and as much again to work on it.
    pub(crate) fn check_draft_headroom(&self) -> Result<()> {
        check_headroom::<u8>(2 * (64 * self.n_nodes() + 12 * self.table.numbers().len()))
    }

    /// The tree in plain form, with summaries in the order of their nodes.
    pub fn to_draft(&self) -> Draft {
        let mut nodes = self.plain_nodes();
        let mut summaries = Summaries::default();
        let (mut count, mut next_mixed) = (0, self.first_mixed_payload());
        for node in nodes.iter_mut().filter(|node| self.has_inner_summaries || node.is_leaf()) {
            if self.holds_shares {
                let payload = if node.is_leaf() { node.summary } else { next_mixed };
                next_mixed += u32::from(payload == next_mixed);
                summaries.values.push_shares(self.table.shares(payload, self.channels));
            }
            node.summary = count;
            count += 1;
        }
        if let (false, LeafTable::Dense(numbers)) = (self.holds_shares, &self.table) {
            summaries.values.numbers.clone_from(numbers);
        }
        summaries
            .take_covers(&mut ByteReader(&self.covers), count as usize)
            .expect("we packed them");
        Draft { nodes, summaries, numbering: self.numbering }
    }

    /// The same tree for a table of `n_features` columns, where its column `i` has moved to
    /// `columns[i]`.
    pub(crate) fn remapped(
        tree: &Arc<Self>,
        columns: &[u32],
        n_features: usize,
    ) -> Result<Arc<Self>> {
        let in_place = || columns.iter().zip(0..).all(|(&column, place)| column == place);
        if n_features == tree.n_features && in_place() {
            return Ok(Arc::clone(tree));
        }
        check_features(n_features)?;
        tree.check_draft_headroom()?;
        let (mut nodes, mut reach) = (tree.plain_nodes(), 0);
        for (node, index) in nodes.iter_mut().zip(0..) {
            node.column = columns[node.column as usize];
            // The kernels read columns unchecked.
            assert!((node.column as usize) < n_features);
            reach = reach.max(node.left.saturating_sub(index));
        }
        let payloads: Vec<_> = nodes.iter().map(|node| node.summary).collect();
        let slots = Slots::new(n_features);
        let crown = tree.crown.with_splits(&nodes, slots);
        let nodes = Nodes::new(&nodes, &payloads, slots, reach)?;
        Ok(Arc::new(Self { nodes, crown, n_features, ..Self::clone(tree) }))
    }

    /// The weight of each node that has a summary, in the nodes' order.
    pub(crate) fn weights(&self) -> Vec<f64> {
        let count = if self.has_inner_summaries { self.n_nodes() } else { self.n_leaves() };
        let mut reader = ByteReader(&self.covers);
        (0..count).map(|_| Cover::take(&mut reader).expect("we packed them").weight).collect()
    }

    /// The number of splits and leaves.
    pub fn n_nodes(&self) -> usize {
        self.nodes.len()
    }

    /// The number of leaves.
    pub fn n_leaves(&self) -> usize {
        self.n_nodes().div_ceil(2)
    }

    /// The most splits on the way to a leaf.
    pub fn depth(&self) -> usize {
        self.depth as usize
    }

    /// The number of columns that the tree takes.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// The id that users see for each stored node. Worked out on first use, and kept.
    pub fn ids(&self) -> &[u32] {
        // Not `get_or_init`, which would hang in a child forked while another thread is inside.
        if let Some(ids) = self.ids.get() {
            return ids;
        }
        let ids = match self.numbering {
            Numbering::Preorder => preorder_ids(&self.plain_nodes()),
            Numbering::Stored => (0..self.n_nodes() as u32).collect(),
        };
        self.ids.get_or_init(|| ids.into())
    }

    /// Whether the tree was made for this many features and for leaves of this layout.
    pub(super) fn serves(&self, n_features: usize, layout: &LeafLayout) -> bool {
        (self.n_features, self.channels) == (n_features, layout.channels())
            && self.holds_shares == holds_shares(layout)
    }

    /// The nodes, with payloads in place of the leaves' summaries.
    pub(crate) fn plain_nodes(&self) -> Vec<DraftNode> {
        self.nodes.unpack(Slots::new(self.n_features))
    }

    /// Whether any split's summary must be derived.
    pub(super) fn derives(&self) -> bool {
        !self.has_inner_summaries && self.n_nodes() > 1
    }

    /// One of [`Self::plain_nodes`].
    pub(crate) fn plain_node(&self, index: u32) -> DraftNode {
        self.nodes.get(index as usize, Slots::new(self.n_features))
    }

    /// The payload of the first summary that is not a pure leaf. The other such summaries follow it
    /// in the order of their nodes.
    pub(super) fn first_mixed_payload(&self) -> u32 {
        if self.holds_shares { self.channels as u32 } else { 0 }
    }

    pub(crate) fn with_targets(self, targets: LeafTargets) -> Self {
        Self { targets: Some(Arc::new(targets)), ..self }
    }

    pub(crate) fn leaf_targets(&self) -> Option<&LeafTargets> {
        self.targets.as_deref()
    }

    pub(crate) fn with_curves(self, curves: LeafCurves) -> Self {
        Self { curves: Some(Arc::new(curves)), ..self }
    }

    pub(crate) fn curves(&self) -> Option<&LeafCurves> {
        self.curves.as_deref()
    }

    pub(super) fn covers(&self) -> &[u8] {
        &self.covers
    }

    pub(crate) fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub(crate) fn crown(&self) -> &Crown {
        &self.crown
    }

    pub(crate) fn table(&self) -> &LeafTable {
        &self.table
    }

    /// The depth by which half of the training rows have reached their leaves.
    pub(crate) fn usual_depth(&self) -> u32 {
        self.usual_depth
    }
}

fn usual_depth(rows_by_depth: &[u64]) -> u32 {
    let (total, mut arrived) = (rows_by_depth.iter().sum::<u64>(), 0);
    let short_of_half = |&rows: &&u64| {
        arrived += rows;
        2 * arrived < total
    };
    rows_by_depth.iter().take_while(short_of_half).count() as u32
}

fn mean_depth(rows_by_depth: &[u64]) -> f64 {
    let steps = rows_by_depth.iter().zip(0..).map(|(&rows, depth)| rows as f64 * f64::from(depth));
    steps.sum::<f64>() / rows_by_depth.iter().sum::<u64>() as f64
}

fn preorder_ids(nodes: &[DraftNode]) -> Vec<u32> {
    let splits = || nodes.iter().enumerate().filter(|(_, node)| !node.is_leaf());
    let mut sizes = vec![1; nodes.len()];
    for (index, node) in splits().rev() {
        sizes[index] += sizes[node.left as usize] + sizes[node.left as usize + 1];
    }
    let mut ids = vec![0; nodes.len()];
    for (index, node) in splits() {
        let left = node.left as usize;
        ids[left] = ids[index] + 1;
        ids[left + 1] = ids[left] + sizes[left];
    }
    ids
}
