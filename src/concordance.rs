//! Harrell's concordance index, in n log n.

use crate::error::ensure;
use crate::memory::{collect, zeroed};
use crate::timeline::FollowUp;
use crate::{Job, Result};

/// Risks that differ by no more than this count as equal, as they do in scikit-survival.
const TIE: f64 = 1e-8;

/// A Fenwick tree of weights, by rank.
struct WeightsByRank(Vec<f64>);

impl WeightsByRank {
    fn add(&mut self, rank: usize, weight: f64) {
        let mut at = rank + 1;
        while at < self.0.len() {
            self.0[at] += weight;
            at += at & at.wrapping_neg();
        }
    }

    fn below(&self, mut rank: usize) -> f64 {
        let mut sum = 0.0;
        while rank > 0 {
            sum += self.0[rank];
            rank &= rank - 1;
        }
        sum
    }
}

impl FollowUp {
    /// Of the pairs of rows in which one is known to have had its event first, the share in which
    /// that one has the higher risk. Equal risks count half, and a pair weighs the product of its
    /// `weights`. NaN if there is no such pair.
    ///
    /// A row that is censored at the time of an event is known to have outlasted it.
    pub fn concordance(&self, job: &Job, risks: &[f64], weights: Option<&[f64]>) -> Result<f64> {
        let n = self.order.len();
        ensure!(
            risks.len() == n && risks.iter().all(|risk| risk.is_finite()),
            "each of the {n} rows needs a finite risk"
        );
        weights.map_or(Ok(()), |weights| crate::sample::check_weights(weights, n))?;
        let heaviest = weights.map_or(1.0, |all| all.iter().copied().fold(0.0, f64::max));
        let weight = |id: u32| weights.map_or(1.0, |all| all[id as usize] / heaviest);

        let mut by_risk = collect(risks.iter().copied().zip(0..n as u32))?;
        job.sort_by(&mut by_risk, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))?;
        // For each row: its own rank, the first rank that ties with it, and the first above those.
        let (mut ranks, mut low, mut high) = (zeroed::<[u32; 3]>(n)?, 0, 0);
        for (rank, &(risk, id)) in by_risk.iter().enumerate() {
            low += by_risk[low..].iter().take_while(|other| risk - other.0 > TIE).count();
            high += by_risk[high..].iter().take_while(|other| other.0 - risk <= TIE).count();
            ranks[id as usize] = [rank, low, high].map(|rank| rank as u32);
        }

        let (mut later, mut later_weight) = (WeightsByRank(zeroed(n + 1)?), 0.0);
        let (mut agreeing, mut pairs) = (0.0, 0.0);
        let mark = |id: &u32| self.mark(*id as usize);
        for tied in self.order.chunk_by(|a, b| mark(a).time() == mark(b).time()).rev() {
            job.check()?;
            for events in [0.0, 1.0] {
                let rows = tied.iter().copied().filter(|id| mark(id).events() == events);
                for id in rows.clone().filter(|_| events > 0.0) {
                    let [_, low, high] = ranks[id as usize].map(|rank| rank as usize);
                    agreeing += weight(id) * (later.below(low) + later.below(high)) / 2.0;
                    pairs += weight(id) * later_weight;
                }
                for id in rows {
                    later.add(ranks[id as usize][0] as usize, weight(id));
                    later_weight += weight(id);
                }
            }
        }
        Ok(agreeing / pairs)
    }
}
