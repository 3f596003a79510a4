//! Which instruction set the kernels use. Every level gives the same bits.

use std::str::FromStr;

use fearless_simd::Level;

use crate::Error;

/// An instruction set that this processor supports.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    name: &'static str,
    pub(crate) level: Level,
}

impl SimdLevel {
    /// Every level that this processor supports, fastest first.
    pub fn supported() -> impl Iterator<Item = Self> {
        let levels = [
            #[cfg(target_arch = "x86_64")]
            ("avx512", Level::new().as_avx512().map(Level::Avx512)),
            #[cfg(target_arch = "x86_64")]
            ("avx2", Level::new().as_avx2().map(Level::Avx2)),
            #[cfg(target_arch = "x86_64")]
            ("sse4.2", Level::new().as_sse4_2().map(Level::Sse4_2)),
            ("portable", Some(Level::baseline())),
        ];
        levels.into_iter().filter_map(|(name, level)| level.map(|level| Self { name, level }))
    }

    /// Runs an inlined `kernel` with the bit manipulation instructions (BMI) of this level, but
    /// without its vector instructions. Given those, the compiler vectorises such a kernel and
    /// makes it slower.
    #[inline(never)]
    pub(crate) fn scalar<T>(self, kernel: impl FnOnce() -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if self.level.as_avx2().is_some() {
            #[target_feature(enable = "bmi1,bmi2")]
            fn with_bmi<T>(kernel: impl FnOnce() -> T) -> T {
                kernel()
            }
            // SAFETY: the AVX2 level includes BMI1 and BMI2.
            return unsafe { with_bmi(kernel) };
        }
        kernel()
    }

    /// `"avx512"`, `"avx2"`, `"sse4.2"` or `"portable"` (SSE2 on x86-64, NEON on Arm).
    pub fn name(self) -> &'static str {
        self.name
    }
}

impl Default for SimdLevel {
    fn default() -> Self {
        Self::supported().next().expect("portable is always supported")
    }
}

impl FromStr for SimdLevel {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::supported().find(|level| level.name == name).ok_or_else(|| {
            let names: Vec<_> = Self::supported().map(Self::name).collect();
            Error::Invalid(format!(
                "SIMD level {name:?} is not one that this processor supports: {names:?}"
            ))
        })
    }
}

/// Runs `$body` with `$simd` bound to the token of a [`SimdLevel`].
///
/// Unlike `fearless_simd::dispatch!`, it compiles the body only for the levels named above.
macro_rules! dispatch {
    ($level:expr, $simd:ident => $body:expr) => {{
        match $level.level {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512($simd) => {
                fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
            }
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2($simd) => {
                fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
            }
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Sse4_2($simd) => {
                fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
            }
            #[cfg(target_arch = "x86_64")]
            level => {
                let $simd = level.as_sse2().expect("x86-64 includes SSE2");
                $body
            }
            #[cfg(not(target_arch = "x86_64"))]
            level => fearless_simd::dispatch!(level, $simd => $body),
        }
    }};
}
pub(crate) use dispatch;

/// All ones if `flag` holds, and otherwise 0, for choosing between floats by their bits.
///
/// The value is hidden from the optimiser, which would otherwise turn the choice into a branch that
/// the processor cannot predict.
#[inline(always)]
pub(crate) fn opaque_mask(flag: bool) -> u32 {
    std::hint::black_box(u32::from(flag).wrapping_neg())
}
