"""The interface through which the benchmark trains and calls each library."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from tables import Table

BINS = 255

Predict = Callable[[Any], np.ndarray]


def convert_text_to_categories(X: Any, table: Table) -> Any:
    """Convert string columns to pandas categoricals, which most peers require."""
    return X.astype(dict.fromkeys(table.text_columns, "category")) if table.text_columns else X


@dataclass(frozen=True)
class Settings:
    learner: str  # A growth policy of boosting, or a key of forests.CLASS_NAMES.
    max_depth: int | None
    max_leaves: int | None
    tree_count: int
    thread_count: int
    variant: str | None = None  # One of boosters.VARIANTS.
    sampled_tree_count: int | None = None  # If set, Hornbeam uses gradient-based sampling.


@dataclass
class Predictor:
    predict_batch: Predict
    predict_row: Predict | None = None  # Takes a 1-D array or a dict, if the library supports it.


class Library:
    name: str
    module: str
    learners: tuple[str, ...]
    containers: tuple[str, ...] = ("array",)  # The values of Table.container that it accepts.

    def supports(self, table: Table, settings: Settings) -> bool:
        return (
            settings.learner in self.learners
            and table.container in self.containers
            and self.supports_loss(table, settings)
        )

    def supports_loss(self, table: Table, settings: Settings) -> bool:
        return table.objective is None and settings.variant is None

    def import_api(self) -> None:
        """Import the library, so that the import is excluded from time and memory measurements."""
        self.api = import_module(self.module)

    def fit(self, table: Table, settings: Settings) -> Any:
        raise NotImplementedError

    def make_predictor(self, model: Any, table: Table, settings: Settings) -> Predictor:
        return Predictor(model.predict_proba if table.n_classes else model.predict)

    def make_converted_predictors(
        self, model: Any, table: Table, settings: Settings
    ) -> dict[str, Predictor]:
        return {}


class HornbeamLibrary(Library):
    name = module = "hornbeam"
    containers = ("array", "frame", "sparse")

    def import_api(self) -> None:
        super().import_api()
        for name in self.api.__all__:
            getattr(self.api, name)

    def make_predictor(self, model: Any, table: Table, settings: Settings) -> Predictor:
        predict = model.predict_proba if table.n_classes else model.predict
        row = None if table.container == "sparse" else predict
        return Predictor(partial(predict, n_jobs=settings.thread_count), row)
