//! Which rows a tree trains on.
//!
//! Draws replay NumPy's `RandomState(seed).randint`, or `.choice` when weighted, so a tree
//! gets the bag that scikit-learn would give it.

use crate::error::ensure;
use crate::memory::zeroed;
use crate::{Job, Result};

const STATE_WORDS: usize = 624;

/// MT19937, a whole block at a time so that the compiler vectorises it.
struct Twister([u32; STATE_WORDS]);

impl Twister {
    fn new(mut seed: u32) -> Self {
        Self(std::array::from_fn(|index| {
            let word = seed;
            seed = (seed ^ seed >> 30).wrapping_mul(1_812_433_253).wrapping_add(index as u32 + 1);
            word
        }))
    }

    #[inline(always)]
    fn next_block(&mut self) -> [u32; STATE_WORDS] {
        const LAG: usize = 397;
        let twist = |word: u32, next: u32| {
            let joined = word & 1 << 31 | next & !(1 << 31);
            joined >> 1 ^ (next & 1).wrapping_neg() & 0x9908_b0df
        };
        let state = &mut self.0;
        for i in 0..STATE_WORDS - LAG {
            state[i] = state[i + LAG] ^ twist(state[i], state[i + 1]);
        }
        for i in STATE_WORDS - LAG..STATE_WORDS - 1 {
            state[i] = state[i + LAG - STATE_WORDS] ^ twist(state[i], state[i + 1]);
        }
        state[STATE_WORDS - 1] = state[LAG - 1] ^ twist(state[STATE_WORDS - 1], state[0]);
        let mut block = *state;
        for word in &mut block {
            *word ^= *word >> 11;
            *word ^= *word << 7 & 0x9d2c_5680;
            *word ^= *word << 15 & 0xefc6_0000;
            *word ^= *word >> 18;
        }
        block
    }
}

/// Finds the row that a uniform number falls on, in constant time on average.
#[derive(Clone, Debug)]
struct Odds {
    cumulative: Vec<f64>,
    /// The first row that each of a power of two of equal slices of [0, 1) can fall on.
    guide: Vec<u32>,
}

impl Odds {
    fn new(weights: &[f64]) -> Result<Self> {
        let total: f64 = weights.iter().sum();
        let mut cumulative = zeroed(weights.len())?;
        let mut sum = 0.0;
        for (entry, weight) in cumulative.iter_mut().zip(weights) {
            sum += weight / total;
            *entry = sum;
        }
        cumulative.iter_mut().for_each(|entry| *entry /= sum);
        let mut guide = zeroed(weights.len().next_power_of_two())?;
        let (width, mut row) = (1.0 / guide.len() as f64, 0);
        for (slice, first) in guide.iter_mut().enumerate() {
            while cumulative[row] <= slice as f64 * width {
                row += 1;
            }
            *first = row as u32;
        }
        Ok(Self { cumulative, guide })
    }

    #[inline(always)]
    fn row(&self, uniform: f64) -> u32 {
        let mut row = self.guide[(uniform * self.guide.len() as f64) as usize] as usize;
        row += usize::from(self.cumulative[row] <= uniform);
        while self.cumulative[row] <= uniform {
            row += 1;
        }
        row as u32
    }
}

/// Draws with replacement.
#[derive(Clone, Debug)]
pub struct Bootstrap {
    n_rows: usize,
    draws: usize,
    odds: Option<Odds>,
}

impl Bootstrap {
    /// The most rows, and the most draws, that a tree can have.
    pub const LIMIT: usize = i32::MAX as usize;

    /// `draws` draws from `n_rows` rows, in proportion to `weights` if given.
    pub fn new(n_rows: usize, draws: usize, weights: Option<&[f64]>) -> Result<Self> {
        let limit = Self::LIMIT;
        ensure!((1..=limit).contains(&n_rows), "X must have 1 to {limit} rows, not {n_rows}");
        ensure!(
            (1..=limit).contains(&draws),
            "max_samples must come to 1 to {limit} draws per tree, not {draws}"
        );
        let odds = weights.map(|weights| {
            check_weights(weights, n_rows)?;
            Odds::new(weights)
        });
        Ok(Self { n_rows, draws, odds: odds.transpose()? })
    }

    /// The number of rows drawn from.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of draws per tree.
    pub fn draws(&self) -> usize {
        self.draws
    }

    /// Passes the rows of the tree with this seed to `visit` in draw order, a batch at a time.
    pub fn replay(&self, job: &Job, seed: u32, mut visit: impl FnMut(&[u32])) -> Result<()> {
        let mut twister = Twister::new(seed);
        let mask = self.n_rows.next_power_of_two() as u32 - 1;
        let mut remaining = self.draws;
        while remaining > 0 {
            job.check()?;
            let mut rows = crate::simd::dispatch!(job.simd(), _simd => twister.next_block());
            let mut len = 0;
            if let Some(odds) = &self.odds {
                len = STATE_WORDS / 2;
                for i in 0..len {
                    let bits = i64::from(rows[2 * i] >> 5) << 26 | i64::from(rows[2 * i + 1] >> 6);
                    rows[i] = odds.row(bits as f64 / (1u64 << 53) as f64);
                }
            } else {
                // Up to half the words are rejected, so a branch here would be a coin toss.
                for i in 0..STATE_WORDS {
                    let row = rows[i] & mask;
                    rows[len] = row;
                    len += usize::from((row as usize) < self.n_rows);
                }
            }
            len = len.min(remaining);
            visit(&rows[..len]);
            remaining -= len;
        }
        Ok(())
    }

    /// Sets `counts` to how often the tree with this seed draws each row.
    pub fn count(&self, job: &Job, seed: u32, counts: &mut [u32]) -> Result<()> {
        counts.fill(0);
        self.replay(job, seed, |rows| rows.iter().for_each(|&row| counts[row as usize] += 1))
    }
}

/// Weights must be finite and not negative, with a positive, finite sum.
pub(crate) fn check_weights(weights: &[f64], n_rows: usize) -> Result<()> {
    ensure!(weights.len() == n_rows, "{} sample weights for {n_rows} rows", weights.len());
    let total: f64 = weights.iter().sum();
    ensure!(total.is_finite(), "Input sample_weight contains NaN or infinity, or its sum does.");
    ensure!(weights.iter().all(|&w| w >= 0.0), "Negative values in sample_weight are not allowed.");
    ensure!(total > 0.0, "Sample weights must contain at least one non-zero number.");
    Ok(())
}
