//! The low bits of a sort key. Sorting moves them along with the row's key, so that the scan which
//! follows can tell what each row adds to the sums.

use crate::grow::node::{OpenNode, Sample};

/// The most bits that a class and a weight may take from the row's key.
const MAX_PACKED_BITS: u32 = 12;

/// The layout of the low bits, which is the same throughout a node.
#[derive(Clone, Copy)]
pub(super) struct KeyPayload {
    pub bits: u32,
    /// If set, the class and below it this many bits of weight; otherwise the row's position.
    pub weight_bits: Option<u32>,
}

impl KeyPayload {
    #[inline(always)]
    pub fn new(node: &OpenNode) -> Self {
        let bits_for = |count: usize| usize::BITS - (count - 1).leading_zeros();
        let class_bits = bits_for(node.channels.len());
        match node.weight_bits {
            Some(bits) if class_bits + bits <= MAX_PACKED_BITS => {
                Self { bits: class_bits + bits, weight_bits: Some(bits) }
            }
            _ => Self { bits: bits_for(node.rows.len()), weight_bits: None },
        }
    }

    /// The payload of the row at `position` in the node.
    #[inline(always)]
    pub fn of(self, position: usize, sample: &Sample) -> u32 {
        match self.weight_bits {
            Some(bits) => (sample.channel() as u32) << bits | sample.whole_weight() as u32,
            None => position as u32,
        }
    }
}
