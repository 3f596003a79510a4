//! Trees that predict together.

use std::sync::Arc;

use super::{Criterion, Task, Tree};
use crate::error::ensure;
use crate::memory::zeroed;
use crate::{Error, Job, Matrix, Result};

/// One or more trees over the same columns and targets. Forests share trees, so a subset or a
/// merge copies none.
#[derive(Clone, Debug)]
pub struct Forest {
    n_features: usize,
    task: Task,
    criterion: Criterion,
    trees: Vec<Arc<Tree>>,
    steps_per_row: usize,
    n_nodes: usize,
}

impl Forest {
    /// A forest of `trees`, which must have been made for these features and this task.
    pub fn new(
        n_features: usize,
        task: Task,
        criterion: Criterion,
        trees: Vec<Arc<Tree>>,
    ) -> Result<Self> {
        task.check()?;
        ensure!(!trees.is_empty(), "a forest needs at least one tree");
        ensure!(
            criterion.classifies() != task.classes().is_empty(),
            "the criterion {criterion:?} does not suit the targets"
        );
        ensure!(
            trees.iter().all(|tree| tree.serves(n_features, &task)),
            "the trees differ in their features, outputs or classes"
        );
        ensure!(
            criterion != Criterion::AbsoluteError || !trees.iter().any(|tree| tree.derives()),
            "trees grown by absolute error need the medians of their splits"
        );
        let steps_per_row = trees.iter().map(|tree| tree.usual_depth() as usize + 4).sum();
        let n_nodes = trees.iter().map(|tree| tree.n_nodes()).sum();
        Ok(Self { n_features, task, criterion, trees, steps_per_row, n_nodes })
    }

    /// The number of encoded columns, which are what the trees test.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// The number of columns of the caller's table. Importances are reported for these.
    pub fn n_sources(&self) -> usize {
        self.n_features
    }

    /// The column of the caller's table that an encoded column is made from.
    pub fn source_of(&self, column: usize) -> usize {
        column
    }

    /// The encoded columns of new rows. They are computed as they are read.
    pub fn encode<'a>(&'a self, x: Matrix<'a>) -> Result<Matrix<'a>> {
        let (found, expected) = (x.n_columns(), self.n_sources());
        ensure!(found == expected, "X has {found} features, but the model takes {expected}");
        Ok(x)
    }

    /// The encoded columns of the training table as the trees saw them, for out-of-bag work.
    /// `groups` are those of the fit, one per row.
    pub fn encode_training<'a>(
        &'a self,
        x: Matrix<'a>,
        groups: Option<&'a [u32]>,
    ) -> Result<Matrix<'a>> {
        ensure!(groups.is_none_or(|groups| groups.len() == x.n_rows()), "each row needs a group");
        self.encode(x)
    }

    /// What the forest predicts.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The impurity that the trees' summaries hold.
    pub fn criterion(&self) -> Criterion {
        self.criterion
    }

    /// The trees, in the order in which their predictions are added.
    pub fn trees(&self) -> &[Arc<Tree>] {
        &self.trees
    }

    /// The nodes of all trees.
    pub fn n_nodes(&self) -> usize {
        self.n_nodes
    }

    /// The tree at `index`.
    pub fn tree(&self, index: usize) -> Result<&Arc<Tree>> {
        self.trees.get(index).ok_or_else(|| {
            Error::Invalid(format!("there is no tree {index} in a forest of {}", self.trees.len()))
        })
    }

    /// The forest of the trees at `indices`, in that order.
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Result<Self> {
        let trees = indices.into_iter().map(|index| self.tree(index).cloned());
        Self::new(self.n_features, self.task.clone(), self.criterion, trees.collect::<Result<_>>()?)
    }

    /// The forest of all the trees of `forests`, in order.
    ///
    /// It has the first one's criterion. Trees grown by another keep their own impurities.
    pub fn concat<'a>(forests: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let forests: Vec<_> = forests.into_iter().collect();
        ensure!(!forests.is_empty(), "there are no forests to join");
        let Self { n_features, task, criterion, .. } = forests[0];
        let mut trees = Vec::new();
        for forest in forests {
            ensure!(
                forest.n_features == *n_features && forest.task == *task,
                "the forests differ in their features, outputs or classes"
            );
            for tree in &forest.trees {
                trees.push(if forest.criterion == *criterion {
                    Arc::clone(tree)
                } else {
                    let mut draft = tree.to_draft();
                    draft.derive_summaries(task, forest.criterion)?;
                    Arc::new(Tree::new(&draft, *n_features, task)?)
                });
            }
        }
        Self::new(*n_features, task.clone(), *criterion, trees)
    }

    /// Each feature's share of the decrease in impurity, averaged over the trees that have any.
    pub fn feature_importances(&self, job: &Job) -> Result<Vec<f64>> {
        let mut importances: Vec<f64> = zeroed(self.n_features)?;
        // A few trees at a time, so that their gains never take much memory.
        for trees in self.trees.chunks(8 * job.threads()) {
            let gains_of =
                |_: &mut (), tree: &Arc<Tree>| tree.to_draft().gains(&self.task, self.criterion);
            for gains in job.map(trees.iter(), || (), gains_of)? {
                let total: f64 = gains.iter().map(|&(_, gain)| gain).sum();
                if total > 0.0 && total.is_finite() {
                    for (column, gain) in gains {
                        importances[column as usize] += gain / total;
                    }
                }
            }
        }
        let total: f64 = importances.iter().sum();
        if total > 0.0 {
            importances.iter_mut().for_each(|importance| *importance /= total);
        }
        Ok(importances)
    }

    /// Roughly how many nanoseconds one thread takes to predict `n_rows` rows.
    pub fn work(&self, n_rows: usize) -> usize {
        let per_row = self.steps_per_row + self.n_features + self.task.channels();
        n_rows.saturating_mul(per_row) / 2
    }
}
