//! A few shallow trees on a wide table draw only a few of its columns, so only those need ranks.
//!
//! A node's features follow from its seed, with one exception: if all of them are constant, it
//! draws on until one varies. It might then need a column that has no ranks. So each tree is
//! checked afterwards, and if any node may have drawn on, it is grown again on a full table.

use super::Params;
use super::draw::{Deck, NodeSeed};
use crate::model::Tree;

/// For each feature, whether any node of these trees could draw it. None if that would be so for
/// a good part of them.
pub(crate) fn drawable_features(
    params: &Params,
    seeds: &[u32],
    n_features: usize,
) -> Option<Vec<bool>> {
    let splits = 1usize.checked_shl(params.max_depth.try_into().ok()?)? - 1;
    let draws = splits.checked_mul(seeds.len())?.checked_mul(params.max_features)?;
    if draws > n_features / 2 || params.max_leaf_nodes.is_some() || params.ccp_alpha > 0.0 {
        return None;
    }
    let (mut deck, mut drawable) = (Deck::new(n_features), vec![false; n_features]);
    let mut level: Vec<_> = seeds.iter().map(|&seed| NodeSeed::root(seed)).collect();
    for _ in 0..params.max_depth {
        for &seed in &level {
            deck.shuffle(seed);
            deck.deal(params.max_features)
                .iter()
                .for_each(|&feature| drawable[feature as usize] = true);
        }
        level = level.iter().flat_map(|seed| [seed.child(false), seed.child(true)]).collect();
    }
    Some(drawable)
}

/// Whether it is certain that no node of `tree` drew on. A leaf above the greatest depth may have.
pub(crate) fn kept_to_first_draws(tree: &Tree, params: &Params, seed: u32) -> bool {
    let nodes = tree.plain_nodes();
    let (mut deck, mut waiting) =
        (Deck::new(tree.n_features()), vec![(0, NodeSeed::root(seed), 0)]);
    while let Some((index, seed, depth)) = waiting.pop() {
        let node = nodes[index as usize];
        let is_certain = if node.is_leaf() {
            depth == params.max_depth
        } else {
            waiting.extend(
                [false, true]
                    .map(|right| (node.left + u32::from(right), seed.child(right), depth + 1)),
            );
            deck.shuffle(seed);
            deck.deal(params.max_features).contains(&node.column)
        };
        if !is_certain {
            return false;
        }
    }
    true
}
