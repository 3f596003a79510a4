"""Random forests and extra trees."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import sklearn.ensemble
from numpy.typing import ArrayLike
from sklearn.exceptions import DataConversionWarning

from quickwood._core import Forest, RankCache, fingerprint
from quickwood._estimators.base import Classifier, Regressor
from quickwood._estimators.docs import documented
from quickwood._estimators.encoded import precise_columns
from quickwood._estimators.ensemble import BaseForest
from quickwood._estimators.trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from quickwood._input.targets import Targets, check_targets
from quickwood._input.watch import watch
from quickwood._input.weights import apply_class_weight, check_sample_weight
from quickwood._oob.attributes import TrainingRows, check_oob_targets, lopsidedness, oob_attributes
from quickwood._oob.bags import Bags, check_groups, plan_draws
from quickwood._oob.scoring import is_scorer
from quickwood._oob.tally import FEWEST_TREES, MOST_TREES, ErrorTally
from quickwood._parameters import (
    CLASS_WEIGHTS,
    CLASSIFIER_RULES,
    FOREST_RULES,
    REGRESSOR_RULES,
    TREE_RULES,
    Rule,
    options,
)
from quickwood._types import (
    Array,
    ClassWeight,
    Floats,
    MaxFeatures,
    OobScore,
    Seed,
    Table,
    TreeCount,
)
from quickwood._warn import warn


class SupervisedForest(BaseForest):
    """A forest that learns y, from rows that it may draw and weight."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_score_": "float\nWith ``oob_score``: the score of the out-of-bag predictions.",
    }
    _learned = BaseForest._learned | {"oob_score_", "oob_prediction_", "oob_decision_function_"}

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
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features. NaN is a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts: under ``bootstrap``, how likely it is to be drawn.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its patient or site. Trees then draw whole groups, so
            out-of-bag figures hold for new groups. All groups are equally likely, ``max_samples``
            counts groups, and weights act within the tree. Needs ``bootstrap``.
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def _fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        *,
        for_caller: bool = False,
        **options: Any,
    ) -> TrainingRows | None:
        """Fit with more keywords for ``Forest.fit``.

        ``for_caller`` leaves the out-of-bag work to the caller, who gets the rows for it.
        """
        earlier = self._earlier()
        with self._refit() as draft:
            self._check_combinations(groups)
            X = draft._learn_features(X, earlier)
            y = check_targets(y, X.shape[0], type(self).__name__)
            if y.shape[1:] == (1,):
                warn(
                    "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
                    DataConversionWarning,
                )
            targets = draft._encode_targets(y)
            draft._keep_trees(earlier)
            sample_weight = check_sample_weight(sample_weight, len(y))
            codes = check_groups(groups, len(y))
            wants_rows = for_caller or self._uses_oob()
            # The core watches X while trees grow, but out-of-bag work reads it again afterwards.
            reads_again = self._uses_oob() or self.n_estimators == "auto"
            verify = watch(X, self.n_jobs) if reads_again else lambda: None
            rows = draft._fit_encoded(X, targets, sample_weight, codes, options, wants_rows)
            if rows is not None and not for_caller:
                draft._learn_from_oob(rows)
            elif earlier is not None and len(earlier) == len(draft):
                # No tree was added, so what was learned from the trees' own rows still holds.
                kept = (name for name in self._learned & vars(earlier).keys() if name[0] == "_")
                draft.__dict__ = {name: vars(earlier)[name] for name in kept} | vars(draft)
            verify()
            return rows

    def _sampling(self) -> str:
        return str(getattr(self, "sampling", "uniform"))

    def _check_combinations(self, groups: object) -> None:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if not self.bootstrap and self.n_estimators == "auto":
            raise ValueError('n_estimators="auto" needs out-of-bag rows, and so bootstrap=True.')
        if not self.bootstrap and (groups is not None or self._sampling() != "uniform"):
            asked = "groups" if groups is not None else f'sampling="{self._sampling()}"'
            raise ValueError(f"With bootstrap=False no rows are drawn, so {asked} cannot apply.")

    def _fit_encoded(
        self,
        X: Table,
        targets: Targets,
        sample_weight: Floats | None,
        groups: Array | None,
        options: dict[str, Any],
        wants_rows: bool,
    ) -> TrainingRows | None:
        """Grow the trees. Return their rows if these are wanted and every tree drew from them."""
        weights, own_options = self._weigh(targets, sample_weight)
        options = options | own_options
        n_rows, precise = len(targets.values), precise_columns(self._forest)
        if self.bootstrap:
            draws, strata = plan_draws(
                self._sampling(), self.max_samples, targets.values, weights, groups
            )
            table = fingerprint(X, targets.values, self.n_jobs, precise)
            bags = Bags(n_rows, draws, weights, table, sample_weight, groups, strata, even_out=True)
            # A group for each row says that equal rows are separate observations.
            bags = replace(bags, seek_copies=groups is None or int(groups.max()) + 1 < n_rows)
        else:
            bags = Bags(n_rows)
            options["sample_weight"] = weights
        if self.oob_score:
            check_oob_targets(targets)
        automatic = self.n_estimators == "auto"
        if self._forest is not None and self._bags == bags:
            bags = self._known_bags()
        elif self._forest is not None and (self.oob_score or automatic):
            self._known_bags()
            asked = 'n_estimators="auto"' if automatic else "oob_score"
            raise ValueError(
                f"{asked} with warm_start needs the X, y, weights and sampling settings that "
                "the existing trees were fitted with, or their out-of-bag rows mean nothing."
            )
        if wants_rows or automatic or self._categorical(0, None) is not None:
            bags = bags.with_copies(X, targets.values, self.n_jobs)
        bootstrap = bags.bootstrap()
        if automatic and bootstrap is not None:
            tally = ErrorTally(X, targets, bootstrap, self.n_jobs, sample_weight)
            options.setdefault("ranks", RankCache())
            self._grow(X, targets, bags, (MOST_TREES, self._growing_sizes(tally)), **options)
        else:
            self._grow(X, targets, bags, **options)
        # A warm start that adds no tree leaves the earlier bags, whatever table it was given.
        if bootstrap is None or self._bags != bags:
            return None
        # Only the new trees can tell which further columns keep their precision.
        if (found := precise_columns(self._forest)) != precise:
            table = fingerprint(X, targets.values, self.n_jobs, found)
            bags = replace(bags, fingerprint=table)
        self._bags = bags
        rows = TrainingRows(
            self._fitted(), X, targets, sample_weight, bags, bootstrap, self._tree_seeds
        )
        if automatic and (flaw := lopsidedness(rows, self.n_jobs)):
            warn(f'n_estimators="auto" could judge only a part of the table. {flaw}')
        return rows if wants_rows else None

    def _growing_sizes(self, tally: ErrorTally) -> Iterator[int]:
        """Yield the sizes for ``n_estimators="auto"``, each once the forest has the one before."""
        counted, size = 0, FEWEST_TREES
        while size > counted:
            if size > len(self._tree_seeds):
                yield size
            size = len(self._tree_seeds)
            trees = self._fitted().select(range(counted, size))
            list(tally.add(trees, self._tree_seeds[counted:], [trees.n_trees]))
            # An early estimate is rough, so it is checked again before the forest has grown far.
            counted, size = size, min(tally.trees_needed(), 4 * size)

    def _uses_oob(self) -> bool:
        """Tell whether ``_learn_from_oob`` has anything to do."""
        return bool(self.oob_score)

    def _learn_from_oob(self, rows: TrainingRows) -> None:
        """Set the attributes that come from the out-of-bag rows."""
        if self.oob_score:
            self.__dict__.update(oob_attributes(self._predict_oob(rows), rows, self.oob_score))

    def _predicts_mean(self) -> bool:
        """Tell whether predictions are the mean of the trees', which can be summed tree by tree."""
        return True

    def _predict_oob(self, rows: TrainingRows) -> Floats:
        """Return each row's prediction by the trees that left it out; NaN if none did."""
        return rows.trees.predict_oob(rows.X, rows.bootstrap, rows.seeds, self.n_jobs)

    def _export_into(self, model: Any) -> None:
        super()._export_into(model)
        # scikit-learn takes a metric, but no scorer or name of one, and would refuse to refit.
        if isinstance(score := self.oob_score, str) or (callable(score) and is_scorer(score)):
            model.oob_score = True

    def _weigh(
        self, targets: Targets, sample_weight: Floats | None
    ) -> tuple[Floats | None, dict[str, Any]]:
        """Return the rows' final weights, and this task's own keywords for ``Forest.fit``."""
        return sample_weight, {}


class ForestClassifier(Classifier, SupervisedForest):
    """A forest that averages or counts its trees' opinions on classes."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        **TREE_RULES,
        **FOREST_RULES,
        **CLASSIFIER_RULES,
        "class_weight": CLASS_WEIGHTS | options("balanced", "balanced_subsample"),
        "voting": options("soft", "hard"),
        "sampling": options("uniform", "stratified", "balanced"),
    }
    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_decision_function_": """ndarray
With ``oob_score``: each row's out-of-bag probabilities, NaN if every tree drew it.""",
    }

    def _weigh(
        self, targets: Targets, sample_weight: Floats | None
    ) -> tuple[Floats | None, dict[str, Any]]:
        if self.sampling == "balanced" and self.class_weight is not None:
            raise ValueError(
                'sampling="balanced" already gives every class the same weight in every tree. '
                "Leave class_weight at None."
            )
        if self.warm_start and isinstance(self.class_weight, str):
            warn(
                f'class_weight="{self.class_weight}" is not recommended for warm_start unless '
                "every fit sees the whole data set. Pass a dict of weights instead."
            )
        per_tree = bool(self.bootstrap) and self.class_weight == "balanced_subsample"
        class_weight = None if per_tree else self.class_weight
        weights = apply_class_weight(class_weight, targets, sample_weight, balance_by=sample_weight)
        return weights, {"balance_draws": per_tree, "voting": self.voting}

    def predict(self, X: Table) -> Array:
        """Return each row's most probable class; of equals, the first in ``classes_``."""
        return self._predict_labels(X)

    def predict_proba(self, X: Table) -> Any:
        """Return the probabilities, rows by ``classes_``; a list of these for several outputs."""
        return self._predict_shares(X)


class ForestRegressor(Regressor, SupervisedForest):
    """A forest that averages its trees' numbers."""

    _rules: ClassVar[Mapping[str, Rule]] = TREE_RULES | FOREST_RULES | REGRESSOR_RULES
    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_prediction_": """ndarray
With ``oob_score``: each row's out-of-bag prediction, NaN if every tree drew it.""",
    }

    def predict(self, X: Table) -> Floats:
        """Return the trees' mean prediction, with a column per output if there are several."""
        values: Floats = self._run(Forest.predict, X)
        return values


@documented
class RandomForestClassifier(ForestClassifier, sklearn.ensemble.RandomForestClassifier):
    """Breiman's random forest for classes.

    Each tree trains on a bootstrap sample, and each node takes the best of all cuts of a fresh
    random subset of the features.
    """

    _member = DecisionTreeClassifier
    _splitter = "best"

    def __init__(
        self,
        n_estimators: TreeCount = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        voting: str = "soft",
        sampling: str = "uniform",
        categorical_features: ArrayLike | None = "from_dtype",
        handle_unknown: str = "auto",
    ) -> None:
        self._store_parameters(locals())


@documented
class RandomForestRegressor(ForestRegressor, sklearn.ensemble.RandomForestRegressor):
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
class ExtraTreesClassifier(ForestClassifier, sklearn.ensemble.ExtraTreesClassifier):
    """Extremely randomised trees for classes.

    Each node tries one random cut on each feature that it draws, and takes the best.
    """

    _member = ExtraTreeClassifier
    _splitter = "random"

    def __init__(
        self,
        n_estimators: TreeCount = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        voting: str = "soft",
        sampling: str = "uniform",
        categorical_features: ArrayLike | None = "from_dtype",
        handle_unknown: str = "auto",
    ) -> None:
        self._store_parameters(locals())


@documented
class ExtraTreesRegressor(ForestRegressor, sklearn.ensemble.ExtraTreesRegressor):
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
