"""Forests that learn a y, that show their trees as estimators, and that have a twin."""

from collections.abc import Iterable, Iterator
from dataclasses import field
from operator import attrgetter
from typing import Annotated, ClassVar, Self, cast

import numpy as np
from sklearn.metrics import get_scorer_names

from quickwood._base.forest import BaseForest
from quickwood._core import Forest
from quickwood._estimators.drop_in import DropIn
from quickwood._estimators.tree import BaseTree, DropInTree
from quickwood._fit.run import fit_forest
from quickwood._input.layout import TableLayout
from quickwood._input.schema import changes_columns
from quickwood._oob.bags import seeds_of
from quickwood._oob.scoring import is_scorer
from quickwood._parameters import (
    BOOLEAN,
    MAX_SAMPLES,
    TREE_COUNT,
    TREE_PARAMETERS,
    Constraint,
    SupervisedParameters,
    check_parameters,
    declares_parameters,
    feature_count,
    options,
)
from quickwood._sklearn_private import accept_missing, record_bags
from quickwood._state import require
from quickwood._types import ArrayLike, OobScore, Parameters, SklearnObject, Table, TreeCount
from quickwood._warn import type_name

_STATE_OF_MEMBER = attrgetter("_forest", "_may_be_edited")
_SCORER_NAME = Constraint(
    lambda v: isinstance(v, str) and v in get_scorer_names(), "a scorer's name"
)
_OOB_SCORE = BOOLEAN | Constraint(callable, "a callable") | _SCORER_NAME


@declares_parameters
class SupervisedForest(SupervisedParameters, BaseForest):
    """A forest that learns y, from rows that it may draw and weight."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_score_": "float\nWith ``oob_score``: the score of the out-of-bag predictions.",
    }
    _learned = frozenset({"oob_score_", "oob_prediction_", "oob_decision_function_"})
    _scores_oob = True

    n_estimators: Annotated[TreeCount, TREE_COUNT | options("auto")] = field(
        default=100, kw_only=False
    )
    bootstrap: Annotated[bool, BOOLEAN] = True
    max_samples: Annotated[float | None, MAX_SAMPLES] = None
    oob_score: Annotated[OobScore, _OOB_SCORE] = False

    # Code that routes groups to a splitter must not have to tell the forest to ignore them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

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
        X : frame, array-like or sparse matrix of shape (n_samples, n_features)
            The features: numbers, text, categories or times. Values may be missing.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts: under ``bootstrap``, how likely it is to be drawn.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its patient or site. Trees then draw whole groups, so
            out-of-bag figures hold for new groups. All groups are equally likely, ``max_samples``
            counts groups, and weights act within the tree. Needs ``bootstrap``.
        """
        fit_forest(self, X, y, sample_weight, groups)
        return self


class ForestWithMembers(BaseForest):
    """A forest that shows its trees as *members*: estimators of the class ``_member``.

    Members are made on demand. From then on, each use of the forest first looks for edits to them.
    """

    _caches = frozenset({"_members", "_members_in_use", "_member_states"})
    _costly = frozenset({"estimators_"})

    _member: ClassVar[type[BaseTree]]
    estimator_params: ClassVar[tuple[str, ...]] = (*TREE_PARAMETERS, "random_state")

    _members: list[BaseTree] | None = None
    _members_in_use: list[BaseTree] | None = None
    """What ``_members`` held when it last agreed with ``_forest``."""
    _member_states: list[tuple[Forest, bool]]
    """Each member's trees at that time, with a ``_may_be_edited`` of False."""

    @property
    def estimator(self) -> BaseTree:
        """An unfitted tree of the members' class."""
        return self._member()

    @property
    def estimator_(self) -> BaseTree:
        """tree: An unfitted tree of the members' class, once the forest is fitted."""
        self._fitted()
        return self.estimator

    @property
    def estimators_(self) -> list[BaseTree]:
        """list: The trees as estimators, built on first use.

        Until the next fit, editing this list or its trees changes the forest. So does assigning
        a list of fitted trees: ours, or scikit-learn's, which are copied.
        """
        if self._members is None:
            self._watch([self._make_member(index) for index in range(len(self))])
        return self._members or []

    @estimators_.setter
    def estimators_(self, trees: Iterable[BaseTree | SklearnObject]) -> None:
        ours = [tree if isinstance(tree, BaseTree) else self._adopt(tree) for tree in trees]
        if not ours:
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
        forest = Forest.concatenate([tree._fitted() for tree in ours], self._recipe().voting)
        if self._forest is not None and _shape(forest) != _shape(self._forest):
            raise ValueError(
                f"The trees have (features, outputs, classes) = {_shape(forest)}, but this "
                f"forest has {_shape(self._forest)}."
            )
        states = (tree.random_state for tree in ours)
        seeds = np.array([s if isinstance(s, int | np.integer) else 0 for s in states], np.uint32)
        bags = self._bags if all(tree._forest_bags == self._bags for tree in ours) else None
        if changes_columns(reader._schema):
            self._set_layout(reader._layout())
        self.__dict__.update(
            _forest=forest.with_bags(bags.bootstrap() if bags else None, seeds),
            _settings=[tree._tree_parameters() for tree in ours],
            _bags=bags,
            n_features_in_=forest.n_features,
            n_outputs_=forest.n_outputs,
        )
        # The caller's list goes on standing for the forest, unless it is another library's.
        if isinstance(trees, list) and (trees is self._members or trees == ours):
            trees[:] = ours
            ours = trees
        self._watch(ours)

    def _splitter(self) -> str:
        return self._member.splitter

    def _adopt(self, tree: SklearnObject) -> BaseTree:
        """Return another library's tree as a member."""
        if not issubclass(self._member, DropInTree):
            raise TypeError(f"estimators_ must hold quickwood's own trees, not {type_name(tree)}.")
        return self._member._from_twin(tree)

    def _new_member(self, settings: Parameters, seed: int | None = None) -> BaseTree:
        member = self._member
        given = {name: settings[name] for name in settings if name not in member._fixed}
        return member(**given, random_state=seed)

    def _make_member(self, index: int) -> BaseTree:
        tree, layout = self._fitted().select([index]), self._layout()
        member = self._new_member(self._settings[index], int(seeds_of(tree)[0]))
        member._forest, member._forest_bags = tree, self._bags
        member._forest_terms = layout, self._classes()
        member.n_jobs, member.handle_unknown = self.n_jobs, self.handle_unknown
        member.max_features_ = feature_count(member.max_features, tree.n_features)
        # As in scikit-learn, members take plain numbers without their names, and predict codes.
        unnamed = TableLayout(tree.n_features, layout.schema)
        member._set_layout(layout if changes_columns(layout.schema) else unnamed)
        if self._target_unit:
            member._target_unit = self._target_unit
        member._set_outputs(tree.n_outputs, [np.arange(float(n)) for n in tree.n_classes or []])
        return member

    def _fitted(self) -> Forest:
        if self._members is not None and self._have_members_changed(self._members):
            self.estimators_ = self._members
        return self._forest if self._forest is not None else super()._fitted()

    def _have_members_changed(self, members: list[BaseTree]) -> bool:
        if members != self._members_in_use:
            return True
        if list(map(_STATE_OF_MEMBER, members)) == self._member_states:
            return False
        return _states(members) != self._member_states

    def _watch(self, members: list[BaseTree]) -> None:
        states, in_use = _states(members), list(members)
        self.__dict__.update(_member_states=states, _members_in_use=in_use, _members=members)

    def __getitem__(self, index: int | slice) -> BaseTree | list[BaseTree]:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[BaseTree]:
        return iter(self.estimators_)

    def _check_fitted_state(self, forest: Forest) -> None:
        super()._check_fitted_state(forest)
        for tree in {id(tree): tree for tree in self._settings}.values():
            require("random_state" not in tree, "tree setting")
            check_parameters(self._new_member(tree))


class DropInForest(DropIn, ForestWithMembers):
    """A forest that converts to and from its twin, member by member."""

    def _on_encoded_columns(self) -> Self:
        copy = super()._on_encoded_columns()
        copy._settings = [tree | {"monotonic_cst": copy.monotonic_cst} for tree in self._settings]
        return copy

    def _export_into(self, model: SklearnObject) -> None:
        model.estimator_ = model.estimator
        model.estimators_ = [
            cast(DropInTree, self._make_member(at)).to_sklearn() for at in range(len(self))
        ]
        accept_missing(model.estimators_)
        model.n_estimators = len(self)
        bags = self._bags
        if bags is not None and bags.groups is None and not isinstance(bags.draws, list):
            record_bags(model, bags.n_rows, bags.draws, bags.weights)
        # scikit-learn takes a metric, but no scorer or name of one, and would refuse to refit.
        if isinstance(score := self.oob_score, str) or (callable(score) and is_scorer(score)):
            model.oob_score = True

    def _import_from(self, model: SklearnObject) -> None:
        self.estimators_ = model.estimators_
        del self._members, self._members_in_use, self._member_states


def _states(members: list[BaseTree]) -> list[tuple[Forest, bool]]:
    """Return the members' states, once they have taken over any edits of their nodes."""
    return [(member._fitted(), False) for member in members]


def _shape(forest: Forest) -> tuple[int, int, list[int] | None]:
    return forest.n_features, forest.n_outputs, forest.n_classes
