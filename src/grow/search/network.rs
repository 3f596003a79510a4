//! Sorts vectors lane by lane, with no branch that depends on the data.

use fearless_simd::{prelude::*, u32x8};
use fearless_simd_macros::simd;
use seq_macro::seq;

/// As many vectors as AVX-512 has registers.
pub(super) const BLOCK: usize = 32;
const MAX_COMPARATORS: usize = 191;

/// Batcher's odd-even merge sort, depth first so that values stay in registers.
struct Network {
    inputs: usize,
    comparators: [(usize, usize); MAX_COMPARATORS],
    len: usize,
}

impl Network {
    const fn new(inputs: usize) -> Self {
        let mut network = Self { inputs, comparators: [(0, 0); MAX_COMPARATORS], len: 0 };
        network.sort(0, inputs.next_power_of_two());
        network
    }

    /// The network that sorts a block which first rises and then falls, or the reverse.
    const fn bitonic(inputs: usize) -> Self {
        let mut network = Self { inputs, comparators: [(0, 0); MAX_COMPARATORS], len: 0 };
        network.halve(0, inputs.next_power_of_two() / 2);
        network
    }

    const fn halve(&mut self, first: usize, half: usize) {
        let mut low = first;
        while low < first + half {
            self.compare(low, low + half);
            low += 1;
        }
        if half > 1 {
            self.halve(first, half / 2);
            self.halve(first + half, half / 2);
        }
    }

    const fn sort(&mut self, first: usize, count: usize) {
        if count > 1 {
            self.sort(first, count / 2);
            self.sort(first + count / 2, count / 2);
            if first + count / 2 < self.inputs {
                self.merge(first, count, 1);
            }
        }
    }

    const fn merge(&mut self, first: usize, count: usize, step: usize) {
        if 2 * step >= count {
            return self.compare(first, first + step);
        }
        self.merge(first, count, 2 * step);
        self.merge(first + step, count, 2 * step);
        let mut low = first + step;
        while low + step < first + count {
            self.compare(low, low + step);
            low += 2 * step;
        }
    }

    /// Inputs past the end count as infinite, so they never move.
    const fn compare(&mut self, low: usize, high: usize) {
        if high < self.inputs {
            self.comparators[self.len] = (low, high);
            self.len += 1;
        }
    }
}

#[inline(always)]
fn exchange<S: Simd>(low: &mut u32x8<S>, high: &mut u32x8<S>) {
    (*low, *high) = (low.min(*high), low.max(*high));
}

/// Runs a network on `$keys` as straight-line code.
macro_rules! run {
    ($keys:expr, $network:expr, $comparators:literal) => {{
        const NETWORK: &Network = &$network;
        const { assert!(NETWORK.len == $comparators) };
        seq!(STEP in 0..$comparators {
            let (low, high) = NETWORK.comparators[STEP];
            ($keys[low], $keys[high]) = ($keys[low].min($keys[high]), $keys[low].max($keys[high]));
        });
    }};
}

/// Defines a function that runs a network on a block.
macro_rules! unrolled {
    ($name:ident, $network:expr, $comparators:literal) => {
        #[simd]
        #[inline(never)]
        fn $name<S: Simd>(_simd: S, keys: &mut [u32x8<S>; BLOCK]) {
            run!(keys, $network, $comparators);
        }
    };
}
unrolled!(sort_4, Network::new(4), 5);
unrolled!(sort_8, Network::new(8), 19);
unrolled!(sort_16, Network::new(16), 63);
unrolled!(sort_32, Network::new(32), 191);
unrolled!(sort_bitonic, Network::bitonic(BLOCK), 80);

/// Sorts the first `len` of `keys` in each lane, overwriting up to a block after them.
#[inline(always)]
pub(super) fn sort<S: Simd>(simd: S, keys: &mut [u32x8<S>], len: usize) {
    if len > 16 {
        return sort_blocks(simd, keys, len);
    }
    keys[len..][..8].fill(u32x8::splat(simd, u32::MAX));
    let block = keys.first_chunk_mut().expect("there is room for a block");
    match len {
        ..=4 => sort_4(simd, block),
        5..=8 => sort_8(simd, block),
        _ => sort_16(simd, block),
    }
}

/// Sorts each block, then merges them as a bitonic sort does. Blocks past the end count as
/// infinite, so they never move.
#[simd]
#[inline(never)]
fn sort_blocks<S: Simd>(simd: S, keys: &mut [u32x8<S>], len: usize) {
    keys[len..][..BLOCK].fill(u32x8::splat(simd, u32::MAX));
    let blocks = &mut keys.as_chunks_mut::<BLOCK>().0[..len.div_ceil(BLOCK)];
    for (index, block) in blocks.iter_mut().enumerate() {
        if len - index * BLOCK <= 16 { sort_16(simd, block) } else { sort_32(simd, block) }
    }
    let mut half = 1;
    while half < blocks.len() {
        for run in blocks.chunks_mut(2 * half).filter(|run| run.len() > half) {
            let (lows, highs) = run.split_at_mut(half);
            for (low, high) in lows.iter_mut().rev().zip(highs) {
                for i in 0..BLOCK {
                    exchange(&mut low[BLOCK - 1 - i], &mut high[i]);
                }
            }
            merge_blocks(simd, run, half);
        }
        half *= 2;
    }
}

/// Finishes a bitonic merge in which all comparisons `half` blocks apart or more have been made.
#[inline(always)]
fn merge_blocks<S: Simd>(simd: S, blocks: &mut [[u32x8<S>; BLOCK]], half: usize) {
    for step in (0..half.ilog2()).rev().map(|level| 1 << level) {
        for part in blocks.chunks_mut(2 * step).filter(|part| part.len() > step) {
            let (lows, highs) = part.split_at_mut(step);
            for (low, high) in lows.iter_mut().zip(highs) {
                for i in 0..BLOCK {
                    exchange(&mut low[i], &mut high[i]);
                }
            }
        }
    }
    blocks.iter_mut().for_each(|block| sort_bitonic(simd, block));
}

/// Gives the high half of each pair of lanes the larger key, and the low half the smaller one.
/// The low half holds the complements of its keys.
#[inline(always)]
fn fold<S: Simd>(keys: u32x8<S>) -> u32x8<S> {
    let (low, high) = keys.split();
    keys.max(!high.combine(low))
}

#[inline(always)]
fn restore_low_half<S: Simd>(keys: u32x8<S>) -> u32x8<S> {
    keys ^ u32x8::load_array(keys.token(), [u32::MAX, u32::MAX, u32::MAX, u32::MAX, 0, 0, 0, 0])
}

/// The body of [`sort_folded`] for up to `$len` vectors, which stay in registers.
macro_rules! folded {
    ($keys:expr, $len:literal, $sort:literal, $merge:literal) => {{
        let stored: &mut [_; $len] = $keys.first_chunk_mut().expect("there is room for a block");
        let mut keys = *stored;
        run!(keys, Network::new($len), $sort);
        seq!(I in 0..$len { keys[I] = fold(keys[I]); });
        run!(keys, Network::bitonic($len), $merge);
        seq!(I in 0..$len { stored[I] = restore_low_half(keys[I]); });
    }};
}

/// Sorts four runs of `2 len` keys, each of which has half of its keys in lane `i` and half in lane
/// `i + 4`. That takes half the work of sorting them in four of eight lanes.
///
/// The low lanes must hold the complements of their keys. Afterwards they hold the lower half of each
/// run, falling, and the high lanes the upper half, rising. Up to a block after them is overwritten.
///
/// Each half is sorted alone, which for the complements is backwards. Comparing the halves place by
/// place is then the first stage of a bitonic merge, and the other stages stay within a half.
#[inline(always)]
pub(super) fn sort_folded<S: Simd>(simd: S, keys: &mut [u32x8<S>], len: usize) {
    match len {
        1 => keys[0] = restore_low_half(fold(keys[0])),
        2 => folded!(keys, 2, 1, 1),
        3 => folded!(keys, 3, 3, 2),
        4 => folded!(keys, 4, 5, 4),
        _ => sort_folded_long(simd, keys, len),
    }
}

#[simd]
#[inline(never)]
fn sort_folded_long<S: Simd>(simd: S, keys: &mut [u32x8<S>], len: usize) {
    if len <= 16 {
        keys[len..][..4].fill(u32x8::splat(simd, u32::MAX));
        match len {
            ..=8 => folded!(keys, 8, 19, 12),
            9..=12 => folded!(keys, 12, 41, 20),
            _ => folded!(keys, 16, 63, 32),
        }
        return;
    }
    sort_blocks(simd, keys, len);
    keys[..len].iter_mut().for_each(|keys| *keys = fold(*keys));
    let blocks = &mut keys.as_chunks_mut::<BLOCK>().0[..len.div_ceil(BLOCK)];
    merge_blocks(simd, blocks, blocks.len().next_power_of_two());
    keys[..len].iter_mut().for_each(|keys| *keys = restore_low_half(*keys));
}
