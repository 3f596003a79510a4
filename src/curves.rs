//! An additive model: a constant, plus a curve for each of some columns of X.
//!
//! A curve joins its *knots* by straight lines, and is level beyond the first and the last. The
//! knots of a category are the codes of its levels, and any other code has no effect. Like a leaf,
//! a knot has a value for each *channel*.
//!
//! A sum starts from the effects of a row of zeros, and each cell adds its difference from that, in
//! the order of the columns. So a sparse row costs only its stored cells, and a row has the same
//! bits in any batch, sparse or dense.

use crate::error::ensure;
use crate::matrix::Number;
use crate::{Job, Matrix, Result};

/// About the number of terms that a thread adds at a time.
const TASK_TERMS: usize = 1 << 16;

/// The effect of one column.
#[derive(Clone, Debug)]
pub struct Curve {
    /// The column of X that is read.
    pub column: usize,
    /// Whether the knots are the codes of levels, with nothing between them.
    pub has_levels: bool,
    /// In rising order.
    pub knots: Vec<f64>,
    /// By knot and channel, and then the channels of a missing value.
    pub effects: Vec<f64>,
}

impl Curve {
    /// Adds the effect of `value`, less `origin`, to each channel of `sums`.
    fn add(&self, value: f64, origin: &[f64], sums: &mut [f64]) {
        let (knots, width) = (&self.knots[..], sums.len());
        let above = knots.partition_point(|&knot| knot < value);
        let (low, high, share) = if value.is_nan() {
            (knots.len(), knots.len(), 0.0)
        } else if self.has_levels && knots.get(above) != Some(&value) {
            return sums.iter_mut().zip(origin).for_each(|(sum, origin)| *sum -= origin);
        } else if self.has_levels || above == 0 || above == knots.len() {
            let nearest = above.min(knots.len() - 1);
            (nearest, nearest, 0.0)
        } else {
            (above - 1, above, (value - knots[above - 1]) / (knots[above] - knots[above - 1]))
        };
        let ends = self.effects[low * width..].iter().zip(&self.effects[high * width..]);
        for ((sum, origin), (low, high)) in sums.iter_mut().zip(origin).zip(ends) {
            *sum += low + share * (high - low) - origin;
        }
    }

    fn is_valid(&self, width: usize) -> bool {
        let Self { knots, effects, .. } = self;
        knots.first().zip(knots.last()).is_some_and(|(first, last)| (last - first).is_finite())
            && knots.is_sorted_by(|a, b| a < b)
            && (knots.len() + 1).checked_mul(width) == Some(effects.len())
            && effects.iter().all(|effect| effect.is_finite())
    }
}

/// A whole additive model.
#[derive(Clone, Debug)]
pub struct Curves {
    curves: Vec<Curve>,
    /// The effects of a row of zeros, by curve and channel.
    origins: Vec<f64>,
    /// The prediction for that row.
    at_origin: Vec<f64>,
}

impl Curves {
    /// Checks the parts, which may come from a file.
    pub fn new(constant: Vec<f64>, curves: Vec<Curve>) -> Result<Self> {
        let is_valid = !constant.is_empty()
            && constant.iter().all(|value| value.is_finite())
            && curves.is_sorted_by(|a, b| a.column < b.column)
            && curves.iter().all(|curve| curve.is_valid(constant.len()));
        ensure!(is_valid, "the curves of an additive model are invalid");
        let (width, mut at_origin) = (constant.len(), constant);
        let (zeros, mut origins) = (vec![0.0; width], vec![0.0; curves.len() * width]);
        for (curve, origin) in curves.iter().zip(origins.chunks_mut(width)) {
            curve.add(0.0, &zeros, origin);
            curve.add(0.0, &zeros, &mut at_origin);
        }
        Ok(Self { curves, origins, at_origin })
    }

    /// The number of channels.
    pub fn width(&self) -> usize {
        self.at_origin.len()
    }

    /// The number of curves.
    pub fn n_curves(&self) -> usize {
        self.curves.len()
    }

    /// Roughly the nanoseconds that so many rows take.
    pub fn work(&self, n_rows: usize) -> usize {
        n_rows.saturating_mul((self.curves.len() + 1) * (10 + self.width()))
    }

    /// Writes the constant plus all effects, by row and channel.
    pub fn predict(&self, job: &Job, x: &Matrix, out: &mut [f64]) -> Result<()> {
        self.add_up(job, x, out, &self.at_origin, |_| 0)
    }

    /// Writes the effects apart, by row, curve and channel.
    pub fn effects(&self, job: &Job, x: &Matrix, out: &mut [f64]) -> Result<()> {
        self.add_up(job, x, out, &self.origins, |curve| curve * self.width())
    }

    /// Gives each row of `out` the values of `start`, and adds each curve at its `place` there.
    fn add_up(
        &self,
        job: &Job,
        x: &Matrix,
        out: &mut [f64],
        start: &[f64],
        place: impl Fn(usize) -> usize + Sync,
    ) -> Result<()> {
        let (width, stride) = (self.width(), start.len());
        let has_columns = self.curves.last().is_none_or(|last| last.column < x.n_columns());
        ensure!(has_columns, "X lacks columns that the model reads");
        ensure!(x.n_rows().checked_mul(stride) == Some(out.len()), "the output has another shape");
        if out.is_empty() {
            return Ok(());
        }
        let fill = |(): &mut (), (first, part): (usize, &mut [f64])| {
            let rows = first..first + part.len() / stride;
            part.chunks_mut(stride).for_each(|row| row.copy_from_slice(start));
            let mut add = |row: usize, index: usize, value: Number| {
                let sums = &mut part[(row - first) * stride + place(index)..][..width];
                self.curves[index].add(value.nearest, &self.origins[index * width..], sums);
            };
            if let Some(sparse) = x.sparse() {
                for row in rows {
                    for cell in sparse.starts[row]..sparse.starts[row + 1] {
                        let column = sparse.indices[cell] as usize;
                        if let Ok(index) = self.curves.binary_search_by_key(&column, |c| c.column) {
                            add(row, index, sparse.number_at(cell));
                        }
                    }
                }
            } else {
                for (index, curve) in self.curves.iter().enumerate() {
                    x.numbers(rows.clone(), curve.column, |row, value| add(row, index, value));
                }
            }
            Ok(())
        };
        let task_rows = (TASK_TERMS / ((self.curves.len() + 1) * width)).clamp(16, 1024);
        let parts = (0..).step_by(task_rows).zip(out.chunks_mut(task_rows * stride));
        job.map(parts, || (), fill).map(drop)
    }
}
