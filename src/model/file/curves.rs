//! The `curves` section: the timeline of a survival forest, and the jumps of its leaves.

use std::sync::Arc;

use super::numbers::{CommonNumbers, NumberCodes};
use crate::Result;
use crate::error::ensure;
use crate::model::bytes::{ByteReader, as_malformed, malformed, narrow, put_varint};
use crate::model::curves::LeafCurves;
use crate::model::{Forest, Tree, Values};
use crate::strategy::Rule;
use crate::timeline::Timeline;

/// None unless the trees have curves.
pub(super) fn encode(forest: &Forest) -> Result<Option<Vec<u8>>> {
    let Some(timeline) = forest.timeline() else { return Ok(None) };
    let mut out = Vec::new();
    out.try_reserve(9 * timeline.times().len())?;
    put_varint(&mut out, timeline.times().len() as u64);
    for (time, &is_event) in timeline.times().iter().zip(timeline.is_event()) {
        out.extend(time.to_le_bytes().into_iter().chain([u8::from(is_event)]));
    }
    let all = forest.trees().iter().filter_map(|tree| Some(&tree.curves()?.jumps));
    let codes = NumberCodes::list(all.clone().map(|jumps| &jumps.numbers[..]), &mut out)?;
    for jumps in all {
        out.try_reserve(5 * jumps.ends.len() + 14 * jumps.numbers.len())?;
        for payload in 0..jumps.ends.len() {
            put_varint(&mut out, jumps.span(payload).len() as u64);
            let mut next = 0;
            for (time, hazard) in jumps.shares(payload) {
                put_varint(&mut out, (time - next).into());
                codes.put(&mut out, hazard);
                next = time + 1;
            }
        }
    }
    Ok(Some(out))
}

/// `forest` with the curves of this section.
pub(super) fn decode(forest: &Forest, section: &[u8]) -> Result<Forest> {
    ensure!(forest.rule() == Rule::LogRank, "{}", malformed("its kind of forest has no curves"));
    let mut reader = ByteReader(section);
    let entries = (0..reader.count()?).map(|_| Ok((reader.f64()?, reader.array()? != [0])));
    let (times, is_event) = entries.collect::<Result<_>>()?;
    let timeline = Arc::new(Timeline::new(times, is_event).map_err(as_malformed)?);
    let common = CommonNumbers::read_list(&mut reader)?;
    let with_curves = |tree: &Arc<Tree>| {
        let mut jumps = Values::default();
        for _ in 0..tree.table().payloads(1) {
            let (count, mut next) = (reader.count()?, 0);
            jumps.reserve(1, count, true)?;
            for _ in 0..count {
                let (time, hazard) = (narrow(next + reader.varint()?)?, common.take(&mut reader)?);
                let is_sound = timeline.is_event().get(time as usize) == Some(&true)
                    && (0.0..=1.0).contains(&hazard);
                ensure!(is_sound, "{}", malformed("a leaf's hazard or its time is impossible"));
                jumps.channels.push(time);
                jumps.numbers.push(hazard);
                next = u64::from(time) + 1;
            }
            jumps.ends.push(jumps.numbers.len() as u32);
        }
        let curves = LeafCurves { timeline: Arc::clone(&timeline), jumps };
        Ok(Arc::new(Tree::clone(tree).with_curves(curves)))
    };
    let trees = forest.trees().iter().map(with_curves).collect::<Result<_>>()?;
    reader.finish()?;
    forest.with_trees(trees)
}
