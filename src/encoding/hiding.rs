//! Which levels are hidden from which trees, so that they learn what to do with an unseen one.
//!
//! A tree may rely on a category and ignore other columns that carry the same information. It then
//! has nothing to go on when it meets a new level. So while it grows, some rows have their level
//! *hidden*: it is replaced by NaN, much as in dropout. An unseen level is encoded as NaN too, and
//! so follows those rows to splits on the other columns.

use std::ops::Range;
use std::sync::Arc;

use super::{Encoding, FOLDS};
use crate::hash::placed;
use crate::matrix::ComputedValues;
use crate::memory::zeroed;
use crate::{Matrix, Result};

/// The trees take turns among this many sets of hidden rows.
const SETS: usize = FOLDS;

/// The rows that lose their level in one category: a byte for each row, with a bit for each set.
#[derive(Debug)]
pub(crate) struct HiddenLevels(Vec<u8>);

impl HiddenLevels {
    /// Hides each row with about its `chance` in any one set.
    ///
    /// A new row may have an unseen level in one column, or in several at once. To teach both
    /// cases, half of the hidden rows are drawn with the category's own seed, and half with a seed
    /// that all categories share.
    pub fn draw(n_rows: usize, seeds: [u64; 2], chance: impl Fn(usize) -> f64) -> Result<Self> {
        let mut rows: Vec<u8> = zeroed(n_rows)?;
        for (row, sets) in rows.iter_mut().enumerate() {
            let half = (chance(row) / 2.0 * f64::from(u32::MAX)) as u32;
            let lots = seeds.map(|seed| placed(row, seed) as u32);
            for set in 0..SETS as u32 {
                // A row's lot is a point on a circle, and each set hides an arc of it. The arcs
                // start evenly apart, so that the sets seldom share rows.
                let [a, b] = lots.map(|lot| lot.wrapping_sub(u32::MAX / SETS as u32 * set));
                *sets |= u8::from(a.min(b) < half) << set;
            }
        }
        Ok(Self(rows))
    }
}

/// What one fit hides.
#[derive(Debug)]
pub(crate) struct Hiding {
    /// The place of the fit's first tree in the whole forest.
    pub first_tree: usize,
    /// For each step of the encoding, which is one column while trees grow.
    pub steps: Vec<Option<Arc<HiddenLevels>>>,
}

impl Hiding {
    /// Whether the trees of `set` see NaN for `row` in the columns of `step`.
    #[inline]
    pub fn hides(&self, set: usize, row: usize, step: usize) -> bool {
        // Leaf targets may come from a longer table than the one that was fitted.
        let sets = self.steps[step].as_ref().and_then(|levels| levels.0.get(row));
        sets.is_some_and(|sets| sets >> set & 1 == 1)
    }

    /// Each set that any of the fit's `n_trees` see, with the positions of those trees.
    pub fn sets(&self, n_trees: usize) -> Vec<(usize, Vec<usize>)> {
        let set = |first: usize| self.first_tree.wrapping_add(first) % SETS;
        let trees = |first: usize| (first..n_trees).step_by(SETS).collect();
        (0..SETS.min(n_trees)).map(|first| (set(first), trees(first))).collect()
    }

    /// Puts items in the order of the trees, given one for each tree of each of [`Self::sets`].
    pub fn in_tree_order<T>(by_set: Vec<Vec<T>>) -> Vec<T> {
        let mut sets: Vec<_> = by_set.into_iter().map(Vec::into_iter).collect();
        (0..sets.len()).cycle().map_while(|set| sets[set].next()).collect()
    }

    /// Calls `make` with each of [`Self::sets`] in turn. It returns an item per tree, and this
    /// returns them all in the order of the trees.
    pub fn by_set<T>(
        &self,
        n_trees: usize,
        mut make: impl FnMut(usize, &[usize]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let made = self.sets(n_trees).into_iter().map(|(set, trees)| make(set, &trees));
        made.collect::<Result<_>>().map(Self::in_tree_order)
    }

    /// The training table `x`, as `encoding` made it, with NaN where `set` hides a level.
    pub fn view<'a>(&'a self, encoding: &'a Encoding, x: &'a Matrix, set: usize) -> Matrix<'a> {
        Matrix::computed([x.n_rows(), x.n_columns()], HiddenView { hiding: self, encoding, x, set })
    }
}

#[derive(Debug)]
struct HiddenView<'a> {
    hiding: &'a Hiding,
    encoding: &'a Encoding,
    x: &'a Matrix<'a>,
    set: usize,
}

impl ComputedValues for HiddenView<'_> {
    fn read(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f32], steps: [usize; 2]) {
        self.x.read(rows.clone(), columns.clone(), out, steps);
        for (across, &step) in self.encoding.owners[columns].iter().enumerate() {
            for row in rows.clone().filter(|&row| self.hiding.hides(self.set, row, step)) {
                out[(row - rows.start) * steps[0] + across * steps[1]] = f32::NAN;
            }
        }
    }
}
