"""Splits each prediction into what each feature contributed."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from numbers import Integral

import numpy as np

from quickwood import _core
from quickwood._base.estimator import predictor_of
from quickwood._base.stateful import Stateful
from quickwood._explain import plots, shap_plots
from quickwood._explain.blends import shap_of_blend
from quickwood._explain.cells import Cells
from quickwood._explain.outputs import ByOutput, output_names
from quickwood._explain.spelling import counted, shorten
from quickwood._input.features import CoreTable
from quickwood._input.layout import Feature, one_or_two_features
from quickwood._optional import import_extra
from quickwood._progress import progress_bar
from quickwood._types import Axes, DataFrame, Floats, Table


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues(ByOutput):
    """The result of ``shap_values``. ``base_values + values.sum(axis=1)`` is the prediction."""

    values: Floats
    """Rows by features, and by classes or outputs unless the model predicts a single number."""
    base_values: Floats
    """The mean prediction over the training rows, repeated for each row."""
    feature_names: list[str]
    """The name of each feature."""
    _cells: Cells
    interaction_values: Floats | None = None
    """As ``values``, with a second axis of features that sums to them. None unless asked for."""

    def __repr__(self) -> str:
        parts = [counted(len(self.values), "row"), counted(len(self.feature_names), "feature")]
        return self._describe(
            *parts, *["with interactions"] * (self.interaction_values is not None)
        )

    def to_frame(self) -> DataFrame:
        """Return ``values`` as a pandas frame. With classes or outputs, ``frame[name]`` is one."""
        pandas = import_extra("pandas", "plot")
        index = self._cells.X.index if isinstance(self._cells.X, pandas.DataFrame) else None
        if self.output_names is None:
            return pandas.DataFrame(self.values, index, self.feature_names)
        outputs = pandas.Index(self.output_names, tupleize_cols=False)
        columns = pandas.MultiIndex.from_product(
            [outputs, self.feature_names], names=["output", "feature"]
        )
        return pandas.DataFrame(
            self.values.swapaxes(1, 2).reshape(len(self.values), -1), index, columns
        )

    def to_shap(self) -> object:
        """Return a ``shap.Explanation``, for the plots of the ``shap`` package.

        Its ``data`` holds numbers: a code for each level, days since 1970 for a time, seconds for
        a duration, and NaN where a value is missing. ``display_data`` holds the levels and times.
        """
        cells, outputs = self._cells, self.output_names
        return import_module("shap").Explanation(
            self.values,
            self.base_values,
            data=cells.numbers(),
            display_data=cells.shown(),
            feature_names=self.feature_names,
            output_names=None if outputs is None else [str(name) for name in outputs],
        )

    def plot(
        self,
        ax: Axes = None,
        *,
        row: int | None = None,
        feature: Feature | Sequence[Feature] | None = None,
        pairs: bool = False,
        output: object = None,
        max_display: int | None = None,
    ) -> Axes:
        """Draw a summary of all rows, or what the keywords ask for, and return the axes.

        Parameters
        ----------
        ax : matplotlib axes, optional
        row : int, optional
            The position of a row to draw alone, as a waterfall.
        feature : str or int, or a pair of them, optional
            A feature whose values to draw against its SHAP values, with a strip for each level of a
            category. For a pair, the dots are their interaction, coloured by the second.
        pairs : bool
            Whether to rank the pairs of features by their interaction.
        output : optional
            One of ``output_names``. By default a waterfall shows the predicted class or the first
            output, and other pictures the second of two classes. Of more, a summary adds up all.
        max_display : int, optional
            The most lines: by default 12 features or 20 levels.
        """
        if (row is not None) + (feature is not None) + bool(pairs) > 1:
            raise ValueError("Pass only one of row, feature and pairs.")
        position = self._main_output() if output is None else self._position_of(output)
        if feature is not None:
            return self._plot_feature(
                ax, feature, position, 20 if max_display is None else max_display
            )
        max_display = 12 if max_display is None else max_display
        if pairs:
            return self._plot_pairs(ax, position, max_display)
        if row is not None or len(self.values) == 1:
            return self._plot_row(ax, 0 if row is None else row, output, max_display)
        names, values = self.feature_names, np.atleast_3d(self.values)
        if position is None:
            sizes = np.abs(values).mean(axis=0).sum(axis=1)
            return plots.bars(ax, names, sizes, None, self._size_label("effect", None), max_display)
        label = f"Effect on the {self._subject(position)} (SHAP value)"
        return shap_plots.swarm(ax, names, values[..., position], self._cells, label, max_display)

    def _plot_row(self, ax: Axes, row: int, output: object, max_display: int) -> Axes:
        n_rows = len(self.values)
        if isinstance(row, bool) or not isinstance(row, Integral) or not -n_rows <= row < n_rows:
            raise ValueError(
                f"row must be a position among the {counted(n_rows, 'row')} that were explained, "
                f"from 0 to {n_rows - 1}, not {row!r}. It is not a label of the index."
            )
        values, base = np.atleast_3d(self.values)[row], np.atleast_1d(self.base_values[row])
        position = int((base + values.sum(axis=0)).argmax()) if self._has_classes else 0
        position = position if output is None else self._position_of(output)

        def label_of(index: int) -> str:
            cell = shorten(self._cells.text(row, index), 23)
            return f"{shorten(self.feature_names[index], 41 - len(cell))} = {cell}"

        effects, subject = values[:, position], self._subject(position)
        return shap_plots.waterfall(ax, label_of, effects, base[position], subject, max_display)

    def _plot_feature(
        self, ax: Axes, feature: Feature | Sequence[Feature], position: int | None, max_display: int
    ) -> Axes:
        first, *second = one_or_two_features(self.feature_names, feature, "feature")
        if position is None:
            raise ValueError(f"Pass an output to draw: one of {self.output_names}.")
        cells, subject = self._cells.column(first), self._subject(position)
        effects, partner = np.atleast_3d(self.values)[:, first, position], None
        label = f"Effect on the {subject} (SHAP value)"
        if second:
            effects = 2 * self._interactions()[:, first, second[0], position]
            partner, label = (
                self._cells.column(second[0]),
                f"Joint effect on the {subject} (both SHAP interaction values)",
            )
        return shap_plots.against_feature(ax, cells, effects, partner, label, max_display)

    def _plot_pairs(self, ax: Axes, position: int | None, max_display: int) -> Axes:
        interactions, names = self._interactions(), [shorten(n, 20) for n in self.feature_names]
        if len(names) < 2:
            raise ValueError("A single feature has no pairs to draw.")
        # Row by row, since a copy of them all might not fit in memory.
        sizes = 2 * sum(map(np.abs, interactions), np.zeros(1)) / len(interactions)
        sizes = sizes.sum(axis=2) if position is None else sizes[..., position]
        firsts, seconds = np.triu_indices(len(names), 1)
        pairs = [
            f"{names[a]} \N{MULTIPLICATION SIGN} {names[b]}"
            for a, b in zip(firsts, seconds, strict=True)
        ]
        label = self._size_label("joint effect", position)
        return plots.bars(ax, pairs, sizes[firsts, seconds], None, label, max_display)

    def _interactions(self) -> Floats:
        """Return the interaction values with an axis of outputs, even if there is only one."""
        if (found := self.interaction_values) is None:
            raise ValueError("Pairs of features need shap_values(..., interactions=True).")
        return found.reshape(*found.shape[:3], -1)

    def _size_label(self, noun: str, position: int | None) -> str:
        over = f", summed over {'classes' if self._has_classes else 'outputs'}" * (position is None)
        return f"Mean size of the {noun} on the {self._subject(position)}{over}"


def shap_values(
    forest: Stateful, X: Table, *, interactions: bool = False, verbose: int = 0
) -> ShapValues:
    """Return how far each feature moves each row's prediction from the forest's mean.

    These are exact path-dependent TreeSHAP values, in float64, at any depth. Of a classifier they
    explain ``predict_proba``. Of a quantile forest they explain the mean, not a quantile. Of an
    ``AutoForestClassifier`` they explain the blend's score before it is calibrated.

    Parameters
    ----------
    forest : estimator
        A fitted classifier or regressor: a forest, tree or search. Its ``n_jobs`` sets the threads.
    X : table
        The rows to explain. If their values would not fit in memory, ``MemoryError`` is raised.
    interactions : bool
        Whether to split each value further, as the ``shap`` package does: half of each pair's joint
        effect goes to either feature, and the diagonal keeps the rest. That takes memory for rows
        times features squared.
    verbose : int
        1 shows a progress bar.

    Returns
    -------
    ShapValues
        With ``values``, ``base_values``, ``interaction_values``, ``feature_names``, ``plot()``,
        ``to_frame()`` and ``to_shap()``.

    Examples
    --------
    >>> import quickwood
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = quickwood.RandomForestRegressor(max_depth=4, random_state=0).fit(X, y)
    >>> result = quickwood.shap_values(forest, X[:2])
    >>> (result.base_values + result.values.sum(axis=1)).round()
    array([201.,  84.])
    >>> forest.predict(X[:2]).round()
    array([201.,  84.])
    """
    model = predictor_of(forest, takes_blends=True)
    subject = model._shap_subject()

    def explain(trees: _core.Forest, rows: CoreTable, n_jobs: int | None) -> ShapValues:
        with progress_bar(verbose, rows.shape[0], "row") as progress:
            by_row = None if progress is None else lambda done: progress(done // trees.n_trees)
            values, base, pairs = (
                _core.shap_values(trees, rows, n_jobs, by_row, interactions=interactions)
                if model._blend is None
                else shap_of_blend(model, rows, interactions, progress)
            )
        base, layout = np.tile(base, (len(values), 1)), model._layout()
        if (outputs := output_names(model)) is None:
            values, base = values[..., 0], base[:, 0]
            pairs = None if pairs is None else pairs[..., 0]
        return ShapValues(
            values,
            base,
            layout.names(),
            Cells(X, rows, layout),
            pairs,
            output_names=outputs,
            explains=subject,
            _has_classes=model._has_classes,
        )

    return model._run_at_once(explain, X)
