//! Trees as scikit-learn's node arrays, in both directions.

use super::{Draft, DraftNode, Forest, Numbering, Summaries, Tree, Voting, votes};
use crate::error::ensure;
use crate::memory::zeroed;
use crate::strategy::LeafLayout;
use crate::{Error, Result};

const NO_CHILD: i64 = -1;
const NO_TEST: i64 = -2;

/// One entry per node, with the names, meanings and numbering of scikit-learn's `tree_`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeArrays {
    /// -1 in a leaf.
    pub left_child: Vec<i64>,
    /// -1 in a leaf.
    pub right_child: Vec<i64>,
    /// -2 in a leaf.
    pub feature: Vec<i64>,
    /// -2 in a leaf.
    pub threshold: Vec<f64>,
    /// The impurity of the node's training rows.
    pub impurity: Vec<f64>,
    /// Their number.
    pub n_node_samples: Vec<i64>,
    /// Their weight.
    pub weighted_n_node_samples: Vec<f64>,
    /// 1 where NaN goes left.
    pub missing_go_to_left: Vec<u8>,
    /// The predictions, of shape `[nodes, outputs, classes]`. The last is the most classes that any
    /// output has, or 1 in regression.
    pub value: Vec<f64>,
}

impl NodeArrays {
    /// The shape of a node's entry in [`Self::value`].
    pub fn value_shape(layout: &LeafLayout) -> [usize; 2] {
        match layout {
            LeafLayout::Dense { width } => [*width, 1],
            LeafLayout::Shares { classes } => {
                [classes.len(), classes.iter().copied().max().unwrap_or(1)]
            }
        }
    }
}

/// The length of a node's entry in [`NodeArrays::value`], and where each channel lies in it.
fn value_places(layout: &LeafLayout) -> (usize, impl Iterator<Item = usize> + Clone) {
    let [outputs, most] = NodeArrays::value_shape(layout);
    let count = move |output: usize| match layout {
        LeafLayout::Dense { .. } => 1,
        LeafLayout::Shares { classes } => classes[output],
    };
    (outputs * most, (0..outputs).flat_map(move |i| i * most..i * most + count(i)))
}

/// The greatest `f32` up to `threshold`, which divides all `f32` values as `threshold` does.
#[inline]
pub(crate) fn round_down(threshold: f64) -> f32 {
    let nearest = threshold as f32;
    // If the cast rounded up, go down to the previous `f32`: subtract 1 from the bits of a positive
    // number, or add 1 to those of a negative one. The cast rounds up half the time, so a branch
    // could not be predicted.
    let step = (nearest.to_bits() as i32 >> 31 | 1) * i32::from(f64::from(nearest) > threshold);
    f32::from_bits(nearest.to_bits().wrapping_sub(step as u32))
}

impl Forest {
    /// The tree at `index` as arrays. Under hard voting, a leaf's value is its vote, and a split's
    /// the weighted mean of its leaves'.
    pub fn node_arrays(&self, index: usize) -> Result<NodeArrays> {
        let tree = self.tree(index)?;
        let (mut draft, ids, n_nodes) = (tree.to_draft(), tree.ids(), tree.n_nodes());
        draft.derive_summaries(self.leaf_layout(), self.rule())?;
        let (width, places) = value_places(self.leaf_layout());
        let mut arrays = NodeArrays {
            value: zeroed(n_nodes.saturating_mul(width))?,
            left_child: vec![NO_CHILD; n_nodes],
            right_child: vec![NO_CHILD; n_nodes],
            feature: vec![NO_TEST; n_nodes],
            threshold: vec![NO_TEST as f64; n_nodes],
            impurity: vec![0.0; n_nodes],
            n_node_samples: vec![0; n_nodes],
            weighted_n_node_samples: vec![0.0; n_nodes],
            missing_go_to_left: vec![0; n_nodes],
        };
        let places: Vec<_> = places.collect();
        let Summaries { rows, weights, impurities, values, .. } = &draft.summaries;
        for (node, &id) in draft.nodes.iter().zip(ids) {
            let (id, summary) = (id as usize, node.summary as usize);
            if !node.is_leaf() {
                arrays.left_child[id] = ids[node.left as usize].into();
                arrays.right_child[id] = ids[node.left as usize + 1].into();
                arrays.feature[id] = node.column.into();
                arrays.threshold[id] = node.threshold.into();
                arrays.missing_go_to_left[id] = node.missing_left.into();
            }
            arrays.impurity[id] = impurities[summary];
            arrays.n_node_samples[id] = rows[summary].into();
            arrays.weighted_n_node_samples[id] = weights[summary];
            let value = &mut arrays.value[id * width..][..width];
            let entries = values.entries(self.leaf_layout(), summary);
            match self.voting() {
                Voting::Soft => {
                    entries.for_each(|(channel, n)| value[places[channel as usize]] = n)
                }
                Voting::Hard => votes(entries, self.leaf_layout().classes())
                    .for_each(|vote| value[places[vote as usize]] = 1.0),
            }
        }
        if self.voting() == Voting::Hard {
            arrays.average_children(width);
        }
        Ok(arrays)
    }
}

impl NodeArrays {
    /// Replaces the `width` values of each split by the weighted mean of its children's.
    fn average_children(&mut self, width: usize) {
        // Children have greater ids than their parents.
        for node in (0..self.left_child.len()).rev() {
            let Ok(left) = usize::try_from(self.left_child[node]) else { continue };
            let (value, later) = self.value[node * width..].split_at_mut(width);
            let children = [left, self.right_child[node] as usize];
            let [left, right] = children.map(|child| &later[(child - node - 1) * width..][..width]);
            let [a, b] = children.map(|child| self.weighted_n_node_samples[child]);
            for (index, share) in value.iter_mut().enumerate() {
                *share = (a * left[index] + b * right[index]) / (a + b);
            }
        }
    }

    /// The nodes in the order of a draft. Each one's summary is its id in these arrays.
    fn nodes(&self, numbering: Numbering) -> Result<Vec<DraftNode>> {
        let n_nodes = self.left_child.len();
        let mut nodes = vec![DraftNode::leaf(0); n_nodes];
        let (mut pending, mut seen, mut next) = (vec![(0, 0)], vec![false; n_nodes], 1);
        while let Some((id, place)) = pending.pop() {
            let fresh = !std::mem::replace(&mut seen[id], true);
            let children = [self.left_child[id], self.right_child[id]];
            nodes[place] = DraftNode::leaf(id as u32);
            if fresh && children == [NO_CHILD; 2] {
                continue;
            }
            ensure!(
                fresh
                    && next + 1 < n_nodes
                    && children.iter().all(|&c| 0 < c && c < n_nodes as i64),
                "node {id} has an invalid parent or child"
            );
            let left = if numbering == Numbering::Stored { children[0] as usize } else { next };
            next += 2;
            pending.extend([(children[1] as usize, left + 1), (children[0] as usize, left)]);
            nodes[place] = DraftNode {
                left: left as u32,
                column: self.feature[id].try_into().unwrap_or(u32::MAX),
                threshold: round_down(self.threshold[id]),
                missing_left: self.missing_go_to_left[id] != 0,
                summary: id as u32,
            };
        }
        ensure!(next == n_nodes, "some nodes cannot be reached from the root");
        Ok(nodes)
    }
}

impl Tree {
    /// The tree that `arrays` describe, which sends every `f32` row to the same leaf.
    ///
    /// Ids are kept if they are in preorder or siblings' ids are consecutive and above their
    /// parent's, as in every tree that scikit-learn grows. Others are renumbered in preorder.
    pub fn from_arrays(
        arrays: &NodeArrays,
        n_features: usize,
        layout: &LeafLayout,
    ) -> Result<Self> {
        layout.check()?;
        let (n_nodes, (width, places)) = (arrays.left_child.len(), value_places(layout));
        let lengths = [
            arrays.right_child.len(),
            arrays.feature.len(),
            arrays.threshold.len(),
            arrays.impurity.len(),
            arrays.n_node_samples.len(),
            arrays.weighted_n_node_samples.len(),
            arrays.missing_go_to_left.len(),
        ];
        ensure!(
            n_nodes > 0
                && lengths == [n_nodes; 7]
                && Some(arrays.value.len()) == n_nodes.checked_mul(width),
            "a tree's arrays are empty or differ in length"
        );
        let mut children = arrays.left_child.iter().zip(&arrays.right_child).zip(0..);
        let paired = children.all(|((&left, &right), parent)| {
            left == NO_CHILD || (left > parent && right.checked_sub(1) == Some(left))
        });
        let numbering = if paired { Numbering::Stored } else { Numbering::Preorder };
        let rows = arrays.n_node_samples.iter().map(|&rows| {
            rows.try_into().map_err(|_| Error::Invalid(format!("a node cannot have {rows} rows")))
        });
        let mut summaries = Summaries {
            rows: rows.collect::<Result<_>>()?,
            weights: arrays.weighted_n_node_samples.clone(),
            impurities: arrays.impurity.clone(),
            ..Summaries::default()
        };
        for value in arrays.value.chunks(width) {
            summaries.values.push(layout, (0..).zip(places.clone().map(|place| value[place])));
        }
        Self::new(
            &Draft { nodes: arrays.nodes(numbering)?, summaries, numbering },
            n_features,
            layout,
        )
    }
}
