//! Trees that predict together.

use std::sync::Arc;

use super::leaf_targets::no_quantiles;
use super::origin::Origin;
use super::{Tree, Voting};
use crate::encoding::{Encoding, RowKind};
use crate::error::ensure;
use crate::kinds::Recipe;
use crate::memory::zeroed;
use crate::strategy::{LeafLayout, Rule};
use crate::{Error, Job, Matrix, Result};

/// One or more trees over the same columns and targets.
#[derive(Clone, Debug)]
pub struct Forest {
    n_features: usize,
    recipe: Recipe,
    trees: Vec<Arc<Tree>>,
    /// None if the trees test the caller's columns as they are.
    encoding: Option<Arc<Encoding>>,
    voting: Voting,
    pub(super) origin: Origin,
    steps_per_row: usize,
    n_nodes: usize,
}

impl Forest {
    /// A forest of `trees`, which must have been made for these features and this recipe.
    pub fn new(n_features: usize, recipe: Recipe, trees: Vec<Arc<Tree>>) -> Result<Self> {
        recipe.leaves().check()?;
        ensure!(!trees.is_empty(), "a forest needs at least one tree");
        ensure!(
            trees.iter().all(|tree| tree.serves(n_features, recipe.leaves())),
            "the trees differ in their features, outputs or classes"
        );
        ensure!(
            recipe.rule().derives_splits() || !trees.iter().any(|tree| tree.derives()),
            "trees grown by {} need a summary of each split",
            recipe.criterion()
        );
        let steps_per_row = trees.iter().map(|tree| tree.usual_depth() as usize + 4).sum();
        let n_nodes = trees.iter().map(|tree| tree.n_nodes()).sum();
        let (encoding, voting, origin) = Default::default();
        Ok(Self { n_features, recipe, trees, encoding, voting, origin, steps_per_row, n_nodes })
    }

    /// The same trees, as tests of the columns that `encoding` makes.
    pub fn with_encoding(self, encoding: Arc<Encoding>) -> Result<Self> {
        ensure!(encoding.n_columns() == self.n_features, "the encoding does not suit the trees");
        Ok(Self { encoding: Some(encoding), ..self })
    }

    /// The same trees, combined in this way.
    pub fn with_voting(self, voting: Voting) -> Result<Self> {
        voting.check(self.leaf_layout())?;
        Ok(Self { voting, ..self })
    }

    /// The same trees, for a table that has been encoded already.
    pub fn without_encoding(&self) -> Self {
        Self { encoding: None, ..self.clone() }.with_hiding(None)
    }

    /// A forest like this one, of other trees. Their bags are not known.
    pub fn with_trees(&self, trees: Vec<Arc<Tree>>) -> Result<Self> {
        let forest = Self::new(self.n_features, self.recipe.clone(), trees)?;
        Ok(Self { encoding: self.encoding.clone(), voting: self.voting, ..forest })
    }

    /// This forest with `trees`, which are its own but keep their leaves' targets.
    pub(crate) fn keeping_targets(&self, trees: Vec<Arc<Tree>>) -> Result<Self> {
        let recipe = self.recipe.keeping_targets().ok_or_else(no_quantiles)?;
        Ok(Self { recipe, origin: self.origin.clone(), ..self.with_trees(trees)? })
    }

    /// How the caller's columns become those that the trees test. None if they are only cast to
    /// `f32`.
    pub fn encoding(&self) -> Option<&Encoding> {
        self.encoding.as_deref()
    }

    /// The number of encoded columns, which are what the trees test.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// The sources that are both a number and a category. Each has a further column at the end of
    /// the caller's table, with the codes of its levels. See [`crate::encoding`].
    pub fn companions(&self) -> &[usize] {
        self.encoding().map_or(&[], Encoding::companions)
    }

    /// The number of *sources*: the caller's features, before any encoding. Importances are
    /// reported for these.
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
        self.encode_as(x, RowKind::New)
    }

    /// The encoded columns of `x`, which holds new rows or the training rows, as `rows` says.
    pub(super) fn encode_as<'a>(&'a self, x: Matrix<'a>, rows: RowKind<'a>) -> Result<Matrix<'a>> {
        let (found, expected) = (x.n_columns(), self.n_sources() + self.companions().len());
        ensure!(found == expected, "X has {found} features, but the model takes {expected}");
        match self.encoding() {
            Some(encoding) => encoding.view(x, rows),
            None => x.cast(),
        }
    }

    /// The kind of forest, and its criterion.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// The form of a prediction.
    pub fn leaf_layout(&self) -> &LeafLayout {
        self.recipe.leaves()
    }

    /// The loss whose mean the trees' summaries hold.
    pub fn rule(&self) -> Rule {
        self.recipe.rule()
    }

    /// How the trees are combined.
    pub fn voting(&self) -> Voting {
        self.voting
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

    /// The mean decrease in impurity (MDI): each source's share of a tree's total gain, averaged
    /// over the trees that have any gain.
    pub fn feature_importances(&self, job: &Job) -> Result<Vec<f64>> {
        let mut importances: Vec<f64> = zeroed(self.n_sources())?;
        // A few trees at a time, so that their gains never take much memory.
        for trees in self.trees.chunks(8 * job.threads()) {
            let gains_of = |_: &mut (), tree: &Arc<Tree>| {
                tree.check_draft_headroom()?;
                tree.to_draft().gains(self.leaf_layout(), self.rule())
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
        let per_row = self.steps_per_row + self.n_features + self.leaf_layout().channels();
        n_rows.saturating_mul(per_row) / 2
    }
}
