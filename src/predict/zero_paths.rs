//! A head start for sparse rows.
//!
//! A tree's *zero path* is the path that a row of zeros takes. On sparse data it can be thousands
//! of nodes long, and a row follows it until one of its few non-zero values sends it the other way.
//! An index from each column to the splits that test it finds that node without walking there.

use std::ops::Range;

use crate::Result;
use crate::matrix::Sparse;
use crate::memory::zeroed;
use crate::model::Forest;

/// Fewer rows do not repay listing the paths.
const MIN_ROWS: usize = 16;
/// Looking a value up takes as long as this many steps.
const STEPS_PER_VALUE: usize = 3;

/// A split on a zero path.
#[derive(Clone, Copy)]
struct ZeroPathSplit {
    column: u32,
    threshold: f32,
    tree: u32,
    node: u32,
}

pub(super) struct ZeroPaths {
    /// The splits on the zero paths of all trees, sorted by column.
    splits: Vec<ZeroPathSplit>,
    /// Where each column's splits start, then their number.
    starts: Vec<usize>,
    /// The leaf at the end of each zero path.
    ends: Vec<u32>,
}

impl ZeroPaths {
    /// Whether the steps saved on the rows of `x` could outweigh the cost of looking up their
    /// values, and of building the index, which has an entry for every column.
    pub fn suit(forest: &Forest, x: &Sparse) -> bool {
        let steps = forest.steps_per_row().saturating_mul(x.n_lines());
        x.n_lines() >= MIN_ROWS && steps > STEPS_PER_VALUE * x.values.len() + x.width
    }

    pub fn new(forest: &Forest) -> Result<Self> {
        let mut starts: Vec<usize> = zeroed(forest.n_features() + 1)?;
        let (mut splits, mut ends) = (Vec::new(), Vec::new());
        for (index, tree) in (0..).zip(forest.trees()) {
            let mut node = 0;
            while let Some(split) = Some(tree.plain_node(node)).filter(|node| !node.is_leaf()) {
                let (column, threshold) = (split.column, split.threshold);
                splits.push(ZeroPathSplit { column, threshold, tree: index, node });
                starts[column as usize + 1] += 1;
                node = split.left + u32::from(threshold < 0.0);
            }
            ends.push(node);
        }
        splits.sort_unstable_by_key(|split| split.column);
        (1..starts.len()).for_each(|column| starts[column] += starts[column - 1]);
        Ok(Self { splits, starts, ends })
    }

    /// Lists, for each of `rows` and then each tree, the first node at which the row may leave the
    /// zero path, or else the leaf at its end.
    pub fn follow(&self, x: &Sparse, rows: Range<usize>, nodes: &mut Vec<u32>) {
        nodes.clear();
        for (columns, values) in rows.map(|row| x.line(row)) {
            let first = nodes.len();
            nodes.extend_from_slice(&self.ends);
            let nodes = &mut nodes[first..];
            for (&column, &value) in columns.iter().zip(values) {
                let span = self.starts[column as usize]..self.starts[column as usize + 1];
                for split in &self.splits[span] {
                    // NaN is left for the walk to decide. Children are stored after their parents,
                    // so the least index is the first such node on the path.
                    let may_leave =
                        ((value > split.threshold) != (0.0 > split.threshold)) | value.is_nan();
                    let node = &mut nodes[split.tree as usize];
                    *node =
                        std::hint::select_unpredictable(may_leave, split.node, u32::MAX).min(*node);
                }
            }
        }
    }
}
