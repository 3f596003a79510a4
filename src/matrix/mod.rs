//! Borrowed input, in whatever type and layout the caller holds it.
//!
//! Trees compare `f32` only, so reads cast, except those for an encoding.
//! Nothing here copies dense input.

mod number;
mod sparse;

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, pod_read_unaligned};
pub use number::Number;
pub(crate) use sparse::Sparse;
pub use sparse::{Compressed, Major};

use crate::error::ensure;
use crate::{Error, Result};

/// A number type that a [`Strided`] array can hold.
pub trait Element: Pod {
    /// Its run-time tag.
    const DTYPE: Dtype;
    /// The nearest `f32`.
    fn to_f32(self) -> f32;
    /// The value itself.
    fn to_number(self) -> Number;
}

macro_rules! elements {
    ($($tag:ident $type:ty),+) => {
        /// The type of an array's elements, in native byte order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Dtype {
            $(#[doc = stringify!($type)] $tag),+
        }

        $(impl Element for $type {
            const DTYPE: Dtype = Dtype::$tag;
            #[inline(always)]
            fn to_f32(self) -> f32 {
                self as f32
            }
            #[inline(always)]
            fn to_number(self) -> Number {
                let number = Number::from(self as f64);
                let rounds = matches!(Self::DTYPE, Dtype::I64 | Dtype::U64) && number.is_past_exact_integers();
                if rounds { Number::from_integer(self as i128) } else { number }
            }
        })+

        /// Runs `$body` with `$T` naming the type that `$dtype` stands for.
        macro_rules! with_element {
            ($dtype:expr, $T:ident => $body:expr) => {
                match $dtype {
                    $(Dtype::$tag => {
                        type $T = $type;
                        $body
                    })+
                }
            };
        }
    };
}
elements!(U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64);

impl Dtype {
    /// Bytes per element.
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }
}

/// A two-dimensional array with any strides and alignment.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    bytes: &'a [u8],
    dtype: Dtype,
    shape: [usize; 2],
    strides: [isize; 2],
    /// Where element (0, 0) is: not at the start if a stride is negative.
    origin: usize,
    /// Non-zero for each row whose values are missing. Integers have no NaN to say so.
    missing: Option<&'a [u8]>,
}

impl<'a> Strided<'a> {
    /// Where element (0, 0) lies among the bytes that such an array spans, and how many those are.
    pub fn extent(dtype: Dtype, shape: [usize; 2], strides: [isize; 2]) -> (usize, usize) {
        if shape.contains(&0) {
            return (0, 0);
        }
        let reach = |axis: usize| (shape[axis] - 1).saturating_mul(strides[axis].unsigned_abs());
        let backwards = (0..2).filter(|&axis| strides[axis] < 0);
        let origin = backwards.map(reach).fold(0, usize::saturating_add);
        (origin, reach(0).saturating_add(reach(1)).saturating_add(dtype.size()))
    }

    /// An array over `bytes`, which start at its lowest address. Strides are in bytes.
    pub fn new(
        bytes: &'a [u8],
        dtype: Dtype,
        shape: [usize; 2],
        strides: [isize; 2],
    ) -> Result<Self> {
        let (origin, len) = Self::extent(dtype, shape, strides);
        ensure!(len <= bytes.len(), "an array of shape {shape:?} does not fit its buffer");
        Ok(Self { bytes, dtype, shape, strides, origin, missing: None })
    }

    /// An array whose rows follow one another in `values`.
    pub fn from_rows<T: Element>(values: &'a [T], n_columns: usize) -> Result<Self> {
        ensure!(
            n_columns > 0 && values.len().is_multiple_of(n_columns),
            "{} values do not make rows of {n_columns}",
            values.len()
        );
        let shape = [values.len() / n_columns, n_columns];
        let strides = [n_columns * size_of::<T>(), size_of::<T>()].map(|stride| stride as isize);
        Self::new(bytemuck::cast_slice(values), T::DTYPE, shape, strides)
    }

    /// The same array with NaN in each row where `missing` is not 0.
    pub fn masked(self, missing: &'a [u8]) -> Result<Self> {
        ensure!(missing.len() == self.shape[0], "a mask must have an entry for each row");
        Ok(Self { missing: Some(missing), ..self })
    }

    #[inline(always)]
    fn is_missing(&self, row: usize) -> bool {
        self.missing.is_some_and(|missing| missing[row] != 0)
    }

    /// Calls `visit` with each of `rows` and its exact value in `column`.
    #[inline(always)]
    fn numbers(
        &self,
        rows: impl Iterator<Item = usize>,
        column: usize,
        mut visit: impl FnMut(usize, Number),
    ) {
        with_element!(self.dtype, T => rows.for_each(|row| {
            let value = self.at::<T>(self.offset(row, column)).to_number();
            visit(row, if self.is_missing(row) { f64::NAN.into() } else { value });
        }))
    }

    #[inline(always)]
    fn offset(&self, row: usize, column: usize) -> usize {
        let [down, across] = self.strides;
        self.origin.wrapping_add_signed(row as isize * down + column as isize * across)
    }

    #[inline(always)]
    fn at<T: Element>(&self, offset: usize) -> T {
        pod_read_unaligned(&self.bytes[offset..offset + size_of::<T>()])
    }

    /// Casts the elements from `start` on, `stride` bytes apart, into every `step`th of `out`.
    #[inline]
    fn read_line<T: Element>(&self, start: usize, stride: isize, out: &mut [f32], step: usize) {
        if stride == size_of::<T>() as isize && step == 1 {
            let line = &self.bytes[start..][..out.len() * size_of::<T>()];
            for (out, bytes) in out.iter_mut().zip(line.chunks_exact(size_of::<T>())) {
                *out = pod_read_unaligned::<T>(bytes).to_f32();
            }
        } else {
            let len = out.len().div_ceil(step);
            let last = start.wrapping_add_signed((len as isize - 1) * stride);
            assert!(start.max(last) <= self.bytes.len() - size_of::<T>());
            for index in 0..len {
                // SAFETY: the element lies between the first and the last, which were just
                // checked, any bits make a `T`, and `len` counts the places in `out`.
                unsafe {
                    let element = self.bytes.as_ptr().add(start).offset(index as isize * stride);
                    *out.get_unchecked_mut(index * step) =
                        element.cast::<T>().read_unaligned().to_f32();
                }
            }
        }
    }

    fn read(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f32], steps: [usize; 2]) {
        // Tiles keep the side that is walked against its grain in the first-level cache.
        const TILE: usize = 256;
        let ranges = [rows, columns];
        let inner =
            if ranges[0].len() > 1 && (steps[0] == 1 || ranges[1].len() == 1) { 0 } else { 1 };
        let outer = 1 - inner;
        let origin = self.offset(ranges[0].start, ranges[1].start);
        with_element!(self.dtype, T => {
            let (len, across) = (ranges[1].len(), self.strides[1]);
            if steps == [len, 1] && self.strides[0] == len as isize * across && self.missing.is_none() {
                // Whole rows that adjoin are one line.
                return self.read_line::<T>(origin, across, &mut out[..ranges[0].len() * len], 1);
            }
            let contiguous = self.strides[inner] == size_of::<T>() as isize;
            let tile = if contiguous { ranges[inner].len().max(1) } else { TILE };
            for first in (0..ranges[inner].len()).step_by(tile) {
                let span = (tile.min(ranges[inner].len() - first) - 1) * steps[inner] + 1;
                for line in 0..ranges[outer].len() {
                    let from = first as isize * self.strides[inner] + line as isize * self.strides[outer];
                    let out = &mut out[first * steps[inner] + line * steps[outer]..][..span];
                    self.read_line::<T>(origin.wrapping_add_signed(from), self.strides[inner], out, steps[inner]);
                }
            }
        });
        if self.missing.is_some() {
            for (line, _) in ranges[0].clone().enumerate().filter(|&(_, row)| self.is_missing(row))
            {
                (0..ranges[1].len()).for_each(|at| out[line * steps[0] + at * steps[1]] = f32::NAN);
            }
        }
    }
}

/// Values that are worked out as they are read.
pub(crate) trait Computed: std::fmt::Debug + Send + Sync {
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
    /// Present in place of any blocks.
    sparse: Option<Arc<Sparse>>,
    /// Likewise.
    computed: Option<Arc<dyn Computed + 'a>>,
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

    /// The bits of `rows`, if the matrix is one aligned, unmasked array of `f32` whose rows adjoin.
    pub(crate) fn float_bits(&self, rows: Range<usize>) -> Option<&'a [u32]> {
        let [block @ Strided { missing: None, .. }] = self.blocks[..] else { return None };
        let row_bytes = 4 * block.shape[1];
        if block.dtype != Dtype::F32 || block.strides != [row_bytes as isize, 4] {
            return None;
        }
        bytemuck::try_cast_slice(&block.bytes[rows.start * row_bytes..rows.end * row_bytes]).ok()
    }

    fn without_blocks([n_rows, n_columns]: [usize; 2]) -> Self {
        Self { blocks: Vec::new(), starts: vec![n_columns], n_rows, sparse: None, computed: None }
    }

    pub(crate) fn computed(shape: [usize; 2], values: impl Computed + 'a) -> Self {
        Self { computed: Some(Arc::new(values)), ..Self::without_blocks(shape) }
    }

    pub(crate) fn of_sparse(rows: Sparse) -> Self {
        let shape = [rows.n_lines(), rows.width];
        Self { sparse: Some(rows.into()), ..Self::without_blocks(shape) }
    }

    /// The matrix as trees without an encoding see it. A sparse one stores values that are too
    /// small for an `f32` only in case an encoding needs them.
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
        let block = &self.blocks[index];
        let offset = block.offset(row, column - self.starts[index]);
        let value = with_element!(block.dtype, T => block.at::<T>(offset).to_f32());
        if block.is_missing(row) { f32::NAN } else { value }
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
    Error::Invalid(format!(
        "Input X contains infinity or a value too large for dtype('float32') \
         (row {row}, column {column})."
    ))
}

/// An integer that sorts as `value` does, with both zeros equal. NaN has no place in the order.
#[inline(always)]
pub(crate) fn ordered_key(value: f32) -> u32 {
    let bits = (value + 0.0).to_bits();
    bits ^ (((bits as i32) >> 31) as u32 | 1 << 31)
}

/// The inverse of [`ordered_key`].
#[inline(always)]
pub(crate) fn from_ordered_key(key: u32) -> f32 {
    f32::from_bits(key ^ (((!key as i32) >> 31) as u32 | 1 << 31))
}
