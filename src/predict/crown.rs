//! Takes tiles of rows through a tree's [`Crown`](crate::model::crown), without a dependent load.

use fearless_simd::{prelude::*, u32x16};

use super::keys::{Keys, Line, TILE};
use crate::model::Tree;
use crate::model::crown::{EXITS, Gate};
use crate::model::nodes::{Link, Node, Nodes};

/// Tiles that share the reading of a test.
const AT_ONCE: usize = 4;

#[derive(Clone, Copy, Default)]
struct Test {
    slot: u32,
    key: u32,
    open: u32,
}

/// Writes the exits that stay open to each row, for as many tiles from `first_tile` as `out` has.
#[inline(always)]
pub(super) fn pass<S: Simd>(
    simd: S,
    tree: &Tree,
    keys: &Keys,
    first_tile: usize,
    out: &mut [[u32; TILE]],
) {
    let (gates, mut tests) = (&tree.crown().gates, [Test::default(); EXITS]);
    let tests = &mut tests[..gates.len()];
    match tree.nodes() {
        Nodes::Narrow(nodes) => read_tests(nodes, gates, keys.mask(), tests),
        Nodes::Wide(nodes) => read_tests(nodes, gates, keys.mask(), tests),
    }
    let (groups, rest) = out.as_chunks_mut::<AT_ONCE>();
    let mut tile = first_tile;
    for group in groups {
        *group = open_exits(simd, tests, keys, tile);
        tile += AT_ONCE;
    }
    for (out, tile) in rest.iter_mut().zip(tile..) {
        [*out] = open_exits(simd, tests, keys, tile);
    }
}

#[inline(always)]
fn read_tests<L: Link>(nodes: &[Node<L>], gates: &[Gate], mask: u64, tests: &mut [Test]) {
    for (test, &Gate { node, open }) in tests.iter_mut().zip(gates) {
        let Node { key, link, .. } = nodes[node as usize];
        *test = Test { slot: (link.into() & mask) as u32, key, open };
    }
}

#[inline(always)]
fn open_exits<S: Simd, const N: usize>(
    simd: S,
    tests: &[Test],
    keys: &Keys,
    first_tile: usize,
) -> [[u32; TILE]; N] {
    let tiles: [&[Line]; N] = std::array::from_fn(|tile| keys.tile(first_tile + tile));
    let mut exits = [u32x16::splat(simd, u32::MAX); N];
    for &Test { slot, key, open } in tests {
        let key = u32x16::splat(simd, key);
        for (exits, tile) in exits.iter_mut().zip(tiles) {
            let left = u32x16::load_array_ref(simd, &tile[slot as usize].0).simd_le(key);
            *exits = left.select(*exits, *exits & open);
        }
    }
    let mut out = [[0; TILE]; N];
    for (out, exits) in out.iter_mut().zip(exits) {
        exits.store_array(out);
    }
    out
}
