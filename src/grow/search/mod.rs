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
//! | `sorted` | sparse columns, absolute error, and tests of the others | `sweep`, `median` |
//! | `lanes` | small nodes | `network`, `cargo`, `counters` |
//! | `buckets` | large nodes | `reader`, `grid`, `histogram`, `refine`, `screen` |
//! | `ordered` | tables of one column | |
//! | `random` | extra trees | |
//!
//! All but `median` give a cut the score that `score` defines.

mod buckets;
mod cargo;
mod counters;
mod dense;
mod grid;
mod histogram;
mod lanes;
mod listing;
mod median;
mod network;
mod ordered;
mod random;
mod reader;
mod refine;
mod score;
mod screen;
mod sorted;
mod sparse;
mod sweep;

use fearless_simd::Simd;
use median::Medians;
pub(super) use ordered::Order;
pub(super) use score::Limits;
use score::{Kind, KindOf, Scorer};
use sweep::Sweep;

use super::Splitter;
use super::codes::{Codes, View};
use super::columns::Columns;
use super::draw::{Deck, NodeSeed};
use super::node::{Node, Row};
use super::partition::Division;
use super::scale::Gain;
use crate::memory::announce;
use crate::model::Criterion;
use crate::{Job, Result};

/// The features, in the form that search reads.
pub(super) enum Table<'a> {
    Dense(Codes),
    Sparse(Columns<'a>),
}

/// What every search of a forest shares.
pub(super) struct Context<'a> {
    pub job: &'a Job,
    pub table: &'a Table<'a>,
    /// Present if nodes keep their rows in the order of the only view, rather than by id.
    pub order: Option<Order>,
    pub criterion: Criterion,
    pub splitter: Splitter,
    pub max_features: usize,
    /// Whether to sort every candidate instead of using the fast kernels.
    pub plain: bool,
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
    dense: dense::Scratch<S>,
    sparse: sparse::Scratch,
    sorted: sorted::Scratch<S>,
    /// The rows that the last search in an [`Order`] sent left.
    last_left: usize,
}

impl<S: Simd> Searcher<S> {
    pub fn new(simd: S, criterion: Criterion, n_features: usize) -> Result<Self> {
        // The deck, and the views that a node draws.
        announce::<(u32, [View; 2])>(n_features)?;
        let medians = (criterion == Criterion::AbsoluteError).then(Medians::new);
        let sorted = sorted::Scratch { entries: Vec::new(), sweep: Sweep::new(simd), medians };
        Ok(Self {
            simd,
            deck: Deck::new(n_features),
            dense: dense::Scratch::new(simd),
            sparse: sparse::Scratch::default(),
            sorted,
            last_left: 0,
        })
    }

    /// The best legal cut among the node's drawn features, and its gain.
    #[inline(always)]
    pub fn best_cut(
        &mut self,
        context: &Context,
        node: Node,
        limits: Limits,
        seed: NodeSeed,
    ) -> Result<Option<(Cut, Gain)>> {
        macro_rules! search {
            (classes: $classes:literal, logarithmic: $logarithmic:literal, single: $single:literal) => {
                self.search::<KindOf<$classes, $logarithmic, $single>>(context, node, limits, seed)
            };
        }
        match context.criterion {
            Criterion::Gini if node.outputs == 1 && node.channels.len() == 2 => {
                search!(classes: true, logarithmic: false, single: true)
            }
            Criterion::Gini => search!(classes: true, logarithmic: false, single: false),
            Criterion::Entropy => search!(classes: true, logarithmic: true, single: false),
            Criterion::Poisson => search!(classes: false, logarithmic: true, single: false),
            _ if node.outputs == 1 => search!(classes: false, logarithmic: false, single: true),
            _ => search!(classes: false, logarithmic: false, single: false),
        }
    }

    /// The cut of two dense rows with different targets, if no limit applies.
    #[inline(always)]
    pub fn cut_pair(&mut self, context: &Context, rows: [Row; 2], seed: NodeSeed) -> Option<Cut> {
        let Table::Dense(codes) = context.table else { return None };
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
            Table::Dense(codes) => match &context.order {
                Some(order) => Ok(order.divide(codes, cut.key, rows, self.last_left)),
                None => dense::divide(self.simd, context, codes, cut, rows, out, &mut self.dense),
            },
            Table::Sparse(columns) => {
                sparse::divide(self.simd, columns, cut, rows, out, &mut self.sparse)
            }
        }
    }

    #[inline(always)]
    fn search<K: Kind>(
        &mut self,
        context: &Context,
        node: Node,
        limits: Limits,
        seed: NodeSeed,
    ) -> Result<Option<(Cut, Gain)>> {
        let scorer = Scorer::<S, K>::new(self.simd, node, limits);
        self.deck.shuffle(seed);
        if let Some(medians) =
            self.sorted.medians.as_mut().filter(|_| !K::CLASSES && !K::LOGARITHMIC)
        {
            medians.open(self.simd, context.job, &node)?;
        }
        let Self { simd, deck, dense, sparse, sorted, last_left } = self;
        let found = match context.table {
            Table::Dense(codes) => match &context.order {
                Some(order) if K::SINGLE && !context.plain => {
                    Ok(order.search(*simd, &scorer, codes, last_left))
                }
                _ => dense::search(*simd, context, codes, &scorer, deck, dense, sorted),
            },
            Table::Sparse(columns) => {
                sparse::search(*simd, context, columns, &scorer, deck, sparse, sorted)
            }
        }?;
        Ok(found.map(|(cut, score)| (cut, scorer.gain(context.criterion, score))))
    }
}

/// The places of the bits that are set, from the lowest.
#[inline(always)]
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}
