//! The `forest` section. Decoding makes drafts, so [`Tree::new`] is the only validator.

use std::sync::Arc;

use super::numbers::{CommonNumbers, NumberCodes};
use crate::kinds::{Kind, Recipe};
use crate::memory::check_headroom;
use crate::model::bytes::{ByteReader, as_malformed, malformed, narrow, put_varint};
use crate::model::{Draft, DraftNode, Forest, Numbering, Tree};
use crate::strategy::LeafLayout;
use crate::{Job, Result};

const STORED_NUMBERING: u64 = 1;
const INNER_SUMMARIES: u64 = 2;
/// The fewest nodes, or bytes, for which it is worth waking threads.
const PARALLEL_SIZE: usize = 1 << 15;

/// Maps `items` in order, on the job's threads if `size` is worth it.
fn map<I: Sync, T: Send>(
    job: &Job,
    size: usize,
    items: &[I],
    task: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if size < PARALLEL_SIZE {
        return items.iter().map(task).collect();
    }
    job.map(items.iter(), || (), |_, item| task(item))
}

pub(super) fn encode(job: &Job, forest: &Forest) -> Result<Vec<u8>> {
    let (recipe, mut out) = (forest.recipe(), Vec::new());
    let head = [forest.n_features(), recipe.file_code() as usize, recipe.y_columns()];
    for &count in head.iter().chain(recipe.leaves().classes()) {
        put_varint(&mut out, count as u64);
    }

    // The leaves of fully grown trees hold single training targets, so most values repeat.
    let numbers = forest.trees().iter().map(|tree| tree.table().numbers());
    let codes = NumberCodes::list(numbers, &mut out)?;

    let trees = map(job, forest.n_nodes(), forest.trees(), |tree| {
        tree.check_draft_headroom()?;
        Ok(encode_tree(tree, &codes))
    })?;
    put_varint(&mut out, trees.len() as u64);
    out.try_reserve_exact(trees.iter().map(|tree| tree.len() + 10).sum())?;
    for tree in trees {
        put_varint(&mut out, tree.len() as u64);
        out.extend(tree);
    }
    Ok(out)
}

fn encode_tree(tree: &Tree, codes: &NumberCodes) -> Vec<u8> {
    let (draft, mut out) = (tree.to_draft(), Vec::new());
    let flags = u64::from(draft.numbering == Numbering::Stored) * STORED_NUMBERING
        + u64::from(draft.has_inner_summaries()) * INNER_SUMMARIES;
    put_varint(&mut out, flags);
    put_varint(&mut out, draft.nodes.len() as u64);
    for (index, node) in draft.nodes.iter().enumerate() {
        put_varint(&mut out, u64::from(node.left).saturating_sub(index as u64));
        if !node.is_leaf() {
            put_varint(&mut out, u64::from(node.column) << 1 | u64::from(node.missing_left));
            out.extend(node.threshold.to_le_bytes());
        }
    }
    out.extend(tree.covers());

    let values = &draft.summaries.values;
    if values.ends.is_empty() {
        values.numbers.iter().for_each(|&number| codes.put(&mut out, number));
    }
    for summary in 0..values.ends.len() {
        let span = values.span(summary);
        if values.numbers[span.clone()] == [1.0] {
            put_varint(&mut out, u64::from(values.channels[span.start]) << 1);
            continue;
        }
        put_varint(&mut out, (span.len() as u64) << 1 | 1);
        for (channel, share) in values.shares(summary) {
            put_varint(&mut out, channel.into());
            codes.put(&mut out, share);
        }
    }
    out
}

pub(super) fn decode(job: &Job, bytes: &[u8]) -> Result<Forest> {
    let mut reader = ByteReader(bytes);
    let n_features = reader.u32()? as usize;
    let unknown =
        || malformed("its kind of forest is unknown, so a newer release may have written it");
    let (kind, criterion) = Kind::of_file_code(reader.u32()?).ok_or_else(unknown)?;
    let y_columns = reader.count()?;
    let classes = (0..y_columns).map(|_| Ok(reader.u32()? as usize));
    let classes = kind.takes_classes().then(|| classes.collect::<Result<_>>()).transpose()?;
    let recipe = Recipe::new(kind, criterion, y_columns, classes)?;
    let common = CommonNumbers::read_list(&mut reader)?;
    let bodies = (0..reader.count()?).map(|_| reader.count().and_then(|len| reader.take(len)));
    let bodies = bodies.collect::<Result<Vec<_>>>()?;
    reader.finish()?;
    let trees = map(job, bytes.len(), &bodies, |body| {
        let draft = decode_tree(ByteReader(body), recipe.leaves(), &common)?;
        let tree = Tree::new(&draft, n_features, recipe.leaves());
        tree.map(Arc::new).map_err(as_malformed)
    })?;
    Forest::new(n_features, recipe, trees).map_err(as_malformed)
}

fn decode_tree(
    mut reader: ByteReader,
    layout: &LeafLayout,
    common: &CommonNumbers,
) -> Result<Draft> {
    let (flags, n_nodes) = (reader.varint()?, reader.count()?);
    if flags > STORED_NUMBERING | INNER_SUMMARIES {
        return Err(malformed("a tree has unknown flags"));
    }
    let mut draft = Draft::default();
    if flags & STORED_NUMBERING != 0 {
        draft.numbering = Numbering::Stored;
    }
    check_headroom::<[u64; 8]>(n_nodes)?;
    draft.nodes.try_reserve_exact(n_nodes)?;
    let (explicit, mut n_summaries) = (flags & INNER_SUMMARIES != 0, 0);
    for index in 0..narrow(n_nodes as u64)? {
        let offset = reader.varint()?;
        let has_summary = explicit || offset == 0;
        draft.nodes.push(if offset == 0 {
            DraftNode::leaf(n_summaries)
        } else {
            let test = reader.u32()?;
            DraftNode {
                left: narrow(u64::from(index) + offset)?,
                column: test >> 1,
                threshold: f32::from_le_bytes(reader.array()?),
                missing_left: test & 1 == 1,
                summary: if explicit { n_summaries } else { DraftNode::DERIVED },
            }
        });
        n_summaries += u32::from(has_summary);
    }
    draft.summaries.take_covers(&mut reader, n_summaries as usize)?;

    let values = &mut draft.summaries.values;
    values.numbers.reserve(n_summaries as usize);
    for _ in 0..n_summaries {
        match *layout {
            LeafLayout::Dense { width } => {
                for _ in 0..width {
                    values.numbers.push(common.take(&mut reader)?);
                }
            }
            LeafLayout::Shares { .. } => {
                let head = reader.u32()?;
                if head & 1 == 0 {
                    values.push_shares([(head >> 1, 1.0)]);
                    continue;
                }
                for _ in 0..head >> 1 {
                    values.channels.push(reader.u32()?);
                    values.numbers.push(common.take(&mut reader)?);
                }
                values.ends.push(narrow(values.numbers.len() as u64)?);
            }
        }
    }
    reader.finish()?;
    Ok(draft)
}
