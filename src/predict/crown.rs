//! Takes tiles of rows through a tree's [crown](crate::model::crown), testing each gate on a whole
//! tile with one vector comparison, as in V-QuickScorer (Lucchese et al., 2016).
//!
//! Unlike in a walk, no read has to wait for the result of an earlier one.

use fearless_simd::{prelude::*, u32x16};

use super::keys::{Keys, TILE, TileLine};
use crate::model::crown::Gate;

/// The tiles that are tested together, so that each gate is read once for all of them.
const AT_ONCE: usize = 4;

/// Writes the exits that stay open to each row, for as many tiles from `first_tile` as `out` has.
#[inline(always)]
pub(super) fn pass<S: Simd>(
    simd: S,
    gates: &[Gate],
    keys: &Keys,
    first_tile: usize,
    out: &mut [[u32; TILE]],
) {
    let (groups, rest) = out.as_chunks_mut::<AT_ONCE>();
    let mut tile = first_tile;
    for group in groups {
        *group = open_exits(simd, gates, keys, tile);
        tile += AT_ONCE;
    }
    for (out, tile) in rest.iter_mut().zip(tile..) {
        [*out] = open_exits(simd, gates, keys, tile);
    }
}

#[inline(always)]
fn open_exits<S: Simd, const N: usize>(
    simd: S,
    gates: &[Gate],
    keys: &Keys,
    first_tile: usize,
) -> [[u32; TILE]; N] {
    let tiles: [&[TileLine]; N] = std::array::from_fn(|tile| keys.tile(first_tile + tile));
    let mut exits = [u32x16::splat(simd, u32::MAX); N];
    let mask = keys.mask() as u32;
    for &Gate { slot, key, open, .. } in gates {
        let (slot, key) = ((slot & mask) as usize, u32x16::splat(simd, key));
        for (exits, tile) in exits.iter_mut().zip(tiles) {
            let left = u32x16::load_array_ref(simd, &tile[slot].0).simd_le(key);
            *exits = left.select(*exits, *exits & open);
        }
    }
    let mut out = [[0; TILE]; N];
    for (out, exits) in out.iter_mut().zip(exits) {
        exits.store_array(out);
    }
    out
}
