//! The *blend*: a rough linear regression of the target on the numeric columns.
//!
//! Several columns together may stand in for a category although none does alone. The blend joins
//! them into one number, which [`super::stand_in`] can grade like a column.

use crate::Matrix;

/// At most this many rows are fitted.
const FITTED_ROWS: usize = 1024;
/// With fewer rows than this for each column, a fit would only copy the targets.
const ROWS_PER_COLUMN: usize = 8;
/// Steps of conjugate gradients.
const STEPS: usize = 6;

/// A weighted sum of columns, with a term for each column of X.
pub(super) struct Blend(Vec<BlendTerm>);

#[derive(Clone, Copy, Default)]
struct BlendTerm {
    mean: f64,
    weight: f64,
}

impl BlendTerm {
    /// A missing value counts as the mean.
    fn of(self, value: f64) -> f64 {
        if value.is_nan() { 0.0 } else { (value - self.mean) * self.weight }
    }
}

impl Blend {
    /// Fits `target` by least squares from `columns` of `x`. `rows` are in random order.
    pub fn fit(x: &Matrix, rows: &[u32], columns: &[usize], target: impl Fn(usize) -> f64) -> Self {
        let mut terms = vec![BlendTerm::default(); x.n_columns()];
        let rows = rows.iter().take(FITTED_ROWS).map(|&row| row as usize);
        if columns.len() < 2 || rows.len() < ROWS_PER_COLUMN * columns.len() {
            return Self(terms);
        }
        let mut table = Vec::new();
        for &column in columns {
            let mut values = Vec::with_capacity(rows.len());
            x.numbers(rows.clone(), column, |_, value| values.push(value.nearest));
            terms[column] = standardize(&mut values);
            table.push(values);
        }
        let weights = least_squares(&table, rows.map(target).collect());
        columns.iter().zip(weights).for_each(|(&column, weight)| terms[column].weight *= weight);
        Self(terms)
    }

    /// Adds to `sums` the term of `column`, which has these `values`.
    pub fn add(&self, column: usize, values: &[f64], sums: &mut [f64]) {
        sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += self.0[column].of(value));
    }
}

/// Shifts and scales `values` to a mean of 0 and a length of 1, and returns the term that does so.
/// A column that cannot be scaled, such as a constant one, becomes zeros.
fn standardize(values: &mut [f64]) -> BlendTerm {
    let present = || values.iter().filter(|value| !value.is_nan());
    let mean = present().sum::<f64>() / present().count() as f64;
    let weight = present().map(|value| (value - mean) * (value - mean)).sum::<f64>().sqrt().recip();
    let term = if weight.is_normal() { BlendTerm { mean, weight } } else { BlendTerm::default() };
    values.iter_mut().for_each(|value| *value = term.of(*value));
    term
}

/// Approximate least-squares weights of `columns`, by a few steps of conjugate gradients on the
/// normal equations (CGLS). `residuals` must start as the targets.
fn least_squares(columns: &[Vec<f64>], mut residuals: Vec<f64>) -> Vec<f64> {
    let (mut weights, mut direction) = (vec![0.0; columns.len()], vec![0.0; columns.len()]);
    let mut previous = f64::INFINITY;
    for _ in 0..STEPS.min(columns.len()) {
        let slopes: Vec<_> = columns.iter().map(|column| dot(column, &residuals)).collect();
        let steepness = dot(&slopes, &slopes);
        direction.iter_mut().for_each(|part| *part *= steepness / previous);
        add_scaled(&mut direction, 1.0, &slopes);
        let mut change = vec![0.0; residuals.len()];
        for (column, &part) in columns.iter().zip(&direction) {
            add_scaled(&mut change, part, column);
        }
        let step = steepness / dot(&change, &change);
        if !step.is_normal() {
            break;
        }
        add_scaled(&mut weights, step, &direction);
        add_scaled(&mut residuals, -step, &change);
        previous = steepness;
    }
    weights
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}
