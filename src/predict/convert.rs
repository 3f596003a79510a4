//! Reads dense rows as keys, a piece at a time so that it stays in the first-level cache.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::keys::{TILE, TileLine};
use crate::matrix::{Element, ordered_key};
use crate::memory::prefetch;
use crate::simd::dispatch;
use crate::{Matrix, SimdLevel};

/// The values in a piece.
const PIECE: usize = 4096;
/// From this many columns, a row is long enough to be converted by a vector loop of its own.
const LONG_ROW: usize = PIECE / TILE;

/// Writes `rows` one after another, each with the least key first.
/// Returns whether all values were finite.
pub(super) fn to_rows(simd: SimdLevel, x: &Matrix, rows: Range<usize>, keys: &mut [u32]) -> bool {
    let (n_columns, mut finite) = (x.n_columns(), true);
    let (width, height) = (n_columns + 1, (PIECE / n_columns).max(TILE));
    for (piece, first) in keys.chunks_mut(height * width).zip(rows.step_by(height)) {
        let rows = first..first + piece.len() / width;
        if let Some(values) = float_bits(x, rows.clone()).filter(|_| n_columns >= LONG_ROW) {
            for (keys, values) in piece.chunks_mut(width).zip(values.chunks(n_columns)) {
                let pairs = keys[1..].iter_mut().zip(values.iter().copied());
                finite &= dispatch!(simd, _simd => convert(pairs));
            }
        } else {
            piece.iter_mut().step_by(width).for_each(|least| *least = 0);
            x.read(rows, 0..n_columns, bytemuck::cast_slice_mut(&mut piece[1..]), [width, 1]);
            finite &= dispatch!(simd, _simd => convert_in_place(piece));
        }
        piece.iter_mut().step_by(width).for_each(|least| *least = 0);
    }
    finite
}

/// Writes `rows` as tiles, each with a line of least keys and then a line per column. Lanes past
/// the last row get arbitrary keys. Returns whether all values were finite.
pub(super) fn to_tiles(
    simd: SimdLevel,
    x: &Matrix,
    rows: Range<usize>,
    lines: &mut [TileLine],
) -> bool {
    let (n_columns, mut finite) = (x.n_columns(), true);
    lines.iter_mut().step_by(n_columns + 1).for_each(|least| *least = TileLine([0; TILE]));
    let by_rows = x.lies_by_rows() && n_columns >= TILE;
    if let Some(values) = float_bits(x, rows.clone()).filter(|_| by_rows) {
        for (tile, values) in lines.chunks_mut(n_columns + 1).zip(values.chunks(TILE * n_columns)) {
            finite &= dispatch!(simd, simd => from_rows(simd, values, &mut tile[1..]));
        }
        return finite;
    }
    // A piece is long in the direction in which X is quick to read.
    let width = n_columns.div_ceil(n_columns.div_ceil(if by_rows { LONG_ROW } else { TILE }));
    let (height, mut piece) = (LONG_ROW / width * TILE, [0.0; PIECE + TILE]);
    let strips = lines.chunks_mut(height / TILE * (n_columns + 1));
    for (strip, first_row) in strips.zip(rows.clone().step_by(height)) {
        let rows = first_row..rows.end.min(first_row + height);
        let steps = if by_rows { [width, 1] } else { [1, rows.len()] };
        for columns in covering(n_columns, width) {
            x.read(rows.clone(), columns.clone(), &mut piece, steps);
            finite &= dispatch!(simd, simd => {
                let mut finite = true;
                for (index, tile) in strip.chunks_mut(n_columns + 1).enumerate() {
                    let values = bytemuck::cast_slice(&piece[index * TILE * steps[0]..]);
                    let lines = &mut tile[1..][columns.clone()];
                    finite &= match by_rows {
                        true => from_rows(simd, &values[..TILE * width], lines),
                        false => from_columns(values, rows.len(), lines),
                    };
                }
                finite
            });
        }
    }
    finite
}

fn float_bits<'a>(x: &Matrix<'a>, rows: Range<usize>) -> Option<&'a [u32]> {
    x.adjoining_rows::<f32>(rows).map(bytemuck::cast_slice)
}

/// Whether no value is NaN or infinite as an `f32`. It is about as quick as reading them.
pub(super) fn are_finite<T: Element>(simd: SimdLevel, values: &[T]) -> bool {
    // Doubling the bits drops the sign, and leaves NaN and infinity as the greatest.
    let magnitude = |value: f32| value.to_bits() << 1;
    let largest = dispatch!(simd, _simd => {
        values.iter().fold(0, |largest, value| largest.max(magnitude(value.to_f32())))
    });
    largest < magnitude(f32::INFINITY)
}

/// Ranges of `len` that cover `0..total`. The last may overlap the one before.
#[inline(always)]
fn covering(total: usize, len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..total).step_by(len).map(move |start| start.min(total - len)).map(move |at| at..at + len)
}

/// Fills `lines` from columns that start `stride` apart, and returns whether all were finite.
#[inline(always)]
fn from_columns(values: &[u32], stride: usize, lines: &mut [TileLine]) -> bool {
    for (column, line) in lines.iter_mut().enumerate() {
        line.0.copy_from_slice(&values[column * stride..][..TILE]);
    }
    convert_in_place(bytemuck::cast_slice_mut(lines))
}

/// Fills [`TILE`] or more `lines` from up to a tile of rows, and returns whether all were finite.
#[simd]
fn from_rows<S: Simd>(simd: S, values: &[u32], lines: &mut [TileLine]) -> bool {
    let width = lines.len();
    let mut rows = [&values[..width]; TILE];
    rows.iter_mut().zip(values.chunks_exact(width)).for_each(|(row, values)| *row = values);
    // Squares as wide as a register are transposed without spilling any.
    let side = S::u32s::LEN;
    for columns in covering(width, side) {
        // The processor does not foresee reads that jump between sixteen rows, so the rows of the
        // next tile are asked for in order, as many values at a time as are read here.
        let ahead = values.as_ptr().wrapping_add((width + columns.start) * TILE);
        (0..side).for_each(|line| prefetch(ahead.wrapping_add(line * TILE)));
        let lines = &mut lines[columns.clone()];
        for first in (0..TILE).step_by(side) {
            let mut square = [S::u32s::splat(simd, 0); TILE];
            for (vector, row) in square.iter_mut().zip(&rows[first..][..side]) {
                // SAFETY: each row is as long as all the lines, which `columns` lies within.
                *vector = S::u32s::from_slice(simd, unsafe { row.get_unchecked(columns.clone()) });
            }
            // Each round of interleaving moves one bit of a value's row number into its lane
            // number, and one the other way.
            seq_macro::seq!(ROUND in 0..4 {
                if side.ilog2() > ROUND {
                    let before = square;
                    for pair in 0..side / 2 {
                        let (low, high) = before[pair].interleave(before[pair + side / 2]);
                        (square[2 * pair], square[2 * pair + 1]) = (low, high);
                    }
                }
            });
            for (vector, line) in square[..side].iter().zip(&mut *lines) {
                vector.store_slice(&mut line.0[first..][..side]);
            }
        }
    }
    convert_in_place(bytemuck::cast_slice_mut(lines))
}

/// Stores the bits of each float as a key, and returns whether all were finite.
#[inline(always)]
fn convert<'a>(values: impl Iterator<Item = (&'a mut u32, u32)>) -> bool {
    let mut largest = 0;
    for (key, bits) in values {
        let value = f32::from_bits(bits);
        largest = largest.max(value.abs().to_bits() as i32);
        *key = if value.is_nan() { u32::MAX } else { ordered_key(value) };
    }
    largest < f32::INFINITY.to_bits() as i32
}

#[inline(always)]
fn convert_in_place(values: &mut [u32]) -> bool {
    convert(values.iter_mut().map(|place| {
        let bits = *place;
        (place, bits)
    }))
}
