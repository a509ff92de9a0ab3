"""Trains each library's trees, forests and AdaBoost with scikit-learn's default settings."""

import math
from importlib import import_module
from typing import Any

from library import BINS, HornbeamLibrary, Library, Predictor, Settings
from tables import Table

CLASS_NAMES = {
    "forest": "RandomForest",
    "extra_trees": "ExtraTrees",
    "oblique_forest": "RandomForest",
    "tree": "DecisionTree",
    "adaboost": "AdaBoost",
}


def _get_max_features(table: Table) -> int:
    return math.isqrt(table.X.shape[1]) if table.n_classes else table.X.shape[1]


def _fit(api: Any, table: Table, settings: Settings, **params: Any) -> Any:
    """Fit with any module that has scikit-learn's estimator classes."""
    if settings.learner != "tree":
        params["n_estimators"] = settings.tree_count
    if settings.learner not in ("tree", "adaboost"):
        params |= {"max_features": _get_max_features(table), "n_jobs": settings.thread_count}
    name = CLASS_NAMES[settings.learner] + ("Classifier" if table.n_classes else "Regressor")
    return getattr(api, name)(random_state=0, **params).fit(table.X, table.y)


class Hornbeam(HornbeamLibrary):
    learners = tuple(CLASS_NAMES)

    def fit(self, table: Table, settings: Settings) -> Any:
        oblique = settings.learner == "oblique_forest"
        return _fit(self.api, table, settings, oblique=oblique, n_jobs=settings.thread_count).model_


class ScikitLearn(Library):
    name, module = "scikit-learn", "sklearn.ensemble"
    learners = ("forest", "extra_trees", "tree", "adaboost")
    containers = ("array", "sparse")

    def fit(self, table: Table, settings: Settings) -> Any:
        return _fit(
            import_module("sklearn.tree") if settings.learner == "tree" else self.api,
            table,
            settings,
        )


class OneDAL(Library):
    name, module = "oneDAL", "sklearnex.ensemble"
    learners = ("forest", "extra_trees")

    def fit(self, table: Table, settings: Settings) -> Any:
        return _fit(self.api, table, settings, max_bins=BINS)


class YDF(Library):
    name = module = "ydf"
    learners = ("forest", "oblique_forest")

    def fit(self, table: Table, settings: Settings) -> Any:
        self.api.verbose(0)
        params: dict[str, Any] = {"num_candidate_attributes": _get_max_features(table)}
        if settings.learner == "oblique_forest":
            params = {
                "split_axis": "SPARSE_OBLIQUE",
                "sparse_oblique_normalization": "STANDARD_DEVIATION",
                "sparse_oblique_num_projections_exponent": 1.0,
            }
        learner = self.api.RandomForestLearner(
            label="y",
            task=self.api.Task.CLASSIFICATION if table.n_classes else self.api.Task.REGRESSION,
            num_trees=settings.tree_count,
            max_depth=-1,
            min_examples=1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=settings.thread_count,
            **params,
        )
        return learner.train(
            {"X": table.X, "y": table.y.astype(int) if table.n_classes else table.y}
        )

    def make_predictor(self, model: Any, table: Table, settings: Settings) -> Predictor:
        order: Any = slice(None)
        if table.n_classes > 2:
            order = [model.label_classes().index(str(label)) for label in range(table.n_classes)]
        return Predictor(
            lambda X: model.predict({"X": X}, num_threads=settings.thread_count)[..., order]
        )


FORESTS = [Hornbeam(), OneDAL(), ScikitLearn(), YDF()]
