//! The isolation trees of Liu, Ting and Zhou (2008).
//!
//! Such a tree sees a few hundred rows of a table of any length, and scores no cut. So it reads its
//! values from X, and nothing is ranked.

use super::descent::Descent;
use super::draw::{Deck, NodeSeed};
use crate::memory::{collect, reserve};
use crate::model::{Draft, DraftNode, round_down};
use crate::{Job, Matrix, Result};

/// The mean depth that `n_rows` rows would reach in a tree that went on until each stood alone, by
/// the paper's approximation.
pub fn usual_path_length(n_rows: usize) -> f64 {
    let n = n_rows as f64;
    match n_rows {
        0 | 1 => 0.0,
        2 => 1.0,
        _ => 2.0 * (libm::log(n - 1.0) + std::f64::consts::EULER_GAMMA) - 2.0 * (n - 1.0) / n,
    }
}

/// The columns that the tree with this seed may cut: those whose source, as `sources` gives it, is
/// among `count` that it draws of `n_sources`.
pub(crate) fn drawn_columns(
    seed: u32,
    sources: &[usize],
    n_sources: usize,
    count: usize,
) -> Vec<u32> {
    let mut is_drawn = vec![count >= n_sources; n_sources];
    if count < n_sources {
        let mut deck = Deck::new(n_sources);
        deck.shuffle(NodeSeed::root(seed).child(false));
        deck.deal(count).iter().for_each(|&source| is_drawn[source as usize] = true);
    }
    (0..sources.len() as u32).filter(|&column| is_drawn[sources[column as usize]]).collect()
}

/// The tree of `rows`, which may repeat. A leaf holds its depth plus the usual path of its rows.
pub(crate) fn isolation_tree(
    job: &Job,
    x: &Matrix,
    rows: &[u32],
    columns: &[u32],
    seed: u32,
) -> Result<Draft> {
    let max_depth = rows.len().max(2).next_power_of_two().ilog2();
    let (mut descent, mut deck) = (Descent::new(rows)?, Deck::new(columns.len()));
    let mut draft = Draft { nodes: collect([DraftNode::leaf(0)].into_iter())?, ..Draft::default() };
    reserve(&mut draft.nodes, 2 * rows.len())?;
    draft.summaries.reserve(rows.len(), rows.len(), false)?;
    let mut waiting = vec![(0, NodeSeed::root(seed).child(true), 0, [0, rows.len()])];
    while let Some((place, seed, depth, span @ [start, end])) = waiting.pop() {
        let mut found = None;
        if depth < max_depth && end - start > 1 {
            deck.shuffle(seed);
            while let (None, Some(dealt)) = (found, deck.deal_one()) {
                job.check()?;
                let column = columns[dealt as usize];
                let values = descent.read(span, column, |cells, out| x.gather(cells, out));
                found = random_split(values, column, seed);
            }
        }
        let Some((mut split, has_missing)) = found else {
            let summaries = &mut draft.summaries;
            draft.nodes[place] = DraftNode::leaf(summaries.rows.len() as u32);
            summaries.rows.push((end - start) as u32);
            summaries.weights.push((end - start) as f64);
            summaries.impurities.push(0.0);
            summaries.values.numbers.push(f64::from(depth) + usual_path_length(end - start));
            continue;
        };
        let (middle, left) = (descent.divide(span, &split), draft.nodes.len());
        if !has_missing {
            // Where training had no NaN, it follows most of the rows.
            split.missing_left = middle - start > end - middle;
        }
        draft.nodes[place] = DraftNode { left: left as u32, ..split };
        draft.nodes.extend([DraftNode::leaf(0); 2]);
        waiting.push((left + 1, seed.child(true), depth + 1, [middle, end]));
        waiting.push((left, seed.child(false), depth + 1, [start, middle]));
    }
    Ok(draft)
}

/// A uniform cut of `values`, and whether any is NaN. None if they are all alike.
fn random_split(values: &[f32], column: u32, seed: NodeSeed) -> Option<(DraftNode, bool)> {
    let (mut least, mut most, mut has_missing) = (f32::INFINITY, f32::NEG_INFINITY, false);
    for &value in values {
        least = if value < least { value } else { least };
        most = if value > most { value } else { most };
        has_missing |= value.is_nan();
    }
    let (share, missing_left) = seed.random_cut(column);
    let (threshold, missing_left) = if least < most {
        let point = round_down(f64::from(least) + share * (f64::from(most) - f64::from(least)));
        (if point < most { point } else { least }, missing_left)
    } else if least == most && has_missing {
        (f32::INFINITY, false)
    } else {
        return None;
    };
    let split = DraftNode { left: 0, column, threshold, missing_left, summary: DraftNode::DERIVED };
    Some((split, has_missing))
}
