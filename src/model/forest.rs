//! Trees that predict together.

use std::sync::Arc;

use super::{Criterion, Task, Tree};
use crate::encoding::{Encoding, Hiding, Rows};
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
    /// None if the trees test the caller's columns as they are.
    encoding: Option<Arc<Encoding>>,
    /// The levels that these very trees did not see. Only the forest that a fit returns knows them.
    hiding: Option<Arc<Hiding>>,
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
        Ok(Self {
            n_features,
            task,
            criterion,
            trees,
            encoding: None,
            hiding: None,
            steps_per_row,
            n_nodes,
        })
    }

    /// The same trees, as tests of the columns that `encoding` makes.
    pub fn with_encoding(self, encoding: Arc<Encoding>) -> Result<Self> {
        ensure!(encoding.n_columns() == self.n_features, "the encoding does not suit the trees");
        Ok(Self { encoding: Some(encoding), ..self })
    }

    pub(crate) fn with_hiding(self, hiding: Option<Hiding>) -> Self {
        Self { hiding: hiding.map(Arc::new), ..self }
    }

    /// Calls `make` with the positions of some trees, and the encoded training table `x` as those
    /// trees saw it while they grew. `make` returns an item per tree, and this returns them all.
    pub fn as_grown<T>(
        &self,
        x: &Matrix,
        mut make: impl FnMut(&[usize], &Matrix) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let n_trees = self.trees.len();
        let (Some(hiding), Some(encoding)) = (&self.hiding, self.encoding()) else {
            return make(&Vec::from_iter(0..n_trees), x);
        };
        hiding.by_set(n_trees, |set, trees| make(trees, &hiding.view(encoding, x, set)))
    }

    /// The same trees, for a table that has been encoded already.
    pub fn without_encoding(&self) -> Self {
        Self { encoding: None, hiding: None, ..self.clone() }
    }

    /// A forest of other trees, for the same columns and targets as this one.
    pub fn with_trees(&self, trees: Vec<Arc<Tree>>) -> Result<Self> {
        let forest = Self::new(self.n_features, self.task.clone(), self.criterion, trees)?;
        Ok(Self { encoding: self.encoding.clone(), ..forest })
    }

    /// How the caller's columns become those that the trees test, unless by a cast alone.
    pub fn encoding(&self) -> Option<&Encoding> {
        self.encoding.as_deref()
    }

    /// The number of encoded columns, which are what the trees test.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// The sources whose levels' codes follow all sources in the caller's table.
    pub fn companions(&self) -> &[usize] {
        self.encoding().map_or(&[], Encoding::companions)
    }

    /// The number of the caller's features. Importances are reported for these.
    pub fn n_sources(&self) -> usize {
        self.encoding().map_or(self.n_features, Encoding::n_sources)
    }

    /// The column of the caller's table that an encoded column is made from.
    #[inline]
    pub fn source_of(&self, column: usize) -> usize {
        self.encoding().map_or(column, |encoding| encoding.source_of(column))
    }

    /// The encoded columns of new rows, which is what prediction takes.
    pub fn encode<'a>(&'a self, x: Matrix<'a>) -> Result<Matrix<'a>> {
        self.encode_as(x, Rows::New)
    }

    /// The encoded columns of the training table with no level hidden, for out-of-bag work.
    /// `groups` are those of the fit, one per row.
    pub fn encode_training<'a>(
        &'a self,
        x: Matrix<'a>,
        groups: Option<&'a [u32]>,
    ) -> Result<Matrix<'a>> {
        self.encode_as(x, Rows::Training { groups })
    }

    /// The encoded columns of either kind of rows.
    pub fn encode_as<'a>(&'a self, x: Matrix<'a>, rows: Rows<'a>) -> Result<Matrix<'a>> {
        let (found, expected) = (x.n_columns(), self.n_sources() + self.companions().len());
        ensure!(found == expected, "X has {found} features, but the model takes {expected}");
        if let Rows::Training { groups: Some(groups) } = rows {
            ensure!(groups.len() == x.n_rows(), "each row needs a group");
        }
        match self.encoding() {
            Some(encoding) => encoding.view(x, rows),
            None => x.cast(),
        }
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

    pub(super) fn tree_mut(&mut self, index: usize) -> &mut Arc<Tree> {
        &mut self.trees[index]
    }

    /// The forest of the trees at `indices`, in that order.
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Result<Self> {
        let trees = indices.into_iter().map(|index| self.tree(index).cloned());
        self.with_trees(trees.collect::<Result<_>>()?)
    }

    /// The forest of all the trees of `forests`, in order.
    ///
    /// It has the first one's criterion. Trees grown by another keep their own impurities.
    /// Its encoding is the union of theirs, whose categories must have the same codes.
    pub fn concat<'a>(forests: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let forests: Vec<_> = forests.into_iter().collect();
        ensure!(!forests.is_empty(), "there are no forests to join");
        let first @ Self { task, criterion, .. } = forests[0];
        ensure!(
            forests
                .iter()
                .all(|forest| forest.n_sources() == first.n_sources() && forest.task == *task),
            "the forests differ in their features, outputs or classes"
        );
        let union = Self::union_of_encodings(&forests)?;
        let mut trees = Vec::new();
        for (index, forest) in forests.iter().enumerate() {
            for mut tree in forest.trees.iter().cloned() {
                if forest.criterion != *criterion {
                    let mut draft = tree.to_draft();
                    draft.derive_summaries(task, forest.criterion)?;
                    let summarised = Tree::new(&draft, forest.n_features, task)?;
                    tree = Arc::new(summarised.with_targets_of(&tree, task.outputs())?);
                }
                if let Some((encoding, columns)) = &union {
                    tree = Tree::remapped(&tree, &columns[index], encoding.n_columns())?;
                }
                trees.push(tree);
            }
        }
        let Some((encoding, _)) = union else { return first.with_trees(trees) };
        Self::new(encoding.n_columns(), task.clone(), *criterion, trees)?
            .with_encoding(encoding.into())
    }

    /// Nothing if the forests share their encoding already.
    fn union_of_encodings(forests: &[&Self]) -> Result<Option<(Encoding, Vec<Vec<u32>>)>> {
        let address = |forest: &Self| forest.encoding.as_ref().map(Arc::as_ptr);
        if forests.iter().all(|forest| address(forest) == address(forests[0])) {
            return Ok(None);
        }
        let identity = Encoding::identity(forests[0].n_sources());
        let parts: Vec<_> =
            forests.iter().map(|forest| forest.encoding().unwrap_or(&identity)).collect();
        Encoding::union(&parts).map(Some)
    }

    /// Each source's share of the decrease in impurity, averaged over the trees that have any.
    pub fn feature_importances(&self, job: &Job) -> Result<Vec<f64>> {
        let mut importances: Vec<f64> = zeroed(self.n_sources())?;
        // A few trees at a time, so that their gains never take much memory.
        for trees in self.trees.chunks(8 * job.threads()) {
            let gains_of = |_: &mut (), tree: &Arc<Tree>| {
                tree.announce_draft()?;
                tree.to_draft().gains(&self.task, self.criterion)
            };
            for gains in job.map(trees.iter(), || (), gains_of)? {
                let total: f64 = gains.iter().map(|&(_, gain)| gain).sum();
                if total > 0.0 && total.is_finite() {
                    for (column, gain) in gains {
                        importances[self.source_of(column as usize)] += gain / total;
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

    /// Roughly what one row's walks cost, in steps.
    pub(crate) fn steps_per_row(&self) -> usize {
        self.steps_per_row
    }

    /// Roughly how many nanoseconds one thread takes to predict `n_rows` rows.
    pub fn work(&self, n_rows: usize) -> usize {
        let per_row = self.steps_per_row + self.n_features + self.task.channels();
        n_rows.saturating_mul(per_row) / 2
    }
}
