"""Partial dependence: how the prediction moves when one or two features are set by hand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from quickwood import _core
from quickwood._base.estimator import Estimator, predictor_of
from quickwood._base.stateful import Stateful
from quickwood._explain import dependence_plots
from quickwood._explain.blends import dependence_of_blend
from quickwood._explain.grid import Blocks, FeatureGrid, GridChoice, among_gaps, overwritten, take
from quickwood._explain.outputs import ByOutput, output_names
from quickwood._explain.spelling import counted, shorten
from quickwood._input.features import CoreTable, open_columns
from quickwood._input.layout import Feature, one_or_two_features
from quickwood._optional import import_extra
from quickwood._progress import progress_bar
from quickwood._types import Array, Axes, DataFrame, Floats, Table

_USUAL_POINTS = {1: 50, 2: 30}
"""For each number or time, by how many features there are."""
_MOST_POINTS = 10**6


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(ByOutput):
    """The result of ``partial_dependence``."""

    grid: Array | tuple[Array, ...]
    """The values that the feature was given; for a pair, an array for each."""
    average: Floats
    """An axis for each feature, and one for classes or outputs if there are several."""
    individual: Floats | None
    """If it was asked for, the same for each row, on a further first axis."""
    feature_names: list[str]
    """The name of the feature, or those of the pair."""
    _grids: list[FeatureGrid]

    def __repr__(self) -> str:
        sizes = zip(self.feature_names, self.average.shape, strict=False)
        parts = [f"{counted(size, 'value')} of {shorten(name, 24)!r}" for name, size in sizes]
        if self.individual is not None:
            parts.append(counted(len(self.individual), "individual curve"))
        return self._describe(*parts)

    def to_frame(self) -> DataFrame:
        """Return ``average`` as a pandas frame, indexed by the grid, with a column per output."""
        pandas = import_extra("pandas", "plot")
        places = _combinations(self._grids)
        levels = [
            pandas.Index(grid.values[at], name=name, tupleize_cols=False)
            for grid, at, name in zip(self._grids, places, self.feature_names, strict=True)
        ]
        index = levels[0] if len(levels) == 1 else pandas.MultiIndex.from_arrays(levels)
        columns = pandas.Index(self.output_names or ["average"], tupleize_cols=False)
        return pandas.DataFrame(self.average.reshape(len(index), -1), index, columns)

    def plot(
        self,
        ax: Axes = None,
        *,
        output: object = None,
        centered: bool = False,
        max_display: int = 20,
    ) -> Axes:
        """Draw the dependence beside the distribution of the rows, and return the axes.

        ``output`` is one of ``output_names``. By default that is the second of two classes, and
        otherwise all are drawn, which a pair of features leaves no room for. ``centered`` shifts
        the rows' own curves to one mean, so that only their shapes differ. ``max_display`` is the
        most levels of a category that get a label.
        """
        position = self._main_output() if output is None else self._position_of(output)
        average = self.average[..., None] if self.output_names is None else self.average
        label = f"Average {self._subject(position)}"
        if position is None:
            if len(self._grids) > 1:
                raise ValueError(f"Pass an output to draw: one of {self.output_names}.")
            series = [(self._output_label(at), means) for at, means in enumerate(average.T)]
            return dependence_plots.single(ax, self._grids[0], series, None, label, max_display)
        if len(self._grids) > 1:
            return dependence_plots.pair(
                ax, self._grids, average[..., position], label, max_display
            )
        curves = None if self.individual is None else np.atleast_3d(self.individual)[..., position]
        if curves is not None and centered:
            curves = curves - curves.mean(axis=1, keepdims=True) + curves.mean()
        series = [("", average[:, position])]
        return dependence_plots.single(ax, self._grids[0], series, curves, label, max_display)


def partial_dependence(
    model: Stateful,
    X: Table,
    features: Feature | Sequence[Feature],
    grid: GridChoice | Sequence[GridChoice] = None,
    individual: bool = False,
    *,
    verbose: int = 0,
) -> PartialDependence:
    """Return the mean prediction for the rows of X with a feature set to each value of a grid.

    The result is that of overwriting the column and predicting, but each tree is walked only once.
    Of a classifier it describes ``predict_proba``.

    Parameters
    ----------
    model : estimator
        A fitted forest, tree or search. Its ``n_jobs`` sets the threads.
    X : table
        The rows to average over.
    features : str or int, or a pair of them
        The name or position of a column of any kind.
    grid : int or array-like, or a pair of them, optional
        The values to try, written as in X, or how many. By default a number or time takes 50 of its
        values in X, at evenly spaced quantiles, or 30 in a pair. A category takes all its levels,
        or with an int so many of the commonest. A missing value is added if X has any.
    individual : bool
        Whether to return each row's own curve too.
    verbose : int
        1 shows a progress bar.

    Returns
    -------
    PartialDependence
        With ``grid``, ``average``, ``individual``, ``plot()`` and ``to_frame()``.

    Examples
    --------
    >>> import quickwood
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = quickwood.RandomForestRegressor(max_depth=4, random_state=0).fit(X, y)
    >>> quickwood.partial_dependence(forest, X, "bmi", grid=[-0.05, 0, 0.05]).average.round()
    array([129., 138., 181.])
    """
    model = predictor_of(model, takes_blends=True)
    layout, other = model._layout(), model._other_prediction()
    subject = model._shap_subject() if other is None else other.subject
    outputs = output_names(model) if other is None else other.output_names
    chosen = one_or_two_features(layout.names(), features, "features")
    choices = _choices(grid, len(chosen))

    def measure(_: _core.Forest, rows: CoreTable, n_jobs: int | None) -> PartialDependence:
        frame, grids = open_columns(X), []
        for index, choice in zip(chosen, choices, strict=True):
            column, usual = frame.read(frame.columns[index], True), _USUAL_POINTS[len(chosen)]
            grids.append(FeatureGrid.of(layout, index, column, choice, usual, model.handle_unknown))
        shape = [len(one.values) for one in grids]
        if (n_points := math.prod(shape)) > _MOST_POINTS:
            raise ValueError(
                f"The grid has {n_points:,} points, and the limit is {_MOST_POINTS:,}. Pass fewer "
                "values, or grid=100 for the commonest levels."
            )
        parts = map(take, (one.blocks for one in grids), _combinations(grids))
        points = {at: block for part in parts for at, block in part.items()}
        walk = _walk_once if other is None else _predict_each_point
        walk = walk if model._blend is None else dependence_of_blend
        found = walk(model, rows, points, n_points, individual, verbose)
        found = found.reshape(*found.shape[:-2], *shape, *([] if outputs is None else [-1]))
        return PartialDependence(
            grids[0].values if len(grids) == 1 else tuple(one.values for one in grids),
            found.mean(axis=0) if individual else found,
            found if individual else None,
            [one.cells.name for one in grids],
            grids,
            output_names=outputs,
            explains=subject,
            _has_classes=model._has_classes,
        )

    return model._run_at_once(measure, X)


def _choices(grid: object, n_features: int) -> Sequence[GridChoice]:
    """Return what ``grid`` asks for each feature."""
    if n_features == 1 or grid is None or isinstance(grid, Integral):
        return [grid] * n_features  # type: ignore[list-item]
    # A pair of whole numbers is two counts, and never two values for both features.
    if not isinstance(grid, list | tuple) or len(grid) != n_features:
        raise ValueError(f"For a pair of features, grid must be an int or a pair, not {grid!r}.")
    return grid


def _combinations(grids: list[FeatureGrid]) -> Array:
    """Return, for each feature, the position of its value at each point."""
    return np.indices([len(grid.values) for grid in grids]).reshape(len(grids), -1)


def _walk_once(
    model: Estimator, rows: CoreTable, points: Blocks, n_points: int, individual: bool, verbose: int
) -> Floats:
    """Return the trees' mean by point and channel, and if ``individual`` first by row."""
    trees, table = model._fitted(), among_gaps(model._layout(), points, n_points)
    with progress_bar(verbose, rows.shape[0], "row") as progress:
        return _core.partial_dependence(
            trees,
            rows,
            table,
            list(points),
            individual=individual,
            n_jobs=model._n_jobs(),
            progress=None if progress is None else lambda done: progress(done // trees.n_trees),
        )


def _predict_each_point(
    model: Estimator, rows: CoreTable, points: Blocks, n_points: int, individual: bool, verbose: int
) -> Floats:
    """The same for a prediction that is not the trees' mean."""
    other, n_rows, found = model._other_prediction(), rows.shape[0], []
    assert other is not None
    with progress_bar(verbose, n_points, "point") as progress:
        for point in range(n_points):
            table = overwritten(rows, take(points, np.full(n_rows, point)))
            predicted = other.method(model._fitted(), table, model._n_jobs()).reshape(n_rows, -1)
            found.append(predicted if individual else predicted.mean(axis=0))
            if progress is not None:
                progress(point + 1)
    return np.stack(found, axis=-2)
