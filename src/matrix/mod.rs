//! Borrowed input, in whatever type and layout the caller holds it.
//!
//! Trees compare only `f32` values, so most reads cast to that type. An encoding needs the exact
//! values, and reads them as [`Number`]s. Nothing here copies dense input.

mod number;
mod sparse;
mod strided;
mod watch;

use std::ops::Range;
use std::sync::Arc;

pub use number::Number;
pub(crate) use sparse::Sparse;
pub use sparse::{Compressed, Major};
pub use strided::{Dtype, Element, Strided};
pub(crate) use watch::Snapshot;

use crate::error::ensure;
use crate::memory::prefetch;
use crate::{Error, Result};

/// Values that are worked out as they are read.
pub(crate) trait ComputedValues: std::fmt::Debug + Send + Sync {
    /// As [`Matrix::read`].
    fn read(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f32], steps: [usize; 2]);
}

/// The table of features: one or more arrays side by side, a sparse matrix, or a view of a table.
#[derive(Clone, Debug)]
pub struct Matrix<'a> {
    blocks: Vec<Strided<'a>>,
    /// The first column of each block, then the number of columns.
    starts: Vec<usize>,
    n_rows: usize,
    /// The values of a sparse matrix, which has no blocks.
    sparse: Option<Arc<Sparse>>,
    /// The values of a view of another table, which has no blocks either.
    computed: Option<Arc<dyn ComputedValues + 'a>>,
}

impl<'a> Matrix<'a> {
    /// The columns of all `blocks`, in order.
    pub fn new(blocks: Vec<Strided<'a>>) -> Result<Self> {
        let n_rows = blocks.first().map_or(0, |block| block.shape[0]);
        ensure!(blocks.iter().all(|block| block.shape[0] == n_rows), "columns differ in length");
        let mut starts = vec![0];
        for block in &blocks {
            starts.push(starts[starts.len() - 1] + block.shape[1]);
        }
        Ok(Self { blocks, starts, n_rows, sparse: None, computed: None })
    }

    /// Whether the values of a row lie closer together than those of a column.
    pub(crate) fn lies_by_rows(&self) -> bool {
        let [Strided { shape, strides: [down, across], .. }] = self.blocks[..] else {
            return false;
        };
        shape[1] > 1 && across.unsigned_abs() < down.unsigned_abs()
    }

    /// The values of `rows`, if the matrix is one aligned, unmasked array of `T` whose rows adjoin.
    pub(crate) fn adjoining_rows<T: Element>(&self, rows: Range<usize>) -> Option<&'a [T]> {
        let [block @ Strided { missing: None, .. }] = self.blocks[..] else { return None };
        let row_bytes = size_of::<T>() * block.shape[1];
        if block.dtype != T::DTYPE || block.strides != [row_bytes as isize, size_of::<T>() as isize]
        {
            return None;
        }
        bytemuck::try_cast_slice(&block.bytes[rows.start * row_bytes..rows.end * row_bytes]).ok()
    }

    fn without_blocks([n_rows, n_columns]: [usize; 2]) -> Self {
        Self { blocks: Vec::new(), starts: vec![n_columns], n_rows, sparse: None, computed: None }
    }

    pub(crate) fn computed(shape: [usize; 2], values: impl ComputedValues + 'a) -> Self {
        Self { computed: Some(Arc::new(values)), ..Self::without_blocks(shape) }
    }

    pub(crate) fn of_sparse(rows: Sparse) -> Self {
        let shape = [rows.n_lines(), rows.width];
        Self { sparse: Some(rows.into()), ..Self::without_blocks(shape) }
    }

    /// The matrix as trees without an encoding see it.
    ///
    /// A sparse matrix keeps the values that are too small for an `f32`, in case an encoding needs
    /// them. Here they become zeros, as they do in a dense one.
    pub(crate) fn cast(self) -> Result<Self> {
        self.check_stored()?;
        let lines = self.sparse().map(Sparse::without_underflows).transpose()?.flatten();
        Ok(lines.map_or(self, Self::of_sparse))
    }

    /// A copy of a CSR or CSC matrix whose indices rise within each line. `data` is its stored
    /// values, as one row.
    pub fn from_sparse<I: Copy + Into<i64>>(
        structure: Compressed<I>,
        data: Strided,
    ) -> Result<Self> {
        Sparse::new(structure, data).map(Self::of_sparse)
    }

    /// The rows, if the matrix is sparse.
    #[inline]
    pub(crate) fn sparse(&self) -> Option<&Sparse> {
        self.sparse.as_deref()
    }

    /// The same rows, to be kept beyond the life of this matrix.
    pub(crate) fn shared_sparse(&self) -> Option<Arc<Sparse>> {
        self.sparse.clone()
    }

    /// A matrix whose rows follow one another in `values`.
    pub fn from_rows<T: Element>(values: &'a [T], n_columns: usize) -> Result<Self> {
        Self::new(vec![Strided::from_rows(values, n_columns)?])
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of columns.
    pub fn n_columns(&self) -> usize {
        self.starts[self.blocks.len()]
    }

    #[inline]
    fn block_of(&self, column: usize) -> usize {
        self.starts[1..self.blocks.len()].partition_point(|&start| start <= column)
    }

    /// One element.
    #[inline]
    pub(crate) fn get(&self, row: usize, column: usize) -> f32 {
        if let Some(sparse) = self.sparse() {
            return sparse.get(row, column);
        } else if let Some(computed) = &self.computed {
            let mut value = [0.0];
            computed.read(row..row + 1, column..column + 1, &mut value, [1, 1]);
            return value[0];
        }
        let index = self.block_of(column);
        self.blocks[index].get(row, column - self.starts[index])
    }

    /// Sets each of `out` to the element at one of `cells`, which are rows and columns. That is much
    /// quicker than a [`Self::get`] for each, since the cache misses overlap.
    pub(crate) fn gather(&self, cells: &[[u32; 2]], out: &mut [f32]) {
        match &self.blocks[..] {
            [block @ Strided { missing: None, .. }] => return block.gather(cells, out),
            [] => {}
            blocks => cells.iter().for_each(|&[row, column]| {
                let index = self.block_of(column as usize);
                let offset =
                    blocks[index].offset(row as usize, column as usize - self.starts[index]);
                prefetch(blocks[index].bytes.as_ptr().wrapping_add(offset));
            }),
        }
        for (out, &[row, column]) in out.iter_mut().zip(cells) {
            *out = self.get(row as usize, column as usize);
        }
    }

    /// The type that a column was given in.
    pub(crate) fn dtype(&self, column: usize) -> Dtype {
        match (self.sparse(), &self.computed) {
            (Some(sparse), _) => sparse.dtype,
            (_, Some(_)) => Dtype::F32,
            _ => self.blocks[self.block_of(column)].dtype,
        }
    }

    /// Calls `visit` with each of `rows` and its exact value in `column`.
    pub(crate) fn numbers(
        &self,
        rows: impl Iterator<Item = usize>,
        column: usize,
        mut visit: impl FnMut(usize, Number),
    ) {
        if let Some(sparse) = self.sparse() {
            rows.for_each(|row| visit(row, sparse.number(row, column)));
        } else if self.computed.is_some() {
            rows.for_each(|row| visit(row, f64::from(self.get(row, column)).into()));
        } else {
            let index = self.block_of(column);
            self.blocks[index].numbers(rows, column - self.starts[index], visit);
        }
    }

    /// The parts of the arrays that make up `columns`.
    pub(crate) fn blocks_of(&self, columns: Range<usize>) -> impl Iterator<Item = Strided<'a>> {
        (self.block_of(columns.start)..self.blocks.len()).map_while(move |index| {
            let (block, start) = (self.blocks[index], self.starts[index]);
            let width =
                self.starts[index + 1].min(columns.end).checked_sub(start.max(columns.start))?;
            let origin = block.offset(0, columns.start.saturating_sub(start));
            (start < columns.end).then_some(Strided {
                origin,
                shape: [self.n_rows, width],
                ..block
            })
        })
    }

    /// Refuses a sparse value that is infinite as an `f32`. Dense ones are found as they are read.
    pub(crate) fn check_stored(&self) -> Result<()> {
        self.sparse().map_or(Ok(()), Sparse::check_finite)
    }

    /// Copies a rectangle, so that its element (i, j) is `out[i * steps[0] + j * steps[1]]`.
    pub(crate) fn read(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [f32],
        steps: [usize; 2],
    ) {
        if let Some(sparse) = self.sparse() {
            return sparse.read(rows, columns, out, steps);
        } else if let Some(computed) = &self.computed {
            return computed.read(rows, columns, out, steps);
        }
        let mut column = columns.start;
        while column < columns.end && !rows.is_empty() {
            let index = self.block_of(column);
            let (start, end) = (self.starts[index], self.starts[index + 1].min(columns.end));
            let out = &mut out[(column - columns.start) * steps[1]..];
            self.blocks[index].read(rows.clone(), column - start..end - start, out, steps);
            column = end;
        }
    }
}

/// The error for a value that is infinite as an `f32`.
pub(crate) fn infinity_error(row: usize, column: usize) -> Error {
    let template = "Input X contains infinity or a value too large for dtype('float32') \
                    (row {row}, column {column}).";
    Error::in_table(Some(row), column, template.into())
}

/// The *ordered key* of `value`: an integer that sorts as the float does, with both zeros equal.
/// NaN has no place in the order.
#[inline(always)]
pub(crate) fn ordered_key(value: f32) -> u32 {
    key_of_bits((value + 0.0).to_bits())
}

/// As [`ordered_key`], but negative zero is less than zero.
#[inline(always)]
pub(crate) fn key_of_bits(bits: u32) -> u32 {
    bits ^ (((bits as i32) >> 31) as u32 | 1 << 31)
}

/// The inverse of [`ordered_key`].
#[inline(always)]
pub(crate) fn from_ordered_key(key: u32) -> f32 {
    f32::from_bits(key ^ (((!key as i32) >> 31) as u32 | 1 << 31))
}
