//! Integer hashing. Saved models depend on these values, so they must never change.

/// The finaliser of SplitMix64.
#[inline]
pub(crate) fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

/// A hash of `word` together with its position. A sum of such hashes depends on where each word
/// stands, but not on the order in which they are added.
#[inline]
pub(crate) fn placed(place: usize, word: u64) -> u64 {
    mix(word ^ (place as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}
