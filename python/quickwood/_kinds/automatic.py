"""The automatic forest: a blend of forests and an additive model, with nothing to tune."""

from dataclasses import field
from typing import Annotated, ClassVar, NoReturn, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import ClassifierTags, Tags

from quickwood._base.estimator import Estimator, OtherPrediction
from quickwood._blend.model import Blend
from quickwood._core import Forest
from quickwood._estimators.public import public_estimator
from quickwood._fit.data import read_data, read_table
from quickwood._fit.run import warn_of_column
from quickwood._input.features import CoreTable
from quickwood._input.targets import decode_labels
from quickwood._kinds.classification import PredictsClasses
from quickwood._kinds.regression import PredictsNumbers
from quickwood._optional import import_extra
from quickwood._parameters import (
    BasicParameters,
    Constraint,
    RunParameters,
    declares_parameters,
    integer,
)
from quickwood._stacking.fit import fit_blend
from quickwood._state import is_array, require
from quickwood._types import Array, ArrayLike, DataFrame, Floats, State, Table

# With fewer trees, too many rows would never be out of bag.
_TREE_COUNT = Constraint(integer(10, 1_000_001).accepts, "an int in the range [10, 1000000]")


@declares_parameters
class AutoForest(RunParameters, BasicParameters, Estimator):
    """What the regressor and the classifier share.

    ``_forest`` is one tree of one leaf. It describes the columns and classes as any forest would.
    """

    _parameter_docs: ClassVar[dict[str, str]] = {
        "n_estimators": """int
The trees in each of the blend's forests, from 10. More are a little more accurate, and slower.""",
    }
    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_score_": """float
What ``score`` should give on new rows, or with ``groups`` on new groups: R2 or accuracy.""",
    }
    _learned = frozenset({"_blend", "_summary", "oob_score_"})
    _costly = frozenset({"feature_importances_"})

    n_estimators: Annotated[int, _TREE_COUNT] = field(default=100, kw_only=False)

    _blend: Blend
    _summary: State
    oob_score_: float

    # Code that routes groups to a splitter must not have to tell the forest to ignore them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit and blend the members. If this fails or is interrupted, nothing changes.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, n_features)
            The features: numbers, text, categories or times. Values may be missing.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts, in every member and in ``oob_score_``.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its patient or site. Members then leave out whole groups,
            so that their weights, the probabilities and ``oob_score_`` hold for new groups.
        """
        with self._refit() as draft:
            data = read_data(draft, read_table(draft, X), y, sample_weight, groups)
            if draft.n_outputs_ > 1:
                raise ValueError(
                    f"{type(self).__name__} predicts one output, but y has {draft.n_outputs_}. "
                    "Fit one for each, as the wrappers of sklearn.multioutput do."
                )
            warn_of_column(data.targets)
            outcome = fit_blend(data, self.n_estimators, self.random_state, self.verbose)
            draft._blend, draft._forest, draft.oob_score_, draft._summary = outcome
        return self

    def summary(self) -> DataFrame:
        """Return a pandas frame of each member's ``weight`` and ``oob_loss``, then the blend's.

        A member of weight 0 has been dropped. The loss is the mean squared error, or for classes
        the Brier score. That of a correction is of the first blend with this correction added.
        """
        self._fitted()
        pandas, summary = import_extra("pandas", "plot"), self._summary
        columns = {"weight": summary["weights"], "oob_loss": summary["losses"]}
        return pandas.DataFrame(columns, pandas.Index(summary["names"], name="member"), copy=True)

    @property
    def feature_importances_(self) -> NoReturn:
        """None: Not available. Use the mean size of ``quickwood.shap_values``."""
        raise AttributeError(
            f"{type(self).__name__} has no feature_importances_, since its members' impurities "
            "cannot be compared. Use quickwood.shap_values, or scikit-learn's "
            "permutation_importance on held-out rows."
        )

    def _by_channel(self, stump: Forest, rows: CoreTable, n_jobs: int | None) -> Floats:
        if not self._blend.forests:
            stump.predict(rows, n_jobs)  # Only trees check the values of X.
        return self._blend.predict(rows, n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def __getstate__(self) -> State:
        state = super().__getstate__()
        if self._forest is not None:
            state["_blend"] = self._blend.to_plain(self._usable_n_jobs())
        return state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if (stump := self._forest) is not None:
            self._blend = Blend.from_plain(state["_blend"], stump, self._usable_n_jobs())

    def _check_fitted_state(self, forest: Forest) -> None:
        super()._check_fitted_state(forest)
        names = self._summary["names"]
        require(forest.n_outputs == 1 and isinstance(self.oob_score_, float), "oob_score_")
        are_figures = (is_array(self._summary[n], "f", len(names)) for n in ("weights", "losses"))
        require(all(are_figures) and {str} == set(map(type, names)), "summary")


@public_estimator
class AutoForestRegressor(RegressorMixin, AutoForest, PredictsNumbers):
    """The most accurate forest for numbers, with nothing to tune.

    It blends a few forests and an additive model by their out-of-bag errors, and lets further
    forests correct the blend. Where y follows a column in a straight line, predictions go on
    past that column's training range, for at most one more range.

    Examples
    --------
    >>> from quickwood import AutoForestRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = AutoForestRegressor(random_state=0).fit(X, y)
    >>> print(f"{model.oob_score_:.1f}")
    0.5
    """

    def predict(self, X: Table) -> Floats:
        """Return the blend's prediction for each row."""
        return self._run(self._by_channel, X, copies_result=True)[:, 0]

    def _other_prediction(self) -> OtherPrediction:
        return OtherPrediction(self._by_channel, "prediction", None)


@public_estimator
class AutoForestClassifier(ClassifierMixin, AutoForest, PredictsClasses):
    """The most accurate forest for classes, with calibrated probabilities and nothing to tune.

    It blends a few forests and an additive model by their out-of-bag errors, lets further forests
    correct the blend, and calibrates the result on the same out-of-bag rows.

    Examples
    --------
    >>> from quickwood import AutoForestClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = AutoForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.predict(X[1::50]).tolist()
    [0, 1, 2]
    """

    def predict(self, X: Table) -> Array:
        """Return each row's most probable class; of equals, the first in ``classes_``."""

        def labels(stump: Forest, rows: CoreTable, n_jobs: int | None) -> Array:
            codes = self._by_channel(stump, rows, n_jobs).argmax(axis=1, keepdims=True)
            return decode_labels(codes, self._classes())

        return self._run(labels, X, copies_result=True)

    def predict_proba(self, X: Table) -> Floats:
        """Return the calibrated probabilities, rows by ``classes_``."""
        return self._run(self._by_channel, X, copies_result=True)

    def predict_log_proba(self, X: Table) -> Floats:
        """Return the natural logarithm of ``predict_proba(X)``."""
        return np.log(self.predict_proba(X))

    def _shap_subject(self) -> str:
        return "uncalibrated score"

    def _other_prediction(self) -> OtherPrediction:
        return OtherPrediction(self._by_channel, "probability", self._classes()[0].tolist())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags()
        return tags
