"""The causal forest, which estimates how the effect of a treatment differs from row to row."""

import math
from dataclasses import field
from functools import partial
from numbers import Real
from typing import Annotated, ClassVar, NoReturn, Self

import numpy as np
from scipy.special import ndtri
from sklearn.utils import Tags, check_scalar

from quickwood._base.estimator import OtherPrediction
from quickwood._base.forest import BaseForest
from quickwood._core import Forest, predict_effects
from quickwood._estimators.public import public_estimator
from quickwood._fit.data import TrainingData, read_data, read_table
from quickwood._fit.plan import FitPlan
from quickwood._inference.centring import Observed, baseline_of, boosted
from quickwood._inference.estimates import AverageEffect, Estimates
from quickwood._inference.study import Study, linear_terms
from quickwood._inference.treatment import (
    check_arms,
    check_overlap,
    check_propensity,
    lack_of_comparisons,
    read_column,
)
from quickwood._inference.variance import without_noise
from quickwood._input.features import ConvertedFrame, CoreTable
from quickwood._input.schema import category_columns
from quickwood._input.targets import Targets
from quickwood._oob.bags import Bags, independent_groups
from quickwood._parameters import (
    FEATURE_COUNT,
    Constraint,
    draw_seeds,
    feature_count,
    integer,
    options,
)
from quickwood._progress import progress_bar
from quickwood._state import is_array, require
from quickwood._types import Array, ArrayLike, Floats, Growth, MaxFeatures, Seeds, State, Table
from quickwood._warn import warn

_FEWEST_TREES = 50
"""With fewer, some row would be out of bag for hardly any tree."""
_TREES_FOR_INTERVALS = 200
_GROUPS_FOR_INTERVALS = 20
_TREE_COUNT = Constraint(
    lambda count: integer(_FEWEST_TREES, 1_000_001).accepts(count) and not count % 2,  # type: ignore[operator]
    f"an even int in the range [{_FEWEST_TREES}, 1000000], since trees grow in pairs",
)
_STUDY_COLUMNS = ("outcome", "treatment", "variance")


@public_estimator
class CausalForest(BaseForest):
    """The causal forest of Athey, Tibshirani and Wager (2019), as in R's grf.

    Its estimates are effects only if X holds everything that bears on both the treatment and the
    outcome, and nothing that the treatment changed. docs/causal.md says what that means.

    Examples
    --------
    >>> import numpy as np
    >>> from quickwood import CausalForest
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.normal(size=(1000, 3)), rng.random(1000) < 0.5
    >>> y = X[:, 0] + 2 * treated + rng.normal(size=1000)
    >>> forest = CausalForest(200, random_state=0).fit(X, y, treatment=treated)
    >>> round(forest.average_effect().estimate)
    2
    """

    _parameter_docs: ClassVar[dict[str, str]] = {
        "n_estimators": """int
How many trees to grow: an even number from 50. Intervals need 200, and narrow with more.""",
        "max_features": """{"auto", "sqrt", "log2"}, int, float or None
How many features each node draws. ``"auto"`` is the square root of their number, plus 20.""",
        "min_samples_leaf": """int
The rows that each side of a cut needs below the node's mean treatment, and at or above it.""",
    }
    _attribute_docs: ClassVar[dict[str, str]] = {
        "n_outputs_": "int\n1, for the effect.",
        "oob_prediction_": "ndarray\nEach training row's effect, by the trees that did not see it.",
        "baseline_": "ndarray\nEach training row's expected y, out of bag or as given.",
        "propensity_": "ndarray\nIts expected treatment, likewise: for 0 and 1, the chance of a 1.",
    }
    _learned = frozenset({"oob_prediction_", "baseline_", "propensity_", "_study"})
    _fixed = frozenset(
        {"min_samples_split", "min_weight_fraction_leaf", "max_leaf_nodes"}
        | {"min_impurity_decrease", "warm_start"}
    )
    _fits_by_plan = False

    n_estimators: Annotated[int, _TREE_COUNT] = field(default=2000, kw_only=False)
    max_features: Annotated[MaxFeatures | str, options("auto") | FEATURE_COUNT] = "auto"
    min_samples_leaf: Annotated[int, integer(1, 2**31)] = 5

    _study: State
    """Those of the training rows' ``_STUDY_COLUMNS`` that the public attributes lack."""

    # A pipeline or search must hand on the treatment, and may route groups to its splitter alone.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"treatment": True, "groups": False}

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        *,
        treatment: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
        baseline: ArrayLike | None = None,
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : table
            What was known of each row before its treatment. NaN is a missing value.
        y : array-like of shape (n_samples,)
            The outcome.
        treatment : array-like of shape (n_samples,)
            0 or 1, or any number such as a dose. Effects are for one unit of it.
        sample_weight : array-like of shape (n_samples,), default=None
            How much of the population each row stands for.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its school. Rows of a group need not be independent.
        propensity : float or array-like of shape (n_samples,), default=None
            The expected treatment, if it is known, as in an experiment. A forest estimates it
            otherwise.
        baseline : float or array-like of shape (n_samples,), default=None
            The expected y given X alone, likewise. It must not have been fitted to a row's own y.
        """
        with self._refit() as draft:
            data = read_data(draft, read_table(draft, X), y, sample_weight, groups)
            n_rows, weights = data.X.shape[0], data.sample_weight
            outcome, doses = data.targets.values[:, 0], read_column(treatment, "treatment", n_rows)
            units = independent_groups(data.X, np.c_[outcome, doses], data.groups, data.n_jobs)
            is_binary = check_arms(doses, weights, units)
            if baseline is not None:
                draft.baseline_ = read_column(baseline, "baseline", n_rows, takes_scalar=True)
            if propensity is not None:
                draft.propensity_ = read_column(propensity, "propensity", n_rows, takes_scalar=True)
                check_propensity(draft.propensity_, doses, weights, units, is_binary)
            weights = None if weights is None else weights / weights.max()
            draft._bags = Bags(n_rows, n_rows // 2, weights, groups=units, scheme="honest")
            draft._grow(data, outcome, doses, units, is_binary)
            if lack := draft._lack_of_comparisons():
                warn(lack)
        return self

    def _grow(
        self,
        data: TrainingData,
        outcome: Floats,
        doses: Floats,
        units: Array | None,
        is_binary: bool,
    ) -> None:
        """Give this draft, which has its bags, all that it still lacks."""
        n_pairs = self.n_estimators // 2
        n_centring = max(2 * _FEWEST_TREES, self.n_estimators // 4)
        # An even seed draws a half of its own, which the next odd one shares.
        seeds = 2 * draw_seeds(self.random_state, n_pairs + 3 * n_centring)
        pairs = np.column_stack([seeds[:n_pairs], seeds[:n_pairs] + 1]).astype(np.uint32).ravel()
        for_outcome, for_doses, for_variance = seeds[n_pairs:].reshape(3, -1)
        expected, weights = partial(self._expected, data), data.sample_weight
        # A known propensity leaves no bias for the noisy means of levels to remove.
        confounders = [] if hasattr(self, "propensity_") else _categories(data)
        if not hasattr(self, "propensity_"):
            self.propensity_ = boosted(expected, doses, weights, for_doses)
            if is_binary:
                self.propensity_ = self.propensity_.clip(0, 1)
            check_overlap(self.propensity_, doses, weights)
        if not hasattr(self, "baseline_"):
            predict = partial(boosted, expected, weights=weights, seeds=for_outcome)
            rows = Observed(outcome, doses, self.propensity_, units, weights)
            self.baseline_ = baseline_of(rows, predict, confounders)
        centred = np.c_[outcome - self.baseline_, doses - self.propensity_]
        variance = None if is_binary else expected(centred[:, 1] ** 2, for_variance)
        self._study = dict(zip(_STUDY_COLUMNS, (outcome, doses, variance), strict=True))

        growth = Growth(min_samples_leaf=self.min_samples_leaf, max_depth=self.max_depth)
        self._forest = self._honest_trees(data, centred, "causal", "effect", growth, pairs)
        self._settings = [{}] * self.n_estimators
        w, y, z, yz, zz = self._forest.predict_oob(data.X, n_jobs=self.n_jobs).T
        self.oob_prediction_ = _require_all((yz - z * (y / w)) / (zz - z * (z / w)))
        data.X.verify(self.n_jobs)

    def _expected(self, data: TrainingData, values: Floats, seeds: Seeds) -> Floats:
        """Return each row's out-of-bag prediction by an honest regression forest."""
        growth = Growth(min_samples_split=6)
        trees = self._honest_trees(
            data, values[:, None], "honest", "honest_squared_error", growth, seeds
        )
        weights, sums = trees.predict_oob(data.X, n_jobs=self.n_jobs).T
        return _require_all(sums / weights)

    def _honest_trees(
        self, data: TrainingData, y: Floats, kind: str, criterion: str, growth: Growth, seeds: Seeds
    ) -> Forest:
        width, bags = self.n_features_in_, self._bags
        assert bags is not None
        growth["max_features"] = (
            math.ceil(math.sqrt(width) + 20)
            if self.max_features == "auto"
            else feature_count(self.max_features, width)  # type: ignore[arg-type]
        )
        data = data._replace(targets=Targets(y, None))
        plan = FitPlan(data, kind, criterion, "soft", growth, bags.weights, bags, seeds, False)
        with progress_bar(self.verbose, len(seeds), "tree") as progress:
            return plan.grow(range(len(seeds)), self.n_jobs, progress)

    def predict(self, X: Table) -> Floats:
        """Return the effect on y of one more unit of treatment, for rows like each of X.

        For the training rows use ``oob_prediction_``, which their own noise has not touched.
        """
        return self._run(_effects, X, copies_result=True)

    def predict_interval(self, X: Table, coverage: float = 0.95) -> Floats:
        """Return a confidence interval for each row's expected effect, rows by (low, high).

        It allows for chance in the training rows, but not for the bias of smoothing. So it covers
        less often than stated where the effect changes quickly.
        """
        check_scalar(coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither")
        if (n_trees := len(self)) < _TREES_FOR_INTERVALS:
            raise ValueError(
                f"{n_trees} trees are too few for intervals: their own noise would drown the "
                f"data's. It takes at least {_TREES_FOR_INTERVALS}, and better 2000."
            )
        self._units()
        self._require_comparisons()

        def interval(trees: Forest, rows: CoreTable, n_jobs: int | None) -> Floats:
            effects, between, within = predict_effects(trees, rows, n_jobs).T
            errors = np.sqrt(without_noise(between, within, n_trees // 2))
            halves: Floats = errors * ndtri((1 + coverage) / 2)
            return np.column_stack([effects - halves, effects + halves])

        return self._run(interval, X, copies_result=True)

    def average_effect(self, target: str = "all") -> AverageEffect:
        """Return the doubly robust average effect, with its ``standard_error`` and ``interval``.

        ``target`` says whose effects are averaged: those of ``"all"`` training rows, of the
        ``"treated"`` or of the ``"control"`` rows, or with ``"overlap"`` each row's as far as X
        left its treatment open. The last works even if some rows never or always get treated.
        """
        return self._training_study().average_effect(target)

    def best_linear_projection(self, A: Table) -> Estimates:
        """Return the coefficients of the line through the columns of A that best fits the effects.

        A has the training rows in their order, whatever its index says, and usually a few columns
        of X. Each level of a category is compared with its first.
        """
        return self._training_study().projection(*linear_terms(A, self._counted_rows()))

    def calibration_test(self) -> Estimates:
        """Test the out-of-bag effects against the data. Well-calibrated ones give 1 and 1.

        The first factor is that of their mean, and the second of their differences from it. The
        p-values are one-sided: a small second one shows that the effect truly varies.
        """
        self._require_comparisons()
        return self._training_study().calibration()

    def _lack_of_comparisons(self) -> str:
        weights, variance = self._known_bags().weights, self._study["variance"]
        if variance is None:
            variance = self.propensity_ * (1 - self.propensity_)
        return lack_of_comparisons(variance, weights)

    def _require_comparisons(self) -> None:
        if lack := self._lack_of_comparisons():
            raise ValueError(lack)

    def _counted_rows(self) -> Array:
        bags = self._known_bags()
        return np.ones(bags.n_rows, bool) if bags.weights is None else bags.weights > 0

    def _units(self) -> Array:
        """Return the group of each row that counts, if there are enough for standard errors."""
        kept, groups = self._counted_rows(), self._known_bags().groups
        units = (
            np.arange(kept.sum())
            if groups is None
            else np.unique(groups[kept], return_inverse=True)[1]
        )
        if units.max() + 1 < _GROUPS_FOR_INTERVALS:
            raise ValueError(
                f"{units.max() + 1} groups are too few for standard errors that can be trusted. "
                f"It takes at least {_GROUPS_FOR_INTERVALS}."
            )
        return units

    def _training_study(self) -> Study:
        kept, weights = self._counted_rows(), self._known_bags().weights
        outcome, doses, variance = (self._study[name] for name in _STUDY_COLUMNS)
        columns = outcome, doses, self.baseline_, self.propensity_, self.oob_prediction_
        return Study(
            *(column[kept] for column in columns),  # type: ignore[call-arg]
            None if variance is None else variance[kept],
            np.ones(kept.sum()) if weights is None else weights[kept],
            self._units(),
        )

    @property
    def feature_importances_(self) -> NoReturn:
        """None: Not available. Use ``best_linear_projection`` or ``partial_dependence``."""
        raise AttributeError(
            "A causal forest has no impurity to share out. Use best_linear_projection, or "
            "quickwood.partial_dependence."
        )

    def _read_targets(self, y: ArrayLike | None, n_rows: int) -> Targets:
        if y is None:
            raise ValueError("CausalForest requires y to be passed, but the target y is None.")
        return Targets(read_column(y, "y", n_rows)[:, None], None)

    def _n_outputs_of(self, forest: Forest) -> int:
        return 1

    def _other_prediction(self) -> OtherPrediction:
        return OtherPrediction(_effects, "effect", None)

    def _shap_subject(self) -> NoReturn:
        raise TypeError(
            "An effect is a ratio of the trees' means, so it has no exact SHAP values. Use "
            "partial_dependence or best_linear_projection."
        )

    def _require_mergeable(self) -> NoReturn:
        raise TypeError(
            "Causal forests cannot be merged: their intervals hold only for trees that grew from "
            "one table, centred in one way. Raise n_estimators instead."
        )

    def _check_fitted_state(self, forest: Forest) -> None:
        super()._check_fitted_state(forest)
        require(forest.criterion == "effect" and forest.n_trees % 2 == 0, "kind of trees")
        outcome, doses, variance = (self._study[name] for name in _STUDY_COLUMNS)
        columns = [outcome, doses, self.baseline_, self.propensity_, self.oob_prediction_]
        columns += [] if variance is None else [variance]
        require(all(is_array(one, "f", self._known_bags().n_rows) for one in columns), "study")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.target_tags.multi_output = True, False
        return tags


def _categories(data: TrainingData) -> list[Array]:
    """Return the level codes of each category that has no order."""
    table, columns = data.table.values, category_columns(data.table.layout.schema)
    return [table[at] if isinstance(table, ConvertedFrame) else table[:, at] for at in columns]


def _effects(trees: Forest, rows: CoreTable, n_jobs: int | None) -> Floats:
    return np.ascontiguousarray(predict_effects(trees, rows, n_jobs)[:, 0])


def _require_all(predictions: Floats) -> Floats:
    if not np.isfinite(predictions).all():
        raise ValueError(
            "Some rows have no out-of-bag estimate: there are too few trees, or too few rows or "
            "groups whose treatments differ."
        )
    return predictions
