"""Bringing scikit-learn's models in, and introducing ours to skl2onnx."""

import quickwood
from quickwood._estimators.drop_in import DropIn
from quickwood._kinds.classification import ExtraTreesClassifier, RandomForestClassifier
from quickwood._types import OnnxObject, SklearnObject


def _drop_ins() -> dict[type, type[DropIn]]:
    """Return each of our public classes that has a twin in scikit-learn, by that twin."""
    public = (getattr(quickwood, name) for name in dir(quickwood))
    return {cls._twin(): cls for cls in public if isinstance(cls, type) and issubclass(cls, DropIn)}


def from_sklearn(model: SklearnObject) -> SklearnObject:
    """Return a fitted scikit-learn forest or tree as quickwood's class of the same name.

    The result has the same predictions, node ids and importances, and shares nothing with
    ``model``. It does not know which rows its trees drew.

    Examples
    --------
    >>> import quickwood
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> theirs = RandomForestClassifier(10, random_state=0).fit(X, y)
    >>> quickwood.from_sklearn(theirs).predict(X[::50]).tolist()
    [0, 1, 2]
    """
    if isinstance(model, DropIn):
        model._require_raw_trees("from_sklearn")
        model = model.to_sklearn()
    drop_ins = _drop_ins()
    for base in type(model).__mro__:
        if base in drop_ins:
            return drop_ins[base]._from_twin(model)
    raise TypeError(f"Expected a scikit-learn forest or decision tree, got {type(model).__name__}.")


def register_skl2onnx() -> None:
    """Let skl2onnx convert quickwood's estimators, alone or in pipelines.

    It picks converters by exact type, so subclassing scikit-learn's classes is not enough.

    Examples
    --------
    >>> import quickwood
    >>> import skl2onnx
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> pipeline = make_pipeline(StandardScaler(), quickwood.RandomForestRegressor(5)).fit(X, y)
    >>> quickwood.register_skl2onnx()
    >>> skl2onnx.to_onnx(pipeline, X[:1].astype("float32")).graph.node[1].op_type
    'TreeEnsembleRegressor'
    """
    from skl2onnx._parse import sklearn_parsers_map
    from skl2onnx._supported_operators import sklearn_classifier_list, sklearn_operator_name_map

    # Its public function would register its converters again, which takes as much private API.
    for twin, cls in _drop_ins().items():
        sklearn_operator_name_map[cls] = sklearn_operator_name_map[twin]
        if twin in sklearn_parsers_map:
            sklearn_parsers_map[cls] = sklearn_parsers_map[twin]
        if twin in sklearn_classifier_list and cls not in sklearn_classifier_list:
            sklearn_classifier_list.append(cls)
    _register_forest_classifiers()


def _register_forest_classifiers() -> None:
    """Make these give probabilities when ``CalibratedClassifierCV``'s converter asks for scores.

    It asks every forest but the exact type ``sklearn.ensemble.RandomForestClassifier`` for the
    output of a ``decision_function``, which no forest has.
    """
    from skl2onnx import get_model_alias, update_registered_converter
    from skl2onnx.common._registration import get_converter, get_shape_calculator

    alias = get_model_alias(RandomForestClassifier._twin())
    converter, shapes = get_converter(alias), get_shape_calculator(alias)

    def convert(scope: OnnxObject, operator: OnnxObject, container: OnnxObject) -> None:
        container.add_options(id(operator.raw_operator), {"raw_scores": False})
        converter(scope, operator, container)

    for cls in RandomForestClassifier, ExtraTreesClassifier:
        options = converter.get_allowed_options()
        update_registered_converter(
            cls, f"Quickwood{cls.__name__}", shapes, convert, options=options
        )
