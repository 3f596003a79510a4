//! Random choices, keyed by node.
//!
//! A node's seed depends only on its path from the root, and no state passes between nodes.
//! So a subtree can grow on any thread, and a depth-limited tree is the full tree cut short.

/// The number at `index` in the wyrand sequence of `seed`.
#[inline(always)]
fn wyrand(seed: u64, index: u64) -> u64 {
    let state = seed.wrapping_add((index + 1).wrapping_mul(0x2d35_8dcc_aa6c_78a5));
    let product = u128::from(state) * u128::from(state ^ 0x8bb8_4b93_962e_acc9);
    (product >> 64) as u64 ^ product as u64
}

/// The source of all of one node's randomness. Numbers 0 and 1 of its sequence seed the
/// children, later even ones order the features, and later odd ones place random cuts.
#[derive(Clone, Copy, Debug)]
pub(super) struct NodeSeed(u64);

impl NodeSeed {
    pub fn root(tree_seed: u32) -> Self {
        Self(wyrand(wyrand(0, u64::from(tree_seed)), 0))
    }

    #[inline(always)]
    pub fn child(self, right: bool) -> Self {
        Self(wyrand(self.0, u64::from(right)))
    }

    /// Where a random cut on `column` falls in [0, 1), and whether it sends NaN left.
    #[inline(always)]
    pub fn random_cut(self, column: u32) -> (f64, bool) {
        let bits = wyrand(self.0, 2 * u64::from(column) + 3);
        ((bits >> 11) as i64 as f64 / (1u64 << 53) as f64, bits & 1 == 1)
    }
}

/// So many features are put back in order with a few stores and no loop.
const FEW: usize = 32;

const fn identity() -> [u32; FEW] {
    let (mut order, mut place) = ([0; FEW], 0);
    while place < FEW {
        order[place] = place as u32;
        place += 1;
    }
    order
}

/// Deals features without replacement: a Fisher-Yates shuffle that is undone between nodes.
pub(super) struct Deck {
    /// The features dealt so far, then the rest.
    order: Vec<u32>,
    /// The number of features. `order` has at least [`FEW`] places.
    len: usize,
    dealt: usize,
    seed: NodeSeed,
}

impl Deck {
    pub fn new(n_features: usize) -> Self {
        Self {
            order: (0..n_features.max(FEW) as u32).collect(),
            len: n_features,
            dealt: 0,
            seed: NodeSeed(0),
        }
    }

    /// Starts afresh for another node.
    #[inline(always)]
    pub fn shuffle(&mut self, seed: NodeSeed) {
        let (dealt, order) = (self.dealt, &mut self.order[..]);
        if let Some(few) = order.first_chunk_mut::<FEW>().filter(|_| self.len <= FEW) {
            *few = const { identity() };
        } else if order.len() <= 8 * dealt {
            order.iter_mut().zip(0..).for_each(|(feature, place)| *feature = place);
        } else {
            // A place past the dealt ones has changed only if its own feature was dealt.
            for place in 0..dealt {
                let feature = std::mem::replace(&mut order[place], place as u32) as usize;
                let home = std::hint::select_unpredictable(feature >= dealt, feature, place);
                order[home] = home as u32;
            }
        }
        (self.dealt, self.seed) = (0, seed);
    }

    /// The seed of the present node.
    #[inline(always)]
    pub fn seed(&self) -> NodeSeed {
        self.seed
    }

    /// The next feature, if any is left.
    #[inline(always)]
    pub fn deal_one(&mut self) -> Option<u32> {
        let (place, rest) = (self.dealt, &mut self.order[self.dealt..self.len]);
        let first = *rest.first()?;
        let bits = u128::from(wyrand(self.seed.0, 2 * place as u64 + 2));
        rest[0] = std::mem::replace(&mut rest[((bits * rest.len() as u128) >> 64) as usize], first);
        self.dealt += 1;
        Some(rest[0])
    }

    /// The next `count` features, or as many as are left.
    #[inline(always)]
    pub fn deal(&mut self, count: usize) -> &[u32] {
        let first = self.dealt;
        for _ in 0..count.min(self.len - first) {
            self.deal_one();
        }
        &self.order[first..self.dealt]
    }
}

/// The order in which a node draws from `n_features` features, so that its split can be audited.
///
/// `path` leads from the root of the tree with this seed to the node; `true` is right.
pub fn draw_order(seed: u32, path: &[bool], n_features: usize) -> Vec<u32> {
    let mut deck = Deck::new(n_features);
    deck.shuffle(path.iter().fold(NodeSeed::root(seed), |seed, &right| seed.child(right)));
    deck.deal(n_features).to_vec()
}
