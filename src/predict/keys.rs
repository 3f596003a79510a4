//! A block of rows as the integer keys that nodes compare. [`crate::model::nodes`] explains keys
//! and slots.
//!
//! A *tile* is a few rows that are stored transposed: slot 0 of all its rows, then slot 1 of all
//! its rows, and so on. Each row is one *lane* of its tile.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::convert::{are_finite, to_rows, to_tiles};
use crate::error::ensure;
use crate::matrix::{Sparse, infinity_error, ordered_key};
use crate::memory::zeroed;
use crate::model::nodes::Slots;
use crate::{Job, Matrix, Result, SimdLevel};

/// The rows in a tile of a dense block.
pub(super) const TILE: usize = 16;
/// The [`Keys::spacing`] of such a tile.
pub(super) const TILE_SPACING: u32 = TILE.ilog2();
/// The most keys of a tile, unless one row has more. NaN can triple those of a dense one.
pub(super) const TILE_KEYS: usize = 8 << 20;
/// The most rows in a sparse block. It is about enough for one tree's walks to fill the lanes, and
/// more would push keys out of the cache.
const SPARSE_ROWS: usize = 32;

/// A cache line: in a tile, one slot of all its rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct TileLine(pub [u32; TILE]);

/// How to lay out a dense block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyLayout {
    /// In tiles of [`TILE`] rows, all of which will go down every tree.
    Tiles,
    /// Row by row.
    Rows,
    /// Not at all: walks read the table itself, and make keys of only the values that they test. A
    /// block that is not [`InPlace`], or not finite, is laid out as [`Self::Rows`].
    InPlace,
}

/// Adjoining rows of the caller's array.
#[derive(Clone, Copy)]
pub(super) enum InPlace<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
}

impl<'a> InPlace<'a> {
    /// None if `x` has another type or layout.
    pub fn new(x: &Matrix<'a>, rows: Range<usize>) -> Option<Self> {
        let single = x.adjoining_rows(rows.clone()).map(Self::Single);
        single.or_else(|| x.adjoining_rows(rows).map(Self::Double))
    }

    fn is_finite(self, simd: SimdLevel) -> bool {
        match self {
            Self::Single(values) => are_finite(simd, values),
            Self::Double(values) => are_finite(simd, values),
        }
    }
}

/// The keys of one block.
///
/// Slot 0 of a row holds the least key, and slot `c + 1` the key of column `c`, with NaN as the
/// greatest key. If the block has any NaN, a second copy of the row starts at slot
/// [`Slots::missing_left`], with NaN as the least key.
///
/// A dense block has tiles of [`TILE`] rows, which one vector compares at once, or else of a single
/// row. A sparse block is one tile. Its rows are long and mostly take the same turns, so in one
/// tile they share the cache lines that they read.
#[derive(Default)]
pub(super) struct Keys<'a> {
    lines: Vec<TileLine>,
    /// If set, these rows are the block, and `lines` mean nothing.
    in_place: Option<InPlace<'a>>,
    n_rows: usize,
    n_features: usize,
    /// The slots of a row.
    n_slots: usize,
    /// The base-2 logarithm of the rows in a tile, which is how far apart a row's slots lie.
    spacing: u32,
    is_sparse: bool,
    /// The instruction set of the job that loaded the block.
    pub simd: SimdLevel,
    /// Where a sparse block's non-zero values are. Only these need resetting for the next block.
    stored: Vec<u32>,
}

impl<'a> Keys<'a> {
    /// Replaces the block with `rows` of `x`, which must not hold infinity.
    pub fn load(
        &mut self,
        job: &Job,
        x: &Matrix<'a>,
        rows: Range<usize>,
        layout: KeyLayout,
    ) -> Result<()> {
        // Until the end the block is empty, so that a failure leaves nothing to walk.
        (self.n_rows, self.in_place, self.simd) = (0, None, job.simd());
        match x.sparse() {
            Some(sparse) => self.load_sparse(sparse, rows.clone())?,
            None => self.load_dense(x, rows.clone(), layout)?,
        }
        self.n_rows = rows.len();
        Ok(())
    }

    fn load_dense(&mut self, x: &Matrix<'a>, rows: Range<usize>, layout: KeyLayout) -> Result<()> {
        self.spacing = if layout == KeyLayout::Tiles { TILE_SPACING } else { 0 };
        (self.n_features, self.n_slots) = (x.n_columns(), x.n_columns() + 1);
        self.is_sparse = false;
        let (simd, n_tiles) = (self.simd, rows.len().div_ceil(1 << self.spacing));
        if layout == KeyLayout::InPlace {
            self.in_place = InPlace::new(x, rows.clone()).filter(|rows| rows.is_finite(simd));
            if self.in_place.is_some() {
                return self.check_len(n_tiles).map(drop);
            }
        }
        let keys = self.make_room(n_tiles)?;
        let finite = match layout {
            KeyLayout::Tiles => to_tiles(simd, x, rows.clone(), bytemuck::cast_slice_mut(keys)),
            KeyLayout::Rows | KeyLayout::InPlace => to_rows(simd, x, rows.clone(), keys),
        };
        if finite {
            return Ok(());
        }
        self.refuse_infinity(rows)?;
        self.add_missing_left(n_tiles)
    }

    /// Fails at the first infinite value. Lanes past the last row do not count.
    fn refuse_infinity(&self, rows: Range<usize>) -> Result<()> {
        let [least, most] = [f32::NEG_INFINITY, f32::INFINITY].map(ordered_key);
        let is_infinite = |key: u32| (key == least) | (key == most);
        let keys = &self.all()[..rows.len().next_multiple_of(1 << self.spacing) * self.n_slots];
        if keys.iter().fold(false, |any, &key| any | is_infinite(key)) {
            for (index, row) in (0..).zip(rows) {
                let slots = keys[self.start(index) as usize..].iter().step_by(1 << self.spacing);
                let mut columns = slots.skip(1).take(self.n_features);
                if let Some(column) = columns.position(|&key| is_infinite(key)) {
                    return Err(infinity_error(row, column));
                }
            }
        }
        Ok(())
    }

    /// Moves the tiles apart, and gives each its second copy, in which NaN is the least key.
    fn add_missing_left(&mut self, n_tiles: usize) -> Result<()> {
        let (len, second) = (self.n_slots << self.spacing, self.second_slot() << self.spacing);
        self.n_slots += self.second_slot();
        let keys = self.make_room(n_tiles)?;
        for tile in (0..n_tiles).rev() {
            keys.copy_within(tile * len..(tile + 1) * len, tile * (second + len));
            let (high, low) = keys[tile * (second + len)..][..second + len].split_at_mut(second);
            for (low, &high) in low.iter_mut().zip(&*high) {
                *low = if high == u32::MAX { 0 } else { high };
            }
        }
        Ok(())
    }

    /// The most rows that a block of `x` should have.
    pub fn most_sparse_rows(x: &Sparse) -> usize {
        1 << (TILE_KEYS / sparse_slots(x)).clamp(1, SPARSE_ROWS).ilog2()
    }

    /// Loads sparse rows. The first block fills every slot with the key of zero. After that, the
    /// time depends only on the number of non-zero values.
    fn load_sparse(&mut self, x: &Sparse, rows: Range<usize>) -> Result<()> {
        let (zero, shape) = (ordered_key(0.0), (x.width, sparse_slots(x)));
        if !self.is_sparse
            || (self.n_features, self.n_slots) != shape
            || rows.len() > 1 << self.spacing
        {
            let spacing = rows.len().next_power_of_two().ilog2();
            ((self.n_features, self.n_slots), self.spacing) = (shape, spacing);
            self.is_sparse = false;
            let (least, others) = self.make_room(1)?.split_at_mut(1 << spacing);
            least.fill(0);
            others.fill(zero);
            self.stored.clear();
            self.is_sparse = true;
        }
        let copies = [(1, u32::MAX), (self.second_slot() as u32 + 1, 0)];
        let (keys, spacing) = (bytemuck::cast_slice_mut::<_, u32>(&mut self.lines), self.spacing);
        self.stored.iter().for_each(|&place| keys[place as usize] = zero);
        self.stored.clear();
        for &(first_slot, missing) in &copies[..=usize::from(x.has_missing)] {
            for (row, (columns, values)) in (0..).zip(rows.clone().map(|row| x.line(row))) {
                self.stored
                    .extend(columns.iter().map(|&column| ((first_slot + column) << spacing) + row));
                let places = &self.stored[self.stored.len() - values.len()..];
                for (&place, &value) in places.iter().zip(values) {
                    keys[place as usize] =
                        if value.is_nan() { missing } else { ordered_key(value) };
                }
            }
        }
        Ok(())
    }

    /// The number of keys in `n_tiles` tiles, if a walk can address so many.
    fn check_len(&self, n_tiles: usize) -> Result<usize> {
        let len = (n_tiles * self.n_slots) << self.spacing;
        ensure!(len <= u32::MAX as usize, "a block of rows is too large");
        Ok(len)
    }

    /// The keys of `n_tiles` tiles. Those that were there stay.
    fn make_room(&mut self, n_tiles: usize) -> Result<&mut [u32]> {
        let len = self.check_len(n_tiles)?;
        if len.div_ceil(TILE) > self.lines.len() {
            let before = std::mem::replace(&mut self.lines, zeroed(len.div_ceil(TILE))?);
            self.lines[..before.len()].copy_from_slice(&before);
        }
        Ok(&mut bytemuck::cast_slice_mut(&mut self.lines)[..len])
    }

    /// Where a row's second copy starts.
    fn second_slot(&self) -> usize {
        Slots::new(self.n_features).missing_left() as usize
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// The keys of all rows.
    pub fn all(&self) -> &[u32] {
        bytemuck::cast_slice(&self.lines)
    }

    /// The rows, if they have no keys and are read where they lie.
    pub fn in_place(&self) -> Option<InPlace<'a>> {
        self.in_place
    }

    /// Whether the block is dense and has tiles of [`TILE`] rows.
    pub fn is_tiled(&self) -> bool {
        !self.is_sparse && self.spacing > 0
    }

    /// A line for each slot of a tile, if the block [`Self::is_tiled`].
    #[inline(always)]
    pub fn tile(&self, index: usize) -> &[TileLine] {
        &self.lines[index * self.n_slots..][..self.n_slots]
    }

    /// The place of a row's first slot, or of its first value if it is read in place.
    #[inline(always)]
    pub fn start(&self, row: u32) -> u32 {
        let lane = row & ((1 << self.spacing) - 1);
        let row_len = if self.in_place.is_some() { self.n_features } else { self.n_slots };
        (row - lane) * row_len as u32 + lane
    }

    /// A row's slots are 2 to this power apart.
    pub fn spacing(&self) -> u32 {
        self.spacing
    }

    /// The bits of a link that give a slot. Without NaN they leave out [`Slots::missing_left`],
    /// so that all splits read the only copy.
    pub fn mask(&self) -> u64 {
        self.n_slots.next_power_of_two() as u64 - 1
    }
}

/// The slots of a sparse row.
fn sparse_slots(x: &Sparse) -> usize {
    x.width + 1 + usize::from(x.has_missing) * Slots::new(x.width).missing_left() as usize
}
