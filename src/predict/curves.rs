//! Survival and cumulative hazard curves: the mean of those of a row's leaves.
//!
//! A curve is the running sum of its changes. So a row's leaves add only their few jumps, and one
//! pass over the times then makes the curve.

use std::convert::identity;

use super::walk::LeafReport;
use crate::error::ensure;
use crate::memory::{collect, zeroed};
use crate::model::curves::no_curves;
use crate::model::{Forest, Values};
use crate::{Job, Matrix, Result};

/// What to estimate from a leaf's hazards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Curve {
    /// The chance of having had no event yet, by Kaplan and Meier.
    Survival,
    /// The sum of the hazards so far, by Nelson and Aalen.
    CumulativeHazard,
}

/// Gives a leaf's jumps to the times that were asked for.
struct Horizons {
    curve: Curve,
    count: usize,
    /// For each time of the timeline, the first of those that is not before it; `count` if none is.
    firsts: Vec<u32>,
}

impl Horizons {
    /// Calls `visit` with each horizon at which the curve of a leaf has changed, and by how much.
    #[inline(always)]
    fn changes(&self, jumps: &Values, payload: usize, mut visit: impl FnMut(u32, f64)) {
        let (mut remaining, mut horizon, mut change) = (1.0, 0, 0.0);
        for (time, hazard) in jumps.shares(payload) {
            let first = self.firsts[time as usize];
            if first as usize == self.count {
                break;
            } else if first != horizon && change > 0.0 {
                visit(horizon, std::mem::take(&mut change));
            }
            (horizon, change) = (first, change + remaining * hazard);
            if self.curve == Curve::Survival {
                remaining *= 1.0 - hazard;
            }
        }
        if change > 0.0 {
            visit(horizon, change);
        }
    }

    /// The changes of all leaves.
    fn tabulate(&self, jumps: &Values) -> Result<Values> {
        let mut table = Values::default();
        let most = jumps.numbers.len().min(jumps.ends.len().saturating_mul(self.count));
        table.reserve(jumps.ends.len(), most, true)?;
        for payload in 0..jumps.ends.len() {
            self.changes(jumps, payload, |horizon, change| {
                table.channels.push(horizon);
                table.numbers.push(change);
            });
            table.ends.push(table.numbers.len() as u32);
        }
        Ok(table)
    }
}

impl Forest {
    /// Writes each row's `curve` at each of `times`, which must not fall.
    pub fn predict_curves(
        &self,
        job: &Job,
        x: &Matrix,
        curve: Curve,
        times: &[f64],
        out: &mut [f64],
    ) -> Result<()> {
        let (trees, count) = (self.trees(), times.len());
        ensure!(
            (1..=u32::MAX as usize).contains(&count) && times.is_sorted() && !times[0].is_nan(),
            "times must be one or more numbers in rising order"
        );
        self.check_shapes(x, out.len(), count)?;
        let mut first = 0;
        let firsts = self.timeline().ok_or_else(no_curves)?.times().iter().map(|&time| {
            first += times[first..].iter().take_while(|&&horizon| horizon < time).count();
            first as u32
        });
        let horizons = Horizons { curve, count, firsts: collect(firsts)? };
        let jumps = trees.iter().map(|tree| Ok(&tree.curves().ok_or_else(no_curves)?.jumps));
        let jumps = jumps.collect::<Result<Vec<_>>>()?;
        // If most leaves will be reached, each is worked out once. That changes no bit.
        let tabulate = |(): &mut (), jumps: &&Values| {
            (2 * x.n_rows() > jumps.ends.len()).then(|| horizons.tabulate(jumps)).transpose()
        };
        let tables = job.map(jumps.iter(), || (), tabulate)?;

        let plan = self.plan_holding(job, x, trees.len());
        let parts = out.chunks_mut(plan.block_rows * count);
        self.for_blocks(job, x, plan, parts, |block, _, part| {
            let mut payloads: Vec<u32> = zeroed(block.keys.n_rows() * trees.len())?;
            block.write_results(job, trees, LeafReport::Payload, &mut payloads, |_| identity)?;
            for (sums, payloads) in part.chunks_mut(count).zip(payloads.chunks(trees.len())) {
                job.check()?;
                sums.fill(0.0);
                let mut add = |horizon: u32, change: f64| sums[horizon as usize] += change;
                for ((&payload, jumps), table) in payloads.iter().zip(&jumps).zip(&tables) {
                    match table {
                        Some(table) => table.shares(payload as usize).for_each(|(h, c)| add(h, c)),
                        None => horizons.changes(jumps, payload as usize, &mut add),
                    }
                }
                let (mut total, n_trees) = (0.0, trees.len() as f64);
                for sum in sums {
                    total += *sum;
                    *sum = match curve {
                        Curve::Survival => (1.0 - total / n_trees).max(0.0),
                        Curve::CumulativeHazard => total / n_trees,
                    };
                }
            }
            Ok(())
        })
    }

    /// Roughly how many nanoseconds one thread takes to find the curves of `n_rows` rows.
    pub fn curve_work(&self, n_rows: usize) -> usize {
        let n_times = self.timeline().map_or(0, |timeline| timeline.times().len());
        let jumps = self.trees().iter().filter_map(|tree| Some(&tree.curves()?.jumps));
        let per_row: usize = jumps.map(|jumps| 1 + jumps.numbers.len() / jumps.ends.len()).sum();
        self.work(n_rows).saturating_add((n_rows + 1).saturating_mul(10 * per_row + n_times))
    }
}
