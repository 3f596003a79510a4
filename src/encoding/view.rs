//! A table seen through an encoding. Dense values are computed as they are read.

use std::ops::Range;

use super::{Encoding, FOLDS, FoldDealer, Precision, Stairs, Step, Transform};
use crate::error::{ensure, ensure_column};
use crate::matrix::{ComputedValues, Dtype, Sparse};
use crate::{Matrix, Result};

/// Which rows a table holds.
#[derive(Clone, Copy, Debug)]
pub enum RowKind<'a> {
    /// Any rows. A level has a score for each fold, and each tree tests one of them.
    New,
    /// The training table. All scores of a row are the one that leaves out its own fold.
    Training {
        /// Each row's group, as in the fit. The rows of a group share a fold.
        groups: Option<&'a [u32]>,
    },
}

impl Step {
    /// Writes the step's column number `offset`, for `rows` of `x`, to every `stride`th entry of
    /// `out`.
    pub(crate) fn read(
        &self,
        x: &Matrix,
        kind: RowKind,
        rows: Range<usize>,
        offset: usize,
        out: &mut [f32],
        stride: usize,
    ) {
        let folds = match (&self.transform, kind) {
            (Transform::Levels(levels), RowKind::Training { groups }) if levels.width == FOLDS => {
                Some(FoldDealer { seed: levels.seed, groups })
            }
            (Transform::Cast, _) => {
                return x.read(rows, self.input..self.input + 1, out, [stride, 1]);
            }
            (Transform::Stairs(stairs), _) if rows.len() > 1 => {
                let mut values = [0.0.into(); Stairs::TOGETHER];
                let mut out = out.iter_mut().step_by(stride);
                for first in rows.clone().step_by(values.len()) {
                    let len = values.len().min(rows.end - first);
                    x.numbers(first..first + len, self.input, |row, n| values[row - first] = n);
                    let heights = stairs.apply_together(&values[..len]);
                    heights.zip(&mut out).for_each(|(height, out)| *out = height);
                }
                return;
            }
            _ => None,
        };
        let first = rows.start;
        x.numbers(rows, self.input, |row, value| {
            let fold = folds.map_or(offset, |folds| folds.of(row));
            out[(row - first) * stride] = self.transform.apply(value, fold);
        });
    }

    fn check_precision(&self, x: &Matrix) -> Result<()> {
        if self.precision == Precision::Any {
            return Ok(());
        }
        let (source, mut lossy) = (self.source, false);
        let (given, needed) = match (x.dtype(source), self.precision) {
            (Dtype::F32, _) => {
                x.numbers(0..x.n_rows(), source, |_, value| lossy |= value.nearest.abs() > 0.0);
                ("float32", "in the type that they were fitted in")
            }
            (Dtype::F64, Precision::Integer) => {
                x.numbers(0..x.n_rows(), source, |_, n| lossy |= n.is_past_exact_integers());
                ("float64", "as 64-bit integers")
            }
            _ => return Ok(()),
        };
        ensure_column!(
            source,
            !lossy,
            "column {{column}} of X is {given}, which is too coarse for the values that the model \
             was fitted on. Pass them {needed}."
        );
        Ok(())
    }
}

#[derive(Debug)]
struct EncodedView<'a> {
    encoding: &'a Encoding,
    x: Matrix<'a>,
    kind: RowKind<'a>,
}

impl ComputedValues for EncodedView<'_> {
    fn read(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f32], steps: [usize; 2]) {
        let Self { encoding, x, kind } = self;
        let is_cast = |column: &usize| matches!(encoding.steps[*column].transform, Transform::Cast);
        let mut column = columns.start;
        while column < columns.end && !rows.is_empty() {
            let out = &mut out[(column - columns.start) * steps[1]..];
            let run = (column..columns.end.min(encoding.n_sources)).take_while(is_cast).count();
            let owner = encoding.owners[column];
            if run > 0 {
                x.read(rows.clone(), column..column + run, out, steps);
            } else {
                let offset = column - encoding.starts[owner];
                encoding.steps[owner].read(x, *kind, rows.clone(), offset, out, steps[0]);
            }
            column += run.max(1);
        }
    }
}

impl Encoding {
    /// The encoded columns of `x`, which has a column for each source and each companion.
    pub fn view<'a>(&'a self, x: Matrix<'a>, kind: RowKind<'a>) -> Result<Matrix<'a>> {
        self.steps.iter().try_for_each(|step| step.check_precision(&x))?;
        let has_levels = |step: &Step| matches!(step.transform, Transform::Levels(_));
        if let Some(rows) = x.sparse() {
            let has_categories = !self.companions.is_empty() || self.steps.iter().any(has_levels);
            ensure!(!has_categories, "sparse X cannot hold categories");
            let encoded = Matrix::of_sparse(self.encode_sparse(rows)?);
            return encoded.check_stored().map(|()| encoded);
        }
        Ok(Matrix::computed(
            [x.n_rows(), self.n_columns()],
            EncodedView { encoding: self, x, kind },
        ))
    }

    /// Encodes sparse rows. It visits only their stored values, and the few steps that are further
    /// views or that turn zero into something else.
    fn encode_sparse(&self, rows: &Sparse) -> Result<Sparse> {
        let moves_zero = |step: &Step| step.transform.apply(0.0.into(), 0) != 0.0;
        let keeps_place: Vec<_> =
            self.steps[..self.n_sources].iter().map(|s| !moves_zero(s)).collect();
        let others: Vec<_> =
            (0..self.steps.len()).filter(|&step| keeps_place.get(step) != Some(&true)).collect();
        Sparse::from_lines(rows.n_lines(), self.n_columns(), |row, cells| {
            for place in rows.starts[row]..rows.starts[row + 1] {
                let column = rows.indices[place];
                let value = match &self.steps[column as usize].transform {
                    Transform::Cast => rows.cast_at(place),
                    transform => transform.apply(rows.number_at(place), 0),
                };
                cells.extend(keeps_place[column as usize].then_some((column, value)));
            }
            for &column in &others {
                let Step { source, transform, .. } = &self.steps[column];
                cells.push((column as u32, transform.apply(rows.number(row, *source), 0)));
            }
            cells.sort_by_key(|&(column, _)| column);
        })
    }
}
