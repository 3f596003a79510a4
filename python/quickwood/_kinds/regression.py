"""Forests and trees that predict numbers. A leaf holds the mean or the median of its rows."""

from typing import Annotated, ClassVar

import numpy as np
import sklearn.ensemble
import sklearn.tree
from sklearn.utils import RegressorTags, Tags

from quickwood._base.estimator import Estimator, Recipe
from quickwood._core import Forest
from quickwood._encoding import encoded_sources
from quickwood._estimators.forest import DropInForest, ForestWithMembers, SupervisedForest
from quickwood._estimators.public import public_estimator
from quickwood._estimators.tree import DropInTree
from quickwood._input.columns import from_array
from quickwood._input.features import convert_frame
from quickwood._input.frames import Frame
from quickwood._input.targets import Targets, check_targets, encode_numbers
from quickwood._parameters import declares_parameters, options
from quickwood._sklearn_private import export_tree
from quickwood._types import Array, ArrayLike, Floats, MaxFeatures, Table

_CRITERIA = options("squared_error", "absolute_error", "poisson", "friedman_mse")


class PredictsNumbers(Estimator):
    """Any model whose y is numbers."""

    _exports_to_onnx = True

    def _read_targets(self, y: ArrayLike | None, n_rows: int) -> Targets:
        return encode_numbers(check_targets(y, n_rows, type(self).__name__))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor"
        tags.regressor_tags = RegressorTags()
        tags.target_tags.required = True
        return tags


@declares_parameters
class Regressor(PredictsNumbers):
    """What the trees and forests of this kind share."""

    _parameter_docs: ClassVar[dict[str, str]] = {
        "criterion": """{"squared_error", "absolute_error", "poisson"}
The impurity that splits reduce. Leaves predict medians under ``"absolute_error"``, otherwise
means. ``"poisson"`` needs y >= 0. ``"friedman_mse"`` is another name for ``"squared_error"``.""",
    }

    criterion: Annotated[str, _CRITERIA] = "squared_error"

    def _recipe(self) -> Recipe:
        return Recipe("regression")

    def _compute_partial_dependence_recursion(self, grid: Array, target_features: Array) -> Floats:
        """Return the mean prediction at each row of ``grid``, which holds the target features.

        Splits on other columns send a row both ways, in the shares of their training weight.
        ``sklearn.inspection.partial_dependence`` calls this by name.
        """
        forest, grid = self._fitted(), np.asarray(grid)
        values = [np.full(len(grid), np.nan)] * self.n_features_in_
        for feature, column in zip(target_features, grid.T, strict=True):
            values[feature] = column
        shape = len(grid), len(values)
        frame = Frame(self._layout().names(), shape, values, lambda at, _: from_array(at))
        encoded = forest.encode(convert_frame(frame, self._schema, "ignore"))
        columns = np.flatnonzero(np.isin(encoded_sources(forest), target_features))
        points = np.ascontiguousarray(encoded[:, columns])
        trees, total = forest.without_encoding(), np.zeros(len(grid))
        for index in range(trees.n_trees):
            export_tree(trees, index).compute_partial_dependence(points, columns, total)
        total /= trees.n_trees
        return total


@public_estimator
class DecisionTreeRegressor(Regressor, DropInTree, sklearn.tree.DecisionTreeRegressor):
    """A regression tree whose every split is the best among the features drawn.

    Examples
    --------
    >>> from quickwood import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3], [4]], [10, 12, 30, 32])
    >>> tree.predict([[0], [5]])
    array([11., 31.])
    """

    def predict(self, X: Table, check_input: bool = True) -> Floats:
        """Return the value of each row's leaf, with a column per output if there are several."""
        return self._run(Forest.predict, X)


@public_estimator
class ExtraTreeRegressor(DecisionTreeRegressor, sklearn.tree.ExtraTreeRegressor):
    """A regression tree that picks the best of one random cut per feature drawn.

    Examples
    --------
    >>> from quickwood import ExtraTreeRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> tree = ExtraTreeRegressor(min_samples_leaf=20, random_state=0).fit(X, y)
    >>> tree.predict(X[:2]).round()
    array([195., 108.])
    """

    splitter: str = "random"
    max_features: MaxFeatures = 1.0


@declares_parameters
class ForestRegressor(Regressor, SupervisedForest, ForestWithMembers):
    """A forest that averages its trees' numbers."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_prediction_": """ndarray
With ``oob_score``: each row's out-of-bag prediction, NaN if every tree drew it.""",
    }

    max_features: MaxFeatures = 1.0

    def predict(self, X: Table) -> Floats:
        """Return the trees' mean prediction, with a column per output if there are several."""
        return self._run(Forest.predict, X)


@public_estimator
class RandomForestRegressor(ForestRegressor, DropInForest, sklearn.ensemble.RandomForestRegressor):
    """Breiman's random forest for numbers.

    Each tree trains on a bootstrap sample, and each node takes the best of all cuts of the
    features that it draws: by default, all of them.

    Examples
    --------
    >>> from quickwood import RandomForestRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = RandomForestRegressor(oob_score=True, random_state=0).fit(X, y)
    >>> print(f"{forest.oob_score_:.2f}")
    0.42
    >>> forest.predict(X[:2]).round()
    array([174.,  80.])
    """

    _member = DecisionTreeRegressor


@public_estimator
class ExtraTreesRegressor(ForestRegressor, DropInForest, sklearn.ensemble.ExtraTreesRegressor):
    """Extremely randomised trees for numbers.

    Each node tries one random cut on each feature that it draws, and takes the best.

    Examples
    --------
    >>> from quickwood import ExtraTreesRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = ExtraTreesRegressor(random_state=0).fit(X[:400], y[:400])
    >>> print(f"{forest.score(X[400:], y[400:]):.2f}")
    0.53
    """

    _member = ExtraTreeRegressor
    bootstrap: bool = False
