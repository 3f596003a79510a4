//! Takes tiles of rows through a tree's [`Crown`](crate::model::crown), without a dependent load.

use fearless_simd::{prelude::*, u32x16};

use super::keys::{Keys, TILE, TileLine};
use crate::model::crown::Gate;

/// Tiles that share the reading of a gate.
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
