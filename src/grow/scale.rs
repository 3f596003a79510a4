//! Scaling by powers of two, which is exact, over the whole range of `f64`.

const MANTISSA_BITS: u32 = 52;

/// The power of two that brings `size` into [1, 2), or as near as a normal `f64` can.
#[inline(always)]
pub(super) fn normaliser(size: f64) -> f64 {
    let exponent = (size.to_bits() >> MANTISSA_BITS).clamp(1, 2045);
    f64::from_bits((2046 - exponent) << MANTISSA_BITS)
}

/// The base-two logarithm of a positive, normal number, rounded down.
#[inline(always)]
pub(super) fn exponent(number: f64) -> i32 {
    (number.to_bits() >> MANTISSA_BITS) as i32 - 1023
}

/// A [`normaliser`] for any positive size. The extremes need two factors.
#[derive(Clone, Copy)]
pub(super) struct Rescale([f64; 2]);

impl Rescale {
    pub const NONE: Self = Self([1.0; 2]);

    #[inline(always)]
    pub fn normalising(size: f64) -> Self {
        let first = normaliser(size);
        Self([first, normaliser(size * first)])
    }

    #[inline(always)]
    pub fn apply(self, number: f64) -> f64 {
        number * self.0[0] * self.0[1]
    }

    #[inline(always)]
    pub fn exponent(self) -> i32 {
        exponent(self.0[0]) + exponent(self.0[1])
    }
}

/// The fall in impurity at a split, summed over outputs, times the node's weight.
///
/// A weight times a squared target need not fit an `f64`, so this has an exponent of its own.
#[derive(Clone, Copy)]
pub(super) struct Gain {
    pub number: f64,
    /// `number` is to be multiplied by two to this power.
    pub exponent: i32,
}

impl Gain {
    pub const ZERO: Self = Self { number: 0.0, exponent: 0 };

    /// The gain divided by `weight`.
    pub fn per(self, weight: f64) -> f64 {
        let (fraction, exponent) = libm::frexp(weight);
        libm::ldexp(self.number / fraction, self.exponent - exponent)
    }

    /// A key that sorts as the gains do.
    pub fn order(self) -> (i32, u64) {
        let (fraction, exponent) = libm::frexp(self.number);
        if fraction > 0.0 { (self.exponent + exponent, fraction.to_bits()) } else { (i32::MIN, 0) }
    }
}
