"""Forests and trees that predict the time to an event. A leaf holds the hazards of its rows."""

import math
from typing import Annotated, ClassVar, NoReturn, Self

import numpy as np
from sklearn.utils import Tags

from quickwood._base.estimator import Estimator, Recipe
from quickwood._base.forest import SearchSizes
from quickwood._core import Forest, concordance
from quickwood._estimators.forest import ForestWithMembers, SupervisedForest
from quickwood._estimators.public import public_estimator
from quickwood._estimators.tree import BaseTree
from quickwood._fit.run import fit_forest, fit_tree
from quickwood._input.columns import from_array
from quickwood._input.events import read_events, read_times
from quickwood._input.features import CoreTable
from quickwood._input.frames import read_series
from quickwood._input.targets import Targets
from quickwood._input.values import interpret
from quickwood._input.weights import check_sample_weight
from quickwood._oob.risks import RiskScorer
from quickwood._parameters import BOOLEAN, declares_parameters
from quickwood._state import require
from quickwood._types import Array, ArrayLike, Floats, MaxFeatures, Table


class NoImpurityError(NotImplementedError, AttributeError):
    """scikit-survival raises the first of these, and ``hasattr`` needs the second."""


def _horizons(times: ArrayLike, unit: str, last: float) -> Floats:
    """Return times at which a curve is known, as numbers in an array of their own shape."""
    if (column := read_series(times)) is None:
        column = from_array(np.ravel(times))
    numbers, given_unit = read_times(interpret(column), "times")
    if given_unit and not unit:
        raise ValueError(
            "times are durations, but the model was fitted on numbers of no known unit."
        )
    if not len(numbers) or numbers.max() > last:
        raise ValueError(
            f"times must be one or more times from 0 to {last:g} {unit}".rstrip()
            + ", the last training time. Nothing is known of a curve beyond that."
        )
    return numbers.reshape(np.shape(times))


def _check_flag(value: object, name: str) -> None:
    """Refuse times that were passed by position. Taken as true, they would select other columns."""
    if not np.isscalar(value) or value not in (False, True):
        raise TypeError(f"{name} must be True or False. Pass times by keyword, as times=.")


class StepFunction:
    """A curve that is ``y[i]`` from the time ``x[i]`` up to the next. Call it with times."""

    a, b = 1.0, 0.0
    """scikit-survival's curves are ``a * y + b``."""

    def __init__(self, x: Floats, y: Floats, start: float, unit: str) -> None:
        """``start`` is its value before the first time."""
        self.x, self.y, self._start, self._unit = x, y, start, unit

    @property
    def domain(self) -> tuple[float, float]:
        """The least and the greatest time at which the curve is known."""
        return 0.0, float(self.x[-1])

    def __call__(self, x: ArrayLike) -> Floats | float:
        """Return the curve's value at a time, or at each of some times."""
        steps = self.x.searchsorted(_horizons(x, self._unit, self.x[-1]), "right")
        return np.where(steps > 0, self.y[steps - 1], self._start)[()]

    def __repr__(self) -> str:
        return f"<StepFunction from {self._start:g} to {self.y[-1]:.4g} at time {self.x[-1]:g}>"


@declares_parameters
class _SurvivalParameters:
    """Kept apart, or type checkers would take the model's fitted attributes for parameters."""

    _parameter_docs: ClassVar[dict[str, str]] = {
        "low_memory": "bool\nHas no effect: leaves always keep only their own events.",
    }
    min_samples_split: float = 6
    min_samples_leaf: float = 3
    low_memory: Annotated[bool, BOOLEAN] = False


class Survival(_SurvivalParameters, Estimator):
    """What the trees and forests of this kind share."""

    _attribute_docs: ClassVar[dict[str, str]] = {"n_outputs_": "int\n1, for the risk."}
    _exports_to_onnx = True
    _fixed = frozenset({"criterion", "min_impurity_decrease", "ccp_alpha", "monotonic_cst"})

    criterion = "logrank"

    def _recipe(self) -> Recipe:
        return Recipe("survival", counts_weights=True)

    def _read_targets(self, y: ArrayLike | None, n_rows: int) -> Targets:
        return read_events(y, n_rows, type(self).__name__)

    def _set_outputs(self, n_outputs: int, classes: list[Array] | None) -> None:
        self.n_outputs_ = 1

    def _shap_subject(self) -> str:
        return "risk"

    def _timeline(self) -> tuple[Floats, Array]:
        timeline = self._fitted().timeline
        assert timeline is not None
        return timeline

    @property
    def unique_times_(self) -> Floats:
        """ndarray: The distinct training times, rising. Durations are counted in days."""
        return self._timeline()[0]

    @property
    def is_event_time_(self) -> Array:
        """ndarray: Which of those times have an event."""
        return self._timeline()[1]

    @property
    def feature_importances_(self) -> NoReturn:
        """None: Raises an error, since the log-rank test has no impurity."""
        self._fitted()
        raise NoImpurityError(
            "The log-rank test has no impurity to share out. Use quickwood.oob_importance."
        )

    def predict(self, X: Table) -> Floats:
        """Return each row's risk: its cumulative hazard, added up over the times with an event.

        A higher risk means an earlier event. Risks compare the rows of one model, and have no unit.
        """
        return self._run(Forest.predict, X)

    def predict_survival_function(
        self, X: Table, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> Array:
        """Return each row's chance of having had no event, over time: Kaplan-Meier curves.

        Parameters
        ----------
        X : table
            The rows.
        return_array : bool, default=False
            Whether to return rows by ``unique_times_``. Otherwise each row gets a step function,
            which has ``x``, ``y`` and ``domain``, and can be called with times.
        times : array-like, optional
            Return rows by these times instead. That spares the memory for all the others.
        """
        return self._curves(X, "survival", return_array, times)

    def predict_cumulative_hazard_function(
        self, X: Table, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> Array:
        """Return Nelson-Aalen curves, in the forms of ``predict_survival_function``."""
        return self._curves(X, "cumulative_hazard", return_array, times)

    def _curves(self, X: Table, curve: str, as_array: bool, times: ArrayLike | None) -> Array:
        _check_flag(as_array, "return_array")
        known, unit = self.unique_times_, self._target_unit
        wanted, places = known, None
        if times is not None:
            horizons = _horizons(times, unit, known[-1])
            wanted, places = np.unique(horizons.ravel(), return_inverse=True)

        def predict(forest: Forest, rows: CoreTable, n_jobs: int | None) -> Floats:
            try:
                return forest.predict_curves(rows, curve, wanted, n_jobs)
            except MemoryError as error:
                raise MemoryError(f"{error}, or only the times that you need, as times=.") from None

        values = self._run_at_once(predict, X)
        if places is not None:
            values = values if np.array_equal(wanted, horizons) else values[:, places]
            return values.reshape(len(values), *horizons.shape)
        if as_array:
            return values
        start = float(curve == "survival")
        return np.fromiter((StepFunction(known, row, start, unit) for row in values), object)

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return Harrell's C: of the pairs of rows whose order is known, the share ranked right."""
        risks = self.predict(X)
        weights = check_sample_weight(sample_weight, len(risks))
        if math.isnan(
            score := concordance(self._read_targets(y, len(risks)).values, risks, weights)
        ):
            raise ValueError("y has no two rows of which one is known to have outlasted the other.")
        return score

    def _check_fitted_state(self, forest: Forest) -> None:
        super()._check_fitted_state(forest)
        require(forest.timeline is not None, "kind of trees")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.target_tags.multi_output = True, False
        return tags


@public_estimator
class SurvivalTree(Survival, BaseTree):
    """A tree whose every split has the highest log-rank statistic among the features drawn.

    Examples
    --------
    >>> from quickwood import SurvivalTree
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((300, 2))
    >>> time = rng.exponential(np.exp(-3 * X[:, 0]))
    >>> y = np.column_stack([time < 1, np.minimum(time, 1)])  # The study ends at time 1.
    >>> tree = SurvivalTree(max_depth=1, random_state=0).fit(X, y)
    >>> tree.predict_survival_function([[0.1, 0.5], [0.9, 0.5]], times=[0.1, 0.5]).round(1)
    array([[0.7, 0.3],
           [0.3, 0. ]])
    """

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Grow the tree. The arguments are those of ``RandomSurvivalForest.fit``."""
        fit_tree(self, X, y, sample_weight)
        return self

    # scikit-survival's trees take `check_input` before `return_array`, and its forests do not.

    def predict(self, X: Table, check_input: bool = True) -> Floats:
        """Return each row's risk, as ``RandomSurvivalForest.predict`` does."""
        return super().predict(X)

    def predict_survival_function(  # type: ignore[override]
        self,
        X: Table,
        check_input: bool = True,
        return_array: bool = False,
        *,
        times: ArrayLike | None = None,
    ) -> Array:
        """Return Kaplan-Meier curves, as ``RandomSurvivalForest``'s method does."""
        _check_flag(check_input, "check_input")
        return super().predict_survival_function(X, return_array, times=times)

    def predict_cumulative_hazard_function(  # type: ignore[override]
        self,
        X: Table,
        check_input: bool = True,
        return_array: bool = False,
        *,
        times: ArrayLike | None = None,
    ) -> Array:
        """Return Nelson-Aalen curves, as ``RandomSurvivalForest``'s method does."""
        _check_flag(check_input, "check_input")
        return super().predict_cumulative_hazard_function(X, return_array, times=times)


@declares_parameters
class SurvivalForest(Survival, SupervisedForest, ForestWithMembers):
    """A forest that averages its trees' curves."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_prediction_": """ndarray
With ``oob_score``: each row's out-of-bag risk, NaN if every tree drew it.""",
    }
    _parameter_docs: ClassVar[dict[str, str]] = {
        "n_estimators": """int or "auto"
How many trees to grow, up to a million. ``"auto"`` grows from 50 to 2000, until the trees' noise is
a hundredth of the variance of the risks.""",
        "oob_score": """bool or callable
Whether to predict each row's risk by the trees that did not draw it, and score that by Harrell's C
or by a function ``metric(y, risks)``. The fields of that y are ``event`` and ``time``.""",
    }
    _member = SurvivalTree
    _scorer_type = RiskScorer
    _has_squared_error = False
    # A leaf of one or two rows says next to nothing about a curve.
    _search_sizes = SearchSizes((5, (10, 20, 50, 100)), (20, (40, 100, 200)))

    max_features: MaxFeatures = "sqrt"

    def _check_combinations(self) -> None:
        RiskScorer(None, None, self.oob_score)

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : table
            The features. NaN is a missing value.
        y : structured array or frame of two columns
            Whether each row ended in the event, and then its time: a number or a duration.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts, beside the others: under ``bootstrap``, how likely it is to
            be drawn.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its patient or site. Trees then draw whole groups.
        """
        fit_forest(self, X, y, sample_weight, groups)
        return self


@public_estimator
class RandomSurvivalForest(SurvivalForest):
    """The random survival forest of Ishwaran et al. (2008), as in scikit-survival.

    Each tree trains on a bootstrap sample, and each node takes the cut with the highest log-rank
    statistic among all cuts of the features that it draws.

    Examples
    --------
    >>> from quickwood import RandomSurvivalForest
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((300, 2))
    >>> time = rng.exponential(np.exp(-3 * X[:, 0]))
    >>> y = np.column_stack([time < 1, np.minimum(time, 1)])  # The study ends at time 1.
    >>> forest = RandomSurvivalForest(min_samples_leaf=20, random_state=0).fit(X, y)
    >>> forest.predict_survival_function([[0.1, 0.5], [0.9, 0.5]], times=[0.1, 0.5]).round(1)
    array([[0.7, 0.3],
           [0.2, 0. ]])
    """


@public_estimator
class ExtraSurvivalTrees(SurvivalForest):
    """A survival forest in which each node tries one random cut on each feature that it draws.

    Examples
    --------
    >>> from quickwood import ExtraSurvivalTrees
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((300, 2))
    >>> time = rng.exponential(np.exp(-3 * X[:, 0]))
    >>> y = np.column_stack([time < 1, np.minimum(time, 1)])  # The study ends at time 1.
    >>> forest = ExtraSurvivalTrees(min_samples_leaf=20, oob_score=True, random_state=0)
    >>> print(f"{forest.fit(X, y).oob_score_:.1f}")  # Harrell's C-index
    0.7
    """

    def _splitter(self) -> str:
        return "random"
