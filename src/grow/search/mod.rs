//! Finds the best cut of a node, exactly.
//!
//! A *key* is an integer that sorts as a row's value does in one view of a column. A *cut* sends
//! the rows up to some key left. A *candidate* is a view that the node has drawn, and a *position*
//! is a row's place in the node.
//!
//! `dense` or `sparse` draws the candidates and passes them to a kernel:
//!
//! | Kernel | Serves | With |
//! |---|---|---|
//! | `sorted` | sparse columns, non-additive rules, and tests | `sweep`, `own_sweep` |
//! | `lanes` | small nodes | `network`, `payload` |
//! | `buckets` | large nodes | `reader`, `grid`, `histogram`, `refine`, `screen` |
//! | `across` | many outputs | `sweep` |
//! | `ordered` | tables of one column | |
//! | `random` | extra trees | |
//! | `log_rank` | survival trees | `variance` |
//! | `balanced` | causal trees | `network` |
//!
//! The kernels of additive rules give a cut the score that `score` defines. Under Gini impurity and
//! squared error, `small` takes over whole subtrees from them, and finds the cuts that they would.

mod across;
mod balanced;
mod buckets;
mod dense;
mod grid;
mod histogram;
mod lanes;
mod listing;
mod log_rank;
mod median;
mod network;
mod ordered;
mod own_sweep;
mod payload;
mod random;
mod reader;
mod refine;
mod score;
mod screen;
pub(super) mod small;
mod sorted;
mod sparse;
mod sweep;
mod variance;

use across::AcrossOutputs;
use fearless_simd::Simd;
pub(super) use ordered::Order;
use own_sweep::OwnSweep;
pub(super) use score::ChildLimits;
use score::{Formula, FormulaOf, Scorer};
use sweep::Sweep;

use super::codes::{Codes, View};
use super::draw::{Deck, NodeSeed};
use super::node::{OpenNode, Row};
use super::partition::Division;
use super::scale::Gain;
use super::sparse_columns::SparseColumns;
use super::table::SearchTable;
use super::{Params, Splitter, Training};
use crate::memory::check_headroom;
use crate::strategy::{Labeller, Rule};
use crate::{Job, Result};

/// The features, in the form that the search reads.
pub(super) enum Storage {
    Dense(Codes),
    Sparse(SparseColumns),
}

/// What every search of a forest shares.
pub(super) struct Context<'a> {
    pub job: &'a Job,
    pub table: &'a Storage,
    /// Present if nodes keep their rows in the order of the only view, rather than by id.
    pub order: Option<&'a Order>,
    pub n_rows: usize,
    pub n_features: usize,
    pub labeller: Labeller<'a>,
    pub rule: Rule,
    pub splitter: Splitter,
    pub max_features: usize,
    /// Whether to score every cut in the plainest way, instead of using the fast kernels.
    pub plain: bool,
}

impl<'a> Context<'a> {
    pub fn new(
        job: &'a Job,
        table: &'a SearchTable,
        &Training { labeller, rule, .. }: &Training<'a>,
        params: &Params,
    ) -> Self {
        Self {
            job,
            table: &table.storage,
            order: table.order.as_ref().filter(|_| match labeller {
                Labeller::Classes { .. } | Labeller::Values { .. } => true,
                Labeller::Events(_) | Labeller::Effects(_) => false,
            }),
            n_rows: table.n_rows,
            n_features: table.n_features,
            labeller,
            rule,
            splitter: params.splitter,
            max_features: params.max_features,
            plain: match rule {
                Rule::Median => true,
                Rule::Squares | Rule::Deviance | Rule::LogRank | Rule::Balanced => false,
            },
        }
    }
}

/// A way to divide a node's rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub view: View,
    /// Keys up to and including this go left.
    pub key: u32,
    /// Given for a random cut; otherwise it lies midway between the two sides.
    pub threshold: Option<f32>,
}

/// One thread's buffers for searching.
pub(super) struct Searcher<S: Simd> {
    simd: S,
    deck: Deck,
    dense: dense::DenseScratch<S>,
    sparse: sparse::SparseScratch,
    sorted: sorted::SortedScratch<S>,
    /// The rows that the last search in an [`Order`] sent left.
    last_left: usize,
}

impl<S: Simd> Searcher<S> {
    pub fn new(simd: S, rule: Rule, n_features: usize) -> Result<Self> {
        // The deck, and the views that a node draws.
        check_headroom::<(u32, [View; 2])>(n_features)?;
        let own_sweep = OwnSweep::of(rule);
        let sorted = sorted::SortedScratch {
            entries: Vec::new(),
            sweep: Sweep::new(simd),
            own_sweep,
            across: AcrossOutputs::new(),
        };
        Ok(Self {
            simd,
            deck: Deck::new(n_features),
            dense: dense::DenseScratch::new(simd),
            sparse: sparse::SparseScratch::default(),
            sorted,
            last_left: 0,
        })
    }

    /// The deck that this searcher deals from, which any search may shuffle.
    #[inline(always)]
    pub fn deck(&mut self) -> &mut Deck {
        &mut self.deck
    }

    /// The best legal cut among the node's drawn features, and its gain.
    #[inline(always)]
    pub fn best_cut(
        &mut self,
        context: &Context,
        node: OpenNode,
        limits: ChildLimits,
        seed: NodeSeed,
    ) -> Result<Option<(Cut, Gain)>> {
        macro_rules! search {
            (classes: $classes:literal, logarithmic: $logarithmic:literal, single: $single:literal) => {
                self.search::<FormulaOf<$classes, $logarithmic, $single>>(
                    context, node, limits, seed,
                )
            };
        }
        let single = node.outputs == 1;
        match (context.labeller, context.rule) {
            (Labeller::Classes { .. }, Rule::Squares) if single && node.channels.len() == 2 => {
                search!(classes: true, logarithmic: false, single: true)
            }
            (Labeller::Classes { .. }, Rule::Squares) => {
                search!(classes: true, logarithmic: false, single: false)
            }
            (Labeller::Classes { .. }, Rule::Deviance) => {
                search!(classes: true, logarithmic: true, single: false)
            }
            (Labeller::Classes { .. }, Rule::Median)
            | (
                Labeller::Classes { .. } | Labeller::Values { .. },
                Rule::LogRank | Rule::Balanced,
            )
            | (
                Labeller::Events(_) | Labeller::Effects(_),
                Rule::Squares | Rule::Deviance | Rule::Median,
            )
            | (Labeller::Events(_), Rule::Balanced)
            | (Labeller::Effects(_), Rule::LogRank) => {
                unreachable!("no kind has this rule for these labels")
            }
            (Labeller::Values { .. }, Rule::Squares | Rule::Median) if !single => {
                search!(classes: false, logarithmic: false, single: false)
            }
            (Labeller::Values { .. }, Rule::Squares | Rule::Median)
            | (Labeller::Events(_), Rule::LogRank)
            | (Labeller::Effects(_), Rule::Balanced) => {
                search!(classes: false, logarithmic: false, single: true)
            }
            (Labeller::Values { .. }, Rule::Deviance) => {
                search!(classes: false, logarithmic: true, single: false)
            }
        }
    }

    /// The cut of two dense rows with different targets, if no limit applies.
    #[inline(always)]
    pub fn cut_pair(&mut self, context: &Context, rows: [Row; 2], seed: NodeSeed) -> Option<Cut> {
        let Storage::Dense(codes) = context.table else { return None };
        self.deck.shuffle(seed);
        dense::cut_pair(codes, context.splitter, rows, &mut self.deck)
    }

    /// Moves the rows of the node that was just searched to `out`, left side first. Rows in an
    /// [`Order`] stay where they are.
    #[inline(always)]
    pub fn divide(
        &mut self,
        context: &Context,
        cut: &Cut,
        rows: &[Row],
        out: &mut [Row],
    ) -> Result<Division> {
        match context.table {
            Storage::Dense(codes) => match context.order {
                Some(order) => Ok(order.divide(codes, cut.key, rows, self.last_left)),
                None => dense::divide(self.simd, context, codes, cut, rows, out, &mut self.dense),
            },
            Storage::Sparse(columns) => {
                sparse::divide(self.simd, columns, cut, rows, out, &mut self.sparse)
            }
        }
    }

    #[inline(always)]
    fn search<F: Formula>(
        &mut self,
        context: &Context,
        node: OpenNode,
        limits: ChildLimits,
        seed: NodeSeed,
    ) -> Result<Option<(Cut, Gain)>> {
        let scorer = Scorer::<S, F>::new(self.simd, node, limits);
        self.deck.shuffle(seed);
        if let Some(own) = self.sorted.own_sweep.as_mut().filter(|_| F::HOSTS_OWN_SWEEP) {
            own.open(self.simd, context, &node)?;
        }
        let Self { simd, deck, dense, sparse, sorted, last_left } = self;
        let found = match context.table {
            Storage::Dense(codes) => match context.order {
                Some(order) if F::SINGLE && !context.plain => {
                    Ok(order.search(*simd, &scorer, codes, last_left))
                }
                _ => dense::search(*simd, context, codes, &scorer, deck, dense, sorted),
            },
            Storage::Sparse(columns) => {
                sparse::search(*simd, context, columns, &scorer, deck, sparse, sorted)
            }
        }?;
        Ok(found.map(|(cut, score)| (cut, scorer.gain(context.rule, score))))
    }
}

/// The places of the bits that are set, from the lowest.
#[inline(always)]
pub(super) fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}
