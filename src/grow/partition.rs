//! Moves a node's rows to its children.

use super::node::Row;

/// How a node's rows were divided.
pub(super) struct Division {
    /// The number that went left.
    pub left: usize,
    /// The ids of a row with the greatest key on the left and of one with the least on the right.
    pub neighbours: [u32; 2],
}

/// Copies the rows with keys up to `cut` to the front of `out`, and the others to its back.
///
/// The right side comes out reversed, so that its size need not be known. Either way ids stay
/// monotone, which keeps reads of the table in order.
#[inline(always)]
pub(super) fn partition(
    rows: &[Row],
    out: &mut [Row],
    cut: u32,
    key: impl Fn(u32) -> u32,
) -> Division {
    let out = &mut out[..rows.len()];
    let (mut left, mut right) = (0, rows.len());
    let (mut nearest_right, mut nearest_left) = (u64::MAX, 0);
    for row in rows {
        let key = key(row.id());
        // Wrapping round puts the two neighbours of the cut at the two ends of the range.
        let distance = u64::from(key.wrapping_sub(cut + 1)) << 32 | u64::from(row.id());
        (nearest_right, nearest_left) = (nearest_right.min(distance), nearest_left.max(distance));
        let goes_left = key <= cut;
        right -= usize::from(!goes_left);
        out[std::hint::select_unpredictable(goes_left, left, right)] = *row;
        left += usize::from(goes_left);
    }
    Division { left, neighbours: [nearest_left as u32, nearest_right as u32] }
}
