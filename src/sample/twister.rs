//! The Mersenne Twister (Matsumoto and Nishimura, 1998), which NumPy's `RandomState` uses.

/// The numbers in one block.
pub(super) const STATE_WORDS: usize = 624;

/// MT19937, a whole block at a time so that the compiler vectorises it.
pub(super) struct Twister([u32; STATE_WORDS]);

impl Twister {
    pub fn new(mut seed: u32) -> Self {
        Self(std::array::from_fn(|index| {
            let word = seed;
            seed = (seed ^ seed >> 30).wrapping_mul(1_812_433_253).wrapping_add(index as u32 + 1);
            word
        }))
    }

    #[inline(always)]
    pub fn next_block(&mut self) -> [u32; STATE_WORDS] {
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
