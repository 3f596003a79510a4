//! Which training rows a forest's trees grew from. Out-of-bag work and quantiles go back to them.

use std::sync::Arc;

use super::Forest;
use crate::encoding::{Hiding, RowKind};
use crate::error::ensure;
use crate::sample::{Bag, RowSet, Sampler};
use crate::{Error, Job, Matrix, Result};

/// What a forest knows about how its trees got their rows. A model file holds none of it.
#[derive(Clone, Debug, Default)]
pub(super) struct Origin {
    /// One for each tree.
    seeds: Option<Vec<u32>>,
    /// The sampler that all the trees drew from, if they share one and their seeds are known.
    sampler: Option<Arc<Sampler>>,
    /// Which rows had their level hidden from which trees. That goes by each tree's position, so
    /// only the forest that a fit returns knows it.
    hiding: Option<Arc<Hiding>>,
}

impl Origin {
    /// The origin of the trees at `indices`.
    pub fn select(&self, indices: &[usize]) -> Self {
        let seeds = self.seeds.as_ref().map(|all| indices.iter().map(|&at| all[at]).collect());
        Self { seeds, sampler: self.sampler.clone(), hiding: None }
    }

    /// The origin of the trees of all `forests`, of which there must be at least one.
    pub fn concat(forests: &[&Forest]) -> Self {
        let seeds: Option<Vec<_>> = forests.iter().map(|forest| forest.seeds()).collect();
        let is_shared = |first: &Arc<Sampler>| {
            let is_first = |other: &Arc<Sampler>| Arc::ptr_eq(first, other) || first == other;
            forests.iter().all(|forest| forest.sampler().is_some_and(is_first))
        };
        let sampler = forests[0].sampler().cloned().filter(is_shared);
        Self { seeds: seeds.map(|seeds| seeds.concat()), sampler, hiding: None }
    }
}

/// What it takes to draw each tree's bag again: the sampler and the seeds.
#[derive(Clone, Copy)]
pub(crate) struct Bags<'a> {
    sampler: &'a Sampler,
    pub seeds: &'a [u32],
}

impl<'a> Bags<'a> {
    /// Fills `bag` with the rows of the tree at `index`.
    pub fn draw(self, job: &Job, index: usize, bag: &mut Bag<'a>) -> Result<()> {
        self.sampler.draw(job, self.seeds[index], bag)
    }

    /// The rows that are not out of bag for the tree at `index`.
    pub fn seen(self, job: &Job, index: usize) -> Result<RowSet> {
        self.sampler.seen(job, self.seeds[index])
    }
}

impl Forest {
    /// The same trees, known to have grown from these `seeds` and, if given, this `sampler`.
    pub fn with_bags(mut self, sampler: Option<Arc<Sampler>>, seeds: &[u32]) -> Result<Self> {
        ensure!(seeds.len() == self.trees().len(), "there must be a seed for each tree");
        (self.origin.sampler, self.origin.seeds) = (sampler, Some(seeds.to_vec()));
        Ok(self)
    }

    pub(crate) fn with_hiding(mut self, hiding: Option<Hiding>) -> Self {
        self.origin.hiding = hiding.map(Arc::new);
        self
    }

    /// The seed of each tree, if they are known.
    pub fn seeds(&self) -> Option<&[u32]> {
        self.origin.seeds.as_deref()
    }

    /// How the trees got their rows, if that is known and the same for all.
    pub fn sampler(&self) -> Option<&Arc<Sampler>> {
        self.origin.sampler.as_ref()
    }

    /// The trees' bags. Fails if they are not known, or if `x` does not have as many rows as the
    /// training table.
    pub(crate) fn bags(&self, x: &Matrix) -> Result<Bags<'_>> {
        let (sampler, seeds) = self.sampler().zip(self.seeds()).ok_or_else(|| {
            Error::Invalid("the rows that the trees drew are not known: see with_bags".into())
        })?;
        ensure!(
            x.n_rows() == sampler.n_rows(),
            "X does not have the rows that the trees drew from"
        );
        Ok(Bags { sampler, seeds })
    }

    /// The encoded columns of the training table with no level hidden, for out-of-bag work.
    pub fn encode_training<'a>(&'a self, x: Matrix<'a>) -> Result<Matrix<'a>> {
        let groups = self.bags(&x)?.sampler.groups();
        self.encode_as(x, RowKind::Training { groups })
    }

    /// Makes an item for each tree from the encoded training table `x`, as that tree saw it while
    /// it grew.
    ///
    /// Trees differ in which levels were hidden from them. So `make` is called once for each set of
    /// trees that saw the same table, with their positions and that table. It returns an item for
    /// each of them, and this returns all the items in the order of the trees.
    pub(crate) fn as_grown<T>(
        &self,
        x: &Matrix,
        mut make: impl FnMut(&[usize], &Matrix) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let n_trees = self.trees().len();
        let (Some(hiding), Some(encoding)) = (&self.origin.hiding, self.encoding()) else {
            return make(&Vec::from_iter(0..n_trees), x);
        };
        hiding.by_set(n_trees, |set, trees| make(trees, &hiding.view(encoding, x, set)))
    }
}
