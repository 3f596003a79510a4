//! The squared error of a leaf's prediction for a row, which is the loss of permutation importance.
//!
//! For classes it is the Brier score, halved if there are two classes. Counting wrong votes would
//! not do: where a class is rare, no shuffle changes the vote, and every feature would score 0.

use std::iter::zip;

use crate::Result;
use crate::memory::zeroed;
use crate::model::{Draft, Values};
use crate::strategy::LeafLayout;

pub(super) struct LeafErrors<'a> {
    /// By summary and output: the predicted value, or the share of the second of two classes. With
    /// more classes, it is the class code if the leaf has only one class, and [`MIXED`] if it has
    /// several.
    answers: Vec<f64>,
    shares: &'a Values,
    /// The number of classes of each output; empty in regression.
    classes: &'a [usize],
}

const MIXED: f64 = -1.0;

impl<'a> LeafErrors<'a> {
    pub fn new(draft: &'a Draft, layout: &'a LeafLayout) -> Result<Self> {
        let (shares, classes) = (&draft.summaries.values, layout.classes());
        let mut answers: Vec<f64> = zeroed(draft.summaries.rows.len() * layout.outputs())?;
        match layout {
            LeafLayout::Dense { .. } => answers.copy_from_slice(&shares.numbers),
            // These are filled in below, one output at a time.
            LeafLayout::Shares { .. } => {}
        }
        let mut errors = Self { answers: Vec::new(), shares, classes };
        for (output, &count) in classes.iter().enumerate() {
            for (summary, answers) in answers.chunks_mut(classes.len()).enumerate() {
                let held = errors.shares(summary, output);
                answers[output] = if count <= 2 {
                    held.map(|(code, share)| code * share).sum()
                } else {
                    held.fold(MIXED, |found, (code, share)| if share == 1.0 { code } else { found })
                };
            }
        }
        errors.answers = answers;
        Ok(errors)
    }

    /// The codes and shares of the classes that a leaf holds in one output.
    #[inline(always)]
    fn shares(&self, summary: usize, output: usize) -> impl Iterator<Item = (f64, f64)> {
        let (start, count) = (self.classes[..output].iter().sum::<usize>(), self.classes[output]);
        self.shares.shares(summary).filter_map(move |(channel, share)| {
            let code = (channel as usize).wrapping_sub(start);
            (code < count).then_some((code as f64, share))
        })
    }

    /// The error of the leaf with this `summary`, summed over the outputs, for a row whose values
    /// or class codes are `y`.
    #[inline(always)]
    pub fn of(&self, summary: usize, y: &[f64]) -> f64 {
        if let [y] = *y {
            return self.of_output(summary, 0, y, self.answers[summary]);
        }
        let pairs = zip(y, &self.answers[summary * y.len()..]).enumerate();
        pairs.map(|(output, (&y, &answer))| self.of_output(summary, output, y, answer)).sum()
    }

    #[inline(always)]
    fn of_output(&self, summary: usize, output: usize, y: f64, answer: f64) -> f64 {
        let square = (y - answer) * (y - answer);
        if self.classes.get(output).is_none_or(|&count| count <= 2) {
            square
        } else if answer != MIXED {
            // A pure leaf scores 0 if it is right and 2 if it is wrong. Different codes are at
            // least 1 apart, so the clamped square is 0 or 1.
            2.0 * square.min(1.0)
        } else {
            let term =
                |(code, share): (f64, f64)| share * (share - f64::from(2 * u8::from(code == y)));
            1.0 + self.shares(summary, output).map(term).sum::<f64>()
        }
    }
}
