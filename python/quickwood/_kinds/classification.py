"""Forests and trees that predict classes. A leaf holds each class's share of its rows."""

from typing import Annotated, ClassVar, TypeAlias

import numpy as np
import sklearn.ensemble
import sklearn.tree
from sklearn.utils import ClassifierTags, Tags

from quickwood._base.estimator import Estimator, Recipe
from quickwood._core import Forest
from quickwood._estimators.forest import DropInForest, SupervisedForest
from quickwood._estimators.public import public_estimator
from quickwood._estimators.tree import DropInTree
from quickwood._input.features import CoreTable
from quickwood._input.targets import (
    Targets,
    check_targets,
    decode_labels,
    encode_labels,
    split_outputs,
)
from quickwood._parameters import NONE, declares_parameters, instance, options
from quickwood._state import is_array, require
from quickwood._types import Array, ArrayLike, ClassWeight, MaxFeatures, SklearnObject, Table
from quickwood._warn import warn

Probabilities: TypeAlias = Array | list[Array]
"""Rows by classes; with several outputs, a list of such arrays."""

_CLASS_WEIGHTS = NONE | instance((dict, list), "a dict or a list of dicts")


class PredictsClasses(Estimator):
    """Any model whose y is labels."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "classes_": "ndarray or list\nThe sorted labels; with several outputs, a list of them.",
        "n_classes_": "int or list\nHow many labels there are, likewise.",
    }
    _learned = frozenset({"classes_", "n_classes_"})
    _has_classes = _exports_to_onnx = True

    def _read_targets(self, y: ArrayLike | None, n_rows: int) -> Targets:
        return encode_labels(check_targets(y, n_rows, type(self).__name__))

    def _set_outputs(self, n_outputs: int, classes: list[Array] | None) -> None:
        assert classes is not None
        counts = [len(labels) for labels in classes]
        self.n_outputs_ = n_outputs
        # As in scikit-learn, the types of these depend on the number of outputs.
        self.classes_: SklearnObject = classes[0] if n_outputs == 1 else classes
        self.n_classes_: SklearnObject = counts[0] if n_outputs == 1 else counts

    def _classes(self) -> list[Array]:
        return [self.classes_] if self.n_outputs_ == 1 else list(self.classes_)

    def _check_fitted_state(self, forest: Forest) -> None:
        super()._check_fitted_state(forest)
        counts, classes = forest.n_classes or [], self._classes()
        fit = (is_array(labels, "biufUSTMmO", n) for labels, n in zip(classes, counts, strict=True))
        require(len(classes) == len(counts) and all(fit), "classes_")
        require(np.array_equal(np.ravel(self.n_classes_), counts), "n_classes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_label=True)
        tags.target_tags.required = True
        return tags


@declares_parameters
class Classifier(PredictsClasses):
    """What the trees and forests of this kind share."""

    _parameter_docs: ClassVar[dict[str, str]] = {
        "criterion": """{"gini", "entropy", "log_loss"}
The impurity that splits reduce. The last two are the same: entropy in bits.""",
        "class_weight": """dict, list of dicts, str or None
A factor on each class's sample weights: by label, with a dict per output if there are several.
``"balanced"`` gives all classes the same total. Forests also take ``"balanced_subsample"``,
which balances each tree's own draws.""",
    }

    criterion: Annotated[str, options("gini", "entropy", "log_loss")] = "gini"

    def _shap_subject(self) -> str:
        return "vote share" if self._fitted().voting == "hard" else "probability"

    def predict(self, X: Table) -> Array:
        """Return each row's most probable class; of equals, the first in ``classes_``."""

        def labels(forest: Forest, X: CoreTable, n_jobs: int | None) -> Array:
            return decode_labels(forest.predict_classes(X, n_jobs), self._classes())

        return self._run(labels, X, copies_result=True)

    def predict_proba(self, X: Table) -> Probabilities:
        """Return the probabilities, rows by ``classes_``; a list of these for several outputs."""
        return split_outputs(self._run(Forest.predict, X), self._classes())

    def predict_log_proba(self, X: Table) -> Probabilities:
        """Return the natural logarithm of ``predict_proba(X)``."""
        shares = self.predict_proba(X)
        if not isinstance(shares, list):
            return np.log(shares, out=shares)
        return [np.log(part, out=part) for part in shares]


@public_estimator
class DecisionTreeClassifier(Classifier, DropInTree, sklearn.tree.DecisionTreeClassifier):
    """A classification tree whose every split is the best among the features drawn.

    Examples
    --------
    >>> from quickwood import DecisionTreeClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    >>> tree.predict(X[::50]).tolist()
    [0, 1, 2]
    """

    class_weight: Annotated[ClassWeight, _CLASS_WEIGHTS | options("balanced")] = None

    def _recipe(self) -> Recipe:
        return Recipe("classification", class_weight=self.class_weight)

    def _set_outputs(self, n_outputs: int, classes: list[Array] | None) -> None:
        super()._set_outputs(n_outputs, classes)
        # Trees, unlike forests, hold these as NumPy integers.
        self.n_classes_ = np.array(self.n_classes_, dtype=np.intp)[()]

    def predict(self, X: Table, check_input: bool = True) -> Array:
        """Return the heaviest class in each row's leaf; of equals, the first in ``classes_``."""
        return super().predict(X)

    def predict_proba(self, X: Table, check_input: bool = True) -> Probabilities:
        """Return each class's share of each row's leaf; a list of these for several outputs."""
        return super().predict_proba(X)


@public_estimator
class ExtraTreeClassifier(DecisionTreeClassifier, sklearn.tree.ExtraTreeClassifier):
    """A classification tree that picks the best of one random cut per feature drawn.

    Examples
    --------
    >>> from quickwood import ExtraTreeClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> tree = ExtraTreeClassifier(random_state=0).fit(X[::2], y[::2])
    >>> print(f"{tree.score(X[1::2], y[1::2]):.2f}")
    0.91
    """

    splitter: str = "random"
    max_features: MaxFeatures = "sqrt"


@declares_parameters
class ForestClassifier(Classifier, SupervisedForest, DropInForest):
    """A forest that averages or counts its trees' opinions on classes."""

    _parameter_docs: ClassVar[dict[str, str]] = {
        "voting": """{"soft", "hard"}
Average the trees' probabilities, or give each tree one vote, so that probabilities are shares
of the votes.""",
        "sampling": """{"uniform", "stratified", "balanced"}
How a tree draws its rows: from all at once; from each class its own share, and at least one;
or from each class as many as the rarest has. Balanced trees find rare classes, and their
probabilities are those of a world in which all classes are equally common.""",
    }
    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_decision_function_": """ndarray
With ``oob_score``: each row's out-of-bag probabilities, NaN if every tree drew it.""",
    }

    max_features: MaxFeatures = "sqrt"
    class_weight: Annotated[
        ClassWeight, _CLASS_WEIGHTS | options("balanced", "balanced_subsample")
    ] = None
    voting: Annotated[str, options("soft", "hard")] = "soft"
    sampling: Annotated[str, options("uniform", "stratified", "balanced")] = "uniform"

    def _recipe(self) -> Recipe:
        per_tree = bool(self.bootstrap) and self.class_weight == "balanced_subsample"
        class_weight = None if per_tree else self.class_weight
        return Recipe("classification", self.voting, self.sampling, class_weight, per_tree)

    def _check_combinations(self) -> None:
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


@public_estimator
class RandomForestClassifier(ForestClassifier, sklearn.ensemble.RandomForestClassifier):
    """Breiman's random forest for classes.

    Each tree trains on a bootstrap sample, and each node takes the best of all cuts of a fresh
    random subset of the features.

    Examples
    --------
    >>> from quickwood import RandomForestClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> print(f"{forest.oob_score_:.2f}")
    0.95
    >>> forest.predict_proba(X[:1])
    array([[1., 0., 0.]])
    """

    _member = DecisionTreeClassifier


@public_estimator
class ExtraTreesClassifier(ForestClassifier, sklearn.ensemble.ExtraTreesClassifier):
    """Extremely randomised trees for classes.

    Each node tries one random cut on each feature that it draws, and takes the best.

    Examples
    --------
    >>> from quickwood import ExtraTreesClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = ExtraTreesClassifier(random_state=0).fit(X[::2], y[::2])
    >>> print(f"{forest.score(X[1::2], y[1::2]):.2f}")
    0.95
    """

    _member = ExtraTreeClassifier
    bootstrap: bool = False
