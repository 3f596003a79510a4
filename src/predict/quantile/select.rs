//! Exact weighted quantiles of the targets in one row's leaves.
//!
//! The targets of small leaves are copied and partitioned, as in quickselect. Those of a large
//! leaf stay where they are: they are sorted and have running shares, so a binary search gives the
//! weight below any value. A few such pivots narrow each large leaf to a few targets, which are
//! then copied too. A row's cost thus grows with the logarithm of its leaves' sizes.

use std::hint::select_unpredictable;

use crate::model::leaf_targets::{LeafDistribution, Outcome};

/// Each level is lowered by this much. A running weight that should equal a level exactly then
/// reaches it despite rounding.
const SLACK: f64 = 1e-11;
/// Fewer outcomes than this are sorted, not partitioned.
const SORTED: usize = 24;
/// Large leaves are copied once they are down to this many outcomes each, for each goal.
const COPIED: usize = 6;

/// A running weight to reach, and the place in the output for the value that reaches it.
type Goal = (f64, usize);

/// Quantile levels in rising order, each with its place in the output.
pub(super) struct QuantileLevels(Vec<(f64, usize)>);

impl QuantileLevels {
    pub fn new(quantiles: &[f64]) -> Self {
        let mut levels: Vec<_> = quantiles.iter().map(|q| q - SLACK).zip(0..).collect();
        levels.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self(levels)
    }
}

/// The part of a large leaf that may still hold a goal. It is never empty.
#[derive(Clone, Copy)]
struct LeafWindow<'a> {
    outcomes: &'a [Outcome],
    /// The leaf's share up to and including each outcome.
    running: &'a [f64],
}

impl LeafWindow<'_> {
    /// The share of the first `count` outcomes.
    fn share(&self, count: usize) -> f64 {
        let before = self.running[0] - self.outcomes[0].share;
        count.checked_sub(1).map_or(0.0, |last| self.running[last] - before)
    }
}

/// Finds the quantiles of one row after another, reusing its buffers.
#[derive(Default)]
pub(super) struct QuantileSelector<'a> {
    goals: Vec<Goal>,
    /// The outcomes that have been copied out of pure and small leaves.
    loose: Vec<Outcome>,
    windows: Vec<LeafWindow<'a>>,
    scratch: Vec<Outcome>,
}

impl<'a> QuantileSelector<'a> {
    /// Writes the quantiles of the even mixture of `leaves`; NaN if there are none.
    pub fn quantiles(
        &mut self,
        leaves: &[LeafDistribution<'a>],
        levels: &QuantileLevels,
        out: &mut [f64],
    ) {
        if leaves.is_empty() {
            return out.fill(f64::NAN);
        }
        let Self { goals, loose, windows, scratch } = self;
        goals.clear();
        goals.extend(levels.0.iter().map(|&(level, place)| (level * leaves.len() as f64, place)));
        loose.clear();
        windows.clear();
        for leaf in leaves {
            match *leaf {
                LeafDistribution::Pure(value) => loose.push(Outcome { value, share: 1.0 }),
                LeafDistribution::Small(outcomes) => loose.extend_from_slice(outcomes),
                LeafDistribution::Large(large) => {
                    windows
                        .push(LeafWindow { outcomes: large.outcomes(), running: large.running() });
                }
            }
        }
        if windows.is_empty() {
            select(loose, 0.0, goals, out);
        } else {
            QuantileSearch { scratch, out }.narrow(windows, loose, 0.0, goals, usize::MAX);
        }
    }
}

struct QuantileSearch<'a> {
    scratch: &'a mut Vec<Outcome>,
    out: &'a mut [f64],
}

impl QuantileSearch<'_> {
    /// As [`select`], on `windows` and `loose` together. Each call divides them at a pivot, and
    /// goes on with the sides that hold goals. `earlier` is how many outcomes the windows had
    /// before the previous division.
    fn narrow(
        &mut self,
        windows: &[LeafWindow],
        loose: &mut [Outcome],
        below: f64,
        goals: &[Goal],
        earlier: usize,
    ) {
        let count: usize = windows.iter().map(|window| window.outcomes.len()).sum();
        if count <= COPIED * windows.len() * goals.len() {
            self.scratch.clear();
            self.scratch.extend_from_slice(loose);
            windows.iter().for_each(|window| self.scratch.extend_from_slice(window.outcomes));
            return select(self.scratch, below, goals, self.out);
        }
        // With a single goal, aim the pivot a little past it, so that the goal falls in the smaller
        // part. If the previous pivot removed less than a quarter, aim at the middle instead. That
        // bounds the depth of the recursion whatever the weights are.
        let mut aim = 0.5;
        if let &[(goal, _)] = goals
            && count < earlier / 4 * 3
        {
            let whole: f64 = windows.iter().map(|window| window.share(window.outcomes.len())).sum();
            let place = (goal - below) / (whole + total_share(loose));
            let one_outcome = windows.len() as f64 / count as f64;
            let from_end = (1.5 * place.min(1.0 - place).max(0.0) + one_outcome).min(0.5);
            aim = if place < 0.5 { from_end } else { 1.0 - from_end };
        }
        let pivot = self.pivot(windows, count, aim);

        let n_less = move_to_front(loose, |value| value < pivot);
        let (less, rest) = loose.split_at_mut(n_less);
        let n_equal = move_to_front(rest, |value| value == pivot);
        let (equal, greater) = rest.split_at_mut(n_equal);
        let mut before = below + total_share(less);
        let mut at_pivot = total_share(equal);
        let [mut low, mut high] = [(); 2].map(|()| Vec::with_capacity(windows.len()));
        for (window, start) in windows.iter().zip(counts_below(windows, pivot)) {
            let LeafWindow { outcomes, running } = window;
            let hit = outcomes.get(start).filter(|outcome| outcome.value == pivot);
            let end = start + usize::from(hit.is_some());
            before += window.share(start);
            at_pivot += hit.map_or(0.0, |outcome| outcome.share);
            if start > 0 {
                low.push(LeafWindow { outcomes: &outcomes[..start], running: &running[..start] });
            }
            if end < outcomes.len() {
                high.push(LeafWindow { outcomes: &outcomes[end..], running: &running[end..] });
            }
        }

        // A goal stays at the pivot if there is nothing on its side of it.
        let (any_low, any_high) = (low.len() + less.len() > 0, high.len() + greater.len() > 0);
        let after = before + at_pivot;
        let first = goals.partition_point(|goal| any_low && goal.0 <= before);
        let last = goals.partition_point(|goal| !any_high || goal.0 <= after);
        goals[first..last].iter().for_each(|&(_, place)| self.out[place] = pivot);
        if first > 0 {
            self.narrow(&low, less, below, &goals[..first], count);
        }
        if last < goals.len() {
            self.narrow(&high, greater, after, &goals[last..], count);
        }
    }

    /// A value with about the share `aim` of the windows' `count` outcomes below it: the median,
    /// weighted by their lengths, of the values that lie so far along each window.
    fn pivot(&mut self, windows: &[LeafWindow], count: usize, aim: f64) -> f64 {
        self.scratch.clear();
        self.scratch.extend(windows.iter().map(|LeafWindow { outcomes, .. }| {
            let length = outcomes.len() as f64;
            Outcome { value: outcomes[(aim * length) as usize].value, share: length }
        }));
        let mut pivot = [0.0];
        select(self.scratch, 0.0, &[(count as f64 / 2.0, 0)], &mut pivot);
        pivot[0]
    }
}

/// How many of each window's outcomes are less than `pivot`.
///
/// The binary searches take their steps in turn, so that their waits for memory overlap.
fn counts_below(windows: &[LeafWindow], pivot: f64) -> Vec<usize> {
    let longest = windows.iter().map(|window| window.outcomes.len()).max().unwrap_or(1);
    let mut counts = vec![0; windows.len()];
    for power in (0..=longest.ilog2()).rev() {
        for (count, LeafWindow { outcomes, .. }) in counts.iter_mut().zip(windows) {
            let further = outcomes.len().min(*count + (1 << power));
            *count = select_unpredictable(outcomes[further - 1].value < pivot, further, *count);
        }
    }
    counts
}

fn total_share(outcomes: &[Outcome]) -> f64 {
    outcomes.iter().map(|outcome| outcome.share).sum()
}

/// Puts the outcomes whose value is `chosen` first, and returns their number.
fn move_to_front(outcomes: &mut [Outcome], chosen: impl Fn(f64) -> bool) -> usize {
    let mut count = 0;
    for at in 0..outcomes.len() {
        let stays = chosen(outcomes[at].value);
        outcomes.swap(at, count);
        count += usize::from(stays);
    }
    count
}

/// Finds the value at which the running weight, from `below`, reaches each of the rising `goals`,
/// and writes it to the goal's place in `out`. Halving sorts only what lies near a goal.
fn select(outcomes: &mut [Outcome], mut below: f64, goals: &[Goal], out: &mut [f64]) {
    let by_value = |a: &Outcome, b: &Outcome| a.value.total_cmp(&b.value);
    if goals.is_empty() {
        return;
    }
    if outcomes.len() < SORTED {
        outcomes.sort_unstable_by(by_value);
        let mut at = 0;
        for &(goal, place) in goals {
            while at + 1 < outcomes.len() && below + outcomes[at].share < goal {
                below += outcomes[at].share;
                at += 1;
            }
            out[place] = outcomes[at].value;
        }
        return;
    }
    let half = outcomes.len() / 2;
    outcomes.select_nth_unstable_by(half, by_value);
    let (low, high) = outcomes.split_at_mut(half);
    let middle = below + total_share(low);
    let (low_goals, high_goals) = goals.split_at(goals.partition_point(|goal| goal.0 <= middle));
    select(low, below, low_goals, out);
    select(high, middle, high_goals, out);
}
