"""Forests that predict the whole distribution of the target."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from quickwood._core import Bootstrap, Forest
from quickwood._estimators.docs import documented
from quickwood._estimators.forests import ForestRegressor
from quickwood._estimators.trees import DecisionTreeRegressor, ExtraTreeRegressor
from quickwood._input.schema import category_columns
from quickwood._input.targets import Targets
from quickwood._oob.attributes import TrainingRows, lopsidedness
from quickwood._oob.format1_intervals import Format1Calibration
from quickwood._oob.intervals import Calibration
from quickwood._oob.new_levels import NewLevelWatch, expected_new_shares
from quickwood._oob.ranges import RangeWatch, learn_ranges
from quickwood._parameters import Rule, options
from quickwood._state import is_array, require
from quickwood._types import Floats, MaxFeatures, OobScore, Seed, Seeds, Table, TreeCount

Quantiles: TypeAlias = ArrayLike | Literal["mean"]


def _are_levels(quantiles: Any) -> bool:
    levels = np.atleast_1d(np.asarray(quantiles, object))
    return levels.size > 0 and all(
        isinstance(level, Real) and not isinstance(level, bool) and 0 <= float(level) <= 1
        for level in levels
    )


_QUANTILES = options("mean") | Rule(_are_levels, "one or more numbers from 0 to 1")


def _is_mean(quantiles: Quantiles) -> bool:
    return isinstance(quantiles, str) and quantiles == "mean"


def _without_lone_axes(values: Floats) -> Floats:
    """Drop the axis of outputs, and that of quantiles, if it has one entry."""
    return values.squeeze(tuple(axis for axis in (1, 2) if values.shape[axis] == 1))


class QuantileForest(RegressorMixin, ForestRegressor):
    """A regressor whose leaves keep their training targets."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        **ForestRegressor._rules,
        "default_quantiles": _QUANTILES,
    }
    _learned: ClassVar[frozenset[str]] = ForestRegressor._learned | {
        "_calibration",
        "_ranges",
        "_new_level_shares",
        "_oob_of_mean",
    }

    default_quantiles: Quantiles
    _calibration: dict[str, Any] | None = None
    """The fields of a ``Calibration`` or a ``Format1Calibration``."""
    _ranges: Floats | None = None
    """The result of ``learn_ranges``."""
    _new_level_shares: dict[int, float] | None = None
    """The result of ``expected_new_shares``."""
    _oob_of_mean = False
    """Set in a forest from format 1, whose out-of-bag figures described the mean."""

    def _check_combinations(self, groups: object) -> None:
        super()._check_combinations(groups)
        if self.monotonic_cst is not None and np.any(self.monotonic_cst):
            raise ValueError(
                "monotonic_cst binds the means of leaves, not their targets, so quantiles would "
                "break it. Use a forest regressor for a monotonic prediction."
            )
        if self.oob_score and not callable(self.oob_score):
            self._require_one_prediction("oob_score")

    def _require_one_prediction(self, score: str) -> None:
        if np.size(self.default_quantiles) > 1:
            raise ValueError(
                f"{score} judges one prediction for each target, but default_quantiles="
                f"{self.default_quantiles!r} gives several. Set it to one quantile, and ask for "
                "the others with predict(X, quantiles=...)."
            )

    def _complete(
        self,
        grown: Forest,
        X: Table,
        targets: Targets,
        bags: tuple[Bootstrap, Seeds] | None,
        weights: Floats | None,
    ) -> Forest:
        return grown.with_leaf_targets(X, targets.values, bags, weights, self.n_jobs)

    def _predicts_mean(self) -> bool:
        """Tell whether out-of-bag predictions are the mean of the trees'."""
        return self._oob_of_mean or _is_mean(self.default_quantiles)

    def _predict_oob(self, rows: TrainingRows) -> Floats:
        """Return what ``predict`` would, each row by the trees that left it out; NaN if none."""
        if self._predicts_mean():
            return rows.trees.predict_oob(rows.X, rows.bootstrap, rows.seeds, self.n_jobs)
        levels, bags = np.ravel(self.default_quantiles).tolist(), (rows.bootstrap, rows.seeds)
        return _without_lone_axes(
            rows.trees.predict_quantiles(rows.X, levels, self.n_jobs, bags=bags)
        )

    def _uses_oob(self) -> bool:
        return True

    def _learn_from_oob(self, rows: TrainingRows) -> None:
        super()._learn_from_oob(rows)
        if lopsidedness(rows, self.n_jobs):
            return
        if calibration := Calibration.learn(rows, self.n_jobs):
            self._calibration = calibration._asdict()
            counted = None if rows.sample_weight is None else rows.sample_weight > 0
            self._ranges = learn_ranges(rows.X, self._schema, counted)
            self._new_level_shares = expected_new_shares(rows.X, self._schema, rows.bags.groups)

    def _calibrated(self) -> Calibration | Format1Calibration | None:
        if (fields := self._calibration) is None:
            return None
        return Format1Calibration(**fields) if "error_floor" in fields else Calibration(**fields)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["_format"] == 1 and self._forest is not None:
            self._oob_of_mean = True

    def _check_fitted_state(self, forest: Forest) -> None:
        super()._check_fitted_state(forest)
        if calibration := self._calibrated():
            require(calibration.is_valid(forest.n_outputs), "calibration")
        if self._ranges is not None:
            require(is_array(self._ranges, "f", 4, forest.n_features), "table of ranges")
        shares, columns = self._new_level_shares or {}, category_columns(self._schema)
        are_shares = all(c in columns and type(share) is float for c, share in shares.items())
        require(are_shares, "share of new levels")

    def predict(self, X: Table, quantiles: Quantiles | None = None) -> Floats:
        """Return quantiles of the training targets that share leaves with each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        quantiles : float, list of floats or "mean", default=None
            Each from 0 to 1. A quantile is the least target at or below which lies at least that
            share of the weight. ``"mean"`` is what the plain forest regressor predicts.
            None stands for ``default_quantiles``.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs, n_quantiles)
            Without the axis of outputs or of quantiles if there is only one.
        """
        if quantiles is None:
            quantiles = self.default_quantiles
        if _is_mean(quantiles):
            return super().predict(X)
        if not _are_levels(quantiles):
            raise ValueError(f'quantiles must be "mean" or numbers from 0 to 1, not {quantiles!r}.')
        levels = np.ravel(quantiles).tolist()
        return _without_lone_axes(
            self._run(lambda forest, X, n_jobs: forest.predict_quantiles(X, levels, n_jobs), X)
        )

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R2 of ``predict(X)``."""
        self._require_one_prediction("score")
        return float(super().score(X, y, sample_weight))

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """Return an interval for each row's target, calibrated on the out-of-bag rows.

        It is wider where the data is noisier. Of new rows that are like the training rows, about
        the share ``coverage`` fall inside; after a fit with groups, of rows from new groups.
        It always holds the row's median. Rows beyond a column's training range, or many with
        an unseen level, draw a warning.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            The lower and the upper end.
        """
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise ValueError(f"coverage must be a number between 0 and 1, not {coverage!r}.")
        bags = self._known_bags()
        if (calibration := self._calibrated()) is None:
            drawn = bags.draws is not None
            cause = (
                "every tree drew every row, or rows or their copies that hold much of the weight "
                "or of y's variance. Pass groups that keep copies together, or "
                "groups=np.arange(len(y)) if all rows are separate observations"
                if drawn
                else "it was fitted with bootstrap=False"
            )
            raise ValueError(
                f"Intervals are calibrated on out-of-bag rows, and this forest has few: {cause}. "
                "predict(X, quantiles=[0.05, 0.95]) gives an uncalibrated interval."
            )
        watches: list[RangeWatch | NewLevelWatch] = []
        if self._ranges is not None:
            watches.append(RangeWatch(self._ranges, self._schema, bags.n_rows))
        if self._new_level_shares:
            watches.append(NewLevelWatch(self._new_level_shares))

        def intervals(forest: Forest, X: Table, n_jobs: int | None) -> Floats:
            ends = calibration.intervals(forest, X, n_jobs, coverage)
            for watch in watches:
                watch.add(X)
            return ends

        ends: Floats = self._run(intervals, X, decodes=True)
        for watch in watches:
            watch.report(self)
        return ends[:, 0] if self.n_outputs_ == 1 else ends

    def to_sklearn(self) -> Any:
        """Refuse: scikit-learn has no model that predicts what this one does."""
        raise TypeError(
            f"{type(self).__name__} cannot be exported: scikit-learn's trees would predict means, "
            "not quantiles. The plain regressor with the same parameters has the same trees."
        )


@documented
class RandomForestQuantileRegressor(QuantileForest):
    """Meinshausen's quantile regression forest, with calibrated prediction intervals.

    It grows the trees of ``RandomForestRegressor``. ``predict`` and all scores use
    ``default_quantiles``, while importances and SHAP values describe the mean.
    """

    _member = DecisionTreeRegressor
    _splitter = "best"

    def __init__(
        self,
        n_estimators: TreeCount = 100,
        *,
        default_quantiles: Quantiles = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        handle_unknown: str = "auto",
    ) -> None:
        self._store_parameters(locals())


@documented
class ExtraTreesQuantileRegressor(QuantileForest):
    """A quantile regression forest of extremely randomised trees.

    It grows the trees of ``ExtraTreesRegressor``, but draws rows by default, as intervals need.
    """

    _member = ExtraTreeRegressor
    _splitter = "random"

    def __init__(
        self,
        n_estimators: TreeCount = 100,
        *,
        default_quantiles: Quantiles = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        handle_unknown: str = "auto",
    ) -> None:
        self._store_parameters(locals())
