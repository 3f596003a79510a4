//! Sparse input, as a checked copy of its non-zero values by rows.
//!
//! It is a copy because the indices decide where later reads go: once they are checked, no other
//! thread must be able to change them. A *line* is a row of a CSR matrix, or a column of a CSC one.

use std::ops::Range;

use super::{Dtype, Number, Strided, infinity_error};
use crate::Result;
use crate::error::ensure;
use crate::memory::zeroed;

/// Which lines of a matrix are stored one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Major {
    /// CSR.
    Rows,
    /// CSC.
    Columns,
}

/// The structure of a CSR or CSC matrix, unchecked.
#[derive(Clone, Copy, Debug)]
pub struct Compressed<'a, I> {
    /// What a line is.
    pub major: Major,
    /// Rows and columns.
    pub shape: [usize; 2],
    /// Where each line starts in `indices`, then where the last one ends.
    pub indptr: &'a [I],
    /// Each stored value's place in its line.
    pub indices: &'a [I],
}

impl<I: Copy + Into<i64>> Compressed<'_, I> {
    /// Checks the structure against the shape and the number of values. Returns whether the
    /// indices rise in every line, as [`Matrix::from_sparse`](super::Matrix::from_sparse) needs.
    pub fn check(&self, n_values: usize) -> Result<bool> {
        let starts = self.starts(n_values)?;
        Ok(rise(&starts, &self.narrow_indices(&starts)?))
    }

    /// The number of lines, and their length.
    fn sides(&self) -> [usize; 2] {
        let [rows, columns] = self.shape;
        if self.major == Major::Rows { [rows, columns] } else { [columns, rows] }
    }

    /// A checked copy of `indptr`.
    fn starts(&self, n_values: usize) -> Result<Vec<usize>> {
        const LIMIT: usize = u32::MAX as usize;
        let (shape, lines, found) = (self.shape, self.sides()[0], self.indptr.len());
        ensure!(
            shape[0].max(shape[1]) <= LIMIT,
            "sparse X may have {LIMIT} rows or columns at most, not shape {shape:?}"
        );
        ensure!(found == lines + 1, "sparse X has {found} entries in indptr, not {}", lines + 1);
        let mut starts: Vec<usize> = zeroed(found)?;
        for (start, &given) in starts.iter_mut().zip(self.indptr) {
            *start = usize::try_from(given.into()).unwrap_or(usize::MAX);
        }
        let stored = n_values.min(self.indices.len());
        ensure!(
            starts[0] == 0 && starts.is_sorted() && starts[lines] <= stored,
            "sparse X has an invalid indptr: it must rise from 0 to at most {stored}, \
             the length of its indices and data"
        );
        Ok(starts)
    }

    /// A checked copy of the indices that `starts` cover.
    fn narrow_indices(&self, starts: &[usize]) -> Result<Vec<u32>> {
        let length = self.sides()[1];
        let mut narrow: Vec<u32> = zeroed(starts[starts.len() - 1])?;
        let mut high_bits = 0;
        for (narrow, &index) in narrow.iter_mut().zip(self.indices) {
            let index: i64 = index.into();
            (*narrow, high_bits) = (index as u32, high_bits | (index >> 32) as u32);
        }
        ensure!(
            high_bits == 0 && narrow.iter().fold(true, |all, &index| all & (index < length as u32)),
            "sparse X has invalid indices: they must be at least 0 and below {length}"
        );
        Ok(narrow)
    }
}

/// Whether the indices rise within every line. They do if the whole array fails to rise only where
/// a new line starts, so it is enough to compare two counts.
fn rise(starts: &[usize], indices: &[u32]) -> bool {
    let falls = indices.windows(2).filter(|pair| pair[0] >= pair[1]).count();
    let firsts = starts.windows(2).filter(|span| 0 < span[0] && span[0] < span[1]);
    falls == firsts.filter(|span| indices[span[0] - 1] >= indices[span[0]]).count()
}

/// Lines of non-zero values, each by rising index.
#[derive(Clone, Debug)]
pub(crate) struct Sparse {
    /// Where each line starts, then where the last one ends.
    pub starts: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<f32>,
    /// The length of a line.
    pub width: usize,
    pub has_missing: bool,
    has_infinity: bool,
    /// The type that the values were given in.
    pub dtype: Dtype,
    /// Present if the cast changed any value.
    pub originals: Option<Originals>,
}

/// The values of a sparse matrix before the cast, as the parts of [`Number`]s.
#[derive(Clone, Debug)]
pub(crate) struct Originals {
    nearest: Vec<f64>,
    /// Empty if all would be 0.
    rests: Vec<i16>,
}

impl Originals {
    /// The exact non-zero numbers of `data`, or None if the cast to `values` changed none of them.
    ///
    /// A value that was cast to 0 is set to the smallest `f32` of its sign, so that it is not
    /// dropped with the true zeros.
    fn new(data: Strided, values: &mut [f32]) -> Result<Option<Self>> {
        if data.dtype == Dtype::F32 || data.dtype.size() < 4 {
            return Ok(None);
        }
        let [down, across] = data.strides;
        let column = Strided { shape: [values.len(), 1], strides: [across, down], ..data };
        let (mut changed, mut inexact) = (false, false);
        column.numbers(0..values.len(), 0, |place, number| {
            changed |= (number.nearest - f64::from(values[place])).abs() > 0.0;
            inexact |= number.rest != 0;
        });
        if !changed && !inexact {
            return Ok(None);
        }
        let (mut nearest, mut rests) = (Vec::new(), Vec::new());
        nearest.try_reserve_exact(values.len())?;
        rests.try_reserve_exact(if inexact { values.len() } else { 0 })?;
        column.numbers(0..values.len(), 0, |place, number| {
            if number.nearest != 0.0 {
                if values[place] == 0.0 {
                    values[place] = f32::from_bits(1).copysign(values[place]);
                }
                nearest.push(number.nearest);
                rests.extend(inexact.then_some(number.rest));
            }
        });
        Ok(Some(Self { nearest, rests }))
    }
}

impl Sparse {
    /// The rows of a matrix. `data` is one row of stored values.
    pub(super) fn new<I: Copy + Into<i64>>(given: Compressed<I>, data: Strided) -> Result<Self> {
        ensure!(data.shape[0] == 1, "the values of sparse X must come as one row");
        let (starts, width) = (given.starts(data.shape[1])?, given.sides()[1]);
        let indices = given.narrow_indices(&starts)?;
        ensure!(rise(&starts, &indices), "sparse X has indices that are repeated or out of order");
        let mut values: Vec<f32> = zeroed(indices.len())?;
        data.read(0..1, 0..indices.len(), &mut values, [indices.len(), 1]);
        let originals = Originals::new(data, &mut values)?;
        let mut lines =
            Self { dtype: data.dtype, originals, ..Self::of(starts, indices, values, width) };
        if lines.values.contains(&0.0) {
            lines.drop_zeros();
        }
        if given.major == Major::Rows { Ok(lines) } else { lines.transposed_exactly() }
    }

    fn drop_zeros(&mut self) {
        let Self { starts, indices, values, .. } = self;
        let (mut first, mut kept) = (0, 0);
        for end in &mut starts[1..] {
            for place in first..*end {
                (indices[kept], values[kept]) = (indices[place], values[place]);
                kept += usize::from(values[place] != 0.0);
            }
            first = std::mem::replace(end, kept);
        }
        indices.truncate(kept);
        values.truncate(kept);
    }

    fn of(starts: Vec<usize>, indices: Vec<u32>, values: Vec<f32>, width: usize) -> Self {
        let magnitude = values.iter().map(|value| value.abs().to_bits()).fold(0, u32::max);
        let has_missing = magnitude > f32::INFINITY.to_bits();
        let has_infinity =
            magnitude >= f32::INFINITY.to_bits() && values.iter().any(|v| v.is_infinite());
        Self {
            starts,
            indices,
            values,
            width,
            has_missing,
            has_infinity,
            dtype: Dtype::F32,
            originals: None,
        }
    }

    /// The lines whose cells `fill` lists by rising index. Zeros are dropped.
    pub fn from_lines(
        n_lines: usize,
        width: usize,
        mut fill: impl FnMut(usize, &mut Vec<(u32, f32)>),
    ) -> Result<Self> {
        let (mut starts, mut indices, mut values) = (zeroed(n_lines + 1)?, Vec::new(), Vec::new());
        let mut cells = Vec::new();
        for (line, end) in starts[1..].iter_mut().enumerate() {
            fill(line, &mut cells);
            indices.try_reserve(cells.len())?;
            values.try_reserve(cells.len())?;
            for (index, value) in cells.drain(..).filter(|&(_, value)| value != 0.0) {
                indices.push(index);
                values.push(value);
            }
            *end = values.len();
        }
        Ok(Self::of(starts, indices, values, width))
    }

    pub(super) fn check_finite(&self) -> Result<()> {
        if self.has_infinity
            && let Some(place) = self.values.iter().position(|value| value.is_infinite())
        {
            let row = self.starts.partition_point(|&start| start <= place) - 1;
            return Err(infinity_error(row, self.indices[place] as usize));
        }
        Ok(())
    }

    /// A stored value as it was given.
    #[inline]
    pub fn number_at(&self, place: usize) -> Number {
        match &self.originals {
            Some(Originals { nearest, rests }) => {
                Number { nearest: nearest[place], rest: rests.get(place).copied().unwrap_or(0) }
            }
            None => f64::from(self.values[place]).into(),
        }
    }

    /// A stored value as a dense matrix would cast it: one that underflows is 0.
    #[inline]
    pub fn cast_at(&self, place: usize) -> f32 {
        let stored = self.values[place];
        if stored.is_subnormal() { self.number_at(place).nearest as f32 } else { stored }
    }

    /// The lines without the values that underflow, if any does.
    pub(super) fn without_underflows(&self) -> Result<Option<Self>> {
        if self.originals.is_none() || (0..self.values.len()).all(|at| self.cast_at(at) != 0.0) {
            return Ok(None);
        }
        let fill = |line: usize, cells: &mut Vec<_>| {
            let places = self.starts[line]..self.starts[line + 1];
            cells.extend(places.map(|place| (self.indices[place], self.cast_at(place))));
        };
        Self::from_lines(self.n_lines(), self.width, fill).map(Some)
    }

    /// Any value as it was given.
    pub fn number(&self, line: usize, index: usize) -> Number {
        let found = self.line(line).0.binary_search(&(index as u32));
        found.map_or(0.0.into(), |place| self.number_at(self.starts[line] + place))
    }

    /// As [`Self::transposed`], with the values as they were given.
    pub fn transposed_exactly(&self) -> Result<Self> {
        let mut lines = self.transposed()?;
        if let Some(given) = &self.originals {
            let (mut nearest, mut rests) =
                (zeroed(given.nearest.len())?, zeroed(given.rests.len())?);
            let mut next = lines.starts.clone();
            for (place, &index) in self.indices.iter().enumerate() {
                let next = &mut next[index as usize];
                nearest[*next] = given.nearest[place];
                if let Some(&rest) = given.rests.get(place) {
                    rests[*next] = rest;
                }
                *next += 1;
            }
            lines.originals = Some(Originals { nearest, rests });
        }
        Ok(lines)
    }

    pub fn n_lines(&self) -> usize {
        self.starts.len() - 1
    }

    /// A line's indices and values.
    #[inline(always)]
    pub fn line(&self, line: usize) -> (&[u32], &[f32]) {
        let span = self.starts[line]..self.starts[line + 1];
        (&self.indices[span.clone()], &self.values[span])
    }

    #[inline]
    pub fn get(&self, line: usize, index: usize) -> f32 {
        let (indices, values) = self.line(line);
        indices.binary_search(&(index as u32)).map_or(0.0, |place| values[place])
    }

    /// The transpose, without the values from before the cast.
    pub fn transposed(&self) -> Result<Self> {
        // A counting sort. `starts[line + 1]` is the cursor of `line` while it is filled, and so
        // ends up as the start of the next line.
        let mut starts: Vec<usize> = zeroed(self.width + 2)?;
        self.indices.iter().for_each(|&index| starts[index as usize + 2] += 1);
        (1..starts.len()).for_each(|line| starts[line] += starts[line - 1]);
        let len = self.values.len();
        let (mut indices, mut values) = (zeroed::<u32>(len)?, zeroed::<f32>(len)?);
        for line in 0..self.n_lines() {
            let own = self.line(line);
            for (&index, &value) in own.0.iter().zip(own.1) {
                let next = &mut starts[index as usize + 1];
                (indices[*next], values[*next]) = (line as u32, value);
                *next += 1;
            }
        }
        starts.pop();
        Ok(Self { starts, indices, values, width: self.n_lines(), originals: None, ..*self })
    }

    /// As [`Matrix::read`](super::Matrix::read).
    pub(super) fn read(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [f32],
        [down, across]: [usize; 2],
    ) {
        for (place, row) in rows.enumerate() {
            (0..columns.len()).for_each(|column| out[place * down + column * across] = 0.0);
            let (indices, values) = self.line(row);
            let first = indices.partition_point(|&index| (index as usize) < columns.start);
            let cells = indices[first..].iter().map(|&index| index as usize).zip(&values[first..]);
            for (column, &value) in cells.take_while(|&(column, _)| column < columns.end) {
                out[place * down + (column - columns.start) * across] = value;
            }
        }
    }
}
