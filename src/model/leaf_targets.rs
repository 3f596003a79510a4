//! The training targets in a regression tree's leaves, from which quantiles follow.
//!
//! A *cell* is one output of one leaf, numbered `payload * outputs + output`. It keeps its distinct
//! targets, each with its share of the leaf's weight. A cell whose targets all equal its prediction
//! stores nothing, so a fully grown tree takes no more room than it does for means.

use std::sync::Arc;

use super::bytes::{ByteReader, malformed, put_varint};
use super::table::LeafTable;
use super::{Forest, Tree};
use crate::error::ensure;
use crate::grouping::Grouping;
use crate::memory::{reserve, with_capacity, zeroed};
use crate::strategy::LeafLayout;
use crate::{Error, Result};

/// The number of [`Marks`].
pub(crate) const MARKS: usize = 5;
/// The levels of the marks: the middles of five equal shares of the weight.
const MARK_LEVELS: Marks = [0.1, 0.3, 0.5, 0.7, 0.9];
/// A cell with more outcomes than this is large.
const LARGE: usize = 32;

/// A cell's *marks*: its quantiles at [`MARK_LEVELS`], which stand for its whole distribution where
/// speed matters more than exactness.
pub(crate) type Marks = [f64; MARKS];

/// A distinct target, and its share of a leaf's weight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Outcome {
    pub value: f64,
    pub share: f64,
}

/// The distinct targets in each cell of one tree.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LeafTargets {
    /// Where each cell's outcomes start, and then their number. Empty if no cell has any.
    starts: Vec<u32>,
    /// Within a cell, by rising value.
    outcomes: Vec<Outcome>,
    /// For each outcome, its cell's share up to and including it. Empty if no cell is large.
    running: Vec<f64>,
    /// The marks of each large cell, at index `start / LARGE`. A large cell is longer than
    /// [`LARGE`], so no two of them get the same index.
    marks: Vec<Marks>,
}

/// The distribution in one cell.
#[derive(Clone, Copy)]
pub(crate) enum LeafDistribution<'a> {
    /// All targets have this value.
    Pure(f64),
    Small(&'a [Outcome]),
    Large(LargeLeaf<'a>),
}

/// A cell with many outcomes. Its running shares and marks are stored, so that no query has to read
/// all of them.
#[derive(Clone, Copy)]
pub(crate) struct LargeLeaf<'a> {
    targets: &'a LeafTargets,
    start: u32,
    end: u32,
}

impl<'a> LargeLeaf<'a> {
    pub fn outcomes(self) -> &'a [Outcome] {
        &self.targets.outcomes[self.start as usize..self.end as usize]
    }

    /// The share up to and including each outcome.
    pub fn running(self) -> &'a [f64] {
        &self.targets.running[self.start as usize..self.end as usize]
    }
}

impl LeafDistribution<'_> {
    #[inline]
    pub fn marks(&self) -> Marks {
        match *self {
            Self::Pure(value) => [value; MARKS],
            Self::Small(outcomes) => marks_of(outcomes),
            Self::Large(large) => large.targets.marks[large.start as usize / LARGE],
        }
    }
}

fn marks_of(outcomes: &[Outcome]) -> Marks {
    let (mut running, mut places) = (0.0, [0; MARKS]);
    for outcome in &outcomes[..outcomes.len() - 1] {
        running += outcome.share;
        for (place, level) in places.iter_mut().zip(MARK_LEVELS) {
            *place += usize::from(running < level);
        }
    }
    places.map(|place| outcomes[place].value)
}

impl LeafTargets {
    /// Collects the targets of a tree. `members` yields a cell and one target in it, with the row's
    /// weight as its `share`. `values` are the tree's predictions, by cell.
    pub fn new(
        values: &[f64],
        members: impl Iterator<Item = (usize, Outcome)> + Clone,
    ) -> Result<Self> {
        let mut mixed: Vec<bool> = zeroed(values.len())?;
        members.clone().for_each(|(cell, outcome)| mixed[cell] |= outcome.value != values[cell]);
        if !mixed.contains(&true) {
            return Ok(Self::default());
        }
        let (mut cells, mut all) = (Vec::new(), Vec::new());
        ensure!(values.len() <= u32::MAX as usize, "a tree has too many targets to keep");
        for (cell, outcome) in members.filter(|&(cell, _)| mixed[cell]) {
            reserve(&mut cells, 1)?;
            reserve(&mut all, 1)?;
            cells.push(cell as u32);
            all.push(outcome);
        }
        let by_cell = Grouping::new(values.len(), cells.iter().copied())?;
        let (mut starts, mut outcomes) =
            (with_capacity(values.len() + 1)?, with_capacity(all.len())?);
        starts.push(0);
        let mut cell = Vec::new();
        for positions in (0..values.len() as u32).map(|cell| by_cell.of(cell)) {
            cell.clear();
            reserve(&mut cell, positions.len())?;
            cell.extend(positions.iter().map(|&position| all[position as usize]));
            cell.sort_by(|a, b| a.value.total_cmp(&b.value));
            let weight = |run: &[Outcome]| run.iter().map(|outcome| outcome.share).sum::<f64>();
            let (whole, runs) = (weight(&cell), cell.chunk_by(|a, b| a.value == b.value));
            outcomes.extend(runs.map(|run| Outcome { share: weight(run) / whole, ..run[0] }));
            starts.push(outcomes.len() as u32);
        }
        outcomes.shrink_to_fit();
        Self::indexed(starts, outcomes)
    }

    /// Adds the running shares and the marks of the large cells.
    fn indexed(starts: Vec<u32>, outcomes: Vec<Outcome>) -> Result<Self> {
        let cells = starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        let (mut running, mut marks) = (Vec::new(), Vec::new());
        for cell in cells.filter(|cell| cell.len() > LARGE) {
            if running.is_empty() {
                (running, marks) = (zeroed(outcomes.len())?, zeroed(outcomes.len() / LARGE)?);
            }
            marks[cell.start / LARGE] = marks_of(&outcomes[cell.clone()]);
            let mut total = 0.0;
            for at in cell {
                total += outcomes[at].share;
                running[at] = total;
            }
        }
        Ok(Self { starts, outcomes, running, marks })
    }

    /// The distribution in `cell`. `values` are the tree's, by cell.
    #[inline]
    pub fn leaf(&self, values: &[f64], cell: usize) -> LeafDistribution<'_> {
        match self.outcomes(cell) {
            [] => LeafDistribution::Pure(values[cell]),
            outcomes if outcomes.len() <= LARGE => LeafDistribution::Small(outcomes),
            _ => {
                let (start, end) = (self.starts[cell], self.starts[cell + 1]);
                LeafDistribution::Large(LargeLeaf { targets: self, start, end })
            }
        }
    }

    pub fn has_large(&self) -> bool {
        !self.running.is_empty()
    }

    /// Empty if all of the cell's targets equal its value.
    #[inline]
    fn outcomes(&self, cell: usize) -> &[Outcome] {
        match self.starts.get(cell..cell + 2) {
            Some(&[start, end]) => &self.outcomes[start as usize..end as usize],
            _ => &[],
        }
    }

    /// The number of outcomes in all cells.
    pub fn len(&self) -> usize {
        self.outcomes.len()
    }

    fn put(&self, out: &mut Vec<u8>) {
        let cells = || (0..self.starts.len()).filter(|&cell| !self.outcomes(cell).is_empty());
        put_varint(out, 1 + cells().count() as u64);
        let mut next = 0;
        for cell in cells() {
            put_varint(out, (cell - next) as u64);
            put_varint(out, self.outcomes(cell).len() as u64);
            for Outcome { value, share } in self.outcomes(cell) {
                out.extend([value, share].iter().flat_map(|number| number.to_le_bytes()));
            }
            next = cell + 1;
        }
    }

    fn take(reader: &mut ByteReader, n_cells: usize) -> Result<Option<Self>> {
        let Some(listed) = reader.varint()?.checked_sub(1) else { return Ok(None) };
        let (mut starts, mut outcomes) = (Vec::new(), Vec::new());
        for _ in 0..listed {
            let cell = starts.len().saturating_add(reader.u32()? as usize);
            ensure!(cell < n_cells, "{}", malformed("a leaf's targets have no leaf"));
            starts.resize(cell + 1, outcomes.len() as u32);
            let (mut total, mut previous) = (0.0, f64::NEG_INFINITY);
            for _ in 0..reader.count()? {
                let Outcome { value, share } =
                    Outcome { value: reader.f64()?, share: reader.f64()? };
                let rises = value.is_finite() && value > previous;
                total += if rises && share >= 0.0 { share } else { f64::NAN };
                previous = value;
                outcomes.push(Outcome { value, share });
            }
            let sound = (total - 1.0).abs() < 1e-6 && outcomes.len() <= u32::MAX as usize;
            ensure!(sound, "{}", malformed("a leaf's targets are no distribution"));
        }
        if listed > 0 {
            starts.resize(n_cells + 1, outcomes.len() as u32);
        }
        Self::indexed(starts, outcomes).map(Some)
    }
}

impl Tree {
    /// This tree with the targets of `other`, which has the same nodes but other payloads.
    pub(super) fn with_targets_of(self, other: &Self, outputs: usize) -> Result<Self> {
        let (Some(targets), LeafTable::Dense(values)) = (other.leaf_targets(), self.table()) else {
            return Ok(self);
        };
        let (ours, theirs) = (self.plain_nodes(), other.plain_nodes());
        let leaves = ours.iter().zip(&theirs).filter(|(node, _)| node.is_leaf());
        let members = leaves.flat_map(|(new, old)| {
            (0..outputs).flat_map(move |output| {
                let [to, from] = [new, old].map(|leaf| leaf.summary as usize * outputs + output);
                targets.outcomes(from).iter().map(move |&outcome| (to, outcome))
            })
        });
        let targets = LeafTargets::new(values, members)?;
        Ok(self.with_targets(targets))
    }
}

impl Forest {
    /// The values of the tree at `index`, by cell.
    pub(crate) fn leaf_values(&self, index: usize) -> Result<&[f64]> {
        match self.leaf_layout() {
            LeafLayout::Dense { .. } => Ok(self.trees()[index].table().numbers()),
            LeafLayout::Shares { .. } => Err(no_quantiles()),
        }
    }

    /// The file section of the leaves' targets, if any tree has them.
    pub(super) fn encode_leaf_targets(&self) -> Option<Vec<u8>> {
        self.trees().iter().find_map(|tree| tree.leaf_targets())?;
        let mut out = Vec::new();
        for tree in self.trees() {
            match tree.leaf_targets() {
                Some(targets) => targets.put(&mut out),
                None => put_varint(&mut out, 0),
            }
        }
        Some(out)
    }

    /// This forest with the targets of that section.
    pub(super) fn decode_leaf_targets(self, section: &[u8]) -> Result<Self> {
        let mut reader = ByteReader(section);
        let take = |(index, tree): (usize, &Arc<Tree>)| {
            let values = self.leaf_values(index).map_err(|_| malformed("classes have targets"))?;
            let targets = LeafTargets::take(&mut reader, values.len())?;
            Ok(targets
                .map_or(Arc::clone(tree), |kept| Arc::new(Tree::clone(tree).with_targets(kept))))
        };
        let trees = self.trees().iter().enumerate().map(take).collect::<Result<_>>()?;
        reader.finish()?;
        self.keeping_targets(trees)
    }
}

pub(super) fn no_quantiles() -> Error {
    Error::Invalid("only regression trees have quantiles".into())
}
