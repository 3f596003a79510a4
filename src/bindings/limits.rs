//! Refuses a fit that is far larger than anyone means, before it takes any time or memory.
//!
//! Only new fits are held to these limits. Saved and merged forests may be larger.

use crate::Result;
use crate::error::ensure;
use crate::sample::Sampler;

/// The estimators' rule for `n_estimators` has the same number.
const MOST_TREES: usize = 1_000_000;
/// With so many draws, every tree has every row about equally often, and more change nothing.
const MOST_DRAWS_PER_ROW: usize = 100;
/// A small table may stand for many more rows, through weights that are counts.
const DRAWS_ALWAYS_ALLOWED: usize = 10_000_000;

pub(super) fn check_trees(count: usize) -> Result<()> {
    ensure!(
        count <= MOST_TREES,
        "n_estimators, the number of seeds, can be {MOST_TREES} at most, not {count}"
    );
    Ok(())
}

pub(super) fn check_draws(sampler: &Sampler) -> Result<()> {
    let (draws, n_rows) = (sampler.draws(), sampler.n_rows());
    let most = n_rows.saturating_mul(MOST_DRAWS_PER_ROW).max(DRAWS_ALWAYS_ALLOWED);
    ensure!(
        draws <= most,
        "max_samples comes to {draws} draws per tree, and the limit for {n_rows} rows is {most}. \
         An integer is the number of draws; a float multiplies the number of rows, or their total \
         weight."
    );
    Ok(())
}
