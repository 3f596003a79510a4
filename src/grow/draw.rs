//! Random choices, keyed by node.
//!
//! A node's seed depends only on its path from the root, and no state passes between nodes.
//! So a subtree can grow on any thread, and a depth-limited tree is the full tree cut short.

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// The SplitMix64 output function.
#[inline(always)]
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// The source of all of one node's randomness.
#[derive(Clone, Copy, Debug)]
pub(super) struct NodeSeed(u64);

impl NodeSeed {
    pub fn root(tree_seed: u32) -> Self {
        Self(mix(u64::from(tree_seed).wrapping_add(GOLDEN_RATIO)))
    }

    /// Streams 0 and 1 seed the children, even ones above order the features, and odd ones
    /// place random cuts.
    #[inline(always)]
    fn stream(self, index: u64) -> u64 {
        mix(self.0.wrapping_add((index + 1).wrapping_mul(GOLDEN_RATIO)))
    }

    #[inline(always)]
    pub fn child(self, right: bool) -> Self {
        Self(self.stream(u64::from(right)))
    }

    /// Where a random cut on `column` falls in [0, 1), and whether it sends NaN left.
    #[inline(always)]
    pub fn random_cut(self, column: u32) -> (f64, bool) {
        let bits = self.stream(2 * u64::from(column) + 3);
        ((bits >> 11) as i64 as f64 / (1u64 << 53) as f64, bits & 1 == 1)
    }
}

/// Deals features without replacement: a Fisher-Yates shuffle that is undone between nodes.
pub(super) struct Deck {
    order: Vec<u32>,
    /// The position that each draw so far has overwritten.
    touched: Vec<u32>,
    seed: NodeSeed,
}

impl Deck {
    pub fn new(n_features: usize) -> Self {
        Self { order: (0..n_features as u32).collect(), touched: Vec::new(), seed: NodeSeed(0) }
    }

    /// Starts afresh for another node.
    #[inline(always)]
    pub fn shuffle(&mut self, seed: NodeSeed) {
        for position in self.touched.drain(..) {
            self.order[position as usize] = position;
        }
        self.seed = seed;
    }
}

impl Iterator for Deck {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let dealt = self.touched.len();
        let top = *self.order.get(dealt)?;
        let bits = u128::from(self.seed.stream(2 * dealt as u64 + 2));
        let position = dealt + ((bits * (self.order.len() - dealt) as u128) >> 64) as usize;
        self.touched.push(position as u32);
        Some(std::mem::replace(&mut self.order[position], top))
    }
}

/// The order in which a node draws from `n_features` features, so that its split can be audited.
///
/// `path` leads from the root of the tree with this seed to the node; `true` is right.
pub fn draw_order(seed: u32, path: &[bool], n_features: usize) -> Vec<u32> {
    let mut deck = Deck::new(n_features);
    deck.shuffle(path.iter().fold(NodeSeed::root(seed), |seed, &right| seed.child(right)));
    deck.collect()
}
