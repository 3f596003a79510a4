"""Turns an estimator's parameters and its checked data into the plan of a fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quickwood._base.estimator import Estimator
from quickwood._base.forest import BaseForest
from quickwood._core import Categorical, Forest, fingerprint
from quickwood._encoding import precise_columns
from quickwood._fit.data import TrainingData
from quickwood._input.schema import Schema, category_columns, companion_columns, scores_levels
from quickwood._input.weights import apply_class_weight, with_unit_mean
from quickwood._oob.bags import Bags, plan_draws, seeds_of
from quickwood._oob.rows import TrainingRows
from quickwood._oob.sums import MOST_TREES
from quickwood._parameters import CRITERION_ALIASES, draw_seeds, growth_arguments, single_seed
from quickwood._types import Floats, Growth, Progress, Seeds


class FitPlan(NamedTuple):
    """Everything that the trees depend on.

    No tree depends on another, so any range of them can grow at any time, in any process.
    """

    data: TrainingData
    kind: str
    criterion: str
    voting: str
    growth: Growth
    weights: Floats | None
    """Each row's sample weight times its class weight."""
    bags: Bags
    seeds: Seeds
    """One for each tree that the forest may come to have, including any that it has already."""
    hide_levels: bool = True
    """Whether trees see some rows without their levels, and so learn to predict unseen ones."""

    def grow(self, trees: range, n_jobs: int | None, progress: Progress | None = None) -> Forest:
        """Return the trees at these positions, grown on the threads of this process."""
        table, targets = self.data.table, self.data.targets
        bootstrap = self.bags.bootstrap()
        # With the first tree's seed, every range of trees gets the same encoding.
        categorical = categories_of(
            table.layout.schema, self.weights, int(self.seeds[0]), self.hide_levels
        )
        return Forest.fit(
            table.dataset(n_jobs),
            targets.values,
            kind=self.kind,
            criterion=self.criterion,
            n_classes=None if targets.classes is None else list(map(len, targets.classes)),
            voting=self.voting,
            bootstrap=bootstrap or False,
            sample_weight=None if bootstrap else self.weights,
            seeds=self.seeds[trees.start : trees.stop],
            categorical=categorical,
            first_tree=trees.start,
            n_jobs=n_jobs,
            progress=progress,
            **self.growth,
        )

    def with_copies(self) -> "FitPlan":
        """Return this plan, with bags that know which rows are copies of each other."""
        data = self.data
        return self._replace(bags=self.bags.with_copies(data.X, data.targets.values, data.n_jobs))

    def rows(self, trees: Forest) -> TrainingRows:
        """Return what out-of-bag work needs for trees that grew from this plan."""
        data = self.data
        return TrainingRows(trees, data.X, data.targets, data.sample_weight, self.bags, data.n_jobs)


Executor = Callable[[FitPlan, range], Forest]
"""Grows trees elsewhere, and returns what ``FitPlan.grow`` would. A fit may call it many times."""


def categories_of(
    schema: Schema, weights: Floats | None, seed: int = 0, hide_levels: bool = False
) -> Categorical | None:
    """Tell the core which columns hold the codes of levels, if any do."""
    if not scores_levels(schema):
        return None
    columns, companions = category_columns(schema), companion_columns(schema)
    return Categorical(
        columns, companions=companions, weights=weights, seed=seed, hide_levels=hide_levels
    )


def plan_tree(tree: Estimator, data: TrainingData) -> FitPlan:
    """Plan one tree on all the rows."""
    # As in scikit-learn, a tree balances classes by their rows, and a forest by their weight.
    weights = _row_weights(tree, data, balance_by=None)
    bags, seeds = Bags(len(data.targets.values)), single_seed(tree.random_state)
    # People read a single tree, so it sees the level of every row.
    return _plan(tree, data, weights, bags, seeds)._replace(hide_levels=False)


def plan_forest(forest: BaseForest, data: TrainingData, *, seeks_copies: bool = True) -> FitPlan:
    """Plan the trees of a forest, which already has those that a warm start keeps."""
    weights = _row_weights(forest, data, balance_by=data.sample_weight)
    bags, seeds = _plan_bags(forest, data, weights), _plan_seeds(forest)
    plan = _plan(forest, data, weights, bags, seeds)
    # Copies of a row must not count as out of bag for each other, nor score each other's levels.
    needs_copies = reads_oob(forest) or scores_levels(data.table.layout.schema)
    return plan.with_copies() if needs_copies and seeks_copies else plan


def reads_oob(forest: BaseForest) -> bool:
    """Tell whether a fit of this forest goes on to predict its out-of-bag rows."""
    return bool(
        forest.oob_score or forest.n_estimators == "auto" or forest._recipe().learn_from_oob
    )


def _row_weights(model: Estimator, data: TrainingData, balance_by: Floats | None) -> Floats | None:
    recipe, weights = model._recipe(), data.sample_weight
    if recipe.counts_weights and weights is not None:
        weights = with_unit_mean(weights)
    return apply_class_weight(recipe.class_weight, data.targets, weights, balance_by=balance_by)


def _plan(
    model: Estimator, data: TrainingData, weights: Floats | None, bags: Bags, seeds: Seeds
) -> FitPlan:
    recipe, criterion = model._recipe(), CRITERION_ALIASES.get(model.criterion, model.criterion)
    growth = growth_arguments(model._tree_parameters(), bags.n_rows, model.n_features_in_)
    growth["balance_draws"] = recipe.balance_draws
    return FitPlan(data, recipe.kind, criterion, recipe.voting, growth, weights, bags, seeds)


def _plan_bags(forest: BaseForest, data: TrainingData, weights: Floats | None) -> Bags:
    """Decide how trees draw their rows. The result equals ``forest._bags`` if nothing changed."""
    y, groups, kept = data.targets.values, data.groups, forest._forest
    if not forest.bootstrap:
        return Bags(len(y))
    draws, strata = plan_draws(forest._recipe().sampling, forest.max_samples, y, weights, groups)
    bags = Bags(
        n_rows=len(y),
        draws=draws,
        weights=weights,
        fingerprint=fingerprint(data.X, y, data.n_jobs, precise_columns(kept)),
        sample_weight=data.sample_weight,
        groups=groups,
        strata=strata,
        # A group for each row says that equal rows are separate observations.
        seek_copies=groups is None or int(groups.max()) + 1 < len(y),
        even_out=True,
    )
    classes = data.targets.classes or []
    if forest.oob_score and len(classes) > 1 and max(map(len, classes)) > 2:
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates. Got "
            "multiclass-multioutput: with several outputs, each may have two classes at most."
        )
    if forest._bags == bags:
        return forest._known_bags()  # They may know their copies already.
    if kept is not None and (forest.oob_score or forest.n_estimators == "auto"):
        forest._known_bags()  # If there are none, its error says more.
        asked = 'n_estimators="auto"' if forest.n_estimators == "auto" else "oob_score"
        raise ValueError(
            f"{asked} with warm_start needs the X, y, weights and sampling settings that "
            "the existing trees were fitted with, or their out-of-bag rows mean nothing."
        )
    return bags


def _plan_seeds(forest: BaseForest) -> Seeds:
    """Give new trees the seeds that they would have had in a single fit of all the trees."""
    count = MOST_TREES if forest.n_estimators == "auto" else forest.n_estimators
    if forest._forest is None:
        return draw_seeds(forest.random_state, count)
    if len(kept := seeds_of(forest._forest)) == count:
        return kept
    return np.concatenate([kept, draw_seeds(forest.random_state, count)[len(kept) :]])
