"""Splits each prediction into what each feature contributed."""

from dataclasses import dataclass, field
from importlib import import_module

import numpy as np

from quickwood import _core
from quickwood._base.estimator import Stateful, predictor_of
from quickwood._explain import plots
from quickwood._explain.cells import Cells
from quickwood._input.features import CoreTable
from quickwood._optional import import_extra
from quickwood._progress import progress_bar
from quickwood._types import Axes, DataFrame, Floats, Table


@dataclass(frozen=True, eq=False)
class ShapValues:
    """The result of ``shap_values``. ``base_values + values.sum(axis=1)`` is the prediction."""

    values: Floats
    """Rows by features, and by classes or outputs unless the model predicts a single number."""
    base_values: Floats
    """The mean prediction over the training rows, repeated for each row."""
    feature_names: list[str]
    output_names: list[object] | None
    """What the last axis counts: classes, outputs, or pairs of output and class."""
    explains: str
    """What the values add up to: "prediction", "mean prediction", "probability" or "vote share"."""
    _cells: Cells = field(repr=False)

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
            display_data=cells.shown() if cells.kinds else None,
            feature_names=self.feature_names,
            output_names=None if outputs is None else [str(name) for name in outputs],
        )

    def plot(
        self,
        ax: Axes = None,
        *,
        row: int | None = None,
        output: object = None,
        max_display: int = 12,
    ) -> Axes:
        """Draw a waterfall of one row or a summary of many, and return the axes.

        ``row`` is the position of a row to draw alone, and ``output`` one of ``output_names``. By
        default a waterfall shows the predicted class or the first output, and a summary the second
        of two classes, or else bars of the mean size of the values over all classes or outputs.
        """
        row = 0 if row is None and len(self.values) == 1 else row
        channel = self._channel(output, row)
        values, base, subject = self.values, self.base_values, self.explains
        if self.output_names is not None:
            if channel is None:
                kind = "classes" if self._classifies else "outputs"
                label = f"Mean size of the effect on the {subject}, summed over {kind}"
                sizes = np.abs(values).mean(axis=0).sum(axis=1)
                return plots.bars(ax, self.feature_names, sizes, None, label, max_display)
            values, base, name = values[..., channel], base[:, channel], self.output_names[channel]
            subject += f" of {'class' if self._classifies else 'output'} {name}"
        names = self.feature_names
        if row is None:
            return plots.swarm(ax, names, values, self._cells.ordered(), subject, max_display)
        cells = self._cells.shown()[row]
        return plots.waterfall(ax, names, values[row], cells, base[row], subject, max_display)

    @property
    def _classifies(self) -> bool:
        return not self.explains.endswith("prediction")

    def _channel(self, output: object, row: int | None) -> int | None:
        names = self.output_names or []
        if output is not None:
            if output not in names:
                raise ValueError(f"output must be one of {[None, *names]}, not {output!r}.")
            return names.index(output)
        if row is None:
            return len(names) - 1 if len(names) <= 1 + self._classifies else None
        predicted = self.base_values[row] + self.values[row].sum(axis=0)
        return int(predicted.argmax()) if self._classifies else 0


def shap_values(forest: Stateful, X: Table, *, verbose: int = 0) -> ShapValues:
    """Return how far each feature moves each row's prediction from the forest's mean.

    These are exact path-dependent TreeSHAP values, in float64, at any depth. Of a classifier they
    explain ``predict_proba``. Of a quantile forest they explain the mean, not a quantile.

    Parameters
    ----------
    forest : estimator
        A fitted classifier or regressor: a forest, tree or search. Its ``n_jobs`` sets the threads.
    X : table
        The rows to explain. If their values would not fit in memory, ``MemoryError`` is raised.
    verbose : int
        1 shows a progress bar.

    Returns
    -------
    ShapValues
        With ``values``, ``base_values``, ``feature_names``, ``plot()``, ``to_frame()`` and
        ``to_shap()``.
    """
    model = predictor_of(forest)
    subject = model._shap_subject()

    def explain(trees: _core.Forest, rows: CoreTable, n_jobs: int | None) -> ShapValues:
        with progress_bar(verbose, rows.shape[0], "row") as progress:
            by_row = None if progress is None else lambda done: progress(done // trees.n_trees)
            values, base = _core.shap_values(trees, rows, n_jobs, by_row)
        base = np.tile(base, (len(values), 1))
        outputs: list[object] | None = list(range(trees.n_outputs))
        if (classes := model._classes()) is not None:
            pairs = ((at, label) for at, part in enumerate(classes) for label in part.tolist())
            outputs = list(pairs) if len(classes) > 1 else classes[0].tolist()
        elif trees.n_outputs == 1:
            values, base, outputs = values[..., 0], base[:, 0], None
        names, cells = model._layout().names(), Cells(X, rows, model._schema)
        return ShapValues(values, base, names, outputs, subject, cells)

    return model._run_at_once(explain, X)
