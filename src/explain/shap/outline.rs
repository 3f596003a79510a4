//! A tree's *outline*: all that SHAP values need to know about its splits, whatever the row.
//!
//! A split's *rank* is its position in postorder, from 1. An *edge* is one side of a split. A
//! split's *kin* is the nearest edge above it that tests the same feature.
//!
//! Explaining a single row costs little more than making the outline. So that is done in a few flat
//! passes, none of which branches on the shape of the tree.

use std::hint::select_unpredictable;

use super::quadrature::Quadrature;
use crate::Result;
use crate::error::ensure;
use crate::memory::zeroed;
use crate::model::{DraftNode, Forest, Tree};
use crate::simd::opaque_mask;

/// One side of a split: twice the split's rank, plus 1 on the right.
#[derive(Clone, Copy)]
pub(super) struct Edge(pub u32);

impl Edge {
    #[inline(always)]
    fn new(rank: u32, right: bool) -> Self {
        Self(2 * rank + u32::from(right))
    }

    #[inline(always)]
    pub fn rank(self) -> usize {
        self.0 as usize / 2
    }

    #[inline(always)]
    pub fn right(self) -> bool {
        self.0 % 2 == 1
    }
}

#[derive(Clone, Copy)]
pub(super) struct OutlineSplit {
    /// Its place among the tree's nodes.
    pub node: u32,
    pub source: u32,
    /// Its depth, counting the root as 1.
    pub level: u32,
    /// The ranks of its children; 0 for a leaf.
    pub children: [u32; 2],
    /// The edge that leads to it.
    pub parent: Edge,
    /// The last edge on the way there that tests the same feature.
    pub kin: Edge,
    /// The least rank on its right.
    first_right: u32,
    /// The distinct features tested down to here.
    features: u32,
    /// The left child's share of the cover.
    pub share: f64,
    /// The product of the shares of the edges above that test the same feature.
    pub kept: f64,
}

/// Stands above the root, and sends every row left.
const TOP: OutlineSplit = OutlineSplit {
    node: 0,
    source: 0,
    level: 0,
    children: [0; 2],
    parent: Edge(0),
    kin: Edge(0),
    first_right: u32::MAX,
    features: 0,
    share: 1.0,
    kept: 1.0,
};

/// A node's cover and number of splits, which are added up from below, and the edge that leads to
/// it, which is set from above.
#[derive(Clone, Copy)]
struct Subtree {
    cover: f64,
    splits: u32,
    parent: Edge,
}

/// Describes one tree after another in the same memory.
pub(super) struct Outline {
    /// The tree's nodes. The `summary` of a leaf is its payload.
    pub nodes: Vec<DraftNode>,
    /// By rank: [`TOP`], then the splits in postorder.
    pub splits: Vec<OutlineSplit>,
    /// A depth-first visit: twice a split's rank on entering it, and one more on leaving.
    pub tour: Vec<u32>,
    pub quadrature: Quadrature,
    subtrees: Vec<Subtree>,
    inner_nodes: Vec<u32>,
    /// For each source, the rank of the lowest split being visited that tests it.
    latest: Vec<u32>,
}

impl Outline {
    pub fn new(forest: &Forest) -> Result<Self> {
        let (nodes, splits, tour, quadrature, subtrees, inner_nodes) = Default::default();
        let latest = zeroed(forest.n_sources())?;
        Ok(Self { nodes, splits, tour, quadrature, subtrees, inner_nodes, latest })
    }

    pub fn describe(&mut self, forest: &Forest, tree: &Tree) -> Result<()> {
        self.nodes = tree.plain_nodes();
        self.weigh(&tree.weights())?;
        self.rank(forest);
        let features = self.relate();
        self.quadrature.serve(features as usize);
        Ok(())
    }

    /// Adds up covers and sizes from the leaves.
    fn weigh(&mut self, weights: &[f64]) -> Result<()> {
        ensure!(
            weights.iter().all(|&weight| weight >= 0.0),
            "SHAP values need a forest that was fitted without negative sample weights"
        );
        let (nodes, all_have_weights) = (&self.nodes[..], weights.len() == self.nodes.len());
        self.subtrees.resize(nodes.len(), Subtree { cover: 0.0, splits: 0, parent: Edge(0) });
        self.inner_nodes.resize(nodes.len() / 2 + 1, 0);
        let (subtrees, inner_nodes) = (&mut self.subtrees[..], &mut self.inner_nodes[..]);
        let (mut summary, mut count) = (0, 0);
        for ((node, subtree), index) in nodes.iter().zip(&mut *subtrees).zip(0..) {
            *subtree = Subtree { cover: weights[summary], splits: 0, parent: Edge(0) };
            inner_nodes[count] = index;
            summary += usize::from(all_have_weights | node.is_leaf());
            count += usize::from(!node.is_leaf());
        }
        for &index in inner_nodes[..count].iter().rev() {
            let left = nodes[index as usize].left as usize;
            let (left, right) = (subtrees[left], subtrees[left + 1]);
            subtrees[index as usize].cover = left.cover + right.cover;
            subtrees[index as usize].splits = left.splits + right.splits + 1;
        }
        self.inner_nodes.truncate(count);
        Ok(())
    }

    /// Puts the splits in postorder, and lists the tour.
    fn rank(&mut self, forest: &Forest) {
        let count = self.inner_nodes.len();
        self.splits.resize(count + 1, TOP);
        self.tour.resize(2 * count, 0);
        let (subtrees, splits) = (&mut self.subtrees[..], &mut self.splits[..]);
        splits[0].children[0] = count as u32;
        for &index in &self.inner_nodes {
            let (node, own) = (&self.nodes[index as usize], subtrees[index as usize]);
            let parent = &splits[own.parent.rank()];
            let (rank, level) =
                (parent.children[usize::from(own.parent.right())], parent.level + 1);
            let [left, right] = subtrees[node.left as usize..].first_chunk_mut().expect("siblings");
            (left.parent, right.parent) = (Edge::new(rank, false), Edge::new(rank, true));
            let first_right = rank - right.splits;
            splits[rank as usize] = OutlineSplit {
                node: index,
                source: forest.source_of(node.column as usize) as u32,
                level,
                children: [
                    (first_right - 1) * left.splits.min(1),
                    (rank - 1) * right.splits.min(1),
                ],
                parent: own.parent,
                first_right,
                share: if own.cover > 0.0 { left.cover / own.cover } else { 0.5 },
                ..TOP
            };
            // Before a split is left, the `rank - 1` splits of lower rank have been entered and
            // left, and the `level` splits on its path, itself included, have been entered.
            let leaving = (2 * (rank - 1) + level) as usize;
            self.tour[leaving + 1 - 2 * own.splits as usize] = 2 * rank;
            self.tour[leaving] = 2 * rank + 1;
        }
    }

    /// Finds each split's kin, and returns the most distinct features on a path.
    fn relate(&mut self) -> u32 {
        let (splits, latest) = (&mut self.splits[..], &mut self.latest[..]);
        for &event in &self.tour {
            let (rank, leaving) = (event / 2, event % 2 == 1);
            let split = &mut splits[rank as usize];
            let latest = &mut latest[split.source as usize];
            split.kin.0 = select_unpredictable(leaving, split.kin.0, 2 * *latest);
            *latest = select_unpredictable(leaving, split.kin.0 / 2, rank);
        }
        let mut most = 1;
        for rank in (1..splits.len()).rev() {
            let (kin, parent) = (splits[rank].kin.rank(), splits[rank].parent.rank());
            let right = rank as u32 >= splits[kin].first_right;
            let kept = splits[kin].kept * share_of_side(splits[kin].share, right);
            let features = splits[parent].features + u32::from(kin == 0);
            let split = &mut splits[rank];
            (split.kin, split.kept, split.features) =
                (Edge::new(kin as u32, right), kept, features);
            most = most.max(features);
        }
        most
    }

    /// The payloads of a split's children, where they are leaves.
    #[inline(always)]
    pub fn payloads(&self, split: &OutlineSplit) -> [u32; 2] {
        let left = self.nodes[split.node as usize].left as usize;
        [self.nodes[left].summary, self.nodes[left + 1].summary]
    }
}

/// One child's share of the cover, given the left one's.
#[inline(always)]
pub(super) fn share_of_side(share: f64, right: bool) -> f64 {
    (indicator(right) - share).abs()
}

/// 1 or 0, without a branch.
#[inline(always)]
pub(super) fn indicator(flag: bool) -> f64 {
    f64::from(opaque_mask(flag) & 1)
}
