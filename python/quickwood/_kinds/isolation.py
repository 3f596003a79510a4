"""The isolation forest, which finds outliers. A leaf holds the length of the path to it."""

from collections.abc import Mapping
from dataclasses import field
from functools import partial
from numbers import Integral
from typing import Annotated, ClassVar, NoReturn, Self, cast

import numpy as np
import sklearn.ensemble
from sklearn.utils import Tags

from quickwood._base.estimator import Recipe
from quickwood._core import Forest, isolate, isolation_scores, usual_path_length
from quickwood._estimators.drop_in import DropIn
from quickwood._estimators.forest import DropInForest
from quickwood._estimators.public import public_estimator
from quickwood._estimators.tree import BaseTree
from quickwood._fit.data import read_table
from quickwood._fit.plan import categories_of
from quickwood._input.features import CoreTable
from quickwood._input.schema import on_extended_schema
from quickwood._input.weights import check_sample_weight
from quickwood._kinds.regression import ExtraTreeRegressor
from quickwood._oob.bags import Bags, seeds_of
from quickwood._parameters import (
    BOOLEAN,
    TREE_COUNT,
    TREE_PARAMETERS,
    draw_seeds,
    feature_count,
    integer,
    options,
    real,
)
from quickwood._progress import progress_bar
from quickwood._sklearn_private import isolation_columns, record_isolation, tree_nodes
from quickwood._state import is_count, require
from quickwood._types import Array, ArrayLike, Floats, Parameters, SklearnObject, Table
from quickwood._warn import warn

_USUAL_ROWS = 256
_COUNT_OR_SHARE = integer(1) | real("(0.0, 1.0]")


@public_estimator
class IsolationForest(DropInForest, sklearn.ensemble.IsolationForest):
    """Finds outliers as the rows that few random cuts set apart (Liu, Ting and Zhou, 2008).

    Examples
    --------
    >>> from quickwood import IsolationForest
    >>> X = [[0.1], [0.2], [0.3], [0.2], [0.1], [0.3], [90.0]]
    >>> IsolationForest(random_state=0).fit(X).predict([[0.2], [70.0]]).tolist()
    [1, -1]
    """

    _parameter_docs: ClassVar[dict[str, str]] = {
        "n_estimators": "int\nHow many trees to grow, up to a million.",
        "max_samples": """"auto", int or float
The rows that each tree draws: 256 or all if those are fewer, a count, or a share.""",
        "contamination": """"auto" or float
The share of the training rows that are to count as outliers, up to 0.5. With ``"auto"``, those are
the rows that score below -0.5.""",
        "max_features": "int or float\nThe columns that each tree draws: a count, or a share.",
        "bootstrap": "bool\nWhether rows are drawn with replacement.",
    }
    _attribute_docs: ClassVar[dict[str, str]] = {
        "n_outputs_": "int\n1, for the path length.",
        "max_samples_": "int\nThe rows that each tree drew.",
        "offset_": "float\nRows that score below this are outliers.",
    }
    _learned = frozenset({"max_samples_", "offset_"})
    _costly = frozenset({"estimators_features_"})
    _fixed = frozenset(TREE_PARAMETERS) - {"max_features"}
    _shared_scale: ClassVar[Mapping[str, str]] = {
        "max_samples_": "rows per tree",
        "offset_": "offset_, which a contamination sets for each forest alone",
    }
    _member: ClassVar[type[ExtraTreeRegressor]] = ExtraTreeRegressor
    _exports_to_onnx, _fits_by_plan = True, False

    n_estimators: Annotated[int, TREE_COUNT] = field(default=100, kw_only=True)
    max_samples: Annotated[str | float, options("auto") | _COUNT_OR_SHARE] = "auto"  # type: ignore[assignment]
    contamination: Annotated[str | float, options("auto") | real("(0.0, 0.5]")] = "auto"
    max_features: Annotated[float, _COUNT_OR_SHARE] = 1.0
    bootstrap: Annotated[bool, BOOLEAN] = False

    max_samples_: int
    offset_: float
    monotonic_cst = None

    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees on X, whose rows are drawn in proportion to their weight. y is ignored."""
        earlier = self._earlier()
        with self._refit() as draft:
            table = read_table(draft, X, None if earlier is None else earlier._layout())
            draft._set_layout(table.layout)
            draft._set_outputs(1, None)
            n_rows = table.values.shape[0]
            weights = check_sample_weight(sample_weight, n_rows)
            draft.max_samples_ = self._rows_per_tree(n_rows, weights)
            scheme = "bootstrap" if self.bootstrap else "subsample"
            bags = Bags(n_rows, draft.max_samples_, weights, scheme=scheme)
            draft._grow(table.values, bags, earlier)
            draft.offset_ = -0.5
            if not isinstance(share := self.contamination, str):
                trees, n_draws = draft._fitted(), draft.max_samples_
                scores = isolation_scores(n_draws, trees, table.values, self.n_jobs)
                draft.offset_ = _quantile(scores, share, weights)
        return self

    def _rows_per_tree(self, n_rows: int, weights: Floats | None) -> int:
        most = n_rows if weights is None else int(np.count_nonzero(weights))
        wanted = self.max_samples
        if isinstance(wanted, str):
            return min(_USUAL_ROWS, most)
        if not isinstance(wanted, Integral):
            return max(1, int(wanted * most))
        if int(wanted) > most:
            warn(
                f"max_samples ({wanted}) is greater than the number of rows ({most}). "
                "max_samples will be set to n_samples for estimation."
            )
        return min(int(wanted), most)

    def _grow(self, X: CoreTable, bags: Bags, earlier: Self | None) -> None:
        """Give this draft its trees, after any that a warm start keeps."""
        if (n_columns := feature_count(self.max_features, X.shape[1])) > X.shape[1]:
            raise ValueError(f"max_features must be at most the {X.shape[1]} columns of X.")
        parts = [] if earlier is None else [self._kept_trees(earlier)]
        seeds = draw_seeds(self.random_state, self.n_estimators)[len(earlier or ()) :]
        if len(seeds):
            sampler, categories = bags.bootstrap(), categories_of(self._schema, bags.weights)
            assert sampler is not None
            with progress_bar(self.verbose, len(seeds), "tree") as progress:
                new = isolate(X, sampler, seeds, n_columns, categories, self.n_jobs, progress)
            parts.append(new)
        else:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        self._forest = parts[0] if len(parts) == 1 else Forest.concatenate(parts)
        self._bags = bags if earlier is None or earlier._bags == bags else None
        self._settings = [self._tree_parameters()] * self._forest.n_trees
        if earlier is not None and earlier._members and earlier._schema == self._schema:
            # As in scikit-learn, the trees that a user has got hold of stay a part of the forest.
            added = map(self._make_member, range(len(earlier), len(self)))
            self._watch([*earlier._members, *added])

    def _kept_trees(self, earlier: Self) -> Forest:
        if self.n_estimators < len(earlier):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(earlier)} when warm_start==True"
            )
        if self.max_samples_ != earlier.max_samples_:
            raise ValueError(
                f"The existing trees drew {earlier.max_samples_} rows each, and the new ones would "
                f"draw {self.max_samples_}, so their paths could not be compared. With warm_start, "
                "set max_samples to a count that every table has."
            )
        return on_extended_schema(earlier._fitted(), earlier._schema, self._schema)

    def score_samples(self, X: Table) -> Floats:
        """Return each row's score, from -1 for the oddest rows to 0. Under -0.5 is suspect."""
        self._fitted()
        return self._run(partial(isolation_scores, self.max_samples_), X)

    def decision_function(self, X: Table) -> Floats:
        """Return ``score_samples(X) - offset_``, which is negative for outliers."""
        scores = self.score_samples(X)
        scores -= self.offset_
        return scores

    def predict(self, X: Table) -> Array:
        """Return -1 for each outlier, and 1 for each other row."""
        return np.where(self.score_samples(X) < self.offset_, -1, 1)

    @property
    def estimators_features_(self) -> list[Array]:
        """list: For each tree, all columns: whichever it drew, it takes the whole of X."""
        return [np.arange(self._max_features)] * len(self)

    @property
    def feature_importances_(self) -> NoReturn:
        """None: Not available, since cuts are random. Use ``quickwood.shap_values``."""
        raise AttributeError("Random cuts have no importances. Use quickwood.shap_values.")

    # Other libraries read these two of scikit-learn's class.

    @property
    def _max_samples(self) -> int:
        return self.max_samples_

    @property
    def _max_features(self) -> int:
        return self.n_features_in_

    def _recipe(self) -> Recipe:
        return Recipe("regression")

    def _shap_subject(self) -> str:
        return "path length"

    def _outlier_scale(self) -> tuple[float, float]:
        return usual_path_length(self.max_samples_), self.offset_

    def _tree_parameters(self) -> Parameters:
        return {"max_depth": max(1, (self.max_samples_ - 1).bit_length()), "max_features": 1}

    def _adopt(self, tree: SklearnObject) -> BaseTree:
        return self._with_path_lengths(tree, np.arange(tree.n_features_in_))

    def _with_path_lengths(self, tree: SklearnObject, columns: Array) -> BaseTree:
        """Return scikit-learn's tree of these ``columns``, whose leaves hold noise, as a member."""
        member, nodes = super()._adopt(tree), tree_nodes(tree.tree_)
        rest = list(map(usual_path_length, nodes["n_node_samples"].tolist()))
        paths = tree.tree_.compute_node_depths() - 1 + np.array(rest)
        nodes["value"], nodes["impurity"] = paths[:, None, None], np.zeros(len(paths))
        nodes["feature"] = columns[np.maximum(nodes["feature"], 0)]
        member._forest = Forest.from_nodes(nodes, n_features=self.n_features_in_)
        member.n_features_in_ = self.n_features_in_
        return member

    def _import_from(self, model: SklearnObject) -> None:
        self.max_samples_, self.offset_ = int(model.max_samples_), float(model.offset_)
        trees = map(self._with_path_lengths, model.estimators_, isolation_columns(model))
        self.estimators_ = list(trees)
        del self._members, self._members_in_use, self._member_states

    def _export_into(self, model: SklearnObject) -> None:
        members = (cast(DropIn, self._make_member(at)) for at in range(len(self)))
        model.estimators_ = [member.to_sklearn() for member in members]
        model.estimator_, model.n_estimators = self._member._twin()(max_features=1), len(self)
        model.estimators_features_ = self.estimators_features_
        del model.n_outputs_
        record_isolation(model, seeds_of(self._fitted()))

    def _check_fitted_state(self, forest: Forest) -> None:
        super()._check_fitted_state(forest)
        require(is_count(self.max_samples_) and 0 < self.max_samples_ < 2**31, "max_samples_")
        require(isinstance(self.offset_, float) and forest.n_outputs == 1, "offset_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.multi_output = "outlier_detector", False
        return tags


def _quantile(scores: Floats, share: float, weights: Floats | None) -> float:
    """Return the score below which this share of the weight lies, interpolated as NumPy does."""
    if weights is None:
        return float(np.quantile(scores, share))
    order = np.flatnonzero(weights)[scores[weights > 0].argsort()]
    places = weights[order].cumsum() - (weights[order] + weights[order[0]]) / 2
    return float(np.interp(share * places[-1], places, scores[order]))
