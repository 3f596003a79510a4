//! Forests made of the trees of others. They share the trees, so few or none are copied.

use std::sync::Arc;

use super::origin::Origin;
use super::{Forest, Tree};
use crate::Result;
use crate::encoding::Encoding;
use crate::error::ensure;

impl Forest {
    /// The forest of the trees at `indices`, in that order.
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Result<Self> {
        let indices = Vec::from_iter(indices);
        let trees = indices.iter().map(|&index| self.tree(index).cloned());
        let mut forest = self.with_trees(trees.collect::<Result<_>>()?)?;
        forest.origin = self.origin.select(&indices);
        Ok(forest)
    }

    /// The forest of all the trees of `forests`, in order.
    ///
    /// It has the first forest's recipe and voting. A tree that was grown by another rule has the
    /// summaries of its splits stored, since deriving them by the first forest's rule would be
    /// wrong.
    ///
    /// Its encoding is the union of the forests' encodings, which must give each level of a
    /// category the same code.
    pub fn concat<'a>(forests: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let forests: Vec<_> = forests.into_iter().collect();
        ensure!(!forests.is_empty(), "there are no forests to join");
        let (first, layout) = (forests[0], forests[0].leaf_layout());
        let agrees = |other: &&Self| {
            other.n_sources() == first.n_sources()
                && other.leaf_layout() == layout
                && other.timeline().is_some() == first.timeline().is_some()
        };
        ensure!(
            forests.iter().all(agrees),
            "the forests differ in their features, outputs or classes"
        );
        let union = union_of_encodings(&forests)?;
        let mut trees = Vec::new();
        for (index, forest) in forests.iter().enumerate() {
            for mut tree in forest.trees().iter().cloned() {
                if forest.rule() != first.rule() {
                    let mut draft = tree.to_draft();
                    draft.derive_summaries(layout, forest.rule())?;
                    let summarised = Tree::new(&draft, forest.n_features(), layout)?;
                    tree = Arc::new(summarised.with_targets_of(&tree, layout.outputs())?);
                }
                if let Some((encoding, columns)) = &union {
                    tree = Tree::remapped(&tree, &columns[index], encoding.n_columns())?;
                }
                trees.push(tree);
            }
        }
        let joined = match union {
            None => first.with_trees(trees)?,
            Some((encoding, _)) => Self::new(encoding.n_columns(), first.recipe().clone(), trees)?
                .with_encoding(encoding.into())?
                .with_voting(first.voting())?,
        };
        let mut joined = joined.on_one_timeline()?;
        joined.origin = Origin::concat(&forests);
        Ok(joined)
    }
}

/// An encoding that serves all `forests`, with the place in it of each one's columns. None if they
/// share their encoding already.
fn union_of_encodings(forests: &[&Forest]) -> Result<Option<(Encoding, Vec<Vec<u32>>)>> {
    let address = |forest: &Forest| forest.encoding().map(std::ptr::from_ref);
    if forests.iter().all(|forest| address(forest) == address(forests[0])) {
        return Ok(None);
    }
    let identity = Encoding::identity(forests[0].n_sources());
    let parts: Vec<_> =
        forests.iter().map(|forest| forest.encoding().unwrap_or(&identity)).collect();
    Encoding::union(&parts).map(Some)
}
