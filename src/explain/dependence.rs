//! Partial dependence (Friedman, 2001): what a forest predicts for rows whose values of some
//! features are replaced by those of each *point* of a grid.
//!
//! All rows and all points go down a tree together, as two sets. A split on one of those features
//! divides the points, and both children keep all the rows. Any other split divides the rows. Every
//! row that reaches a leaf does so with every point that reaches it. So a tree is walked once, and a
//! row is tested once at a split, however many points bring it there.

use std::ops::Range;

use super::leaves::ExplainedLeaves;
use crate::error::ensure;
use crate::memory::{collect, ensure_room, zeroed};
use crate::model::{DraftNode, Forest, Tree};
use crate::{Job, Matrix, Result};

/// The most rows in a *panel*, which go down a tree together. More would not fit in the cache.
const PANEL_ROWS: usize = 1 << 15;
/// The most values of X in a panel.
const PANEL_VALUES: usize = 1 << 22;
/// The most predictions of single rows that a panel adds to at once.
const PANEL_CURVES: usize = 1 << 18;

/// The values that replace those of some features.
pub struct PointGrid {
    n_points: usize,
    /// For each encoded column, the value at each point, or nothing if the rows keep their own.
    columns: Vec<Vec<f32>>,
}

impl PointGrid {
    /// `points` is an encoded table with a row for each point. Only the columns that are made from
    /// `sources` are read.
    pub fn new(forest: &Forest, points: &Matrix, sources: &[usize]) -> Result<Self> {
        let n_points = points.n_rows();
        ensure!(points.n_columns() == forest.n_features(), "the grid lacks some columns");
        ensure!((1..=u32::MAX as usize).contains(&n_points), "the grid must have points");
        let read = |column: usize| {
            if !sources.contains(&forest.source_of(column)) {
                return Ok(Vec::new());
            }
            let mut values: Vec<f32> = zeroed(n_points)?;
            points.read(0..n_points, column..column + 1, &mut values, [1, n_points]);
            let is_finite = !values.iter().any(|value| value.is_infinite());
            ensure!(is_finite, "grid contains infinity or a value too large for float32.");
            Ok(values)
        };
        Ok(Self { n_points, columns: (0..points.n_columns()).map(read).collect::<Result<_>>()? })
    }

    /// The number of points.
    pub fn n_points(&self) -> usize {
        self.n_points
    }
}

/// A node with the rows and points that reach it, as ranges of the lists in [`Descent`].
struct Arrival {
    node: u32,
    rows: Range<usize>,
    points: Range<usize>,
}

enum Task {
    /// Visits a child of a split that has divided the rows.
    Visit(Arrival),
    /// Visits a child of a split that has divided the points.
    Branch(Arrival),
    /// Ends the latest branch, which had these points.
    Close(Range<usize>),
}

/// Collects the leaves that rows and points reach.
trait LeafSink {
    /// Until the matching [`Self::close`], leaves are reached by a new set of points.
    fn branch(&mut self) {}
    fn close(&mut self, _points: &[u32]) {}
    fn add(&mut self, rows: &[u32], points: &[u32], channel: usize, value: f64);
}

/// The sum over the rows, by point and channel. A branch adds up its leaves first, and then gives
/// that total to each of its points.
struct Totals {
    channels: usize,
    sums: Vec<f64>,
    /// The totals of the open branches, by channel.
    open: Vec<f64>,
}

impl LeafSink for Totals {
    fn branch(&mut self) {
        self.open.resize(self.open.len() + self.channels, 0.0);
    }

    fn close(&mut self, points: &[u32]) {
        let totals = self.open.drain(self.open.len() - self.channels..).enumerate();
        for (channel, total) in totals.filter(|&(_, total)| total != 0.0) {
            for &point in points {
                self.sums[point as usize * self.channels + channel] += total;
            }
        }
    }

    #[inline(always)]
    fn add(&mut self, rows: &[u32], _: &[u32], channel: usize, value: f64) {
        let latest = self.open.len() - self.channels;
        self.open[latest + channel] += rows.len() as f64 * value;
    }
}

/// A sum for each row, point and channel.
struct Curves<'a> {
    n_points: usize,
    channels: usize,
    sums: &'a mut [f64],
}

impl LeafSink for Curves<'_> {
    #[inline(always)]
    fn add(&mut self, rows: &[u32], points: &[u32], channel: usize, value: f64) {
        let (channels, width) = (self.channels, self.n_points * self.channels);
        for &row in rows {
            let sums = &mut self.sums[row as usize * width..][channel..width];
            points.iter().for_each(|&point| sums[point as usize * channels] += value);
        }
    }
}

/// One thread's panel of rows, and its place in a tree.
struct Descent<'a> {
    x: &'a Matrix<'a>,
    grid: &'a PointGrid,
    leaves: &'a ExplainedLeaves<'a>,
    panel: Range<usize>,
    /// The panel, column by column. A sparse table is read where it lies.
    values: Vec<f32>,
    /// Splits reorder these two in place, so the children of a split have adjoining ranges.
    rows: Vec<u32>,
    points: Vec<u32>,
    tasks: Vec<Task>,
}

/// Moves the `items` that go left to the front, without a branch, and returns their number.
#[inline(always)]
fn divide(items: &mut [u32], goes_left: impl Fn(usize) -> bool) -> usize {
    let mut left = 0;
    for place in 0..items.len() {
        let item = items[place];
        // The `min` changes nothing, but spares a bounds check.
        items.swap(place, left.min(place));
        left += usize::from(goes_left(item as usize));
    }
    left
}

/// [`divide`] by each item's entry in `values`.
#[inline(always)]
#[expect(clippy::neg_cmp_op_on_partial_ord, reason = "the negation is what sends NaN left")]
fn divide_by(items: &mut [u32], values: &[f32], split: &DraftNode) -> usize {
    let threshold = split.threshold;
    if split.missing_left {
        divide(items, |item| !(values[item] > threshold))
    } else {
        divide(items, |item| values[item] <= threshold)
    }
}

impl<'a> Descent<'a> {
    fn new(x: &'a Matrix<'a>, grid: &'a PointGrid, leaves: &'a ExplainedLeaves<'a>) -> Self {
        let (panel, values, rows, points, tasks) = Default::default();
        Self { x, grid, leaves, panel, values, rows, points, tasks }
    }

    fn load(&mut self, panel: Range<usize>) -> Result<()> {
        if panel == self.panel {
            return Ok(());
        }
        let (len, width) = (panel.len(), self.x.n_columns());
        if self.x.sparse().is_none() {
            self.values = zeroed(len * width)?;
            self.x.read(panel.clone(), 0..width, &mut self.values, [1, len]);
        }
        self.rows = zeroed(len)?;
        self.points = collect(0..self.grid.n_points as u32)?;
        self.panel = panel;
        Ok(())
    }

    fn descend(&mut self, job: &Job, tree: &Tree, sink: &mut impl LeafSink) -> Result<()> {
        // Rows in rising order read their values in that order too.
        self.rows.iter_mut().zip(0..).for_each(|(row, index)| *row = index);
        let root = Arrival { node: 0, rows: 0..self.rows.len(), points: 0..self.points.len() };
        self.tasks.push(Task::Branch(root));
        while let Some(task) = self.tasks.pop() {
            match task {
                Task::Visit(arrival) => self.visit(tree, arrival, sink),
                Task::Branch(arrival) => {
                    job.check()?;
                    sink.branch();
                    self.tasks.push(Task::Close(arrival.points.clone()));
                    self.visit(tree, arrival, sink);
                }
                Task::Close(points) => sink.close(&self.points[points]),
            }
        }
        job.advance(self.rows.len());
        Ok(())
    }

    /// Follows `at` down as far as its points stay together, and leaves the rest as tasks.
    #[inline(always)]
    fn visit(&mut self, tree: &Tree, mut at: Arrival, sink: &mut impl LeafSink) {
        loop {
            let node = tree.plain_node(at.node);
            let (rows, points) =
                (&mut self.rows[at.rows.clone()], &mut self.points[at.points.clone()]);
            if node.is_leaf() {
                return self.leaves.read(tree, node.summary, |channel, value| {
                    sink.add(rows, points, channel as usize, value)
                });
            }
            let (column, right) = (node.column as usize, node.left + 1);
            let replaced = &self.grid.columns[column];
            let (left, all) = if !replaced.is_empty() {
                (divide_by(points, replaced, &node), points.len())
            } else if let Some(sparse) = self.x.sparse() {
                let goes_left = |row| node.sends_left(sparse.get(self.panel.start + row, column));
                (divide(rows, goes_left), rows.len())
            } else {
                let values = &self.values[column * self.panel.len()..][..self.panel.len()];
                (divide_by(rows, values, &node), rows.len())
            };
            at.node = if left == 0 { right } else { node.left };
            if left == 0 || left == all {
                continue;
            } else if replaced.is_empty() {
                let (middle, points) = (at.rows.start + left, at.points.clone());
                self.tasks.push(Task::Visit(Arrival {
                    node: right,
                    rows: middle..at.rows.end,
                    points,
                }));
                at.rows.end = middle;
            } else {
                let (middle, rows) = (at.points.start + left, at.rows.clone());
                let other = Arrival { node: right, rows, points: middle..at.points.end };
                at.points.end = middle;
                return self.tasks.extend([other, at].map(Task::Branch));
            }
        }
    }
}

impl Forest {
    /// The mean prediction over the rows of `x`, by point and channel. Progress counts rows times
    /// trees.
    pub fn partial_dependence(&self, job: &Job, x: &Matrix, grid: &PointGrid) -> Result<Vec<f64>> {
        let (trees, channels) = (self.trees(), self.leaf_layout().channels());
        let leaves = ExplainedLeaves::all(self.leaf_layout(), self.voting())?;
        ensure!(x.n_rows() > 0, "X has no rows to take the mean of");
        self.check_rows(job, x)?;
        // The panels do not depend on the threads, so neither does the order of any sum.
        let panel_rows = x.n_rows().div_ceil(x.n_rows().div_ceil(most_rows(x)));
        let len = grid.n_points.saturating_mul(channels);
        let mut means: Vec<f64> = zeroed(len)?;
        let add_up = |descent: &mut Descent, task: usize| {
            let first = task / trees.len() * panel_rows;
            descent.load(first..x.n_rows().min(first + panel_rows))?;
            let mut totals = Totals { channels, sums: zeroed(len)?, open: Vec::new() };
            descent.descend(job, &trees[task % trees.len()], &mut totals)?;
            Ok(totals.sums)
        };
        let tasks = x.n_rows().div_ceil(panel_rows) * trees.len();
        job.in_order(
            tasks,
            || Descent::new(x, grid, &leaves),
            add_up,
            |_, sums: Vec<f64>| {
                means.iter_mut().zip(sums).for_each(|(mean, sum)| *mean += sum);
            },
        )?;
        means.iter_mut().for_each(|mean| *mean /= x.n_rows() as f64 * trees.len() as f64);
        Ok(means)
    }

    /// The prediction for each row of `x`, point and channel, with the bits that
    /// [`Self::predict`] would give. Progress counts rows times trees.
    pub fn individual_dependence(
        &self,
        job: &Job,
        x: &Matrix,
        grid: &PointGrid,
    ) -> Result<Vec<f64>> {
        let (trees, channels) = (self.trees(), self.leaf_layout().channels());
        let leaves = ExplainedLeaves::all(self.leaf_layout(), self.voting())?;
        let (n_points, width) = (grid.n_points, grid.n_points.saturating_mul(channels));
        ensure_room::<f64>(x.n_rows().saturating_mul(width), "the curves")?;
        self.check_rows(job, x)?;
        let mut curves: Vec<f64> = zeroed(x.n_rows() * width)?;
        let most = most_rows(x).min(PANEL_CURVES / width).max(1);
        let panels = x.n_rows().div_ceil(most).max(1).next_multiple_of(job.threads());
        let panel_rows = x.n_rows().div_ceil(panels).max(1);
        let fill = |descent: &mut Descent, (panel, sums): (usize, &mut [f64])| {
            descent.load(panel * panel_rows..panel * panel_rows + sums.len() / width)?;
            let mut curves = Curves { n_points, channels, sums };
            trees.iter().try_for_each(|tree| descent.descend(job, tree, &mut curves))?;
            sums.iter_mut().for_each(|sum| *sum /= trees.len() as f64);
            Ok(())
        };
        let panels = curves.chunks_mut(panel_rows * width).enumerate();
        job.map(panels, || Descent::new(x, grid, &leaves), fill)?;
        Ok(curves)
    }
}

/// The most rows of `x` that a panel may have.
fn most_rows(x: &Matrix) -> usize {
    let copied_columns = if x.sparse().is_some() { 1 } else { x.n_columns() };
    (PANEL_VALUES / copied_columns).clamp(1, PANEL_ROWS)
}
