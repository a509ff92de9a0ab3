"""Hornbeam: fast decision trees, random forests, AdaBoost and gradient boosting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hornbeam import _core
from hornbeam._model import Model, load

if TYPE_CHECKING:
    from hornbeam import dask as dask
    from hornbeam import plot as plot
    from hornbeam._callbacks import Metric, Progress
    from hornbeam._data.dataset import Dataset
    from hornbeam._data.targets import censored
    from hornbeam._estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
    from hornbeam._estimators.boosting import (
        GradientBoostingClassifier,
        GradientBoostingRanker,
        GradientBoostingRegressor,
    )
    from hornbeam._estimators.forest import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from hornbeam._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
    from hornbeam._explain.dependence import PartialDependence
    from hornbeam._explain.importances import Importances
    from hornbeam._explain.shap import Explanation
    from hornbeam._explain.summary import Summary
    from hornbeam._explain.trees import InferencePath, Step
    from hornbeam._importers import import_model

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "Dataset",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "Explanation",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "Importances",
    "InferencePath",
    "Metric",
    "Model",
    "PartialDependence",
    "Progress",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Step",
    "Summary",
    "build_info",
    "censored",
    "import_model",
    "load",
]

# The module that defines each name or estimator family. These are imported on first use, so that a
# program that only loads a model and predicts does not import scikit-learn.
_LAZY_MODULES = {
    "Dataset": "_data.dataset",
    "Explanation": "_explain.shap",
    "Importances": "_explain.importances",
    "InferencePath": "_explain.trees",
    "PartialDependence": "_explain.dependence",
    "Step": "_explain.trees",
    "Summary": "_explain.summary",
    "Metric": "_callbacks",
    "Progress": "_callbacks",
    "censored": "_data.targets",
    "import_model": "_importers",
    "AdaBoost": "_estimators.adaboost",
    "DecisionTree": "_estimators.tree",
    "ExtraTrees": "_estimators.forest",
    "GradientBoosting": "_estimators.boosting",
    "RandomForest": "_estimators.forest",
}


def build_info() -> dict[str, Any]:
    """Describe this build of Hornbeam.

    Returns
    -------
    dict
        `version`, `compiler`, `simd` (the instruction set in use), `simd_levels` (those available)
        and `threads` (the default thread count).
    """
    return _core.get_build_info()


__version__: str = build_info()["version"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # These are not in __all__, because they need optional dependencies.
        if name in ("dask", "plot"):
            return import_module(f"hornbeam.{name}")
        if name not in __all__:
            raise AttributeError(f"module 'hornbeam' has no attribute {name!r}")
        family = name.removesuffix("Classifier").removesuffix("Regressor").removesuffix("Ranker")
        return getattr(import_module(f"hornbeam.{_LAZY_MODULES[family]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
