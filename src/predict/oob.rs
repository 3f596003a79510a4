//! Out-of-bag predictions: each training row is predicted by the trees that drew neither it nor a
//! copy of it.

use super::OobSums;
use crate::memory::zeroed;
use crate::model::Forest;
use crate::{Job, Matrix, Result};

impl Forest {
    /// Writes each training row's mean prediction over the trees that did not draw it, or NaN if
    /// all did. `x` comes from [`Self::encode_training`].
    pub fn predict_oob(&self, job: &Job, x: &Matrix, out: &mut [f64]) -> Result<()> {
        let width = self.leaf_layout().channels();
        self.check_shapes(x, out.len(), width)?;
        out.fill(0.0);
        let mut counts: Vec<u32> = zeroed(x.n_rows())?;
        let stages = &[self.trees().len()];
        let sums = OobSums { stages, limits: &[], sums: out, counts: &mut counts, squares: None };
        self.add_oob(job, x, sums)?;
        for (sums, &count) in out.chunks_mut(width).zip(&counts) {
            sums.iter_mut().for_each(|sum| *sum /= f64::from(count));
        }
        Ok(())
    }
}
