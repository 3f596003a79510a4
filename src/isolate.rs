//! A whole fit of an isolation forest, which has no y and ranks nothing.
//!
//! The result is a regression forest that predicts a row's mean path length, and a model file stores
//! it as such.

use std::sync::Arc;

use crate::encoding::RowKind;
use crate::error::ensure;
use crate::grow::{self, usual_path_length};
use crate::kinds::{Kind, Recipe};
use crate::model::{Forest, Tree};
use crate::prepare::{self, Categories, precise};
use crate::sample::Sampler;
use crate::{Job, Matrix, Result};

/// Grows an isolation tree for each of `seeds`, on `max_features` columns. Progress counts trees.
pub fn isolate(
    job: &Job,
    x: &Matrix,
    (sampler, seeds): (&Arc<Sampler>, &[u32]),
    categories: &Categories,
    max_features: usize,
) -> Result<Forest> {
    grow::check_table(x, sampler)?;
    ensure!(max_features >= 1, "max_features must be at least 1");
    // The trees read few rows, so that most of a fit's time goes to each pass over the table.
    let is_modest = precise::is_modest(job, x)?;
    let encoding = prepare::learn_rarities(job, x, categories, is_modest)?;
    let encoded = match &encoding {
        Some(encoding) => encoding.view(x.clone(), RowKind::New)?,
        None => x.clone().cast()?,
    };
    let (width, n_sources) = (encoded.n_columns(), x.n_columns() - categories.companions.len());
    let source_of = |column| encoding.as_ref().map_or(column, |known| known.source_of(column));
    let sources: Vec<_> = (0..width).map(source_of).collect();
    let recipe = Recipe::new(Kind::Regression, "squared_error", 1, None)?;
    let grow = |(): &mut (), &seed: &u32| {
        let columns = grow::drawn_columns(seed, &sources, n_sources, max_features);
        let draft = grow::isolation_tree(job, &encoded, &sampler.rows(job, seed)?, &columns, seed)?;
        job.advance(1);
        Tree::pack(job, &draft, width, recipe.leaves()).map(Arc::new)
    };
    let trees = job.map(seeds.iter(), || (), grow)?;
    let mut forest = Forest::new(width, recipe, trees)?;
    if !is_modest {
        // The trees have read only their own rows, so an infinity could hide among the others.
        forest.check_rows(job, &encoded)?;
    }
    if let Some(encoding) = &encoding {
        let steps = precise::keep_used_cuts(job, encoding.steps(), forest.trees())?;
        forest = forest.with_encoding(encoding.with_steps(steps)?.into())?;
    }
    forest.with_bags(Some(Arc::clone(sampler)), seeds)
}

impl Forest {
    /// Writes each row's score, from -1 for the oddest to 0, if the trees grew on `n_rows` each.
    pub fn predict_isolation(
        &self,
        job: &Job,
        x: &Matrix,
        n_rows: usize,
        out: &mut [f64],
    ) -> Result<()> {
        const TASK_ROWS: usize = 1 << 14;
        /// A row that no tree can tell from the others must score -1/2, whatever the mean rounds to.
        const ROUNDING: f64 = 1e-9;
        ensure!(self.leaf_layout().channels() == 1, "these are no isolation trees");
        self.predict(job, x, out)?;
        let usual = usual_path_length(n_rows);
        let score = |path: &mut f64| {
            let is_usual = usual == 0.0 || (*path - usual).abs() < ROUNDING;
            *path = if is_usual { -0.5 } else { -libm::exp2(-*path / usual) };
        };
        if out.len() <= TASK_ROWS {
            out.iter_mut().for_each(score);
            return Ok(());
        }
        let score_part = |(): &mut (), part: &mut [f64]| {
            part.iter_mut().for_each(score);
            Ok(())
        };
        job.map(out.chunks_mut(TASK_ROWS), || (), score_part).map(drop)
    }
}
