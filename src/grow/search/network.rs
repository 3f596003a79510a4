//! Sorts up to 64 vectors lane by lane, with no branch that depends on the data.

use fearless_simd::{prelude::*, u32x8};
use fearless_simd_macros::simd;
use seq_macro::seq;

/// The most vectors that [`sort`] takes.
pub(super) const MAX_LEN: usize = 64;
const MAX_COMPARATORS: usize = 543;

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

struct Sized<const N: usize>;

impl<const N: usize> Sized<N> {
    const NETWORK: Network = Network::new(N);
}

/// Defines a function that runs the network for `$n` inputs as straight-line code.
macro_rules! unrolled {
    ($name:ident, $n:literal, $comparators:literal) => {
        #[simd]
        #[inline(never)]
        fn $name<S: Simd>(_simd: S, keys: &mut [u32x8<S>; MAX_LEN]) {
            const { assert!(Sized::<$n>::NETWORK.len == $comparators) };
            seq!(STEP in 0..$comparators {
                let (low, high) = const { Sized::<$n>::NETWORK.comparators[STEP] };
                (keys[low], keys[high]) = (keys[low].min(keys[high]), keys[low].max(keys[high]));
            });
        }
    };
}
unrolled!(sort_4, 4, 5);
unrolled!(sort_8, 8, 19);
unrolled!(sort_16, 16, 63);
unrolled!(sort_24, 24, 127);
unrolled!(sort_32, 32, 191);
unrolled!(sort_48, 48, 367);
unrolled!(sort_64, 64, 543);

/// Sorts the first `len` of `keys` in each lane, overwriting the rest.
#[inline(always)]
pub(super) fn sort<S: Simd>(simd: S, keys: &mut [u32x8<S>; MAX_LEN + 16], len: usize) {
    keys[len..][..8].fill(u32x8::splat(simd, u32::MAX));
    if len > 32 {
        keys[len + 8..][..8].fill(u32x8::splat(simd, u32::MAX));
    }
    let keys = keys.first_chunk_mut().expect("the array is longer");
    match len {
        ..=4 => sort_4(simd, keys),
        5..=8 => sort_8(simd, keys),
        9..=16 => sort_16(simd, keys),
        17..=24 => sort_24(simd, keys),
        25..=32 => sort_32(simd, keys),
        33..=48 => sort_48(simd, keys),
        _ => sort_64(simd, keys),
    }
}
