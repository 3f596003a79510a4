"""Single trees: each is a forest of one, grown on every row."""

import sys
import zlib
from typing import Annotated, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from quickwood._base.estimator import Estimator
from quickwood._core import Forest
from quickwood._estimators.drop_in import DropIn
from quickwood._fit.run import fit_tree
from quickwood._input.features import indicator_matrix
from quickwood._input.layout import TableLayout
from quickwood._oob.bags import Bags
from quickwood._parameters import (
    CRITERION_ALIASES,
    SupervisedParameters,
    declares_parameters,
    options,
)
from quickwood._sklearn_private import export_tree, tree_nodes
from quickwood._types import Array, ArrayLike, SklearnObject, Sparse, Table


@declares_parameters
class BaseTree(SupervisedParameters, Estimator):
    """A tree of any kind. Input is checked whatever ``check_input`` says."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "max_features_": "int\nHow many features each node drew.",
    }
    _learned = frozenset({"max_features_"})
    _caches = frozenset({"_forest_bags", "_forest_terms"})

    splitter: Annotated[str, options("best", "random")] = "best"

    _forest_bags: Bags | None = None
    """In a member of a forest, that forest's bags."""
    _forest_terms: tuple[TableLayout, list[Array] | None] | None = None
    """In a member, the forest's names for columns and classes, which the member does not take."""
    _may_be_edited = False
    """Whether ``tree_`` has been in other hands since it was last compared with the model."""

    def _user_terms(self) -> tuple[TableLayout, list[Array] | None]:
        return self._forest_terms or super()._user_terms()

    def _splitter(self) -> str:
        return self.splitter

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
        X : frame, array-like or sparse matrix of shape (n_samples, n_features)
            The features: numbers, text, categories or times. Values may be missing.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. Rows of weight 0 are left out.
        check_input : bool, default=True
            Has no effect: the checks cost next to nothing.
        """
        fit_tree(self, X, y, sample_weight)
        return self

    def apply(self, X: Table, check_input: bool = True) -> Array:
        """Return the node id of the leaf that each row reaches."""
        return self._run(Forest.apply, X)[:, 0]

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


class _WatchedNodes:
    """A ``sklearn.tree._tree.Tree`` that has been handed out, and may be edited in place."""

    def __init__(self, tree: SklearnObject) -> None:
        self.tree = tree
        self._unshared = object()
        """Only we refer to this, so it shows the reference count of an object that nobody holds."""
        self.checksum = self.current_checksum()
        """The checksum of the nodes when the estimator last read them."""

    def current_checksum(self) -> int:
        """Return a checksum of the nodes as they are now."""
        state = self.tree.__getstate__()
        return zlib.crc32(state["values"], zlib.crc32(state["nodes"].view("u1")))

    def is_held(self) -> bool:
        """Tell whether anyone could still edit the nodes. Each of their arrays refers to them."""
        return sys.getrefcount(self.tree) > sys.getrefcount(self._unshared)


class DropInTree(DropIn, BaseTree):
    """A tree that shows its nodes as ``tree_``, and follows any edit of them."""

    _caches = frozenset({"_nodes", "_may_be_edited"})
    _costly = frozenset({"tree_"})

    _nodes: _WatchedNodes | None = None

    @property
    def tree_(self) -> SklearnObject:
        """sklearn.tree._tree.Tree: The nodes, built on first use. Editing them changes the tree."""
        if self._nodes is None:
            self._require_raw_trees("tree_")
            self._nodes = _WatchedNodes(export_tree(self._fitted(), 0))
        self._may_be_edited = True
        return self._nodes.tree

    @tree_.setter
    def tree_(self, tree: SklearnObject) -> None:
        if self._forest is not None and self._nodes is None:
            self._require_raw_trees("tree_")
        self._take_nodes(tree)
        self._nodes, self._may_be_edited = _WatchedNodes(tree), True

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

    def _take_nodes(self, tree: SklearnObject) -> None:
        self._forest = Forest.from_nodes(
            tree_nodes(tree),
            n_features=tree.n_features,
            criterion=CRITERION_ALIASES.get(self.criterion, self.criterion),
            n_classes=tree.n_classes.tolist() if self._has_classes else None,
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

    def _export_into(self, model: SklearnObject) -> None:
        model.tree_ = export_tree(self._fitted(), 0)

    def _import_from(self, model: SklearnObject) -> None:
        self._take_nodes(model.tree_)
