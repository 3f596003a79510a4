"""Exact random forests at histogram speed, as drop-in scikit-learn estimators.

Names load on first use, so that ``import quickwood.core`` does not import scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from quickwood._core import __version__ as __version__

_HOMES = {
    "DecisionTreeClassifier": "_trees",
    "DecisionTreeRegressor": "_trees",
    "ExtraTreeClassifier": "_trees",
    "ExtraTreeRegressor": "_trees",
    "ExtraTreesClassifier": "_forests",
    "ExtraTreesQuantileRegressor": "_quantile",
    "ExtraTreesRegressor": "_forests",
    "GridSearchOOB": "_search",
    "RandomForestClassifier": "_forests",
    "RandomForestQuantileRegressor": "_quantile",
    "RandomForestRegressor": "_forests",
    "RandomTreesEmbedding": "_embedding",
    "from_sklearn": "_interop",
    "load": "_files",
    "merge": "_merge",
    "oob_curve": "_curve",
    "oob_importance": "_explain.importance",
    "proximity": "_explain.proximity",
    "register_skl2onnx": "_interop",
    "save": "_files",
    "shap_values": "_explain.shap",
    "to_onnx": "_onnx",
}

if TYPE_CHECKING:
    from quickwood._curve import oob_curve as oob_curve
    from quickwood._embedding import RandomTreesEmbedding as RandomTreesEmbedding
    from quickwood._explain.importance import oob_importance as oob_importance
    from quickwood._explain.proximity import proximity as proximity
    from quickwood._explain.shap import shap_values as shap_values
    from quickwood._files import load as load
    from quickwood._files import save as save
    from quickwood._forests import ExtraTreesClassifier as ExtraTreesClassifier
    from quickwood._forests import ExtraTreesRegressor as ExtraTreesRegressor
    from quickwood._forests import RandomForestClassifier as RandomForestClassifier
    from quickwood._forests import RandomForestRegressor as RandomForestRegressor
    from quickwood._interop import from_sklearn as from_sklearn
    from quickwood._interop import register_skl2onnx as register_skl2onnx
    from quickwood._merge import merge as merge
    from quickwood._onnx import to_onnx as to_onnx
    from quickwood._quantile import ExtraTreesQuantileRegressor as ExtraTreesQuantileRegressor
    from quickwood._quantile import RandomForestQuantileRegressor as RandomForestQuantileRegressor
    from quickwood._search import GridSearchOOB as GridSearchOOB
    from quickwood._trees import DecisionTreeClassifier as DecisionTreeClassifier
    from quickwood._trees import DecisionTreeRegressor as DecisionTreeRegressor
    from quickwood._trees import ExtraTreeClassifier as ExtraTreeClassifier
    from quickwood._trees import ExtraTreeRegressor as ExtraTreeRegressor
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name == "dask":
            return import_module("quickwood.dask")
        if name not in _HOMES:
            raise AttributeError(f"module 'quickwood' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"quickwood.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
