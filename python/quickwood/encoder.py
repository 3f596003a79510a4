"""The first step of the pipeline that ``to_sklearn()`` returns for a model with encoded columns.

Pickles name this module, so it cannot move.
"""

from collections import Counter
from typing import NoReturn, Self

import numpy as np
from sklearn.base import TransformerMixin

from quickwood._base.estimator import Estimator
from quickwood._encoding import encoding_steps, step_width
from quickwood._sklearn_private import check_input_features
from quickwood._types import Array, ArrayLike, Table


class Encoder(TransformerMixin, Estimator):
    """Reads a table exactly as a fitted model does, and returns the columns that its trees test.

    Parameters
    ----------
    handle_unknown : {"auto", "ignore", "error"}, default="auto"
        What a level that was not seen at fit draws, as in the model.
    """

    def __init__(self, handle_unknown: str = "auto") -> None:
        self.handle_unknown = handle_unknown

    @classmethod
    def _of(cls, model: Estimator) -> Self:
        encoder = cls(model.handle_unknown)
        encoder._set_layout(model._layout())
        # The core keeps an encoding with its trees, and one tree is the fewest that it can have.
        encoder._forest = model._fitted().select([0])
        # The next step was fitted without column names, whatever scikit-learn is set to return.
        encoder.set_output(transform="default")
        return encoder

    def fit(self, X: Table, y: object = None) -> NoReturn:
        """Refuse: the encoding is learned together with the trees."""
        raise TypeError(
            "The pipeline from to_sklearn() only predicts. Fit the quickwood estimator, and "
            "export it again."
        )

    def transform(self, X: Table) -> Array:
        """Return the encoded columns, as float32."""
        return self._run(lambda forest, X, _: forest.encode(X), X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return each column's own name for its first view, and "zip_score0" and so on for others.

        ``input_features``, if given, is only checked against the features seen in ``fit``.
        """
        steps = encoding_steps(self._fitted())
        check_input_features(self, input_features)
        sources = self._layout().names()
        names, repeats = list(sources), Counter(sources)
        for step in steps[len(sources) :]:
            width = step_width(step)
            view = "score" if step["kind"] == "levels" else "view"
            for fold in range(width):
                name = f"{sources[step['source']]}_{view}{fold if width > 1 else ''}"
                # Merged forests can view a column in the same way twice.
                repeats[name] += 1
                names.append(name if repeats[name] == 1 else f"{name}_{repeats[name]}")
        return np.array(names, dtype=object)
