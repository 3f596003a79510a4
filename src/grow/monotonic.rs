//! The bounds that monotonic constraints put on the values below a split.
//!
//! They apply to the first channel: the target, or the share of the first of two classes.

use super::node::{LabelScratch, Row, TreeLabeller};
use crate::Result;
use crate::model::{Summaries, Values};

/// Divides `bounds` between two children, midway between their values.
#[cold]
pub(super) fn divide(
    labeller: &TreeLabeller,
    scratch: &mut LabelScratch,
    sides: [&[Row]; 2],
    [lower, upper]: [f64; 2],
    direction: i8,
) -> Result<[[f64; 2]; 2]> {
    let [left, right] = sides.map(|rows| {
        let mut summaries = Summaries::default();
        labeller
            .summarise(rows, false, scratch, &mut summaries)
            .map(|_| first_of_last(&summaries.values).1)
    });
    let middle = left?.midpoint(right?).clamp(lower, upper);
    Ok(if direction > 0 {
        [[lower, middle], [middle, upper]]
    } else {
        [[middle, upper], [lower, middle]]
    })
}

/// Brings the last node's value within `bounds`.
#[cold]
pub(super) fn clip_last(values: &mut Values, [lower, upper]: [f64; 2]) {
    let (start, value) = first_of_last(values);
    let clipped = value.clamp(lower, upper);
    let Some(end) = values.ends.last_mut() else {
        values.numbers[start] = clipped;
        return;
    };
    // Both shares come from the first, so that rounding cannot break the order of the second.
    values.numbers.truncate(start);
    values.channels.truncate(start);
    for (channel, share) in [(0, clipped), (1, 1.0 - clipped)] {
        if share > 0.0 {
            values.channels.push(channel);
            values.numbers.push(share);
        }
    }
    *end = values.numbers.len() as u32;
}

/// Where the last node's numbers start, and its value in the first channel.
fn first_of_last(values: &Values) -> (usize, f64) {
    let start = match values.ends[..] {
        [] => values.numbers.len() - 1,
        [_] => 0,
        [.., start, _] => start as usize,
    };
    let absent = values.channels.get(start).is_some_and(|&channel| channel != 0);
    (start, if absent { 0.0 } else { values.numbers[start] })
}
