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
    const fn bitonic() -> Self {
        let mut network = Self { inputs: BLOCK, comparators: [(0, 0); MAX_COMPARATORS], len: 0 };
        network.halve(0, BLOCK / 2);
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

/// Defines a function that runs a network as straight-line code.
macro_rules! unrolled {
    ($name:ident, $network:expr, $comparators:literal) => {
        #[simd]
        #[inline(never)]
        fn $name<S: Simd>(_simd: S, keys: &mut [u32x8<S>; BLOCK]) {
            const NETWORK: &Network = &$network;
            const { assert!(NETWORK.len == $comparators) };
            seq!(STEP in 0..$comparators {
                let (low, high) = NETWORK.comparators[STEP];
                (keys[low], keys[high]) = (keys[low].min(keys[high]), keys[low].max(keys[high]));
            });
        }
    };
}
unrolled!(sort_4, Network::new(4), 5);
unrolled!(sort_8, Network::new(8), 19);
unrolled!(sort_16, Network::new(16), 63);
unrolled!(sort_32, Network::new(32), 191);
unrolled!(sort_bitonic, Network::bitonic(), 80);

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
            for step in (0..half.ilog2()).rev().map(|level| 1 << level) {
                for part in run.chunks_mut(2 * step).filter(|part| part.len() > step) {
                    let (lows, highs) = part.split_at_mut(step);
                    for (low, high) in lows.iter_mut().zip(highs) {
                        for i in 0..BLOCK {
                            exchange(&mut low[i], &mut high[i]);
                        }
                    }
                }
            }
            run.iter_mut().for_each(|block| sort_bitonic(simd, block));
        }
        half *= 2;
    }
}
