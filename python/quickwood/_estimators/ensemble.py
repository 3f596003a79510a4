"""What all forests share: growing or adding trees, and showing them as a list of estimators."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np

from quickwood._core import Bootstrap, Forest
from quickwood._estimators.base import Classifier, Estimator
from quickwood._estimators.trees import BaseTree
from quickwood._input.features import (
    copy_columns,
    extend_features,
    indicator_matrix,
    learn_features,
)
from quickwood._input.schema import changes_columns, on_extended_schema
from quickwood._input.targets import Targets
from quickwood._oob.bags import Bags
from quickwood._parameters import (
    TREE_RULES,
    check_parameters,
    draw_seeds,
    feature_count,
    growth_arguments,
)
from quickwood._progress import progress_in_steps
from quickwood._sklearn_private import accept_missing, record_bags
from quickwood._state import is_array, is_count, require
from quickwood._types import Array, Floats, Seeds, Sparse, Table
from quickwood._warn import warn

_STATE_OF_MEMBER = attrgetter("_forest", "_may_be_edited")


class BaseForest(Estimator):
    """Many trees of one class, ``_member``."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "estimator_": "tree\nAn unfitted tree of the members' class.",
        "estimators_": "list\nThe trees, as estimators.",
        "n_estimators_": "int\nHow many trees there are.",
        "estimators_samples_": "list\nThe rows that each tree drew.",
    }
    _learned = Estimator._learned | {"_tree_seeds", "_settings", "_bags"}
    _caches = frozenset({"_members", "_members_in_use", "_member_states"})
    _costly = Estimator._costly | {"estimators_", "estimators_samples_"}

    _member: ClassVar[type[BaseTree]]
    _splitter: ClassVar[str]
    estimator_params: ClassVar[tuple[str, ...]] = ("criterion", *TREE_RULES)

    n_estimators: Any
    _tree_seeds: Seeds
    """The state calls it ``_seeds``. forestci takes an attribute of that name for a bagger's."""
    _settings: list[dict[str, Any]]
    """The parameters that each tree was grown with. A warm start may change them."""
    _bags: Bags | None = None
    """None if the trees do not share one known way of drawing rows."""
    _members: list[Any] | None = None
    _members_in_use: list[Any] | None = None
    """What ``_members`` held when it last agreed with ``_forest``."""
    _member_states: list[tuple[Forest, bool]]
    """Their states then, as if nobody held their nodes."""
    _grow_elsewhere: Callable[..., Forest] | None = None
    """Takes the place of ``_grow_trees`` during a fit on a cluster."""

    def _learn_features(self, X: Table, earlier: "BaseForest | None") -> Table:
        """Return X for the core. Trees are only ever added on the columns of the earlier ones."""
        known = earlier or self._template
        return learn_features(self, X) if known is None else extend_features(self, known, X)

    def _earlier(self) -> "BaseForest | None":
        """Return this forest if the next fit is to keep its trees."""
        return self if self.warm_start and self._forest is not None and len(self) else None

    def _grow(
        self,
        X: Table,
        targets: Targets,
        bags: Bags,
        plan: tuple[int, Iterable[int]] | None = None,
        **options: Any,
    ) -> None:
        """Bring this draft to ``n_estimators`` trees, adding to any that it has kept.

        A ``plan`` replaces that count with the most trees there can be, and the sizes to grow to.
        """
        if self._forest is None:
            self._tree_seeds, self._settings, self._bags = np.empty(0, np.uint32), [], bags
        if (kept := len(self._tree_seeds)) == self.n_estimators:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
            return
        if self._bags != bags:
            self._bags = None
        most, sizes = plan or (self.n_estimators, [self.n_estimators])
        seeds = draw_seeds(self.random_state, most)
        with progress_in_steps(self.verbose, "tree") as step:
            for size in sizes:
                progress = step(size - kept)
                self._add_trees(X, targets, bags, seeds[kept:size], progress=progress, **options)
                kept = size

    def _add_trees(
        self, X: Table, targets: Targets, bags: Bags, seeds: Seeds, **options: Any
    ) -> None:
        kept = len(self._tree_seeds)
        # The first tree's seed also orders levels, so a warm start repeats the encoding.
        options |= {"first_tree": kept, "first_seed": int((self._tree_seeds if kept else seeds)[0])}
        grow = self._grow_elsewhere or BaseForest._grow_trees
        grown = grow(self, X, targets, bags, seeds, **options)
        self._forest = (
            grown
            if self._forest is None
            else Forest.concatenate([self._forest, grown], grown.voting)
        )
        self._tree_seeds = np.concatenate([self._tree_seeds, seeds])
        self._settings = self._settings + [self._tree_settings()] * len(seeds)

    def _grow_trees(
        self, X: Table, targets: Targets, bags: Bags, seeds: Seeds, first_seed: int, **options: Any
    ) -> Forest:
        """Return the trees of ``seeds``. They depend on no other tree of the forest."""
        bootstrap, weights = bags.bootstrap(), options.get("sample_weight")
        grown = Forest.fit(
            X,
            targets.values,
            seeds=seeds,
            bootstrap=bootstrap or False,
            categorical=self._categorical(first_seed, bags.weights if bootstrap else weights),
            n_jobs=self.n_jobs,
            **growth_arguments(self._tree_settings(), *X.shape),
            **options,
        )
        return self._complete(grown, X, targets, (bootstrap, seeds) if bootstrap else None, weights)

    def _complete(
        self,
        grown: Forest,
        X: Table,
        targets: Targets,
        bags: tuple[Bootstrap, Seeds] | None,
        weights: Floats | None,
    ) -> Forest:
        """Return new trees with whatever else they must keep of their training rows."""
        return grown

    def _keep_trees(self, earlier: "BaseForest | None") -> None:
        """Start this draft with the trees of ``earlier``, if they suit its targets."""
        if earlier is None:
            return
        if self.n_estimators != "auto" and self.n_estimators < len(earlier):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(earlier)} when warm_start==True"
            )
        if self.n_outputs_ != earlier.n_outputs_:
            raise ValueError(
                f"warm_start needs the {earlier.n_outputs_} outputs that the existing trees "
                f"were fitted on, but y has {self.n_outputs_}."
            )
        for old, new in zip(earlier._classes() or [], self._classes() or [], strict=True):
            if old.tolist() != new.tolist():
                raise ValueError(
                    f"warm_start needs the classes that the existing trees were fitted on, {old}, "
                    f"but y has {new}."
                )
        self._forest = on_extended_schema(earlier._fitted(), earlier._schema, self._schema)
        self._tree_seeds = earlier._tree_seeds
        self._settings, self._bags = earlier._settings, earlier._bags

    def _tree_settings(self) -> dict[str, Any]:
        return self._settings_of(self, self._splitter)

    def _settings_of(self, model: Estimator, splitter: str) -> dict[str, Any]:
        names = (name for name in self.estimator_params if name != "random_state")
        resolved = {"splitter": splitter, "monotonic_cst": model._directions()}
        return {name: getattr(model, name) for name in names} | resolved

    def _fitted(self) -> Forest:
        if self._members is not None and self._have_members_changed(self._members):
            self.estimators_ = self._members
        return self._forest if self._forest is not None else super()._fitted()

    def _have_members_changed(self, members: list[Any]) -> bool:
        if members != self._members_in_use:
            return True
        if list(map(_STATE_OF_MEMBER, members)) == self._member_states:
            return False
        return _states(members) != self._member_states

    def _watch(self, members: list[Any]) -> None:
        states, in_use = _states(members), list(members)
        self.__dict__.update(_member_states=states, _members_in_use=in_use, _members=members)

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
        leaves: Array = self._run(Forest.apply, X)
        return leaves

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
    def estimator(self) -> BaseTree:
        """An unfitted tree of the members' class."""
        return self._member()

    @property
    def estimator_(self) -> BaseTree:
        """The same as ``estimator``, once the forest is fitted."""
        self._fitted()
        return self.estimator

    @property
    def n_estimators_(self) -> int:
        """The number of trees, which ``n_estimators="auto"`` chooses."""
        return len(self)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, in the order drawn. They are replayed on each access."""
        return self._known_bags().rows(self._tree_seeds)

    @property
    def estimators_(self) -> list[Any]:
        """The trees as estimators, built on first use.

        Until the next fit, editing this list or its trees changes the forest. So does assigning
        a list of fitted trees: ours, or scikit-learn's, which are copied.
        """
        if self._members is None:
            self._watch([self._make_member(index) for index in range(len(self))])
        return self._members or []

    @estimators_.setter
    def estimators_(self, trees: Iterable[Any]) -> None:
        if not (ours := [self._adopt(tree) for tree in trees]):
            raise ValueError("estimators_ must hold at least one tree.")
        reader = self if self._forest is not None else ours[0]
        for tree in ours:
            if tree._schema != reader._schema and (
                changes_columns(tree._schema) or changes_columns(reader._schema)
            ):
                raise ValueError(
                    "estimators_ must hold trees that read categories and times as this forest "
                    "does. quickwood.merge joins forests that have seen other levels."
                )
        forest = Forest.concatenate([tree._fitted() for tree in ours], voting=self._voting())
        if self._forest is not None and _shape(forest) != _shape(self._forest):
            raise ValueError(
                f"The trees have (features, outputs, classes) = {_shape(forest)}, but this "
                f"forest has {_shape(self._forest)}."
            )
        seeds = [
            tree.random_state if isinstance(tree.random_state, int | np.integer) else 0
            for tree in ours
        ]
        if changes_columns(reader._schema):
            copy_columns(reader, self)
        self.__dict__.update(
            _forest=forest,
            _tree_seeds=np.array(seeds, dtype=np.uint32),
            _settings=[self._settings_of(tree, tree.splitter) for tree in ours],
            _bags=self._bags if all(tree._origin == self._bags for tree in ours) else None,
            n_features_in_=forest.n_features,
            n_outputs_=forest.n_outputs,
        )
        # The caller's list goes on standing for the forest, unless it is another library's.
        if isinstance(trees, list) and (trees is self._members or trees == ours):
            trees[:] = ours
            ours = trees
        self._watch(ours)

    def _voting(self) -> str:
        return str(getattr(self, "voting", "soft"))

    def _adopt(self, tree: Any) -> BaseTree:
        return tree if isinstance(tree, BaseTree) else self._member._from_twin(tree)

    def _make_member(self, index: int) -> BaseTree:
        forest = self._fitted()
        member = self._member(**self._settings[index], random_state=int(self._tree_seeds[index]))
        member._forest, member._origin = forest.select([index]), self._bags
        member.n_jobs = self.n_jobs
        member.n_features_in_, member.n_outputs_ = forest.n_features, forest.n_outputs
        member.handle_unknown = self.handle_unknown
        # As in scikit-learn, members take plain numbers without their names.
        if changes_columns(self._schema):
            copy_columns(self, member)
        elif self._schema:
            member._schema = self._schema
        member.max_features_ = feature_count(member.max_features, forest.n_features)
        if isinstance(member, Classifier):
            member._set_classes([np.arange(float(count)) for count in forest.n_classes or []])
        return member

    def _on_encoded_columns(self) -> Self:
        copy = super()._on_encoded_columns()
        copy._settings = [tree | {"monotonic_cst": copy.monotonic_cst} for tree in self._settings]
        return copy

    def _export_into(self, model: Any) -> None:
        model.estimator_ = model.estimator
        model.estimators_ = [self._make_member(index).to_sklearn() for index in range(len(self))]
        accept_missing(model.estimators_)
        model.n_estimators = len(self)
        bags = self._bags
        if bags is not None and bags.groups is None and not isinstance(bags.draws, list):
            record_bags(model, bags.n_rows, bags.draws, bags.weights)

    def _import_from(self, model: Any) -> None:
        self.estimators_ = model.estimators_
        del self._members, self._members_in_use, self._member_states

    def __len__(self) -> int:
        """Return the number of trees."""
        return self._fitted().n_trees

    def __bool__(self) -> bool:
        # Without this, truth would be the length, which an unfitted forest does not have.
        return True

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._forest is not None:
            state["_seeds"] = state.pop("_tree_seeds")
            runs = groupby(self._settings, lambda tree: list(map(id, tree.values())))
            state["_settings"] = [[1 + len(rest), first] for _, (first, *rest) in runs]
            state["_bags"] = None if self._bags is None else dict(vars(self._bags))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._forest is not None:
            self._tree_seeds = self.__dict__.pop("_seeds")
            counts = [count for count, _ in state["_settings"]]
            require(all(map(is_count, counts)) and sum(counts) == len(self), "number of settings")
            self._settings = [tree for count, tree in state["_settings"] for _ in range(count)]
            self._bags = None if state["_bags"] is None else Bags(**state["_bags"])

    def _check_fitted_state(self, forest: Forest) -> None:
        super()._check_fitted_state(forest)
        require(is_array(self._tree_seeds, "u", forest.n_trees), "list of seeds")
        for tree in {id(tree): tree for tree in self._settings}.values():
            require("random_state" not in tree, "tree setting")
            check_parameters(self._member(**tree), self._member._rules)
        if self._bags is not None:
            self._bags.check()


class UnknownBagsError(ValueError, AttributeError):
    """Also an ``AttributeError``, so that ``hasattr(forest, "estimators_samples_")`` is false."""


def _states(members: list[Any]) -> list[tuple[Forest, bool]]:
    """Return the members' states, once they have taken over any edits of their nodes."""
    return [(member._fitted(), False) for member in members]


def _shape(forest: Forest) -> tuple[int, int, list[int] | None]:
    return forest.n_features, forest.n_outputs, forest.n_classes
