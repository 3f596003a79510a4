//! What a step makes of one value. Each transform is plain data, so that it can be exported.

use std::collections::{BTreeMap, HashSet};
use std::hint::select_unpredictable;
use std::sync::Arc;

use crate::Result;
use crate::error::ensure;
use crate::hash::{mix, placed};
use crate::matrix::Number;
use crate::memory::{ensure_room, zeroed};

/// The folds for cross-fitting a target encoding. A rare level has a score for each fold, learned
/// from the training rows outside that fold.
pub const FOLDS: usize = 5;

/// A function from a source's value to one encoded value, or to one per fold.
#[derive(Clone, Debug, PartialEq)]
pub enum Transform {
    /// The nearest `f32`.
    Cast,
    /// A change of origin and unit, and then the nearest `f32`.
    Shift(Shift),
    /// A step function, whose cuts are compared in the source's own precision.
    Stairs(Arc<Stairs>),
    /// A lookup table, indexed by a level's code.
    Levels(Arc<Levels>),
}

impl Transform {
    /// The number of encoded columns.
    pub fn width(&self) -> usize {
        if let Self::Levels(levels) = self { levels.width } else { 1 }
    }

    /// One of the encoded values. Numbers keep NaN and infinity as they are.
    #[inline(always)]
    pub(crate) fn apply(&self, value: Number, fold: usize) -> f32 {
        match self {
            Self::Levels(levels) => levels.get(value.nearest, fold),
            Self::Shift(shift) if value.nearest.is_finite() => shift.apply(value),
            Self::Stairs(stairs) if value.nearest.is_finite() => {
                stairs.heights[stairs.cuts.partition_point(|&cut| cut < value)]
            }
            _ => value.nearest as f32,
        }
    }

    /// A hash that is equal for transforms of which one can [absorb](Self::absorb) the other.
    pub(super) fn digest(&self) -> u64 {
        match self {
            Self::Cast => 0,
            Self::Shift(shift) => (shift.origin.nearest + 0.0).to_bits(),
            Self::Stairs(stairs) => stairs.training_hash,
            Self::Levels(levels) => {
                let codes = levels.codes.iter().flatten().copied();
                let words = codes.chain(levels.values.iter().map(|value| value.to_bits()));
                words.fold(0, |hash, word| placed(word as usize, hash))
            }
        }
    }

    /// Makes this transform serve the trees that test `other` as well, if it can.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        if let (Self::Stairs(ours), Self::Stairs(theirs)) = (&mut *self, other)
            && ours.training_hash == theirs.training_hash
        {
            *ours = ours.union(theirs).into();
            return true;
        }
        self == other
    }

    pub(super) fn check(&self) -> Result<()> {
        let valid = match self {
            Self::Cast => true,
            Self::Shift(Shift { origin, scale }) => {
                *scale > 0.0 && (origin.nearest * scale).is_finite()
            }
            Self::Stairs(stairs) => {
                stairs.heights.len() == stairs.cuts.len() + 1
                    && stairs.cuts.iter().all(|cut| cut.nearest.is_finite())
                    && stairs.cuts.is_sorted_by(|a, b| a < b)
                    && stairs.heights.iter().all(|height| height.is_finite())
            }
            Self::Levels(levels) => {
                matches!(levels.width, 1 | FOLDS)
                    && levels.values.len() >= levels.width
                    && levels.values.len().is_multiple_of(levels.width)
                    && levels.codes.as_ref().is_none_or(|codes| {
                        codes.is_sorted_by(|a, b| a < b)
                            && (codes.len() + 1) * levels.width == levels.values.len()
                    })
                    && !levels.values.iter().chain([&levels.unseen]).any(|v| v.is_infinite())
            }
        };
        ensure!(valid, "a column's encoding is invalid");
        Ok(())
    }
}

/// `(value - origin) * scale`, kept within [`Self::LIMIT`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shift {
    /// The value that becomes 0.
    pub origin: Number,
    /// A power of two.
    pub scale: f64,
}

impl Shift {
    /// Far enough below the largest `f32` to leave room for distinct values beyond it.
    pub const LIMIT: f64 = (1u64 << 60) as f64;

    #[inline(always)]
    pub(crate) fn apply(self, value: Number) -> f32 {
        let Self { origin, scale } = self;
        // Scaling comes first, since the difference itself could overflow.
        let rest = f64::from(value.rest) - f64::from(origin.rest);
        let shifted = (value.nearest * scale - origin.nearest * scale) + rest * scale;
        shifted.clamp(-Self::LIMIT, Self::LIMIT) as f32
    }
}

/// A rising step function: a value with `i` cuts below it becomes `heights[i]`. It keeps values
/// apart where no [`Shift`] can.
///
/// At first, every distinct training value has a stair of its own. After the fit, the cuts that no
/// tree uses are dropped, and each merged stair keeps the greatest of its heights. That changes no
/// comparison in any tree, and neither does putting cuts back when forests are joined.
#[derive(Clone, Debug, PartialEq)]
pub struct Stairs {
    /// Rising.
    pub cuts: Vec<Number>,
    /// One more than there are cuts.
    pub heights: Vec<f32>,
    /// Equal for stairs that are taken from the same training values.
    pub training_hash: u64,
}

impl Stairs {
    /// The values that [`Self::apply_together`] takes.
    pub(super) const TOGETHER: usize = 32;

    /// As [`Transform::apply`], for up to [`Self::TOGETHER`] values. Their binary searches step
    /// together and without a branch, so that the waits for memory overlap.
    pub(super) fn apply_together(&self, values: &[Number]) -> impl Iterator<Item = f32> {
        let is_below = |cut: Number, value: Number| {
            (cut.nearest < value.nearest) | (cut.nearest == value.nearest) & (cut.rest < value.rest)
        };
        // Each value's stair is among the `len` from its entry of `firsts` on.
        let (mut firsts, mut len) = ([0; Self::TOGETHER], self.heights.len());
        while len > 1 {
            let half = len / 2;
            for (first, &value) in firsts.iter_mut().zip(values) {
                let is_higher = is_below(self.cuts[*first + half - 1], value);
                *first = select_unpredictable(is_higher, *first + half, *first);
            }
            len -= half;
        }
        values.iter().zip(firsts).map(|(value, stair)| {
            if value.nearest.is_finite() { self.heights[stair] } else { value.nearest as f32 }
        })
    }

    /// The stairs of these cuts, each given with the height below it.
    pub(crate) fn with_cuts(&self, cuts: impl IntoIterator<Item = (Number, f32)>) -> Self {
        let (cuts, mut heights): (Vec<_>, Vec<_>) = cuts.into_iter().unzip();
        heights.push(self.heights[self.cuts.len()]);
        Self { cuts, heights, training_hash: self.training_hash }
    }

    /// Each cut with the height below it.
    pub(crate) fn edges(&self) -> impl Iterator<Item = (Number, f32)> {
        self.cuts.iter().copied().zip(self.heights.iter().copied())
    }

    fn union(&self, other: &Self) -> Self {
        let mut edges: Vec<_> = self.edges().chain(other.edges()).collect();
        edges.sort_by(|a, b| a.1.total_cmp(&b.1));
        edges.dedup();
        self.with_cuts(edges)
    }
}

/// A row of values for each level of a category.
#[derive(Clone, Debug)]
pub struct Levels {
    /// 1, or [`FOLDS`].
    pub width: usize,
    /// The codes that have a row, in rising order, unless they are simply those from 0. A forest
    /// that was merged with many others knows few of all their levels, and lists them here.
    pub codes: Option<Vec<u32>>,
    /// The row of a missing value, then those of the codes.
    pub values: Vec<f32>,
    /// The value for any code that has no row.
    pub unseen: f32,
    /// Deals the training rows into folds.
    pub seed: u32,
}

/// A catch-all level, such as "other", which stands for every value that its forest has no level
/// for.
#[derive(Clone, Copy, Debug)]
pub struct PooledLevel {
    /// Its code among the new ones.
    pub code: u32,
    /// How many new codes there are. Those that are new to the forest join the pool.
    pub n_codes: u32,
}

impl PartialEq for Levels {
    /// By bits, since NaN is among the values.
    fn eq(&self, other: &Self) -> bool {
        let head = |levels: &Self| (levels.width, levels.unseen.to_bits(), levels.seed);
        let bits = bytemuck::cast_slice::<f32, u32>;
        head(self) == head(other)
            && self.codes == other.codes
            && bits(&self.values) == bits(&other.values)
    }
}

/// The *slot* of a code, which is its row in a table of levels: 0 for a missing value (NaN or -1),
/// and otherwise `code + 1`. None if the number is not a code.
#[inline(always)]
pub(crate) fn level_slot(code: f64) -> Option<usize> {
    let slot = (code + 1.0) as u32;
    (code.is_nan() || f64::from(slot) - 1.0 == code).then_some(slot as usize)
}

impl Levels {
    /// Indexing by code is quicker than searching a list of codes. So a table is padded with rows
    /// for the unknown codes, unless that makes it more than this many times as long.
    const MOST_PADDING: usize = 8;

    #[inline(always)]
    fn get(&self, code: f64, fold: usize) -> f32 {
        let row = match (level_slot(code), &self.codes) {
            (Some(slot @ 1..), Some(codes)) => {
                codes.binary_search(&(slot as u32 - 1)).ok().map(|place| place + 1)
            }
            (slot, _) => slot,
        };
        let value = row.and_then(|row| self.values.get(row * self.width + fold));
        value.copied().unwrap_or(self.unseen)
    }

    /// Each code that has a row, with that row.
    fn rows(&self) -> impl Iterator<Item = (usize, &[f32])> {
        let code = |place: usize| self.codes.as_ref().map_or(place, |codes| codes[place] as usize);
        let rows = self.values.chunks(self.width).skip(1).enumerate();
        rows.map(move |(place, row)| (code(place), row))
    }

    /// One more than the greatest code that has a row.
    fn n_codes(&self) -> usize {
        match &self.codes {
            Some(codes) => codes.last().map_or(0, |&last| last as usize + 1),
            None => self.values.len() / self.width - 1,
        }
    }

    /// The row of a missing value, then one for every code from 0 to the greatest that is known.
    pub fn values_by_code(&self) -> Result<Vec<f32>> {
        let width = self.width;
        let mut values = zeroed((self.n_codes() + 1) * width)?;
        values.fill(self.unseen);
        values[..width].copy_from_slice(&self.values[..width]);
        for (code, row) in self.rows() {
            values[(code + 1) * width..][..width].copy_from_slice(row);
        }
        Ok(values)
    }

    pub(super) fn recoded(&self, codes: &[u32], pool: Option<PooledLevel>) -> Result<Self> {
        ensure!(codes.len() >= self.n_codes(), "every level needs a new code");
        let mut rows: BTreeMap<_, _> = self.rows().map(|(code, row)| (codes[code], row)).collect();
        if let Some(PooledLevel { code, n_codes }) = pool
            && let Some(&pooled) = rows.get(&code)
        {
            ensure_room::<[usize; 4]>(n_codes as usize, "the codes of so many levels")?;
            let taken: HashSet<_> = codes.iter().collect();
            rows.extend((0..n_codes).filter(|new| !taken.contains(new)).map(|new| (new, pooled)));
        }
        let values = self.values[..self.width].iter().chain(rows.values().copied().flatten());
        let codes = Some(rows.keys().copied().collect());
        let listed = Self { codes, values: values.copied().collect(), ..*self };
        if listed.n_codes() > Self::MOST_PADDING * rows.len() {
            return Ok(listed);
        }
        Ok(Self { codes: None, values: listed.values_by_code()?, ..listed })
    }
}

/// Deals training rows into folds. Saved models depend on it, so it must never change.
#[derive(Clone, Copy)]
pub(crate) struct FoldDealer<'a> {
    pub seed: u32,
    /// If given, whole groups are dealt.
    pub groups: Option<&'a [u32]>,
}

impl FoldDealer<'_> {
    #[inline(always)]
    pub fn of(self, row: usize) -> usize {
        let unit = self.groups.map_or(row as u64, |groups| groups[row].into());
        (placed(self.seed as usize, mix(unit)) % FOLDS as u64) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_that_step_together_find_the_same_stairs() {
        for (n_cuts, origin) in (0..20).flat_map(|n_cuts| [(n_cuts, 0), (n_cuts, 1 << 60)]) {
            let number = |value: i32| Number::from_integer(origin + i128::from(value));
            let cuts = (0..n_cuts).map(|cut| number(2 * cut)).collect();
            let heights = (0..=n_cuts).map(|stair| stair as f32).collect();
            let stairs = Arc::new(Stairs { cuts, heights, training_hash: 0 });
            let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(Number::from);
            let values: Vec<_> = (-2..42).map(number).chain(odd).collect();
            let plain = Transform::Stairs(stairs.clone());
            for values in values.chunks(Stairs::TOGETHER) {
                let found: Vec<_> = stairs.apply_together(values).map(f32::to_bits).collect();
                let expected = values.iter().map(|&value| plain.apply(value, 0).to_bits());
                assert_eq!(found, expected.collect::<Vec<_>>());
            }
        }
    }
}
