"""Exact random forests at histogram speed, as drop-in scikit-learn estimators.

Names load on first use, so that ``import quickwood.core`` does not import scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from quickwood import _threads as _threads  # Registers the engine with threadpoolctl.
from quickwood._core import __version__ as __version__

_HOMES = {
    "AutoForestClassifier": "_kinds.automatic",
    "AutoForestRegressor": "_kinds.automatic",
    "CausalForest": "_kinds.causal",
    "DecisionTreeClassifier": "_kinds.classification",
    "DecisionTreeRegressor": "_kinds.regression",
    "ExtraSurvivalTrees": "_kinds.survival",
    "ExtraTreeClassifier": "_kinds.classification",
    "ExtraTreeRegressor": "_kinds.regression",
    "ExtraTreesClassifier": "_kinds.classification",
    "ExtraTreesQuantileRegressor": "_kinds.quantile",
    "ExtraTreesRegressor": "_kinds.regression",
    "ForestImputer": "_imputation.imputer",
    "ForestSelector": "_selection.selector",
    "GridSearchOOB": "_tuning.search",
    "IsolationForest": "_kinds.isolation",
    "RandomForestClassifier": "_kinds.classification",
    "RandomForestQuantileRegressor": "_kinds.quantile",
    "RandomForestRegressor": "_kinds.regression",
    "RandomSurvivalForest": "_kinds.survival",
    "RandomTreesEmbedding": "_kinds.embedding",
    "SurvivalTree": "_kinds.survival",
    "export_text": "_explain.trees",
    "from_sklearn": "_exchange.interop",
    "load": "_exchange.files",
    "merge": "_exchange.merge",
    "oob_curve": "_tuning.curve",
    "oob_importance": "_explain.importance",
    "partial_dependence": "_explain.dependence",
    "plot_tree": "_explain.trees",
    "proximity": "_explain.proximity",
    "register_skl2onnx": "_exchange.interop",
    "save": "_exchange.files",
    "shap_values": "_explain.shap",
    "standard_error": "_inference.jackknife",
    "to_onnx": "_exchange.onnx",
}

if TYPE_CHECKING:
    from quickwood._exchange.files import load as load
    from quickwood._exchange.files import save as save
    from quickwood._exchange.interop import from_sklearn as from_sklearn
    from quickwood._exchange.interop import register_skl2onnx as register_skl2onnx
    from quickwood._exchange.merge import merge as merge
    from quickwood._exchange.onnx import to_onnx as to_onnx
    from quickwood._explain.dependence import partial_dependence as partial_dependence
    from quickwood._explain.importance import oob_importance as oob_importance
    from quickwood._explain.proximity import proximity as proximity
    from quickwood._explain.shap import shap_values as shap_values
    from quickwood._explain.trees import export_text as export_text
    from quickwood._explain.trees import plot_tree as plot_tree
    from quickwood._imputation.imputer import ForestImputer as ForestImputer
    from quickwood._inference.jackknife import standard_error as standard_error
    from quickwood._kinds.automatic import AutoForestClassifier as AutoForestClassifier
    from quickwood._kinds.automatic import AutoForestRegressor as AutoForestRegressor
    from quickwood._kinds.causal import CausalForest as CausalForest
    from quickwood._kinds.classification import DecisionTreeClassifier as DecisionTreeClassifier
    from quickwood._kinds.classification import ExtraTreeClassifier as ExtraTreeClassifier
    from quickwood._kinds.classification import ExtraTreesClassifier as ExtraTreesClassifier
    from quickwood._kinds.classification import RandomForestClassifier as RandomForestClassifier
    from quickwood._kinds.embedding import RandomTreesEmbedding as RandomTreesEmbedding
    from quickwood._kinds.isolation import IsolationForest as IsolationForest
    from quickwood._kinds.quantile import ExtraTreesQuantileRegressor as ExtraTreesQuantileRegressor
    from quickwood._kinds.quantile import (
        RandomForestQuantileRegressor as RandomForestQuantileRegressor,
    )
    from quickwood._kinds.regression import DecisionTreeRegressor as DecisionTreeRegressor
    from quickwood._kinds.regression import ExtraTreeRegressor as ExtraTreeRegressor
    from quickwood._kinds.regression import ExtraTreesRegressor as ExtraTreesRegressor
    from quickwood._kinds.regression import RandomForestRegressor as RandomForestRegressor
    from quickwood._kinds.survival import ExtraSurvivalTrees as ExtraSurvivalTrees
    from quickwood._kinds.survival import RandomSurvivalForest as RandomSurvivalForest
    from quickwood._kinds.survival import SurvivalTree as SurvivalTree
    from quickwood._selection.selector import ForestSelector as ForestSelector
    from quickwood._tuning.curve import oob_curve as oob_curve
    from quickwood._tuning.search import GridSearchOOB as GridSearchOOB
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name in ("core", "dask"):
            return import_module(f"quickwood.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'quickwood' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"quickwood.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
