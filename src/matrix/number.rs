//! Values of X before the cast to `f32`.

/// Up to here, `f64` holds every integer.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// Any `f64`, `i64` or `u64`, exactly. Equal values are equal whatever type they came in.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Number {
    /// The nearest `f64`.
    pub nearest: f64,
    /// The value minus `nearest`. It is 0 except for integers beyond 2^53.
    pub rest: i16,
}

impl From<f64> for Number {
    #[inline(always)]
    fn from(nearest: f64) -> Self {
        Self { nearest, rest: 0 }
    }
}

impl Number {
    /// An integer of at most 64 bits.
    pub fn from_integer(value: i128) -> Self {
        let nearest = value as f64;
        Self { nearest, rest: (value - nearest as i128) as i16 }
    }

    /// Whether a neighbouring integer could have been rounded to this.
    #[inline(always)]
    pub(crate) fn is_past_exact_integers(self) -> bool {
        self.nearest.abs() >= EXACT_INTEGERS
    }

    /// Whether this is whole, and within the range of 64-bit integers.
    pub(crate) fn is_integer(self) -> bool {
        self.nearest.fract() == 0.0 && self.nearest.abs() <= u64::MAX as f64
    }

    fn to_integer(self) -> Option<i128> {
        self.is_integer().then(|| self.nearest as i128 + i128::from(self.rest))
    }

    /// A number about midway between this one and `above`, with `self <= result < above`.
    pub(crate) fn towards(self, above: Self) -> Self {
        if (self.is_past_exact_integers() || above.is_past_exact_integers())
            && let (Some(low), Some(high)) = (self.to_integer(), above.to_integer())
        {
            return Self::from_integer((low + high) >> 1);
        }
        let middle = Self::from(self.nearest.midpoint(above.nearest));
        if self <= middle && middle < above { middle } else { self }
    }
}
