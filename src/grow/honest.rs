//! Fills the leaves of a grown tree from rows that had no say in its cuts.

use super::descent::Descent;
use crate::memory::reserve;
use crate::model::{Draft, DraftNode};
use crate::strategy::Labeller;
use crate::{Job, Result};

/// `grown` with the [moments](Labeller::add_moments) of `rows` in its leaves, which have
/// `width` channels. A split that sends none of those rows to one side gives way to its other child.
pub(super) fn refill(
    job: &Job,
    grown: &Draft,
    (labeller, width): (Labeller, usize),
    (rows, weights): (&[u32], Option<&[f64]>),
    gather: impl Fn(&[[u32; 2]], &mut [f32]),
) -> Result<Draft> {
    let mut descent = Descent::new(rows)?;
    let mut draft = Draft { nodes: vec![DraftNode::leaf(0)], ..Draft::default() };
    reserve(&mut draft.nodes, grown.nodes.len())?;
    let mut waiting = vec![(grown.nodes[0], 0, [0, rows.len()])];
    while let Some((node, place, span @ [start, end])) = waiting.pop() {
        if node.is_leaf() {
            let summaries = &mut draft.summaries;
            draft.nodes[place] = DraftNode::leaf(summaries.rows.len() as u32);
            summaries.reserve(1, width, false)?;
            let numbers = &mut summaries.values.numbers;
            let first = numbers.len();
            numbers.resize(first + width, 0.0);
            let moments = &mut numbers[first..];
            for row in descent.rows(span) {
                labeller.add_moments(row, weights.map_or(1.0, |all| all[row]), moments);
            }
            summaries.weights.push(moments[0]);
            moments.iter_mut().for_each(|sum| *sum /= (end - start) as f64);
            summaries.rows.push((end - start) as u32);
            summaries.impurities.push(0.0);
            continue;
        }
        job.check()?;
        descent.read(span, node.column, &gather);
        let middle = descent.divide(span, &node);
        let [left, right] = [0, 1].map(|side| grown.nodes[node.left as usize + side]);
        if middle == start || middle == end {
            waiting.push((if middle == end { left } else { right }, place, span));
            continue;
        }
        let first = draft.nodes.len();
        draft.nodes[place] = DraftNode { left: first as u32, summary: DraftNode::DERIVED, ..node };
        draft.nodes.extend([DraftNode::leaf(0); 2]);
        waiting.extend([(right, first + 1, [middle, end]), (left, first, [start, middle])]);
    }
    Ok(draft)
}
