"""What forests add to the base class: many trees, and a record of how each was grown."""

from collections.abc import Sequence
from itertools import groupby
from typing import ClassVar, NamedTuple, Self, TypeGuard

import numpy as np

from quickwood._base.estimator import Estimator
from quickwood._core import Forest
from quickwood._input.features import indicator_matrix
from quickwood._oob.bags import Bags, seeds_of
from quickwood._oob.rows import TrainingRows
from quickwood._oob.scoring import Scorer
from quickwood._parameters import ForestParameters
from quickwood._state import is_array, is_count, require
from quickwood._types import Array, Floats, OobScore, Parameters, Sparse, State, Table, TreeCount

SCORED_FORESTS = "one of quickwood's classification, regression, quantile or survival forests"
"""Words for the models that ``scores_oob`` accepts."""


class UnknownBagsError(ValueError, AttributeError):
    """Also an ``AttributeError``, so that ``hasattr(forest, "estimators_samples_")`` is false."""


class SearchSizes(NamedTuple):
    """What the default search tries: a ``min_samples_leaf``, and some ``min_samples_split``."""

    first: tuple[int, tuple[int, ...]] = 1, (2, 5, 10, 20, 50)
    larger: tuple[int, tuple[int, ...]] = 5, (10, 20, 50)


class BaseForest(ForestParameters, Estimator):
    """Many trees. Their ``core.Forest`` holds their seeds, their sampler and how they vote."""

    _learned = frozenset({"_settings", "_bags"})
    _caches = frozenset({"_jackknife"})
    _costly = frozenset({"estimators_samples_"})

    n_estimators: TreeCount
    # A kind that draws rows declares these as parameters.
    bootstrap = False
    max_samples: float | None = None
    oob_score: OobScore = False

    _settings: Sequence[Parameters] = ()
    """The parameters that each tree was grown with. A warm start may change them."""
    _bags: Bags | None = None
    """None unless all the trees drew from one known table in one way."""
    _jackknife: tuple[Forest | None, object] = None, None
    """Some trees, and what ``standard_error`` has worked out from them."""

    # The kind.

    _scores_oob: ClassVar[bool] = False
    """Whether out-of-bag predictions can be scored, as curves, searches and importances need."""
    _fits_by_plan: ClassVar[bool] = True
    """Whether ``fit_forest`` is all of its fit, so that its trees can grow in other processes."""
    _scorer_type: ClassVar[type[Scorer]] = Scorer
    _has_squared_error: ClassVar[bool] = True
    """Whether y holds what the trees should have predicted. A survival forest's does not."""
    _search_sizes: ClassVar[SearchSizes] = SearchSizes()
    _prediction_parameters: ClassVar[tuple[str, ...]] = ()
    """The parameters that change what is predicted, but not the trees."""

    def _require_mergeable(self) -> None:
        """Raise unless these trees can predict together with those of another fit."""
        self._fitted()

    def _check_combinations(self) -> None:
        """Refuse parameters that are valid alone, but not together."""

    def _check_scorer(self, scorer: Scorer) -> None:
        """Refuse a score that cannot judge what ``_predict_oob`` returns."""

    def _predicts_mean(self) -> bool:
        """Tell whether ``_predict_oob`` is the trees' mean, which can be summed tree by tree."""
        return True

    def _predict_oob(self, rows: TrainingRows) -> Floats:
        """Return each row's prediction by the trees that left it out; NaN if none did."""
        return rows.trees.predict_oob(rows.X, n_jobs=rows.n_jobs)

    # What all forests share.

    def _earlier(self) -> Self | None:
        """Return this forest if the next fit is a warm start, which keeps its trees."""
        return self if self.warm_start and self._forest is not None and len(self) else None

    def _known_bags(self) -> Bags:
        """Return the bags, or raise an error that says why there are none."""
        self._fitted()
        if self._bags is None:
            raise UnknownBagsError(
                "The rows that this forest's trees drew are not known: its trees were imported, "
                "merged, sharded, taken from another forest, or warm-started on other data or "
                "sampling settings."
            )
        return self._bags

    def apply(self, X: Table) -> Array:
        """Return the node id of the leaf that each row reaches in each tree, rows by trees."""
        return self._run(Forest.apply, X)

    def decision_path(self, X: Table) -> tuple[Sparse, Array]:
        """Return the nodes that each row passes through.

        The first result is a CSR matrix of ones, rows by the nodes of all trees. The second holds
        the column at which each tree starts, and then the number of columns.
        """
        indices, indptr = self._run_at_once(Forest.decision_path, X)
        offsets = self._node_offsets()
        return indicator_matrix(indices, indptr, offsets[-1], np.intp), offsets

    def _node_offsets(self) -> Array:
        return np.concatenate([[0], np.cumsum(self._fitted().node_counts)])

    @property
    def n_estimators_(self) -> int:
        """int: The number of trees that were grown."""
        return len(self)

    @property
    def estimators_samples_(self) -> list[Array]:
        """list: The rows that each tree drew, in the order drawn. Each access draws them again."""
        n_rows, trees = self._known_bags().n_rows, self._fitted()
        if (bootstrap := trees.bootstrap) is None:
            return [np.arange(n_rows, dtype=np.int32) for _ in range(trees.n_trees)]
        return [bootstrap.rows(seed) for seed in seeds_of(trees).tolist()]

    def __len__(self) -> int:
        """Return the number of trees."""
        return self._fitted().n_trees

    def __bool__(self) -> bool:
        # Without this, truth would be the length, which an unfitted forest does not have.
        return True

    def __getstate__(self) -> State:
        state = super().__getstate__()
        if self._forest is not None:
            state["_seeds"] = seeds_of(self._forest)
            runs = groupby(self._settings, lambda tree: list(map(id, tree.values())))
            state["_settings"] = [[1 + len(rest), first] for _, (first, *rest) in runs]
            state["_bags"] = None if self._bags is None else dict(vars(self._bags))
        return state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if (trees := self._forest) is None:
            return
        seeds, counts = self.__dict__.pop("_seeds"), [count for count, _ in state["_settings"]]
        require(all(map(is_count, counts)) and sum(counts) == trees.n_trees, "number of settings")
        require(is_array(seeds, "u", trees.n_trees), "list of seeds")
        require(all(type(tree) is dict for _, tree in state["_settings"]), "list of settings")
        self._settings = [tree for count, tree in state["_settings"] for _ in range(count)]
        self._bags = None if state["_bags"] is None else Bags.from_state(state["_bags"])
        # The bytes of the trees hold neither their sampler nor their seeds.
        self._forest = trees.with_bags(self._bags.bootstrap() if self._bags else None, seeds)


def scores_oob(model: object) -> TypeGuard[BaseForest]:
    """Tell whether this is one of our forests, whose out-of-bag predictions can be scored."""
    return isinstance(model, BaseForest) and model._scores_oob
