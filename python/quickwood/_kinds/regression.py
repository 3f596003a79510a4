"""Forests and trees that predict numbers. A leaf holds the mean or the median of its rows."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import sklearn.ensemble
import sklearn.tree
from numpy.typing import ArrayLike
from sklearn.utils import RegressorTags, Tags

from quickwood._base.estimator import Estimator, Recipe
from quickwood._core import Forest
from quickwood._encoding import encoded_sources
from quickwood._estimators.docs import documented
from quickwood._estimators.forest import DropInForest, ForestWithMembers, SupervisedForest
from quickwood._estimators.tree import SINGLE_TREE_RULES, DropInTree
from quickwood._input.columns import from_array
from quickwood._input.features import convert_frame
from quickwood._input.frames import Frame
from quickwood._input.targets import Targets, check_targets, encode_numbers
from quickwood._parameters import FOREST_RULES, TREE_RULES, Constraint, options
from quickwood._sklearn_private import export_tree
from quickwood._types import Array, Floats, MaxFeatures, OobScore, Seed, Table, TreeCount

_RULES = {"criterion": options("squared_error", "absolute_error", "poisson", "friedman_mse")}


class Regressor(Estimator):
    """What the trees and forests of this kind share."""

    _criterion_doc = """{"squared_error", "absolute_error", "poisson"}
The impurity that splits reduce. Leaves predict medians under ``"absolute_error"``, otherwise
means. ``"poisson"`` needs y >= 0. ``"friedman_mse"`` is another name for ``"squared_error"``."""
    _has_predict = _exports_to_onnx = True

    def _recipe(self) -> Recipe:
        return Recipe("regression")

    def _read_targets(self, y: ArrayLike | None, n_rows: int) -> Targets:
        return encode_numbers(check_targets(y, n_rows, type(self).__name__))

    def _compute_partial_dependence_recursion(self, grid: Array, target_features: Array) -> Floats:
        """Return the mean prediction at each row of ``grid``, which holds the target features.

        Splits on other columns send a row both ways, in the shares of their training weight.
        ``sklearn.inspection.partial_dependence`` calls this by name.
        """
        forest, grid = self._fitted(), np.asarray(grid)
        values = [np.full(len(grid), np.nan)] * self.n_features_in_
        for feature, column in zip(target_features, grid.T, strict=True):
            values[feature] = column
        frame = Frame(self._layout().names(), len(grid), values, lambda at, _: from_array(at))
        encoded = forest.encode(convert_frame(frame, self._schema, "ignore"))
        columns = np.flatnonzero(np.isin(encoded_sources(forest), target_features))
        points = np.ascontiguousarray(encoded[:, columns])
        trees, total = forest.without_encoding(), np.zeros(len(grid))
        for index in range(trees.n_trees):
            export_tree(trees, index).compute_partial_dependence(points, columns, total)
        total /= trees.n_trees
        return total

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor"
        tags.regressor_tags = RegressorTags()
        tags.target_tags.required = True
        return tags


@documented
class DecisionTreeRegressor(Regressor, DropInTree, sklearn.tree.DecisionTreeRegressor):
    """A regression tree whose every split is the best among the features drawn."""

    _rules: ClassVar[Mapping[str, Constraint]] = SINGLE_TREE_RULES | _RULES

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        handle_unknown: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: Table, check_input: bool = True) -> Floats:
        """Return the value of each row's leaf, with a column per output if there are several."""
        return self._run(Forest.predict, X)


@documented
class ExtraTreeRegressor(DecisionTreeRegressor, sklearn.tree.ExtraTreeRegressor):
    """A regression tree that picks the best of one random cut per feature drawn."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = 1.0,
        random_state: Seed = None,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        handle_unknown: str = "auto",
    ) -> None:
        self._store_parameters(locals())


class ForestRegressor(Regressor, SupervisedForest, ForestWithMembers):
    """A forest that averages its trees' numbers."""

    _rules: ClassVar[Mapping[str, Constraint]] = TREE_RULES | FOREST_RULES | _RULES
    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_prediction_": """ndarray
With ``oob_score``: each row's out-of-bag prediction, NaN if every tree drew it.""",
    }

    def predict(self, X: Table) -> Floats:
        """Return the trees' mean prediction, with a column per output if there are several."""
        return self._run(Forest.predict, X)


@documented
class RandomForestRegressor(ForestRegressor, DropInForest, sklearn.ensemble.RandomForestRegressor):
    """Breiman's random forest for numbers.

    Each tree trains on a bootstrap sample, and each node takes the best of all cuts of the
    features that it draws: by default, all of them.
    """

    _member = DecisionTreeRegressor
    _splitter = "best"

    def __init__(
        self,
        n_estimators: TreeCount = 100,
        *,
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
class ExtraTreesRegressor(ForestRegressor, DropInForest, sklearn.ensemble.ExtraTreesRegressor):
    """Extremely randomised trees for numbers.

    Each node tries one random cut on each feature that it draws, and takes the best.
    """

    _member = ExtraTreeRegressor
    _splitter = "random"

    def __init__(
        self,
        n_estimators: TreeCount = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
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
