//! A tree's out-of-bag rows, sorted so that those of each node lie side by side.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::OobTable;
use crate::matrix::Sparse;
use crate::memory::zeroed;
use crate::model::DraftNode;
use crate::sample::RowSet;
use crate::{Job, Matrix, Result};

/// The training table in a form that is quick to read in any order.
pub(super) enum RowStore<'a> {
    Dense { values: Vec<f32>, width: usize, has_missing: bool },
    Sparse(&'a Sparse),
}

/// Tests values in one kind of table.
pub(super) trait SplitTester: Copy {
    /// What stands for a row in a test.
    fn locate(self, row: u32) -> usize;
    fn sends_left(self, node: &DraftNode, row: usize) -> bool;
}

#[derive(Clone, Copy)]
pub(super) struct DenseTester<'a, const MISSING: bool>(pub &'a [f32], pub usize);

impl<const MISSING: bool> SplitTester for DenseTester<'_, MISSING> {
    #[inline(always)]
    fn locate(self, row: u32) -> usize {
        row as usize * self.1
    }

    #[inline(always)]
    fn sends_left(self, node: &DraftNode, row: usize) -> bool {
        let value = self.0[row + node.column as usize];
        if MISSING { node.sends_left(value) } else { value <= node.threshold }
    }
}

impl SplitTester for &Sparse {
    #[inline(always)]
    fn locate(self, row: u32) -> usize {
        row as usize
    }

    #[inline(always)]
    fn sends_left(self, node: &DraftNode, row: usize) -> bool {
        node.sends_left(self.get(row, node.column as usize))
    }
}

/// Runs `$body` with `$tester` bound to the [`SplitTester`] of some [`RowStore`].
macro_rules! with_tester {
    ($rows:expr, $tester:ident => $body:expr) => {
        match *$rows {
            RowStore::Dense { ref values, width, has_missing: false } => {
                let $tester = DenseTester::<false>(values, width);
                $body
            }
            RowStore::Dense { ref values, width, has_missing: true } => {
                let $tester = DenseTester::<true>(values, width);
                $body
            }
            RowStore::Sparse($tester) => $body,
        }
    };
}
pub(super) use with_tester;

impl<'a> RowStore<'a> {
    pub fn new(job: &Job, x: &'a Matrix) -> Result<Self> {
        const BLOCK_VALUES: usize = 1 << 16;
        if let Some(sparse) = x.sparse() {
            return Ok(Self::Sparse(sparse));
        }
        let (width, block_rows) = (x.n_columns(), BLOCK_VALUES.div_ceil(x.n_columns()));
        let mut values: Vec<f32> = zeroed(x.n_rows().saturating_mul(width))?;
        let missing = job.map(
            values.chunks_mut(block_rows * width).enumerate(),
            || (),
            |_, (index, block)| {
                let first = index * block_rows;
                x.read(first..first + block.len() / width, 0..width, block, [width, 1]);
                Ok(block.iter().fold(false, |any, value| any | value.is_nan()))
            },
        )?;
        Ok(Self::Dense { values, width, has_missing: missing.contains(&true) })
    }
}

/// A node that out-of-bag rows reach.
pub(super) struct ReachedNode {
    pub node: u32,
    /// Their places in [`Routes::rows`].
    pub rows: Range<u32>,
}

/// A split that out-of-bag rows reach.
pub(super) struct ReachedSplit {
    pub reached: ReachedNode,
    /// The place of the first row that goes right.
    pub middle: u32,
    pub group: u32,
    /// Whether no ancestor tests the same group.
    pub first: bool,
}

/// Where the out-of-bag rows go in one tree. A thread reuses it for one tree after another.
pub(super) struct Routes {
    /// The out-of-bag rows, ordered so that those of each node are a range.
    pub rows: Vec<u32>,
    /// By group, and within each in preorder.
    pub splits: Vec<ReachedSplit>,
    pub leaves: Vec<ReachedNode>,
    /// The group of each node's column.
    pub node_groups: Vec<u32>,
    /// Room for the rows that go right, while a node's rows are parted.
    aside: Vec<u32>,
    /// For each group, the end in `rows` of the latest split that was the first on its path to test
    /// the group. Nodes are visited in preorder, so a split that starts before this lies below that
    /// one.
    tested_until: Vec<u32>,
}

impl Routes {
    pub fn new(n_rows: usize, n_groups: usize) -> Result<Self> {
        let (rows, splits, leaves, node_groups) = Default::default();
        let (aside, tested_until) = (zeroed(n_rows)?, zeroed(n_groups)?);
        Ok(Self { rows, splits, leaves, node_groups, aside, tested_until })
    }

    pub fn at(&self, places: Range<u32>) -> &[u32] {
        &self.rows[places.start as usize..places.end as usize]
    }

    /// Sends the rows that a tree has not `seen` down its `nodes`.
    pub fn trace(
        &mut self,
        job: &Job,
        oob: &OobTable,
        seen: &RowSet,
        store: &RowStore,
        nodes: &[DraftNode],
        groups: &[u32],
    ) -> Result<()> {
        seen.list_absent(0..oob.x.n_rows(), &mut self.rows);
        if let Some(weights) = oob.weights {
            self.rows.retain(|&row| weights[row as usize] > 0.0);
        }
        self.splits.drain(..).for_each(|split| self.tested_until[split.group as usize] = 0);
        self.leaves.clear();
        self.node_groups.clear();
        let group_of = |node: &DraftNode| groups.get(node.column as usize).copied().unwrap_or(0);
        self.node_groups.extend(nodes.iter().map(group_of));
        with_tester!(store, tester => self.descend(job, nodes, tester))?;
        self.splits.sort_by_key(|split| split.group);
        Ok(())
    }

    fn descend(&mut self, job: &Job, nodes: &[DraftNode], tester: impl SplitTester) -> Result<()> {
        let mut pending = vec![ReachedNode { node: 0, rows: 0..self.rows.len() as u32 }];
        while let Some(reached) = pending.pop() {
            let (node, Range { start, end }) = (nodes[reached.node as usize], reached.rows.clone());
            if start == end {
                continue;
            }
            if node.is_leaf() {
                self.leaves.push(reached);
                continue;
            }
            job.check()?;
            let (rows, aside) = (&mut self.rows[start as usize..end as usize], &mut self.aside[..]);
            let mut kept = 0;
            for place in 0..rows.len() {
                let row = rows[place];
                (rows[kept], aside[place - kept]) = (row, row);
                kept += usize::from(tester.sends_left(&node, tester.locate(row)));
            }
            let moved = rows.len() - kept;
            rows[kept..].copy_from_slice(&aside[..moved]);

            let (middle, group) = (start + kept as u32, self.node_groups[reached.node as usize]);
            let until = &mut self.tested_until[group as usize];
            let first = *until <= start;
            *until = select_unpredictable(first, end, *until);
            self.splits.push(ReachedSplit { reached, middle, group, first });
            pending.push(ReachedNode { node: node.left + 1, rows: middle..end });
            pending.push(ReachedNode { node: node.left, rows: start..middle });
        }
        Ok(())
    }
}
