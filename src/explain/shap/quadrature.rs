//! Gauss-Legendre quadrature on `[0, 1]`. With `n` points, it integrates any polynomial of degree
//! below `2 n` exactly.

use fearless_simd::prelude::*;

/// The most points in a *pass*: those that go through a tree together.
pub(super) const PASS_POINTS: usize = 8;

/// Where to evaluate a polynomial, and what each value counts towards its integral.
#[derive(Clone, Default)]
pub(super) struct Quadrature {
    points: Vec<f64>,
    weights: Vec<f64>,
    /// The points of each pass: an even number.
    pub pass_points: usize,
}

/// A vector with a lane for each point of a pass.
pub(super) trait PointLanes<S: Simd>: SimdFloat<S, Element = f64> {}
impl<S: Simd, V: SimdFloat<S, Element = f64>> PointLanes<S> for V {}

/// The points of one pass, and their weights. Spare lanes have none.
#[derive(Clone, Copy)]
pub(super) struct PassPoints<V> {
    t: V,
    w: V,
}

/// What a split's pull is multiplied by at each point.
pub(super) struct PullFactors<V> {
    /// `t / a`: the chance that the feature is revealed, given the path.
    pub revealed: V,
    /// `w kept / a^2`.
    pub rates: V,
}

impl<V> PassPoints<V> {
    #[inline(always)]
    pub fn at<S: Simd>(self, simd: S, kept: f64) -> PullFactors<V>
    where
        V: PointLanes<S>,
    {
        let (Self { t, w }, one) = (self, V::splat(simd, 1.0));
        let inverse = one / (t + (one - t) * kept);
        PullFactors { revealed: t * inverse, rates: w * kept * inverse * inverse }
    }

    /// The [relative slope](super::pairs) of a feature for the rows that have followed its splits.
    #[inline(always)]
    pub fn slopes<S: Simd>(self, simd: S, kept: f64) -> V
    where
        V: PointLanes<S>,
    {
        let one = V::splat(simd, 1.0);
        (one - kept) / (self.t + (one - self.t) * kept)
    }

    /// The same for the other rows. It is infinite in the spare lanes.
    #[inline(always)]
    pub fn stray_slopes<S: Simd>(self, simd: S) -> V
    where
        V: PointLanes<S>,
    {
        V::splat(simd, 1.0) / (self.t - 1.0)
    }
}

/// How many points serve paths that test up to `features` distinct features.
///
/// The integrand has a degree below `features`, so half that many points are exact. Long paths need
/// fewer. For complex `t` the integrand is at most `(|t| + |1 - t|)^features` times the range of
/// the leaves, so `n` points err by about `exp(-2 n^2 / features)` of that range. With
/// `n^2 > 21 * features` that is below `exp(-42)`, far less than the rounding of an `f64`.
fn points_needed(features: usize) -> usize {
    features.div_ceil(2).min((21 * features).isqrt() + 1)
}

/// The Legendre polynomial of degree `n` at `x`, and its slope.
fn legendre(n: usize, x: f64) -> (f64, f64) {
    let (mut previous, mut value) = (0.0, 1.0);
    for degree in (0..n).map(|degree| degree as f64) {
        let next = ((2.0 * degree + 1.0) * x * value - degree * previous) / (degree + 1.0);
        (previous, value) = (value, next);
    }
    (value, n as f64 * (previous - x * value) / ((1.0 - x) * (1.0 + x)))
}

impl Quadrature {
    /// Sets the points for paths that test up to `features` distinct features.
    pub fn serve(&mut self, features: usize) {
        let needed = points_needed(features);
        let passes = needed.div_ceil(PASS_POINTS);
        self.pass_points = needed.div_ceil(passes).next_multiple_of(2);
        if self.points.len() != passes * self.pass_points {
            self.solve(passes * self.pass_points);
        }
    }

    pub fn passes(&self) -> usize {
        self.points.len() / self.pass_points
    }

    #[inline(always)]
    pub fn pass<S: Simd, V: PointLanes<S>>(&self, simd: S, pass: usize) -> PassPoints<V> {
        let (mut t, mut w, len) = ([1.0; PASS_POINTS], [0.0; PASS_POINTS], self.pass_points);
        t[..len].copy_from_slice(&self.points[pass * len..][..len]);
        w[..len].copy_from_slice(&self.weights[pass * len..][..len]);
        PassPoints { t: V::from_slice(simd, &t[..V::LEN]), w: V::from_slice(simd, &w[..V::LEN]) }
    }

    /// Finds the `n` points that are exact below degree `2 n`.
    fn solve(&mut self, n: usize) {
        // Each step doubles the digits, and the first guess has one or two.
        const NEWTON_STEPS: usize = 5;
        let point = |index: usize| {
            let mut x = libm::cos(std::f64::consts::PI * (index as f64 + 0.75) / (n as f64 + 0.5));
            for _ in 0..NEWTON_STEPS {
                let (value, slope) = legendre(n, x);
                x -= value / slope;
            }
            let slope = legendre(n, x).1;
            ((1.0 - x) / 2.0, 1.0 / ((1.0 - x) * (1.0 + x) * slope * slope))
        };
        (self.points, self.weights) = (0..n).map(point).unzip();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_steepest_integrands_come_out_right() {
        for features in [1, 2, 3, 8, 25, 84, 85, 300, 5000] {
            let mut quadrature = Quadrature::default();
            quadrature.serve(features);
            let terms = quadrature.points.iter().zip(quadrature.weights);
            let integral: f64 = terms.map(|(t, w)| w * (1.0 - t).powi(features as i32 - 1)).sum();
            assert!((integral - 1.0 / features as f64).abs() < 1e-14, "{features}: {integral}");
        }
    }
}
