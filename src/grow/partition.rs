//! Moves a node's rows to its children.
//!
//! Rows that go left fill the output from the front, and the others from the back, so neither
//! side's size need be known. The right side comes out reversed; either way ids stay monotone,
//! which keeps reads of the table in order.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x64, u32x4, u32x16};

use super::codes::{KeyLine, LINE_STEP};
use super::node::Row;

/// How a node's rows were divided.
#[derive(Clone, Copy)]
pub(super) struct Division {
    /// The number that went left.
    pub left: usize,
    /// The ids of a row with the greatest key on the left and of one with the least on the right.
    pub neighbours: [u32; 2],
    /// Whether any row had the key of NaN.
    pub has_missing: bool,
}

/// Sends the rows with keys up to `cut` left.
#[inline(always)]
pub(super) fn partition(
    rows: &[Row],
    out: &mut [Row],
    cut: u32,
    missing: Option<u32>,
    key: impl Fn(&Row) -> u32,
) -> Division {
    let out = &mut out[..rows.len()];
    let (mut left, mut right) = (0, rows.len());
    let (mut nearest_right, mut nearest_left) = (u64::MAX, 0);
    for row in rows {
        // A key on the left wraps round to a large distance. So the least distance is that of the
        // nearest row on the right, and the greatest that of the nearest on the left.
        let (distance, goes_left) = key(row).overflowing_sub(cut + 1);
        let distance = u64::from(distance) << 32 | u64::from(row.id());
        (nearest_right, nearest_left) = (nearest_right.min(distance), nearest_left.max(distance));
        right -= usize::from(!goes_left);
        out[std::hint::select_unpredictable(goes_left, left, right)] = *row;
        left += usize::from(goes_left);
    }
    let has_missing = missing.is_some_and(|missing| rows.iter().any(|row| key(row) == missing));
    Division { left, neighbours: [nearest_left as u32, nearest_right as u32], has_missing }
}

/// For each set of four rows' sides, the shuffle that puts the left ones first and the right
/// ones last, reversed.
static SHUFFLES: [[u8; 64]; 16] = {
    let mut shuffles = [[0; 64]; 16];
    let mut entry = 0usize;
    while entry < 16 * 64 {
        let (sides, row, byte) = (entry / 64, entry % 64 / 16, entry % 16);
        let lefts_before = (sides & ((1 << row) - 1)).count_ones() as usize;
        let place = if sides >> row & 1 == 1 { lefts_before } else { 3 - (row - lefts_before) };
        shuffles[sides][16 * place + byte] = (16 * row + byte) as u8;
        entry += 1;
    }
    shuffles
};

/// [`partition`] for many rows, whose keys come a block at a time.
pub(super) struct Divider<'a, S: Simd> {
    simd: S,
    rows: &'a [Row],
    /// The part of the output that is still to be filled.
    gap: &'a mut [Row],
    left: usize,
    cut: u32,
    missing: Option<u32>,
    has_missing: bool,
    /// Per lane, the wrapped distance of the nearest key on each side, and its row's position.
    distances: [u32x16<S>; 2],
    positions: [u32x16<S>; 2],
}

impl<'a, S: Simd> Divider<'a, S> {
    /// Fewer rows do not repay setting up the vectors.
    pub const MIN_ROWS: usize = 32;

    #[inline(always)]
    pub fn new(
        simd: S,
        rows: &'a [Row],
        out: &'a mut [Row],
        cut: u32,
        missing: Option<u32>,
    ) -> Self {
        let zero = u32x16::splat(simd, 0);
        let (gap, distances, positions) = (&mut out[..rows.len()], [zero, !zero], [zero; 2]);
        Self { simd, rows, gap, left: 0, cut, missing, has_missing: false, distances, positions }
    }

    #[inline(always)]
    pub fn add(&mut self, block: Range<usize>, keys: &KeyLine) {
        let simd = self.simd;
        if let Some(missing) = self.missing {
            self.has_missing |= keys.0[..block.len()].contains(&missing);
        }
        let mut positions = u32x16::from_fn(simd, |lane| (block.start + lane) as u32);
        let Self { cut, distances: [mut left, mut right], positions: mut nearest, .. } = *self;
        let vectors = keys.vectors(block.len()).as_slice();
        for (rows, vectors) in self.rows[block].chunks(64).zip(vectors.chunks(64 / LINE_STEP)) {
            let mut sides = 0;
            for (index, keys) in vectors.iter().enumerate() {
                let keys = u32x16::load_array_ref(simd, keys);
                sides |= keys.simd_le(cut).to_bitmask() << (index * LINE_STEP);
                let distances = keys - (cut + 1);
                (left, right) = (left.max(distances), right.min(distances));
                nearest[0] = distances.simd_eq(left).select(positions, nearest[0]);
                nearest[1] = distances.simd_eq(right).select(positions, nearest[1]);
                positions += LINE_STEP as u32;
            }
            self.left += (sides << (64 - rows.len())).count_ones() as usize;
            self.gap = distribute(simd, rows, sides, std::mem::take(&mut self.gap));
        }
        (self.distances, self.positions) = ([left, right], nearest);
    }

    #[inline(always)]
    pub fn finish(self) -> Division {
        let [left, right] = self.distances;
        let nearest = [left.simd_eq(left.reduce_max()), right.simd_eq(right.reduce_min())];
        let mut neighbours = [0; 2];
        for side in 0..2 {
            let position =
                self.positions[side][nearest[side].to_bitmask().trailing_zeros() as usize];
            // Positions past the end stand for the last row, whose key they repeat.
            neighbours[side] = self.rows[(position as usize).min(self.rows.len() - 1)].id();
        }
        Division { left: self.left, neighbours, has_missing: self.has_missing }
    }
}

/// Puts `rows` at the front of `gap` where their bit of `sides` is set, and else at its back.
/// Returns the part of `gap` that is left.
///
/// Nothing branches on a row's side, which could not be predicted.
#[inline(always)]
fn distribute<'a, S: Simd>(
    simd: S,
    mut rows: &[Row],
    mut sides: u64,
    gap: &'a mut [Row],
) -> &'a mut [Row] {
    assert!(rows.len() <= gap.len());
    let (start, mut front, mut back) = (gap.as_mut_ptr(), 0, gap.len());
    if S::u8s::LEN >= 64 {
        let (fours, _) = rows[..rows.len().min(gap.len().saturating_sub(4))].as_chunks::<4>();
        for &four in fours {
            let shuffle = u8x64::load_array_ref(simd, &SHUFFLES[sides as usize % 16]);
            let shuffled = u8x64::load_array(simd, bytemuck::cast(four)).swizzle_dyn(shuffle);
            let shuffled: [Row; 4] = bytemuck::cast(shuffled.to_array());
            // SAFETY: the gap shrinks by four a step, and had four more places than these rows.
            unsafe {
                start.add(front).cast::<[Row; 4]>().write(shuffled);
                start.add(back - 4).cast::<[Row; 4]>().write(shuffled);
            }
            let lefts = (sides % 16).count_ones() as usize;
            (front, back, sides) = (front + lefts, back + lefts - 4, sides >> 4);
        }
        rows = &rows[4 * fours.len()..];
    }
    // The back is kept as its distance from the front, which falls by one whichever way a row goes.
    let (mut next, mut distance) = (start.wrapping_add(front), back - front);
    let mut place = |row: &Row, sides: u64| {
        let row = u32x4::load_array(simd, bytemuck::cast(*row));
        distance -= 1;
        // SAFETY: the gap shrinks by one a step, and had a place for each row.
        unsafe {
            let skip = std::hint::select_unpredictable(sides % 2 == 1, 0, distance);
            next.add(skip).cast::<[u32; 4]>().write(row.to_array());
            next = next.add(sides as usize % 2);
        }
    };
    let (eights, rest) = rows.as_chunks::<8>();
    for eight in eights {
        for (index, row) in eight.iter().enumerate() {
            place(row, sides >> index);
        }
        sides >>= 8;
    }
    rest.iter().enumerate().for_each(|(index, row)| place(row, sides >> index));
    let front = (next.addr() - start.addr()) / size_of::<Row>();
    &mut gap[front..][..distance]
}
