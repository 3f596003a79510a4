//! Finds the rows that one profile meets, and keeps the closest.

use std::collections::BTreeMap;

use super::bits::{ProfileSet, SlicedCounts};
use super::profiles::Profiles;
use crate::grouping::Grouping;
use crate::memory::{reserve, zeroed};
use crate::model::Forest;
use crate::simd::dispatch;
use crate::{Job, Result};

/// A leaf is large if it holds at least one in this many of all profiles. Its [`ProfileSet`] then
/// takes at most twice the memory of its list, and is several times as quick to count.
const LARGE_SHARE: usize = 64;
/// Shorter lists are counted quickly enough, however few profiles there are.
const LEAST_LARGE: usize = 16;

/// The index of a profile or a row, and the number of trees in which it meets another. They are
/// packed so that the closest sorts first, and among equals the one with the lowest index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Meeting(u64);

impl Meeting {
    #[inline(always)]
    fn new(index: u32, trees: u32) -> Self {
        Self(u64::from(!trees) << 32 | u64::from(index))
    }

    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn trees(self) -> u32 {
        !(self.0 >> 32) as u32
    }
}

/// The profiles in each leaf of one tree.
struct LeafLists {
    lists: Grouping,
    large: BTreeMap<u32, ProfileSet>,
}

/// The rows that make up the columns of the result, indexed by the leaves that they reach.
pub(super) struct RowsByLeaf<'a> {
    profiles: &'a Profiles,
    trees: Vec<LeafLists>,
    /// The fewest profiles in a large leaf.
    large_size: usize,
    /// How many of the rows are kept for each row of the result, at most.
    top_k: usize,
}

impl<'a> RowsByLeaf<'a> {
    pub fn new(job: &Job, forest: &Forest, profiles: &'a Profiles, top_k: usize) -> Result<Self> {
        let large_size = (profiles.len() / LARGE_SHARE).max(LEAST_LARGE);
        let sort_into_leaves = |_: &mut (), index: usize| {
            let n_nodes = forest.trees()[index].n_nodes();
            let lists = Grouping::new(n_nodes, profiles.leaves_in(index))?;
            let large = (0..n_nodes as u32)
                .filter(|&leaf| lists.of(leaf).len() >= large_size)
                .map(|leaf| Ok((leaf, ProfileSet::new(profiles.len(), lists.of(leaf))?)))
                .collect::<Result<_>>()?;
            Ok(LeafLists { lists, large })
        };
        let trees = job.map(0..profiles.n_trees, || (), sort_into_leaves)?;
        Ok(Self { profiles, trees, large_size, top_k: top_k.min(profiles.of_row.len()) })
    }

    /// The profiles in each of `leaves`.
    #[inline(always)]
    fn lists(&self, leaves: &[u32]) -> impl Iterator<Item = &[u32]> {
        self.trees.iter().zip(leaves).map(|(tree, &leaf)| tree.lists.of(leaf))
    }

    /// A lower bound on the rows that are kept for a row with these leaves.
    pub fn fewest_kept(&self, leaves: &[u32]) -> usize {
        let short =
            |most: usize, list: &[u32]| (list.len() < self.top_k).then(|| most.max(list.len()));
        self.lists(leaves).try_fold(0, short).unwrap_or(self.top_k)
    }

    /// The large ones of `leaves` as sets, or none if their lists are quicker to count.
    fn large_sets(&self, leaves: &[u32]) -> Vec<&ProfileSet> {
        let (mut in_large, mut in_small) = (0, 0);
        for list in self.lists(leaves) {
            *(if list.len() >= self.large_size { &mut in_large } else { &mut in_small }) +=
                list.len();
        }
        // Sets cost a little for every profile, and more for each whose count is read.
        let n_profiles = self.profiles.len();
        if in_large <= n_profiles / 4 + in_small + 8 * self.top_k.min(n_profiles) {
            return Vec::new();
        }
        self.trees.iter().zip(leaves).filter_map(|(tree, leaf)| tree.large.get(leaf)).collect()
    }
}

/// One thread's counters.
pub(super) struct MeetingCounter<'a> {
    others: &'a RowsByLeaf<'a>,
    /// For each profile, the lists that hold it.
    counts: Vec<u32>,
    /// The first `len` are the profiles whose count is not 0.
    met: Vec<u32>,
    len: usize,
    in_sets: SlicedCounts,
    highest_in_sets: Vec<u32>,
    kept: Vec<Meeting>,
}

impl<'a> MeetingCounter<'a> {
    pub fn new(others: &'a RowsByLeaf) -> Result<Self> {
        let n_profiles = others.profiles.len();
        Ok(Self {
            others,
            counts: zeroed(n_profiles)?,
            met: zeroed(n_profiles + 1)?,
            len: 0,
            in_sets: SlicedCounts::default(),
            highest_in_sets: Vec::new(),
            kept: Vec::new(),
        })
    }

    /// Counts `lists` afresh, in time that does not grow with the profiles that are in none.
    fn count(&mut self, lists: impl Iterator<Item = &'a [u32]>) {
        let (counts, met, mut len) = (&mut self.counts[..], &mut self.met[..], 0);
        met[..self.len].iter().for_each(|&profile| counts[profile as usize] = 0);
        for list in lists {
            for &profile in list {
                met[len] = profile;
                len += usize::from(counts[profile as usize] == 0);
                counts[profile as usize] += 1;
            }
        }
        self.len = len;
    }

    /// How many rows [`Self::closest_rows`] returns.
    pub fn n_kept(&mut self, job: &Job, leaves: &[u32]) -> Result<usize> {
        let &RowsByLeaf { profiles, top_k, .. } = self.others;
        if self.others.fewest_kept(leaves) == top_k {
            return Ok(top_k);
        }
        self.find_closest_profiles(job, leaves)?;
        let rows = self.kept.iter().map(|meeting| profiles.rows.of(meeting.index()).len());
        Ok(rows.sum::<usize>().min(top_k))
    }

    /// The rows that are kept for a row with these leaves, in rising order.
    pub fn closest_rows(&mut self, job: &Job, leaves: &[u32]) -> Result<&[Meeting]> {
        let &RowsByLeaf { profiles, top_k, .. } = self.others;
        // Profiles are numbered in the order of their first rows. So even with ties, the `top_k`
        // closest rows all belong to the `top_k` closest profiles.
        self.find_closest_profiles(job, leaves)?;
        let kept = &mut self.kept;
        for place in 0..kept.len() {
            let (rows, trees) = (profiles.rows.of(kept[place].index()), kept[place].trees());
            kept[place] = Meeting::new(rows[0], trees);
            let further = &rows[1..rows.len().min(top_k)];
            reserve(kept, further.len())?;
            kept.extend(further.iter().map(|&row| Meeting::new(row, trees)));
        }
        keep_closest(kept, top_k);
        kept.sort_unstable_by_key(|meeting| meeting.index());
        Ok(kept)
    }

    /// Sets `kept` to the `top_k` closest of the profiles that share any of `leaves`.
    fn find_closest_profiles(&mut self, job: &Job, leaves: &[u32]) -> Result<()> {
        let others = self.others;
        let sets = others.large_sets(leaves);
        let too_long = if sets.is_empty() { usize::MAX } else { others.large_size };
        self.count(others.lists(leaves).filter(|list| list.len() < too_long));
        let Self { counts, met, len, in_sets, highest_in_sets, kept, .. } = self;
        let listed = met[..*len].iter().map(|&profile| (profile, counts[profile as usize]));
        kept.clear();
        if sets.is_empty() {
            reserve(kept, *len)?;
            kept.extend(listed.map(|(profile, trees)| Meeting::new(profile, trees)));
        } else {
            dispatch!(job.simd(), _simd => {
                in_sets.count(&sets)?;
                in_sets.highest(others.top_k, highest_in_sets)
            })?;
            // A profile in none of the lists can only be among the closest by the sets alone.
            let unlisted = highest_in_sets.iter().filter(|&&profile| counts[profile as usize] == 0);
            reserve(kept, *len + highest_in_sets.len())?;
            let all = listed.chain(unlisted.map(|&profile| (profile, 0)));
            kept.extend(
                all.map(|(profile, trees)| Meeting::new(profile, trees + in_sets.of(profile))),
            );
        }
        keep_closest(kept, others.top_k);
        Ok(())
    }
}

fn keep_closest(meetings: &mut Vec<Meeting>, count: usize) {
    if meetings.len() > count {
        meetings.select_nth_unstable(count);
        meetings.truncate(count);
    }
}
