//! The term that entropy and Poisson deviance are both sums of.

/// `observed ln(observed / expected) - excess`, for `observed = expected + excess`.
///
/// It is never negative, keeps its relative precision when the excess is tiny, and has the same
/// bits on every platform. Where nothing is expected it is 0.
pub(crate) fn deviance(excess: f64, expected: f64) -> f64 {
    let (observed, ratio) = (expected + excess, excess / expected);
    if expected <= 0.0 {
        0.0
    } else if ratio.abs() < 1e-3 {
        // The Taylor series, since the two terms of the formula would nearly cancel.
        excess * ratio * (1.0 / 2.0 - ratio * (1.0 / 6.0 - ratio * (1.0 / 12.0 - ratio / 20.0)))
    } else if ratio <= -1.0 {
        expected
    } else if ratio.is_finite() {
        observed * libm::log1p(ratio) - excess
    } else {
        observed * (libm::log(observed) - libm::log(expected)) - excess
    }
}
