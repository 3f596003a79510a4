"""Forests and trees that predict classes. A leaf holds each class's share of its rows."""

from collections.abc import Mapping
from typing import ClassVar, TypeAlias

import numpy as np
import sklearn.ensemble
import sklearn.tree
from numpy.typing import ArrayLike
from sklearn.utils import ClassifierTags, Tags

from quickwood._base.estimator import Estimator, Recipe
from quickwood._core import Forest
from quickwood._estimators.docs import documented
from quickwood._estimators.forest import DropInForest, SupervisedForest
from quickwood._estimators.tree import SINGLE_TREE_RULES, DropInTree
from quickwood._input.features import CoreTable
from quickwood._input.targets import (
    Targets,
    check_targets,
    decode_labels,
    encode_labels,
    split_outputs,
)
from quickwood._parameters import FOREST_RULES, NONE, TREE_RULES, Constraint, instance, options
from quickwood._state import is_array, require
from quickwood._types import (
    Array,
    ClassWeight,
    MaxFeatures,
    OobScore,
    Seed,
    SklearnObject,
    Table,
    TreeCount,
)
from quickwood._warn import warn

Probabilities: TypeAlias = Array | list[Array]
"""Rows by classes; with several outputs, a list of such arrays."""

_CRITERIA = options("gini", "entropy", "log_loss")
_CLASS_WEIGHTS = NONE | instance((dict, list), "a dict or a list of dicts")


class Classifier(Estimator):
    """What the trees and forests of this kind share."""

    _criterion_doc = """{"gini", "entropy", "log_loss"}
The impurity that splits reduce. The last two are the same: entropy in bits."""
    _attribute_docs: ClassVar[dict[str, str]] = {
        "classes_": "ndarray or list\nThe sorted labels; with several outputs, a list of them.",
        "n_classes_": "int or list\nHow many labels there are, likewise.",
    }
    _learned = frozenset({"classes_", "n_classes_"})
    _has_classes = _has_predict = _exports_to_onnx = True

    # As in scikit-learn, the types of these depend on the number of outputs.
    classes_: SklearnObject
    n_classes_: SklearnObject

    def _read_targets(self, y: ArrayLike | None, n_rows: int) -> Targets:
        return encode_labels(check_targets(y, n_rows, type(self).__name__))

    def _set_outputs(self, n_outputs: int, classes: list[Array] | None) -> None:
        assert classes is not None
        counts = [len(labels) for labels in classes]
        self.n_outputs_ = n_outputs
        self.classes_ = classes[0] if n_outputs == 1 else classes
        self.n_classes_ = counts[0] if n_outputs == 1 else counts

    def _classes(self) -> list[Array]:
        return [self.classes_] if self.n_outputs_ == 1 else list(self.classes_)

    def _shap_subject(self) -> str:
        return "vote share" if self._fitted().voting == "hard" else "probability"

    def _predict_labels(self, X: Table) -> Array:
        return self._run(self._labels_of, X, copies_result=True)

    def _labels_of(self, forest: Forest, X: CoreTable, n_jobs: int | None) -> Array:
        return decode_labels(forest.predict_classes(X, n_jobs), self._classes())

    def _predict_shares(self, X: Table) -> Probabilities:
        return split_outputs(self._run(Forest.predict, X), self._classes())

    def predict_log_proba(self, X: Table) -> Probabilities:
        """Return the natural logarithm of ``predict_proba(X)``."""
        shares: Probabilities = self.predict_proba(X)
        if not isinstance(shares, list):
            return np.log(shares, out=shares)
        return [np.log(part, out=part) for part in shares]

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


@documented
class DecisionTreeClassifier(Classifier, DropInTree, sklearn.tree.DecisionTreeClassifier):
    """A classification tree whose every split is the best among the features drawn."""

    _rules: ClassVar[Mapping[str, Constraint]] = SINGLE_TREE_RULES | {
        "criterion": _CRITERIA,
        "class_weight": _CLASS_WEIGHTS | options("balanced"),
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        handle_unknown: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def _recipe(self) -> Recipe:
        return Recipe("classification", class_weight=self.class_weight)

    def _set_outputs(self, n_outputs: int, classes: list[Array] | None) -> None:
        super()._set_outputs(n_outputs, classes)
        # Trees, unlike forests, hold these as NumPy integers.
        self.n_classes_ = np.array(self.n_classes_, dtype=np.intp)[()]

    def predict(self, X: Table, check_input: bool = True) -> Array:
        """Return the heaviest class in each row's leaf; of equals, the first in ``classes_``."""
        return self._predict_labels(X)

    def predict_proba(self, X: Table, check_input: bool = True) -> Probabilities:
        """Return each class's share of each row's leaf; a list of these for several outputs."""
        return self._predict_shares(X)


@documented
class ExtraTreeClassifier(DecisionTreeClassifier, sklearn.tree.ExtraTreeClassifier):
    """A classification tree that picks the best of one random cut per feature drawn."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: MaxFeatures = "sqrt",
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        handle_unknown: str = "auto",
    ) -> None:
        self._store_parameters(locals())


class ForestClassifier(Classifier, SupervisedForest, DropInForest):
    """A forest that averages or counts its trees' opinions on classes."""

    _rules: ClassVar[Mapping[str, Constraint]] = {
        **TREE_RULES,
        **FOREST_RULES,
        "criterion": _CRITERIA,
        "class_weight": _CLASS_WEIGHTS | options("balanced", "balanced_subsample"),
        "voting": options("soft", "hard"),
        "sampling": options("uniform", "stratified", "balanced"),
    }
    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_decision_function_": """ndarray
With ``oob_score``: each row's out-of-bag probabilities, NaN if every tree drew it.""",
    }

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

    def predict(self, X: Table) -> Array:
        """Return each row's most probable class; of equals, the first in ``classes_``."""
        return self._predict_labels(X)

    def predict_proba(self, X: Table) -> Probabilities:
        """Return the probabilities, rows by ``classes_``; a list of these for several outputs."""
        return self._predict_shares(X)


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
