//! Dense features as a bit-packed table of order-preserving codes, made once per forest.
//!
//! A column takes only the bits that its codes need, and a row's codes lie side by side, so a
//! node reads all its drawn features from a cache line or two per row. Short, wide tables are
//! cut into panels of one word instead, because a node uses few of a row's cache lines.

mod column;
mod gather;
mod hide;
mod quad;
mod rank;
mod shared;

use std::iter::zip;

pub(super) use column::{CodedColumn, Scale};
pub(super) use gather::{
    BLOCK_ROWS, Extent, Extents, KeyLine, LANES, LINE_STEP, LaneViews, extents,
};
pub(super) use quad::{Differences, QUAD, Quad};
use rank::Ranker;
pub use shared::ColumnRanks;

use super::table::TableSpec;
use crate::memory::{check_headroom, collect, ensure_room, tasks_in_flight, zeroed};
use crate::simd::dispatch;
use crate::{Job, Matrix, Result};

const WORD_BITS: usize = 32;
/// Rows longer than this are cut into panels, unless there are `ROWS_PER_WORD` for each word. Then
/// most nodes would use a single key from each cache line of a panel.
const MAX_ROW_WORDS: usize = 256;
const ROWS_PER_WORD: usize = 8;
/// Lets a whole window be read at the last row.
const PADDING_WORDS: usize = gather::MAX_WINDOW / 4;

/// One order in which to sort a column's rows. A column with NaN has two views, NaN last and
/// NaN first, so no search kernel needs to know about missing values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct View {
    /// From the low byte up: the column's offset in a row modulo 256, the bits before the code, 32
    /// less its width, and flags. One word, so that a vector of them unpacks in a few steps.
    format: u32,
    pub column: u32,
}

impl View {
    const MISSING_LAST: u32 = 1 << 24;
    const HAS_MISSING: u32 = 1 << 25;

    /// A view of a column that is in no table and has 32-bit keys. NaN sorts last.
    pub fn of_keys(column: u32, has_missing: bool) -> Self {
        let format = if has_missing { Self::HAS_MISSING | Self::MISSING_LAST } else { 0 };
        Self { format, column }
    }

    pub fn has_missing(self) -> bool {
        self.format & Self::HAS_MISSING != 0
    }

    /// Whether NaN sorts first.
    pub fn missing_left(self) -> bool {
        self.format >> 24 == Self::HAS_MISSING >> 24
    }

    /// The least key that a cut may follow. Only the view with NaN last sets it apart from
    /// all numbers, as in scikit-learn.
    pub fn lowest_cut(self) -> u32 {
        u32::from(self.missing_left())
    }

    /// The other view of a column with NaN.
    pub fn with_missing_left(self) -> Self {
        Self { format: self.format & !Self::MISSING_LAST, ..self }
    }

    #[inline(always)]
    fn mask(self) -> u32 {
        u32::MAX >> (self.format >> 16 & 31)
    }

    /// The key of NaN, if the column has any.
    pub fn missing_key(self) -> Option<u32> {
        self.has_missing().then(|| if self.missing_left() { 0 } else { self.mask() })
    }

    /// The bits before the code in the word at its column's offset.
    #[inline(always)]
    fn shift(self) -> u32 {
        self.format >> 8 & 7
    }

    /// What is subtracted from a code to make its key. NaN has code 0, so subtracting 1 wraps it
    /// round to the largest key, and subtracting 0 leaves it the least.
    #[inline(always)]
    fn lowered(self) -> u32 {
        self.format >> 24 & 1
    }

    /// The key in the word at the column's offset.
    #[inline(always)]
    fn key_in(self, word: u32) -> u32 {
        (word >> self.shift()).wrapping_sub(self.lowered()) & self.mask()
    }
}

/// The table.
#[derive(Clone)]
pub(super) struct Codes {
    /// Little-endian.
    words: Vec<u32>,
    /// Bytes from one row to the next.
    stride: usize,
    /// The bytes of a whole row, which in panels is more than `stride`.
    row_bytes: usize,
    /// For each column, the byte at which its code starts in such a row.
    row_offsets: Vec<u32>,
    n_rows: usize,
    /// For each column, the byte at which the code of row 0 starts. A view holds no address of its
    /// own, so no view can point outside the table.
    offsets: Vec<usize>,
    /// For each column, its first view.
    first_views: Vec<View>,
    views: Vec<View>,
    /// Where each feature's views start, then their number.
    view_starts: Vec<u32>,
    /// The feature that each column is a view of.
    features: Vec<u32>,
    scales: Vec<Scale>,
    narrowest: u32,
    widest: u32,
}

impl Codes {
    /// The table of `x`. Its first columns need not be coded again where they are `known`.
    pub fn new(
        job: &Job,
        x: &Matrix,
        spec: &TableSpec,
        known: Vec<Option<CodedColumn>>,
    ) -> Result<Self> {
        let mut columns = code_columns(job, x, spec, known)?;
        let n_features = (columns.len() - spec.further_views.len()) as u32;
        let features: Vec<_> = (0..n_features).chain(spec.further_views.iter().copied()).collect();
        let mut order: Vec<_> = (0..columns.len()).collect();
        order.sort_by_key(|&column| features[column]);
        let n_rows = x.n_rows();
        let mut layout = BitLayout::new(&columns, false);
        if layout.words > MAX_ROW_WORDS.max(n_rows / ROWS_PER_WORD) {
            layout = BitLayout::new(&columns, true);
        }
        let place = |(index, (column, &bit)): (usize, (&CodedColumn, &usize))| {
            let word = if layout.panels { bit / WORD_BITS * n_rows } else { bit / WORD_BITS };
            let offset = 4 * word + bit % WORD_BITS / 8;
            let format = offset as u32 & 255 | (bit as u32 % 8) << 8 | (32 - column.bits) << 16;
            let flags = View::of_keys(0, column.has_missing).format;
            (offset, View { format: format | flags, column: index as u32 })
        };
        let (offsets, first_views): (Vec<_>, Vec<_>) =
            columns.iter().zip(&layout.first_bits).enumerate().map(place).unzip();
        let mut views = Vec::with_capacity(columns.len());
        let mut view_starts = vec![0];
        for index in order {
            views.push(first_views[index]);
            // Hidden rows come from many levels, so neither side of a cut suits them all. With one
            // view the search takes half as long, and sets them apart sooner.
            if columns[index].has_missing && !spec.is_hideable(index) {
                views.push(first_views[index].with_missing_left());
            }
            view_starts.truncate(features[index] as usize + 1);
            view_starts.push(views.len() as u32);
        }
        Ok(Self {
            words: layout.pack(job, &mut columns, n_rows)?,
            stride: 4 * layout.row_words(),
            row_bytes: 4 * layout.words,
            row_offsets: layout.first_bits.iter().map(|bit| (bit / 8) as u32).collect(),
            n_rows,
            offsets,
            first_views,
            views,
            view_starts,
            features,
            scales: columns.iter().map(|column| column.scale).collect(),
            narrowest: columns.iter().map(|column| column.bits).fold(32, u32::min),
            widest: columns.iter().map(|column| column.bits).fold(0, u32::max),
        })
    }

    /// A column as it was before it was packed.
    pub fn unpack(&self, column: usize) -> Result<CodedColumn> {
        // With NaN first, a key is the code itself.
        let view = self.first_views[column].with_missing_left();
        let codes = collect((0..self.n_rows).map(|id| self.key_by_id(view, id)))?;
        CodedColumn::of_codes(&codes, view.mask(), view.has_missing(), self.scales[column])
    }

    /// The views that are searched when `feature` is drawn.
    #[inline(always)]
    pub fn views(&self, feature: u32) -> &[View] {
        let feature = feature as usize;
        &self.views[self.view_starts[feature] as usize..self.view_starts[feature + 1] as usize]
    }

    /// How many features a node can draw from.
    #[inline(always)]
    pub fn n_features(&self) -> usize {
        self.view_starts.len() - 1
    }

    /// Whether each word of the rows is stored as a column of its own.
    #[inline(always)]
    fn has_panels(&self) -> bool {
        self.stride != self.row_bytes
    }

    /// Whether a row's codes lie side by side, in at most so many `bytes`.
    pub fn reads_rows_within(&self, bytes: usize) -> bool {
        !self.has_panels() && self.stride <= bytes
    }

    /// The feature that `view` belongs to.
    #[inline(always)]
    pub fn feature(&self, view: View) -> u32 {
        self.features[view.column as usize]
    }

    /// Each feature's view, if each has just one.
    #[inline(always)]
    pub fn single_views(&self) -> Option<&[View]> {
        (self.views.len() == self.n_features()).then_some(&self.views)
    }

    /// How to read a column's codes as values, in a table made for random cuts.
    pub fn scale(&self, column: u32) -> Scale {
        self.scales[column as usize]
    }

    /// The bits of the narrowest key.
    pub fn narrowest(&self) -> u32 {
        self.narrowest
    }

    /// The bits of the widest key.
    pub fn widest(&self) -> u32 {
        self.widest
    }
}

/// Reads several columns per pass over `x`, since it is usually stored by rows.
fn code_columns(
    job: &Job,
    x: &Matrix,
    spec: &TableSpec,
    mut known: Vec<Option<CodedColumn>>,
) -> Result<Vec<CodedColumn>> {
    const TILE_VALUES: usize = 1 << 22;
    const ROWS_PER_READ: usize = 1 << 16;
    let (n_rows, n_columns) = (x.n_rows(), x.n_columns());
    ensure_room::<u8>(n_rows.saturating_mul(n_columns), "The ranks of X")?;
    // The lists of columns, here and in the table.
    check_headroom::<[CodedColumn; 3]>(n_columns)?;
    known.resize_with(n_columns, || None);
    let tiles = n_columns.div_ceil((TILE_VALUES / n_rows).clamp(4, 32));
    let width = n_columns.div_ceil(tiles.next_multiple_of(job.threads()));
    type Tile<'a> = (usize, &'a mut [Option<CodedColumn>]);
    let code_tile = |(values, ranker): &mut (Vec<f32>, Ranker), (first, tile): Tile| {
        if tile.iter().all(Option::is_some) {
            return Ok(());
        } else if values.is_empty() {
            *values = zeroed(width * n_rows)?;
        }
        let columns = first..first + tile.len();
        ensure_room::<u32>(n_rows * columns.len(), "The next ranks of X")?;
        for row in (0..n_rows).step_by(ROWS_PER_READ) {
            job.check()?;
            let rows = row..n_rows.min(row + ROWS_PER_READ);
            x.read(rows, columns.clone(), &mut values[row..], [1, n_rows]);
        }
        for (column, (coded, values)) in columns.zip(zip(tile, values.chunks_exact_mut(n_rows))) {
            job.check()?;
            if coded.is_none() {
                *coded = Some(dispatch!(job.simd(), _simd => {
                    CodedColumn::new(job, spec, column, values, ranker)
                })?);
            }
        }
        Ok(())
    };
    let bytes = n_rows * (width * size_of::<f32>() + Ranker::ROW_BYTES);
    let tiles = (0..n_columns).step_by(width).zip(known.chunks_mut(width));
    job.map_few(tasks_in_flight(job.threads(), bytes), tiles, Default::default, code_tile)?;
    Ok(known.into_iter().flatten().collect())
}

/// Where each column lies among a row's bits.
struct BitLayout {
    first_bits: Vec<usize>,
    words: usize,
    /// Whether each word of the rows is stored as a column of its own.
    panels: bool,
}

impl BitLayout {
    fn new(columns: &[CodedColumn], panels: bool) -> Self {
        // A code must fit one four-byte read, which in a panel cannot cross words.
        let alignment = if panels { WORD_BITS } else { 8 };
        let mut end = 0usize;
        let place = |column: &CodedColumn| {
            let fits = end % alignment + column.bits as usize <= WORD_BITS;
            let first = if fits { end } else { end.next_multiple_of(alignment) };
            end = first + column.bits as usize;
            first
        };
        let first_bits = columns.iter().map(place).collect();
        Self { first_bits, words: end.div_ceil(WORD_BITS), panels }
    }

    fn row_words(&self) -> usize {
        if self.panels { 1 } else { self.words }
    }

    fn pack(&self, job: &Job, columns: &mut [CodedColumn], n_rows: usize) -> Result<Vec<u32>> {
        const STAGE_ROWS: usize = 1 << 18;
        let mut table = zeroed(n_rows * self.words + PADDING_WORDS)?;
        let body = &mut table[..n_rows * self.words];
        if self.panels {
            job.map(
                body.chunks_mut(n_rows).enumerate(),
                || (),
                |(), (word, panel)| {
                    dispatch!(job.simd(), _simd => self.fill(columns, word, 0, panel));
                    Ok(())
                },
            )?;
            return Ok(table);
        }
        // From the end, so that the columns shrink as the table fills and the two never add up.
        for (stage, rows) in body.chunks_mut(STAGE_ROWS * self.words).enumerate().rev() {
            self.pack_rows(job, columns, stage * STAGE_ROWS, rows)?;
            columns.iter_mut().for_each(|column| column.truncate(stage * STAGE_ROWS));
        }
        Ok(table)
    }

    fn pack_rows(
        &self,
        job: &Job,
        columns: &[CodedColumn],
        first_row: usize,
        rows: &mut [u32],
    ) -> Result<()> {
        const TASK_ROWS: usize = 512;
        /// A cache line of each row is written at a time.
        const WORDS: usize = 16;
        // The lines are a little longer than needed, so that they share no cache sets.
        type Lines = [[u32; TASK_ROWS + WORDS]; WORDS];
        let blocks = rows.chunks_mut(TASK_ROWS * self.words).enumerate();
        let pack_block = |lines: &mut Lines, (block, rows): (usize, &mut [u32])| {
            let first_row = first_row + block * TASK_ROWS;
            for first in (0..self.words).step_by(WORDS) {
                dispatch!(job.simd(), _simd => {
                    for (word, line) in (first..self.words).zip(lines.iter_mut()) {
                        self.fill(columns, word, first_row, &mut line[..TASK_ROWS]);
                    }
                });
                for (index, row) in (0..TASK_ROWS).zip(rows.chunks_exact_mut(self.words)) {
                    row[first..]
                        .iter_mut()
                        .zip(&*lines)
                        .for_each(|(word, line)| *word = line[index]);
                }
            }
            Ok(())
        };
        job.map(blocks, || [[0; _]; _], pack_block).map(drop)
    }

    /// Assembles one word of each of the rows from `first_row` on.
    #[inline(always)]
    fn fill(&self, columns: &[CodedColumn], word: usize, first_row: usize, out: &mut [u32]) {
        let start = word * WORD_BITS;
        out.fill(0);
        let first = self.first_bits.partition_point(|&bit| bit <= start) - 1;
        for (column, &bit) in columns[first..].iter().zip(&self.first_bits[first..]) {
            if bit >= start + WORD_BITS {
                break;
            } else if bit >= start {
                column.merge_into(first_row, out, |word, code| *word |= code << (bit - start));
            } else if bit + column.bits as usize > start {
                column.merge_into(first_row, out, |word, code| *word |= code >> (start - bit));
            }
        }
        for word in out {
            *word = word.to_le();
        }
    }
}
