//! The keys of a large node in up to eight views, block by block.

use std::ops::Range;

use fearless_simd::{prelude::*, u32x8, u32x16};

use crate::grow::codes::{BLOCK_ROWS, Codes, Extent, Extents, KeyLine, LANES, View};
use crate::grow::node::Row;
use crate::memory::with_capacity;
use crate::{Job, Result};

pub(super) struct KeyReader<'a, S: Simd> {
    simd: S,
    pub job: &'a Job,
    pub codes: &'a Codes,
    pub views: &'a [View],
    rows: &'a [Row],
    lines: &'a mut Vec<KeyLine>,
    /// Whether `lines` holds every block, not just the last one read.
    kept: bool,
}

impl<'a, S: Simd> KeyReader<'a, S> {
    /// A reader that has read nothing yet.
    #[inline(always)]
    pub fn new(
        simd: S,
        job: &'a Job,
        codes: &'a Codes,
        views: &'a [View],
        rows: &'a [Row],
        lines: &'a mut Vec<KeyLine>,
    ) -> Self {
        if lines.len() < views.len() {
            lines.resize(views.len(), KeyLine::ZERO);
        }
        Self { simd, job, codes, views, rows, lines, kept: false }
    }

    /// Takes up `lines` as a survey of the same views and rows left them.
    #[inline(always)]
    pub fn resume(mut self) -> Self {
        self.kept = true;
        self
    }

    /// The first pass, which keeps the keys for later ones.
    #[inline(always)]
    pub fn survey(&mut self) -> Result<Extents<S>> {
        let (simd, views) = (self.simd, self.views);
        // Reading a huge node from the table again would miss the cache once more for each row.
        self.kept = true;
        let len = self.blocks().len() * views.len();
        if self.lines.len() < len {
            *self.lines = Vec::new();
            *self.lines = with_capacity(len + len / 64)?;
            self.lines.resize(len + len / 64, KeyLine::ZERO);
        }
        let mut all = [Extent::<u32x16<S>>::empty(simd); LANES];
        let mut present = all;

        let has_missing = views.iter().any(|view| view.has_missing());
        for (index, block) in self.blocks().enumerate() {
            self.job.check()?;
            let lines = &mut self.lines[index * views.len()..];
            self.codes.read(simd, views, (self.rows, block.clone()), lines, &mut all);
            if has_missing {
                for ((view, line), present) in views.iter().zip(lines).zip(&mut present) {
                    let missing = u32x16::splat(simd, view.missing_key().unwrap_or(u32::MAX));
                    for keys in line.vectors(block.len()) {
                        present.include_present(u32x16::from_slice(simd, keys), missing);
                    }
                }
            }
        }
        let all = reduce(simd, &all[..views.len()]);
        let present = if has_missing { reduce(simd, &present[..views.len()]) } else { all };
        Ok(Extents { all, present })
    }

    /// The positions of each block.
    #[inline(always)]
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<S> {
        let n = self.rows.len();
        (0..n.div_ceil(BLOCK_ROWS)).map(move |i| i * BLOCK_ROWS..n.min((i + 1) * BLOCK_ROWS))
    }

    /// The keys of one of [`Self::blocks`] in some of the views.
    #[inline(always)]
    pub fn lines(&mut self, block: Range<usize>, lanes: Range<usize>) -> Result<&[KeyLine]> {
        self.job.check()?;
        if self.kept {
            return Ok(&self.lines[block.start / BLOCK_ROWS * self.views.len()..][lanes]);
        }
        let unused = &mut [Extent::empty(self.simd); LANES];
        self.codes.read(
            self.simd,
            &self.views[lanes.clone()],
            (self.rows, block),
            self.lines,
            unused,
        );
        Ok(&self.lines[..lanes.len()])
    }
}

/// Puts each view's extent in a lane. Spare lanes are constant.
#[inline(always)]
fn reduce<S: Simd>(simd: S, extents: &[Extent<u32x16<S>>]) -> Extent<u32x8<S>> {
    let mut reduced = Extent { least: u32x8::splat(simd, 0), most: u32x8::splat(simd, 0) };
    for (lane, extent) in extents.iter().enumerate() {
        reduced.least[lane] = extent.least.reduce_min();
        reduced.most[lane] = extent.most.reduce_max();
    }
    reduced
}
