//! Searches sparse columns with their zeros implicit, and finds the cut that `dense` would.

use std::ops::ControlFlow;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::listing::Lister;
use super::score::{Best, Formula, Scorer};
use super::sweep::Entry;
use super::{Context, Cut, random, sorted};
use crate::Result;
use crate::grow::Splitter;
use crate::grow::codes::{BLOCK_ROWS, KeyLine, View};
use crate::grow::draw::{Deck, NodeSeed};
use crate::grow::node::Row;
use crate::grow::partition::{Divider, Division, partition};
use crate::grow::sparse_columns::{MISSING, SparseColumns, ZERO, key};
use crate::matrix::{from_ordered_key, ordered_key};
use crate::memory::lengthen;

#[derive(Default)]
pub(super) struct SparseScratch {
    lister: Lister,
    entries: Vec<Entry>,
    leaders: Leaders,
    /// Keys by position; [`ZERO`] between uses.
    lines: Vec<KeyLine>,
}

/// The highest score so far, and the first cut of each column that reaches it.
#[derive(Default)]
struct Leaders {
    score: f64,
    cuts: Vec<Cut>,
}

impl Leaders {
    #[inline(always)]
    fn offer(&mut self, cut: Cut, score: f64) {
        if score > self.score {
            self.score = score;
            self.cuts.clear();
        }
        if self.cuts.last().is_none_or(|last| last.view.column != cut.view.column) {
            self.cuts.push(cut);
        }
    }
}

/// The best legal cut of the features that `deck` deals, and its score.
#[simd]
#[inline(never)]
pub(super) fn search<S: Simd, F: Formula>(
    _simd: S,
    context: &Context,
    table: &SparseColumns,
    scorer: &Scorer<S, F>,
    deck: &mut Deck,
    scratch: &mut SparseScratch,
    sorted: &mut sorted::SortedScratch<S>,
) -> Result<Option<(Cut, f64)>> {
    let SparseScratch { lister, entries, leaders, .. } = scratch;
    let seed = deck.seed();
    lister.open(table)?;
    leaders.score = 0.0;
    leaders.cuts.clear();
    // With every feature drawn, their order only breaks ties. Dealing them all would cost a
    // small node far more than its entries do.
    let all = context.max_features >= table.rows.width;
    let (mut count, mut overdrawn, mut varies) = (context.max_features, false, false);
    loop {
        let drawn = (!all).then(|| deck.deal(count));
        lister.for_each(
            table,
            scorer.node.rows,
            drawn,
            entries,
            #[inline(always)]
            |column, entries| {
                std::mem::swap(entries, &mut sorted.entries);
                context.job.check()?;
                varies |= search_column(context, scorer, seed, column, sorted, leaders)?;
                Ok(if varies && overdrawn {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            },
        )?;
        context.job.check()?;
        if varies || drawn.is_none_or(<[u32]>::is_empty) {
            break;
        }
        // Constant features count towards the budget, but drawing goes on until one varies.
        (count, overdrawn) = (count.saturating_mul(2), true);
    }
    let mut winner = leaders.cuts.first();
    if all && leaders.cuts.len() > 1 {
        let columns = leaders.cuts.iter().map(|cut| cut.view.column);
        let first =
            lister.first_dealt(columns, std::iter::from_fn(|| deck.deal(1).first().copied()));
        winner = leaders.cuts.iter().find(|cut| Some(cut.view.column) == first);
    }
    Ok(winner.map(|&cut| (cut, leaders.score)))
}

/// Offers the best cut of the column whose entries are in `sorted`. Returns whether it varies.
#[inline(always)]
fn search_column<S: Simd, F: Formula>(
    &Context { job, splitter, .. }: &Context,
    scorer: &Scorer<S, F>,
    seed: NodeSeed,
    column: u32,
    sorted: &mut sorted::SortedScratch<S>,
    leaders: &mut Leaders,
) -> Result<bool> {
    let has_zeros = sorted.entries.len() < scorer.node.rows.len();
    // NaN wraps round to 0, so that it is neither the least nor the greatest number.
    let (mut least, mut above) = if has_zeros { (ZERO, ZERO + 1) } else { (MISSING, 0) };
    let mut highest = 0;
    for key in sorted.entries.iter().map(|entry| entry.key()) {
        (least, above, highest) =
            (least.min(key), above.max(key.wrapping_add(1)), highest.max(key));
    }
    let (most, has_missing) = (above.wrapping_sub(1), highest == MISSING);
    if least == MISSING || least == most && !has_missing {
        return Ok(false);
    }
    let mut view = View::of_keys(column, has_missing);
    let (mut threshold, mut unlisted_key) = (None, ZERO);
    if splitter == Splitter::Random {
        let (fraction, missing_left) = seed.random_cut(column);
        let (mut value, mut cut) = (f32::INFINITY, most);
        if least < most {
            value = random::threshold(from_ordered_key(least), from_ordered_key(most), fraction);
            cut = ordered_key(value);
            if has_missing && missing_left {
                view = view.with_missing_left();
                merge_missing(&mut sorted.entries, least);
            }
        }
        (threshold, unlisted_key) = (Some(value), sorted.keep_one_cut(cut, ZERO));
    }
    loop {
        // Later than any candidate, so that a tie with the leaders replaces it.
        let mut best = Best { score: leaders.score, candidate: 1, cut: 0 };
        sorted::search(
            scorer.simd,
            job,
            scorer,
            scorer.candidate(0, column),
            unlisted_key,
            sorted,
            &mut best,
        )?;
        sorted.sweep.flush(scorer, &mut best);
        if best.candidate == 0 {
            leaders.offer(Cut { view, key: best.cut, threshold }, best.score);
        }
        if !has_missing || least == most || view.missing_left() || splitter == Splitter::Random {
            return Ok(true);
        }
        view = view.with_missing_left();
        merge_missing(&mut sorted.entries, least);
        if has_zeros {
            sorted.entries.retain(|entry| entry.key() != ZERO);
        }
    }
}

/// Gives NaN the least key, so that it goes left with the lowest number.
#[cold]
fn merge_missing(entries: &mut [Entry], least: u32) {
    for entry in entries.iter_mut().filter(|entry| entry.key() == MISSING) {
        *entry = Entry::new(least, entry.position());
    }
}

/// Divides the node that was just searched, as [`partition`] does.
#[simd]
#[inline(never)]
pub(super) fn divide<S: Simd>(
    simd: S,
    table: &SparseColumns,
    cut: &Cut,
    rows: &[Row],
    out: &mut [Row],
    scratch: &mut SparseScratch,
) -> Result<Division> {
    let SparseScratch { lister, entries, lines, .. } = scratch;
    let (column, missing) = (cut.view.column, cut.view.missing_key());
    let viewed = |key: u32| if key == MISSING { missing.unwrap_or(key) } else { key };
    if !lister.is_marked() {
        let key = |row: &Row| viewed(key(table.rows.get(row.id() as usize, column as usize)));
        return Ok(partition(rows, out, cut.key, missing, key));
    }
    lister.list_column(table, column, entries)?;
    lengthen(lines, rows.len().div_ceil(BLOCK_ROWS), KeyLine([ZERO; _]))?;
    for entry in entries.iter() {
        lines[entry.position() / BLOCK_ROWS].0[entry.position() % BLOCK_ROWS] = viewed(entry.key());
    }
    // Lanes past the end must repeat the last row's key.
    let (last_line, last) = ((rows.len() - 1) / BLOCK_ROWS, (rows.len() - 1) % BLOCK_ROWS);
    let last_key = lines[last_line].0[last];
    lines[last_line].0[last..].fill(last_key);
    let mut divider = Divider::new(simd, rows, out, cut.key, missing);
    for (first, line) in (0..rows.len()).step_by(BLOCK_ROWS).zip(lines.iter()) {
        divider.add(first..rows.len().min(first + BLOCK_ROWS), line);
    }
    lines[last_line].0[last..].fill(ZERO);
    for entry in entries.iter() {
        lines[entry.position() / BLOCK_ROWS].0[entry.position() % BLOCK_ROWS] = ZERO;
    }
    Ok(divider.finish())
}
