//! The search of a rule that is not additive, and so needs a sweep of its own.
//!
//! It is handed each candidate's entries, whether the table is dense or sparse and whether cuts are
//! the best or random ones.

use fearless_simd::Simd;

use super::Context;
use super::balanced::Balanced;
use super::log_rank::{LogRank, LogRankQuery};
use super::median::{self, Medians};
use super::score::{Best, Candidate, Formula, Scorer};
use super::sweep::{Entry, sorted_ends};
use crate::grow::node::OpenNode;
use crate::strategy::Rule;
use crate::{Job, Result};

pub(super) enum OwnSweep<S: Simd> {
    Median(Medians<S>),
    LogRank(LogRank),
    Balanced(Balanced<S>),
}

impl<S: Simd> OwnSweep<S> {
    /// None for a rule that is additive.
    pub fn of(rule: Rule) -> Option<Self> {
        match rule {
            Rule::Squares | Rule::Deviance => None,
            Rule::Median => Some(Self::Median(Medians::new())),
            Rule::LogRank => Some(Self::LogRank(LogRank::default())),
            Rule::Balanced => Some(Self::Balanced(Balanced::new())),
        }
    }

    /// Does what all the candidates of `node` share.
    #[inline(always)]
    pub fn open(&mut self, simd: S, context: &Context, node: &OpenNode) -> Result<()> {
        match self {
            Self::Median(medians) => medians.open(simd, context.job, node),
            Self::Balanced(balanced) => balanced.open(simd, node),
            Self::LogRank(log_rank) => {
                log_rank.open(context.plain);
                Ok(())
            }
        }
    }

    /// Offers `best` every cut of a candidate. Rows without an entry have `unlisted_key`.
    #[inline(always)]
    pub fn search<F: Formula>(
        &mut self,
        job: &Job,
        scorer: &Scorer<S, F>,
        candidate: Candidate,
        (entries, unlisted_key): (&mut [Entry], u32),
        best: &mut Best,
    ) -> Result<()> {
        let (simd, node) = (scorer.simd, &scorer.node);
        match self {
            Self::Median(medians) => {
                for end in sorted_ends(job, entries, node.rows.len(), unlisted_key)? {
                    median::sweep(simd, job, scorer, medians, candidate, end, best)?;
                }
                Ok(())
            }
            Self::LogRank(log_rank) => {
                let query = LogRankQuery::new(job, scorer, candidate.index);
                log_rank.search_entries(simd, query, (entries, unlisted_key), best)
            }
            Self::Balanced(balanced) => {
                let query = (node, scorer.limits.min_rows, candidate.index);
                balanced.search_entries(simd, query, (entries, unlisted_key), best)
            }
        }
    }
}
