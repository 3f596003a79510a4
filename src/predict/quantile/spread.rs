//! The mean and semivariances of a row's distribution. Models that were saved in format 1 make
//! their prediction intervals from these.

use crate::model::Forest;
use crate::model::leaf_targets::{LeafDistribution, Outcome};
use crate::{Job, Matrix, Result};

/// The numbers that [`Forest::predict_spread`] gives for each row and output.
pub const SPREAD_FIELDS: usize = 4;

impl Forest {
    /// Writes, by row and output: the distribution's mean; the parts of its variance from below
    /// and from above that; and the number of trees.
    pub fn predict_spread(&self, job: &Job, x: &Matrix, out: &mut [f64]) -> Result<()> {
        self.for_mixtures(job, x, false, out, SPREAD_FIELDS, |outcomes, _, leaves, out| {
            out.copy_from_slice(&spread(leaves, outcomes));
        })
    }
}

fn spread(leaves: &[LeafDistribution], outcomes: &mut Vec<Outcome>) -> [f64; SPREAD_FIELDS] {
    outcomes.clear();
    for leaf in leaves {
        match *leaf {
            LeafDistribution::Pure(value) => outcomes.push(Outcome { value, share: 1.0 }),
            LeafDistribution::Small(own) => outcomes.extend_from_slice(own),
            LeafDistribution::Large(large) => outcomes.extend_from_slice(large.outcomes()),
        }
    }
    let (n_trees, origin) = (leaves.len() as f64, outcomes[0].value);
    let offsets = outcomes.iter().map(|outcome| outcome.share * (outcome.value - origin));
    let mean = origin + offsets.sum::<f64>() / n_trees;
    let (mut below, mut above) = (0.0, 0.0);
    for &Outcome { value, share } in outcomes.iter() {
        let offset = value - mean;
        below += share * offset.min(0.0) * offset;
        above += share * offset.max(0.0) * offset;
    }
    [mean, below / n_trees, above / n_trees, n_trees]
}
