//! The search of a rule that is not additive, and so needs a sweep of its own.
//!
//! It is handed each candidate's rows in order, whether the table is dense or sparse and whether
//! cuts are the best or random ones.

use fearless_simd::Simd;

use super::median::{self, Medians};
use super::score::{Best, Candidate, Formula, Scorer};
use super::sweep::End;
use crate::grow::node::OpenNode;
use crate::strategy::Rule;
use crate::{Job, Result};

pub(super) enum OwnSweep<S: Simd> {
    Median(Medians<S>),
}

impl<S: Simd> OwnSweep<S> {
    /// None for a rule that is additive.
    pub fn of(rule: Rule) -> Option<Self> {
        match rule {
            Rule::Squares | Rule::Deviance => None,
            Rule::Median => Some(Self::Median(Medians::new())),
        }
    }

    /// Does what all the candidates of `node` share.
    #[inline(always)]
    pub fn open(&mut self, simd: S, job: &Job, node: &OpenNode) -> Result<()> {
        match self {
            Self::Median(medians) => medians.open(simd, job, node),
        }
    }

    /// Offers `best` every cut next to the entries of `end`.
    #[inline(always)]
    pub fn sweep<F: Formula>(
        &mut self,
        job: &Job,
        scorer: &Scorer<S, F>,
        candidate: Candidate,
        end: End,
        best: &mut Best,
    ) -> Result<()> {
        match self {
            Self::Median(medians) => {
                median::sweep(scorer.simd, job, scorer, medians, candidate, end, best)
            }
        }
    }
}
