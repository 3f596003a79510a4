//! Turns a tree's bag into the rows of its root. No [`Row`] of a node is made anywhere else.

use super::{Row, RowCoding};
use crate::Result;
use crate::error::ensure;
use crate::memory::zeroed;
use crate::sample::Bag;
use crate::strategy::Labeller;

/// Buffers that one thread reuses from tree to tree.
#[derive(Default)]
pub(in crate::grow) struct RootBuffers {
    rows: Vec<Row>,
    spare: Vec<Row>,
}

/// A tree's rows of positive weight.
pub(in crate::grow) struct Root<'a> {
    pub rows: &'a mut [Row],
    /// As long as `rows`.
    pub spare: &'a mut [Row],
    /// Weights by row id, unless they are whole numbers, which the rows carry.
    pub real_weights: Option<&'a [f64]>,
    /// The bits of the largest of those whole numbers.
    pub count_bits: u32,
    pub weight: f64,
    pub coding: RowCoding,
}

impl RootBuffers {
    /// The rows of `bag`, for a table of `table_rows`. They come in the given `order` of ids, or
    /// else by rising id. Those of a survival tree come by time.
    #[inline(always)]
    pub fn root<'a>(
        &'a mut self,
        bag: &'a Bag,
        labeller: Labeller,
        table_rows: usize,
        order: Option<&[u32]>,
    ) -> Result<Root<'a>> {
        let counts = bag.counts();
        // The kernels read the table at a row's id without a check, and every id indexes `counts`.
        assert_eq!(counts.len(), table_rows, "the bag is of another table");
        let (mut len, mut total, mut any) = (0u32, 0, 1);
        for &count in counts {
            (len, total, any) = (len + u32::from(count > 0), total + u64::from(count), any | count);
        }
        let len = len as usize;
        if self.rows.len() <= len {
            // With room for the next bags, whose sizes differ a little.
            let capacity = table_rows.min(len + len / 64) + 1;
            (self.rows, self.spare) = (Vec::new(), Vec::new());
            (self.rows, self.spare) = (zeroed(capacity)?, zeroed(capacity)?);
        }
        let (channels, most_counted) = match labeller {
            Labeller::Classes { codes, counts: classes } => {
                let (outputs, channels) = (classes.len(), classes[0] as u32);
                keep_drawn(counts, order, &mut self.rows, |id, count| {
                    Row::of_class(id as u32, codes[id * outputs], channels, u64::from(count))
                });
                (channels, f64::INFINITY)
            }
            Labeller::Values { values, outputs } => {
                keep_drawn(counts, order, &mut self.rows, |id, count| {
                    // A pure leaf takes the target of any one of its rows, so -0 must become 0.
                    Row::new(id as u32, count, (values[id * outputs] + 0.0).to_bits())
                });
                // Under counts, targets are rounded to a share of their spread that grows with the
                // total weight: 1e-9 at this one. Under real weights it grows with the rows.
                const PRECISE_TOTAL: usize = 1 << 20;
                (0, PRECISE_TOTAL.max(4 * table_rows) as f64)
            }
            Labeller::Events(follow_up) => {
                keep_drawn(counts, Some(&follow_up.order), &mut self.rows, |id, count| {
                    Row::new(id as u32, count, follow_up.mark(id).0)
                });
                (0, f64::INFINITY)
            }
            Labeller::Effects(_) => {
                keep_drawn(counts, None, &mut self.rows, |id, count| Row::new(id as u32, count, 0));
                (0, f64::INFINITY)
            }
        };
        let real_weights = bag.real_weights(most_counted);
        let weight = match real_weights {
            Some(weights) => weights.iter().sum(),
            None => total as f64,
        };
        ensure!(
            weight > 0.0 && weight.is_finite(),
            "The weights of a tree's rows add up to {weight}: the product of its draws, \
             sample_weight and the class_weight of every output must fit a float64."
        );
        Ok(Root {
            rows: &mut self.rows[..len],
            spare: &mut self.spare[..len],
            real_weights,
            count_bits: any.ilog2() + 1,
            weight,
            coding: RowCoding { channels, weight_exponent: None },
        })
    }
}

/// Writes a row for each count above 0. `rows` needs one place more than that, to spare a branch.
#[inline(always)]
fn keep_drawn(
    counts: &[u32],
    order: Option<&[u32]>,
    rows: &mut [Row],
    row: impl Fn(usize, u32) -> Row,
) {
    let mut len = 0;
    let mut keep = |id: usize, count: u32| {
        rows[len] = row(id, count);
        len += usize::from(count > 0);
    };
    match order {
        Some(ids) => ids.iter().for_each(|&id| keep(id as usize, counts[id as usize])),
        None => counts.iter().enumerate().for_each(|(id, &count)| keep(id, count)),
    }
}
