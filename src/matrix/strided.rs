//! One borrowed array of any number type, strides and alignment.

use std::ops::Range;

use bytemuck::{Pod, pod_read_unaligned};

use super::Number;
use crate::Result;
use crate::error::ensure;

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
                let rounds = matches!(Self::DTYPE, Dtype::I64 | Dtype::U64)
                    && number.is_past_exact_integers();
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
    pub(super) bytes: &'a [u8],
    pub(super) dtype: Dtype,
    pub(super) shape: [usize; 2],
    pub(super) strides: [isize; 2],
    /// Where element (0, 0) is: not at the start if a stride is negative.
    pub(super) origin: usize,
    /// Non-zero for each row whose values are missing. Integers have no NaN to say so.
    pub(super) missing: Option<&'a [u8]>,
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
    pub(super) fn numbers(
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
    pub(super) fn offset(&self, row: usize, column: usize) -> usize {
        let [down, across] = self.strides;
        self.origin.wrapping_add_signed(row as isize * down + column as isize * across)
    }

    #[inline(always)]
    fn at<T: Element>(&self, offset: usize) -> T {
        pod_read_unaligned(&self.bytes[offset..offset + size_of::<T>()])
    }

    /// One element, cast.
    #[inline(always)]
    pub(super) fn get(&self, row: usize, column: usize) -> f32 {
        let value = with_element!(self.dtype, T => self.at::<T>(self.offset(row, column)).to_f32());
        if self.is_missing(row) { f32::NAN } else { value }
    }

    /// As [`super::Matrix::gather`], for an array without a mask.
    pub(super) fn gather(&self, cells: &[[u32; 2]], out: &mut [f32]) {
        let array = *self;
        with_element!(self.dtype, T => for (out, &[row, column]) in out.iter_mut().zip(cells) {
            *out = array.at::<T>(array.offset(row as usize, column as usize)).to_f32();
        })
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

    /// As [`super::Matrix::read`].
    pub(super) fn read(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [f32],
        steps: [usize; 2],
    ) {
        // Where the source is not contiguous along the inner loop, it is copied in strips of this
        // many elements. A strip's cache lines are then still there for the next line.
        const TILE: usize = 256;
        let ranges = [rows, columns];
        let inner =
            if ranges[0].len() > 1 && (steps[0] == 1 || ranges[1].len() == 1) { 0 } else { 1 };
        let outer = 1 - inner;
        let origin = self.offset(ranges[0].start, ranges[1].start);
        with_element!(self.dtype, T => {
            let (len, across) = (ranges[1].len(), self.strides[1]);
            if steps == [len, 1]
                && self.strides[0] == len as isize * across
                && self.missing.is_none()
            {
                // Whole rows that adjoin are one line.
                return self.read_line::<T>(origin, across, &mut out[..ranges[0].len() * len], 1);
            }
            let contiguous = self.strides[inner] == size_of::<T>() as isize;
            let tile = if contiguous { ranges[inner].len().max(1) } else { TILE };
            for first in (0..ranges[inner].len()).step_by(tile) {
                let span = (tile.min(ranges[inner].len() - first) - 1) * steps[inner] + 1;
                for line in 0..ranges[outer].len() {
                    let from = first as isize * self.strides[inner]
                        + line as isize * self.strides[outer];
                    let out = &mut out[first * steps[inner] + line * steps[outer]..][..span];
                    let start = origin.wrapping_add_signed(from);
                    self.read_line::<T>(start, self.strides[inner], out, steps[inner]);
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
