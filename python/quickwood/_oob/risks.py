"""Out-of-bag (OOB) work for a forest that predicts risks, which have no true value to miss."""

import math
from dataclasses import replace

import numpy as np

from quickwood._core import concordance
from quickwood._input.events import as_records
from quickwood._oob.metrics import Metric
from quickwood._oob.rows import TrainingRows
from quickwood._oob.scoring import Scorer
from quickwood._oob.sums import OOBErrors
from quickwood._types import Array, Floats, OobScore, Scoring

_TOLERANCE = 0.01
"""The trees' noise may add this share to the variance of the risks. That lowers their correlation
with those of endless trees, and so roughly the lead of C over a half, by 0.5%."""


class RiskScorer(Scorer):
    """Harrell's C, or a function of the structured array of events and times, and of the risks."""

    def __init__(
        self,
        scoring: Scoring,
        classes: list[Array] | None,
        oob_score: OobScore = False,
        *,
        negate_losses: bool = False,
    ) -> None:
        if isinstance(name := oob_score if scoring is None else scoring, str):
            raise ValueError(
                f"scikit-learn's scorer {name!r} cannot judge censored times. Leave the score at "
                "its default, Harrell's C, or pass a function metric(y, risks)."
            )
        super().__init__(scoring, classes, oob_score, negate_losses=negate_losses)
        if self.scorer is None:
            self._name = "C-index"
        elif isinstance(self.scorer, Metric):
            self.scorer = replace(self.scorer, as_codes=False)

    def _direction(self) -> int:
        assert self._sample is not None
        truth, _ = self._sample
        times = truth[:, 1]
        gap = self._score(truth, times.max() - times) - self._score(truth, times)
        return 0 if math.isnan(gap) else int(np.sign(gap))

    def _score(self, truth: Array, predictions: Floats, weights: Floats | None = None) -> float:
        if self.scorer is None:
            return concordance(truth, predictions.ravel(), weights)
        return super()._score(as_records(truth)[:, None], predictions.ravel(), weights)


class RiskNoise(OOBErrors):
    """Takes 0 for the truth. The error of one tree less the floor is then the trees' variance."""

    def _truth(self, rows: TrainingRows) -> tuple[Floats, Floats]:
        return np.zeros((rows.bags.n_rows, 1)), np.ones(1)

    def _allowed_error(self, floor: float) -> float:
        return _TOLERANCE * max(floor - self.mean(self.predictions()[:, 0], 2) ** 2, 1e-9 * floor)
