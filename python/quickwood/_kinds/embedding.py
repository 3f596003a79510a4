"""Totally random trees as a feature map."""

from dataclasses import field
from typing import Annotated, ClassVar, NoReturn, Self

import numpy as np
import sklearn.ensemble
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import Tags, TransformerTags, check_random_state

from quickwood._base.estimator import Recipe
from quickwood._estimators.forest import DropInForest
from quickwood._estimators.public import public_estimator
from quickwood._fit.run import fit_forest
from quickwood._input.features import indicator_matrix
from quickwood._input.targets import Targets, encode_numbers
from quickwood._kinds.regression import ExtraTreeRegressor
from quickwood._parameters import BOOLEAN, TREE_COUNT
from quickwood._sklearn_private import check_input_features, record_output_width
from quickwood._types import Array, ArrayLike, SklearnObject, Table


@public_estimator
class RandomTreesEmbedding(DropInForest, sklearn.ensemble.RandomTreesEmbedding):
    """Describes each row by the leaves that it reaches in a forest of totally random trees.

    The result has a column per leaf, and each row has a 1 in one column of each tree.

    Examples
    --------
    >>> from quickwood import RandomTreesEmbedding
    >>> embedding = RandomTreesEmbedding(2, max_depth=1, sparse_output=False, random_state=0)
    >>> embedding.fit_transform([[0.0], [0.1], [5.0]])
    array([[1., 0., 1., 0.],
           [1., 0., 1., 0.],
           [0., 1., 0., 1.]])
    """

    _parameter_docs: ClassVar[dict[str, str]] = {
        "sparse_output": "bool\nWhether ``transform`` returns a CSR matrix or a dense array.",
    }
    _costly = frozenset({"one_hot_encoder_"})
    _member = ExtraTreeRegressor

    n_estimators: Annotated[int, TREE_COUNT] = field(default=100, kw_only=False)
    max_depth: int | None = 5
    sparse_output: Annotated[bool, BOOLEAN] = True

    # These are fixed, and no parameters.
    criterion = "squared_error"
    max_features = 1
    ccp_alpha = 0.0
    monotonic_cst = None

    def _recipe(self) -> Recipe:
        return Recipe("embedding")

    def _read_targets(self, y: object, n_rows: int) -> Targets:
        # As in scikit-learn, the trees are regression trees on noise.
        return encode_numbers(check_random_state(self.random_state).uniform(size=n_rows))

    def _shap_subject(self) -> NoReturn:
        raise TypeError(
            "An embedding predicts nothing, so it has no SHAP values or partial dependence."
        )

    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees on X, where rows of weight 0 are left out. ``y`` is ignored."""
        fit_forest(self, X, None, sample_weight)
        return self

    def fit_transform(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Table:
        """Return ``fit(X, y, sample_weight).transform(X)``."""
        return self.fit(X, y, sample_weight).transform(X)

    def transform(self, X: Table) -> Table:
        """Return a matrix of rows by leaves, with a 1 at each leaf that a row reaches."""
        nodes = self.apply(X) + self._node_offsets()[:-1]
        columns = np.cumsum(self._fitted().leaf_mask()) - 1
        indptr = np.arange(0, nodes.size + 1, len(self))
        matrix = indicator_matrix(columns[nodes.ravel()], indptr, int(columns[-1]) + 1, np.float64)
        return matrix if self.sparse_output else matrix.toarray()

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return ``randomtreesembedding_<tree>_<leaf id>`` for each column of ``transform``.

        ``input_features``, if given, is only checked against the features seen in ``fit``.
        """
        leaves = self._leaves()
        check_input_features(self, input_features)
        names = [f"randomtreesembedding_{t}_{leaf}" for t, ids in enumerate(leaves) for leaf in ids]
        return np.array(names, dtype=object)

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """OneHotEncoder: Turns the result of ``apply`` into that of ``transform``."""
        leaves = self._leaves()
        encoder = OneHotEncoder(categories=leaves, sparse_output=self.sparse_output)
        return encoder.fit([[ids[0] for ids in leaves]])

    def _leaves(self) -> list[Array]:
        """Return the node ids of each tree's leaves."""
        return [
            np.flatnonzero(tree)
            for tree in np.split(self._fitted().leaf_mask(), self._node_offsets()[1:-1])
        ]

    def _export_into(self, model: SklearnObject) -> None:
        super()._export_into(model)
        model.one_hot_encoder_ = self.one_hot_encoder_
        record_output_width(model, int(self._fitted().leaf_mask().sum()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags
