"""Feature importances that noise cannot win, because they are measured on out-of-bag rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from quickwood import _core
from quickwood._base.forest import BaseForest
from quickwood._base.stateful import Stateful
from quickwood._explain import plots
from quickwood._explain.shuffles import evened_out, score_shuffles
from quickwood._explain.spelling import counted, shorten
from quickwood._fit.data import bagged_forest, training_rows
from quickwood._input.layout import Feature, feature_finder
from quickwood._oob.rows import TrainingRows
from quickwood._optional import data_frame
from quickwood._progress import progress_bar
from quickwood._types import Array, ArrayLike, Axes, DataFrame, Floats, Scoring, Table

FeatureGroups: TypeAlias = Mapping[str, Iterable[Feature]] | Iterable[Iterable[Feature]]

# By method, and by whether the forest classifies.
_MEASURES = {
    ("permutation", False): "Rise in out-of-bag squared error when shuffled",
    ("permutation", True): "Rise in out-of-bag Brier score when shuffled",
    ("impurity", False): "Fall in variance, confirmed out of bag",
    ("impurity", True): "Fall in Gini impurity, confirmed out of bag",
}


@dataclass(frozen=True, eq=False, repr=False)
class Importances:
    """The result of ``oob_importance``: an entry for each feature, or group of features."""

    importances_mean: Floats
    """The mean over trees. That of a useless feature is near zero, on either side."""
    importances_std: Floats
    """The standard deviation over trees."""
    feature_names: list[str]
    """The name of each feature or group."""
    n_trees: int
    """How many trees were measured, which needs out-of-bag rows."""
    measure: str
    """What the numbers are, in words."""

    def __repr__(self) -> str:
        top = plots.largest(self.importances_mean, 3).tolist()
        parts = [
            f"{shorten(self.feature_names[at], 24)!r} {self.importances_mean[at]:.3g}" for at in top
        ]
        parts += ["..."] * (len(self.feature_names) > len(top))
        return f"<Importances of {counted(len(self.feature_names), 'feature')}: {', '.join(parts)}>"

    def to_frame(self) -> DataFrame:
        """Return a pandas frame with a row for each feature, the most important first."""
        columns = {name: getattr(self, name) for name in ("importances_mean", "importances_std")}
        frame = data_frame(columns, self.feature_names).rename_axis("feature")
        return frame.sort_values("importances_mean", ascending=False, kind="stable")

    def plot(self, ax: Axes = None, *, max_display: int = 20) -> Axes:
        """Draw the ``max_display`` most important features as bars, and return the axes.

        Whiskers span two standard errors each way: about how far another seed could move a bar.
        They are no test of significance. For that, use ``ForestSelector``.
        """
        errors = 2 * self.importances_std / np.sqrt(max(self.n_trees - 1, 1))
        label = f"{self.measure}\n(mean of {self.n_trees:,} trees ± 2 standard errors)"
        return plots.bars(ax, self.feature_names, self.importances_mean, errors, label, max_display)


def oob_importance(
    forest: Stateful,
    X: Table,
    y: ArrayLike,
    method: Literal["permutation", "impurity"] = "permutation",
    feature_groups: FeatureGroups | None = None,
    *,
    scoring: Scoring = None,
    verbose: int = 0,
) -> Importances:
    """Measure how much each tree relies on each feature, on the rows that it did not train on.

    Parameters
    ----------
    forest : estimator
        A forest fitted with ``bootstrap=True``, or a search. Its ``n_jobs`` sets the threads and
        its seed the shuffles. Rows count by the ``sample_weight`` of the fit.
    X, y : table, array
        The training rows, as they were passed to ``fit``.
    method : {"permutation", "impurity"}
        ``"permutation"`` is Breiman's: the rise in a tree's squared error, or in its Brier score,
        when the feature is shuffled. ``"impurity"`` is the fall in variance, or in Gini impurity,
        at the feature's splits, without the part that only fits the training rows. A survival
        forest has only the first, and measures the fall in a tree's C-index.
    feature_groups : dict or list, optional
        Lists of columns, by name or position, that count as one feature and are shuffled
        together. A dict names them. Other columns stand alone.
    scoring : str or callable, optional
        Another score for ``"permutation"``: the name of a scikit-learn scorer, a scorer, or a
        metric. An importance is then how much worse each tree scores. This is slower, since it is
        called for each tree and feature.
    verbose : int
        1 shows a progress bar.

    Returns
    -------
    Importances
        With ``importances_mean``, ``importances_std``, ``feature_names``, ``plot()`` and
        ``to_frame()``. A group takes the place of its first column.

    Examples
    --------
    >>> import quickwood
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = quickwood.RandomForestRegressor(random_state=0).fit(X, y)
    >>> quickwood.oob_importance(forest, X, y).to_frame().index[:3].tolist()
    ['bmi', 's5', 'bp']
    """
    forest = bagged_forest(forest)
    rows = training_rows(forest, X, y)
    names, group_of = _number_groups(forest._layout().names(), feature_groups)
    if scoring is not None and method != "permutation":
        raise ValueError(f'scoring is for method="permutation", not {method!r}.')
    if method != "permutation" and not forest._has_squared_error:
        raise ValueError(f'A survival forest has only method="permutation", not {method!r}.')
    return measure_importances(forest, rows, method, names, group_of, scoring, verbose)


def measure_importances(
    forest: BaseForest,
    rows: TrainingRows,
    method: str,
    names: list[str],
    group_of: Array,
    scoring: Scoring = None,
    verbose: int = 0,
) -> Importances:
    """Serve ``oob_importance`` once its arguments are checked. Each column has a named group."""
    rows, donors = evened_out(rows)
    with progress_bar(verbose, rows.trees.n_trees, "tree") as progress:
        if scoring is not None or not forest._has_squared_error:
            scorer = forest._scorer_type(scoring, rows.targets.classes, negate_losses=True)
            mean, std, n_trees = score_shuffles(rows, donors, group_of, scorer, progress)
            measure = f"Fall in out-of-bag {scorer.name} when shuffled"
            return Importances(mean, std, names, n_trees, measure)
        mean, std, n_trees = _core.oob_importances(
            rows.trees,
            rows.X,
            rows.targets.values,
            group_of,
            method=method,
            sample_weight=rows.sample_weight,
            donors=donors,
            n_jobs=rows.n_jobs,
            progress=progress,
        )
    measure = _MEASURES[method, rows.targets.classes is not None]
    return Importances(mean, std, names, n_trees, measure)


def _number_groups(names: list[str], groups: FeatureGroups | None) -> tuple[list[str], Array]:
    """Return the name of each group, and the group of each column."""
    leaders = np.arange(len(names))
    if groups is None:
        return names, leaders
    find = feature_finder(names, "feature_groups")
    titles, taken = list(names), set()
    named = groups.items() if isinstance(groups, Mapping) else ((None, group) for group in groups)
    for title, group in named:
        if isinstance(group, str) or not isinstance(group, Iterable) or not (group := list(group)):
            raise ValueError(f"Each of feature_groups must be a list of columns, not {group!r}.")
        members = []
        for column in group:
            if (position := find(column)) in taken:
                raise ValueError(f"feature_groups holds the column {names[position]!r} twice.")
            taken.add(position)
            members.append(position)
        leaders[members] = min(members)
        joined = " + ".join(names[member] for member in members)
        titles[min(members)] = joined if title is None else str(title)
    kept, group_of = np.unique(leaders, return_inverse=True)
    return [titles[leader] for leader in kept], group_of
