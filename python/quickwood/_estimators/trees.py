"""Single trees: each is a forest of one, grown on every row."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.tree
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Bunch

from quickwood._core import Forest
from quickwood._estimators.base import Classifier, Estimator, Regressor
from quickwood._estimators.docs import documented
from quickwood._estimators.nodes import WatchedNodes
from quickwood._input.features import indicator_matrix, learn_features
from quickwood._input.targets import check_targets
from quickwood._input.weights import apply_class_weight, check_sample_weight
from quickwood._parameters import (
    CLASSIFIER_RULES,
    COLUMN_RULES,
    CRITERION_ALIASES,
    REGRESSOR_RULES,
    TREE_RULES,
    Rule,
    feature_count,
    growth_arguments,
    options,
    single_seed,
)
from quickwood._sklearn_private import export_tree, tree_nodes
from quickwood._types import Array, ClassWeight, Floats, MaxFeatures, Seed, Sparse, Table

_RULES = TREE_RULES | COLUMN_RULES | {"splitter": options("best", "random")}


class BaseTree(Estimator):
    """A tree of either task. Input is checked whatever ``check_input`` says."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "max_features_": "int\nHow many features each node drew.",
        "tree_": "sklearn.tree._tree.Tree\nThe nodes in scikit-learn's form.",
    }
    _learned = Estimator._learned | {"max_features_"}
    _caches = frozenset({"_nodes", "_may_be_edited", "_origin"})
    _costly = Estimator._costly | {"tree_"}

    _nodes: WatchedNodes | None = None
    _may_be_edited = False
    """Whether ``tree_`` has been in other hands since it was last compared with the model."""
    _origin: object = None
    """In a member of a forest, the bags that its rows came from."""

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features. NaN is a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. Rows of weight 0 are left out.
        check_input : bool, default=True
            Has no effect: the checks cost next to nothing.
        """
        with self._refit() as draft:
            X = learn_features(draft, X)
            n_rows, n_features = X.shape
            targets = draft._encode_targets(check_targets(y, n_rows, type(self).__name__))
            weights = apply_class_weight(
                getattr(self, "class_weight", None),
                targets,
                check_sample_weight(sample_weight, n_rows),
                balance_by=None,
            )
            draft.max_features_ = feature_count(self.max_features, n_features)
            seeds = single_seed(self.random_state)
            settings = vars(self) | {"monotonic_cst": draft._directions()}
            draft._forest = Forest.fit(
                X,
                targets.values,
                seeds=seeds,
                categorical=draft._categorical(int(seeds[0]), weights),
                bootstrap=False,
                sample_weight=weights,
                **growth_arguments(settings, n_rows, n_features),
            )
        return self

    def apply(self, X: Table, check_input: bool = True) -> Array:
        """Return the node id of the leaf that each row reaches."""
        leaves: Array = self._run(Forest.apply, X)
        return leaves[:, 0]

    def decision_path(self, X: Table, check_input: bool = True) -> Sparse:
        """Return a CSR matrix, rows by nodes, with a 1 at each node that a row passes through."""
        indices, indptr = self._run_at_once(Forest.decision_path, X)
        return indicator_matrix(indices, indptr, self._fitted().node_counts[0], np.intp)

    def get_depth(self) -> int:
        """Return the most splits on any way from the root to a leaf."""
        return int(self._fitted().depths[0])

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return int(self._fitted().node_counts[0] + 1) // 2

    def cost_complexity_pruning_path(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """Grow an unpruned copy of this tree, and prune it step by step down to its root.

        The result holds ``ccp_alphas``, the ``ccp_alpha`` at which each step happens, and
        ``impurities``, the weighted impurity of the leaves after it.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight=sample_weight)
        ccp_alphas, impurities = unpruned._fitted().pruning_path(0)
        return Bunch(ccp_alphas=ccp_alphas, impurities=impurities)

    @property
    def tree_(self) -> Any:
        """The nodes in scikit-learn's form, built on first use. Editing them changes the tree."""
        if self._nodes is None:
            self._require_raw_trees("tree_")
            self._nodes = WatchedNodes(export_tree(self._fitted(), 0))
        self._may_be_edited = True
        return self._nodes.tree

    @tree_.setter
    def tree_(self, tree: Any) -> None:
        if self._forest is not None and self._nodes is None:
            self._require_raw_trees("tree_")
        self._take_nodes(tree)
        self._nodes, self._may_be_edited = WatchedNodes(tree), True

    def _take_nodes(self, tree: Any) -> None:
        self._forest = Forest.from_nodes(
            tree_nodes(tree),
            n_features=tree.n_features,
            criterion=CRITERION_ALIASES.get(self.criterion, self.criterion),
            n_classes=tree.n_classes.tolist() if isinstance(self, Classifier) else None,
        )

    def _fitted(self) -> Forest:
        if self._may_be_edited and (nodes := self._nodes) is not None:
            is_held = nodes.is_held()
            if (checksum := nodes.current_checksum()) != nodes.checksum:
                try:
                    self._take_nodes(nodes.tree)
                except ValueError as error:
                    raise ValueError(f"tree_ has been edited, and is invalid: {error}") from error
                nodes.checksum = checksum
            self._may_be_edited = is_held
        return super()._fitted()

    def _export_into(self, model: Any) -> None:
        model.tree_ = export_tree(self._fitted(), 0)

    def _import_from(self, model: Any) -> None:
        self._take_nodes(model.tree_)


@documented
class DecisionTreeClassifier(Classifier, BaseTree, sklearn.tree.DecisionTreeClassifier):
    """A classification tree whose every split is the best among the features drawn."""

    _rules: ClassVar[Mapping[str, Rule]] = _RULES | CLASSIFIER_RULES

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        handle_unknown: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def _set_classes(self, classes: list[Array]) -> None:
        super()._set_classes(classes)
        # Trees, unlike forests, hold these as NumPy integers.
        self.n_classes_ = np.array(self.n_classes_, dtype=np.intp)[()]

    def predict(self, X: Table, check_input: bool = True) -> Array:
        """Return the heaviest class in each row's leaf; of equals, the first in ``classes_``."""
        return self._predict_labels(X)

    def predict_proba(self, X: Table, check_input: bool = True) -> Any:
        """Return each class's share of each row's leaf; a list of these for several outputs."""
        return self._predict_shares(X)


@documented
class DecisionTreeRegressor(Regressor, BaseTree, sklearn.tree.DecisionTreeRegressor):
    """A regression tree whose every split is the best among the features drawn."""

    _rules: ClassVar[Mapping[str, Rule]] = _RULES | REGRESSOR_RULES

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
        values: Floats = self._run(Forest.predict, X)
        return values


@documented
class ExtraTreeClassifier(DecisionTreeClassifier, sklearn.tree.ExtraTreeClassifier):
    """A classification tree that picks the best of one random cut per feature drawn."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = "sqrt",
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        handle_unknown: str = "auto",
    ) -> None:
        self._store_parameters(locals())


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
