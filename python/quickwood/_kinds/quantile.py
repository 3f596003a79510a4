"""Forests that predict the whole distribution of the target."""

from numbers import Real
from typing import Annotated, ClassVar, Literal, NoReturn, TypeAlias

import numpy as np
from sklearn.base import RegressorMixin

from quickwood._base.estimator import Method, OtherPrediction, Recipe
from quickwood._core import Forest
from quickwood._estimators.public import public_estimator
from quickwood._input.features import CoreTable
from quickwood._input.schema import category_columns
from quickwood._intervals.calibration import Calibration
from quickwood._intervals.format1 import Format1Calibration
from quickwood._intervals.ranges import RangeWatch, learn_ranges
from quickwood._intervals.unknowns import GapWatch, NewLevelWatch, expected_new_shares, gap_shares
from quickwood._kinds.regression import DecisionTreeRegressor, ExtraTreeRegressor, ForestRegressor
from quickwood._oob.rows import TrainingRows, lopsidedness
from quickwood._oob.scoring import Scorer
from quickwood._parameters import Constraint, declares_parameters, options
from quickwood._state import is_array, require
from quickwood._types import ArrayLike, Floats, State, Table

Quantiles: TypeAlias = ArrayLike | Literal["mean"]


def _are_levels(quantiles: object) -> bool:
    levels = np.atleast_1d(np.asarray(quantiles, object))
    return levels.size > 0 and all(
        isinstance(level, Real) and not isinstance(level, bool) and 0 <= float(level) <= 1
        for level in levels
    )


_QUANTILES = options("mean") | Constraint(_are_levels, "one or more numbers from 0 to 1")


def _is_mean(quantiles: Quantiles) -> bool:
    return isinstance(quantiles, str) and quantiles == "mean"


def _quantiles_at(levels: list[float]) -> Method[Floats]:
    return lambda forest, X, n_jobs: forest.predict_quantiles(X, levels, n_jobs)


def _without_lone_axes(values: Floats) -> Floats:
    """Drop the axis of outputs, and that of quantiles, if it has one entry."""
    return values.squeeze(tuple(axis for axis in (1, 2) if values.shape[axis] == 1))


@declares_parameters
class _QuantileParameters:
    """Kept apart, or type checkers would take the forest's fitted attributes for parameters."""

    _parameter_docs: ClassVar[dict[str, str]] = {
        "default_quantiles": """float, list of floats or "mean"
What ``predict`` returns unless it is told otherwise, and so what every score judges.""",
    }
    default_quantiles: Annotated[Quantiles, _QUANTILES] = 0.5


class QuantileForest(_QuantileParameters, RegressorMixin, ForestRegressor):
    """A regressor whose leaves keep their training targets."""

    _learned = frozenset(
        {"_calibration", "_ranges", "_new_level_shares", "_gap_shares", "_oob_of_mean"}
    )
    _exports_to_onnx = False
    _prediction_parameters = ("default_quantiles",)

    _calibration: State | None = None
    """The fields of a ``Calibration`` or a ``Format1Calibration``."""
    _ranges: Floats | None = None
    """The result of ``learn_ranges``."""
    _new_level_shares: dict[int, float] | None = None
    """The result of ``expected_new_shares``."""
    _gap_shares: Floats | None = None
    """The result of ``gap_shares``."""
    _oob_of_mean = False
    """Set in a forest from format 1, whose out-of-bag figures described the mean."""

    def _recipe(self) -> Recipe:
        return Recipe("quantile", learn_from_oob=self._calibrate)

    def _check_combinations(self) -> None:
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

    def _check_scorer(self, scorer: Scorer) -> None:
        if (
            not (self._predicts_mean() or scorer.is_callable)
            and np.size(self.default_quantiles) > 1
        ):
            raise ValueError(
                f"{scorer.name} judges one prediction for each target, but default_quantiles gives "
                "several. Set it to one quantile, or pass a metric that takes them all."
            )

    def _prediction_columns(self) -> list[object] | None:
        if np.size(self.default_quantiles) == 1:
            return super()._prediction_columns()
        if self.n_outputs_ > 1:
            raise ValueError("Several default_quantiles of several outputs do not fit in a table.")
        return list(np.ravel(self.default_quantiles).tolist())

    def _shap_subject(self) -> str:
        return "mean prediction"

    def _other_prediction(self) -> OtherPrediction | None:
        if _is_mean(self.default_quantiles):
            return None
        levels = np.ravel(self.default_quantiles).tolist()
        subject = f"{levels[0]:g} quantile" if len(levels) == 1 else "quantile"
        return OtherPrediction(_quantiles_at(levels), subject, self._prediction_columns())

    def _predicts_mean(self) -> bool:
        return self._oob_of_mean or _is_mean(self.default_quantiles)

    def _predict_oob(self, rows: TrainingRows) -> Floats:
        if self._predicts_mean():
            return super()._predict_oob(rows)
        levels = np.ravel(self.default_quantiles).tolist()
        return _without_lone_axes(
            rows.trees.predict_quantiles(rows.X, levels, rows.n_jobs, out_of_bag=True)
        )

    def _calibrate(self, rows: TrainingRows, X: CoreTable) -> None:
        """Learn what ``predict_interval`` needs, if the out-of-bag rows can stand for all rows."""
        if not lopsidedness(rows) and (calibration := Calibration.learn(rows)):
            self._calibration = calibration._asdict()
            counted = None if rows.sample_weight is None else rows.sample_weight > 0
            self._ranges = learn_ranges(X, self._schema, counted)
            self._new_level_shares = expected_new_shares(X, self._schema, rows.bags.groups)
            self._gap_shares = gap_shares(X, self._schema)

    def _calibrated(self) -> Calibration | Format1Calibration | None:
        if (fields := self._calibration) is None:
            return None
        return Format1Calibration(**fields) if "error_floor" in fields else Calibration(**fields)

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if state["_format"] == 1 and self._forest is not None:
            self._oob_of_mean = True

    def _check_fitted_state(self, forest: Forest) -> None:
        super()._check_fitted_state(forest)
        if calibration := self._calibrated():
            require(calibration.is_valid(forest.n_outputs), "calibration")
        if self._ranges is not None:
            require(is_array(self._ranges, "f", 4, forest.n_features), "table of ranges")
        if self._gap_shares is not None:
            require(is_array(self._gap_shares, "f", forest.n_features), "share of gaps")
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
        return _without_lone_axes(self._run(_quantiles_at(np.ravel(quantiles).tolist()), X))

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R2 of ``predict(X)``."""
        self._require_one_prediction("score")
        return float(super().score(X, y, sample_weight))

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """Return an interval for each row's target, calibrated on the out-of-bag rows.

        It is wider where the data is noisier. Of new rows that are like the training rows, about
        the share ``coverage`` fall inside; after a fit with groups, of rows from new groups.
        It always holds the row's median. Rows beyond a column's training range, or many with
        an unseen level or a new gap, draw a warning.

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
        watches: list[RangeWatch | NewLevelWatch | GapWatch] = []
        if self._ranges is not None:
            watches.append(RangeWatch(self._ranges, self._schema, bags.n_rows))
        if self._new_level_shares:
            watches.append(NewLevelWatch(self._new_level_shares))
        if self._gap_shares is not None:
            watches.append(GapWatch(self._gap_shares, self._schema))

        def intervals(forest: Forest, X: CoreTable, n_jobs: int | None) -> Floats:
            ends = calibration.intervals(forest, X, n_jobs, coverage)
            for watch in watches:
                watch.add(X)
            return ends

        ends = self._run(intervals, X, copies_result=True)
        for watch in watches:
            watch.report(self._layout())
        return ends[:, 0] if self.n_outputs_ == 1 else ends

    def to_sklearn(self) -> NoReturn:
        """Refuse: scikit-learn has no model that predicts what this one does."""
        raise TypeError(
            f"{type(self).__name__} cannot be exported: scikit-learn's trees would predict means, "
            "not quantiles. The plain regressor with the same parameters has the same trees."
        )


@public_estimator
class RandomForestQuantileRegressor(QuantileForest):
    """Meinshausen's quantile regression forest, with calibrated prediction intervals.

    It grows the trees of ``RandomForestRegressor``. ``predict`` and all scores use
    ``default_quantiles``, while importances and SHAP values describe the mean.

    Examples
    --------
    >>> from quickwood import RandomForestQuantileRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = RandomForestQuantileRegressor(random_state=0).fit(X[:400], y[:400])
    >>> forest.predict(X[400:401], quantiles=[0.1, 0.5, 0.9])
    array([[ 70., 129., 263.]])
    >>> forest.predict_interval(X[400:401], coverage=0.9).round()
    array([[ 37., 258.]])
    """

    _member = DecisionTreeRegressor


@public_estimator
class ExtraTreesQuantileRegressor(QuantileForest):
    """A quantile regression forest of extremely randomised trees.

    It grows the trees of ``ExtraTreesRegressor``, but draws rows by default, as intervals need.

    Examples
    --------
    >>> from quickwood import ExtraTreesQuantileRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = ExtraTreesQuantileRegressor(default_quantiles=0.9, random_state=0)
    >>> forest.fit(X[:400], y[:400]).predict(X[400:402])
    array([259., 102.])
    """

    _member = ExtraTreeRegressor
