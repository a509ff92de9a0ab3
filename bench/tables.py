"""The benchmark tables: seeded synthetic data, or Parquet files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from objectives import OBJECTIVES

# Such as 1Mx28-binary, 20kx54-7class, 200kx28-poisson, 20kx30-text or 200kx28-regression-missing.
NAME = re.compile(r"(?P<rows>\d+[kM]?)x(?P<columns>\d+)-(?P<task>\w+)(-(?P<transform>\w+))?")
# Transformations of the normal features, applied after the target has been computed from them.
TRANSFORMS: dict[str | None, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    None: lambda X, _: X,
    "float64": lambda X, rng: X + 1e-9 * rng.random(X.shape),
    "bits": lambda X, rng: (rng.normal(0.5, 0.7, X.shape[1]) < X).astype(np.float32),
    "integers": lambda X, _: np.round(2 * X),
    "skewed": lambda X, _: np.expm1(3 * np.maximum(X - 0.5, 0)),
    "missing": lambda X, rng: np.where(rng.random(X.shape, np.float32) < 0.5, np.nan, X),
}
# The category count of each string column.
TEXT_CATEGORIES = [2, 3, 5, 8, 12, 25, 50, 200, 2000, 20_000]
SPARSE_DENSITY = 0.001
MEAN_QUERY_ROWS = 100
MAX_TEST_ROWS = 200_000
MAX_TEST_VALUES = 100_000_000
MAX_INTEGER_CLASSES = 30


@dataclass
class Table:
    X: Any  # an array, a pandas frame or a CSR matrix
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    n_classes: int
    objective: str | None = None  # A key of OBJECTIVES. The default is squared error or log loss.
    qid: np.ndarray | None = None  # ascending, for ranking
    qid_test: np.ndarray | None = None

    @property
    def container(self) -> str:
        if isinstance(self.X, np.ndarray):
            return "array"
        return "frame" if isinstance(self.X, pd.DataFrame) else "sparse"

    @cached_property
    def text_columns(self) -> list[str]:
        return list(self.X.select_dtypes("str")) if self.container == "frame" else []

    def compute_loss(self, predicted: np.ndarray) -> float:
        """Return the test loss: the objective, RMSE, or log loss with probabilities from 1e-6."""
        predicted = np.asarray(predicted, dtype=np.float64).reshape(len(self.y_test), -1)
        if self.objective:
            queries = [] if self.qid_test is None else [self.qid_test]
            return float(
                OBJECTIVES[self.objective].compute_loss(self.y_test, predicted.squeeze(), *queries)
            )
        if self.n_classes == 0:
            return float(np.sqrt(np.mean((predicted[:, 0] - self.y_test) ** 2)))
        if predicted.shape[1] == 1:
            predicted = np.hstack([1 - predicted, predicted])
        true_class_probabilities = predicted[np.arange(len(predicted)), self.y_test.astype(int)]
        return float(-np.log(np.clip(true_class_probabilities, 1e-6, 1)).mean())


def draw_signal(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a sum of linear, periodic and interaction terms, which needs deep trees to fit."""
    total = np.zeros(len(X))
    for _ in range(10):
        a, b, c, d, e = (X[:, j] for j in rng.choice(X.shape[1], 5, replace=X.shape[1] < 5))
        total += rng.normal() * a + rng.normal() * np.sin(2 * b)
        total += rng.normal() * a * c + rng.normal() * (d > 0.3) * np.abs(e)
    return (total - total.mean()) / total.std()


def _draw_targets(objective: str, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    signal = draw_signal(X, rng)
    if objective in ("4targets", "4labels"):
        signals = np.column_stack([signal + 0.7 * draw_signal(X, rng) for _ in range(4)])
        noise = rng.logistic(size=signals.shape)
        return 2 * signals + noise > 0 if "labels" in objective else signals + 0.3 * noise
    if objective in ("cox", "aft"):
        times, ends = np.exp(signal + rng.normal(size=len(X))), rng.exponential(3, len(X))
        return np.column_stack([np.minimum(times, ends), np.where(times < ends, times, np.inf)])
    if objective == "ranking":
        return np.digitize(signal + 0.5 * rng.normal(size=len(X)), [0, 1, 2, 2.7])
    mean = 2 * np.exp(signal / 2)
    if objective == "poisson":
        return rng.poisson(mean)
    if objective == "gamma":
        return rng.gamma(4, mean / 4)
    if objective == "tweedie":
        return rng.gamma(rng.poisson(mean))
    return signal + 0.5 * rng.standard_t(3, len(signal))


def _draw_text_frame(
    row_count: int, columns: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a frame and its signal. Category frequencies are skewed, and each has an effect."""
    numbers = rng.standard_normal((row_count, columns - len(TEXT_CATEGORIES)), dtype=np.float32)
    frame = pd.DataFrame(numbers).add_prefix("number_")
    signal = draw_signal(numbers, rng)
    for i, size in enumerate(TEXT_CATEGORIES):
        codes = (size * rng.random(row_count) ** 2).astype(int)
        names = pd.array([f"{'abcdefghij'[i] * 3}-{k}" for k in rng.permutation(size)], "str")
        frame[f"text_{i}"] = names[codes]
        signal += 0.3 * rng.normal(size=size)[codes] * (1 + (i % 3 == 0) * numbers[:, i])
    return frame, (signal - signal.mean()) / signal.std()


def _draw_sparse_matrix(
    name: str, row_count: int, columns: int, rng: np.random.Generator
) -> tuple[Any, np.ndarray]:
    """Return a CSR matrix and its signal. Column frequencies are uniform, or skewed for words."""
    per_row = round(SPARSE_DENSITY * columns)
    draws = rng.random(row_count * per_row)
    column_indices = 20 * (columns / 20 + 1) ** draws - 20 if "words" in name else columns * draws
    values = 1 - rng.random(len(draws)) if "reals" in name else np.ones(len(draws))
    offsets = np.arange(0, len(draws) + 1, per_row, dtype=np.int32)
    X = scipy.sparse.csr_matrix(
        (values.astype(np.float32), column_indices.astype(np.int32), offsets), (row_count, columns)
    )
    X.sum_duplicates()
    if "ones" in name:
        X.data[:] = 1
    signal = X @ (rng.normal(size=columns) * (np.arange(columns) < 1000))
    return X, (signal - signal.mean()) / signal.std()


def _count_classes(task: str) -> int:
    if task.endswith("class"):
        return int(task.removesuffix("class"))
    return 0 if task != "4labels" and task in ("regression", *OBJECTIVES) else 2


def make_synthetic_table(name: str) -> Table:
    name_parts = NAME.fullmatch(name)
    assert name_parts
    rows = int(name_parts["rows"].replace("k", "000").replace("M", "000000"))
    columns, task = int(name_parts["columns"]), name_parts["task"]
    n_classes = _count_classes(task)
    rng = np.random.default_rng(0)
    if task in ("text", "ones", "reals", "words"):
        row_count = rows + MAX_TEST_ROWS
        X, signal = (
            _draw_text_frame(row_count, columns, rng)
            if "text" in name
            else _draw_sparse_matrix(name, row_count, columns, rng)
        )
        y = (2.5 * signal + rng.logistic(size=row_count) > 0).astype(np.float32)
        return Table(X[:rows], y[:rows], X[rows:], y[rows:], n_classes)
    row_count = rows + min(MAX_TEST_ROWS, MAX_TEST_VALUES // columns)
    X = rng.standard_normal((row_count, columns), dtype=np.float32)
    if task in OBJECTIVES:
        y = _draw_targets(task, X, rng)
    elif n_classes == 0:
        y = draw_signal(X, rng) + 0.5 * rng.normal(size=row_count)
    elif n_classes == 2:
        y = 2.5 * draw_signal(X, rng) + rng.logistic(size=row_count) > 0
    else:
        logits = [2 * draw_signal(X, rng) + rng.gumbel(size=row_count) for _ in range(n_classes)]
        y = np.argmax(logits, axis=0)
    X, y = TRANSFORMS[name_parts["transform"]](X, rng), y.astype(np.float32)
    objective = task if task in OBJECTIVES else None
    table = Table(X[:rows], y[:rows], X[rows:], y[rows:], n_classes, objective)
    if task == "ranking":
        offsets = rng.integers(MEAN_QUERY_ROWS, size=row_count) == 0
        table.qid, table.qid_test = np.cumsum(offsets[:rows]), np.cumsum(offsets[rows:])
    return table


def _split_ranking_table(frame: pd.DataFrame) -> Table:
    """Use the last fifth of the queries as the test set."""
    frame = frame.sort_values("query", task="stable")
    qid, y = pd.factorize(frame.pop("query"))[0], frame.pop("target").to_numpy(np.float32)
    X, row_count = np.ascontiguousarray(frame, np.float32), qid.searchsorted(0.8 * qid[-1], "right")
    return Table(
        X[:row_count],
        y[:row_count],
        X[row_count:],
        y[row_count:],
        0,
        "ranking",
        qid[:row_count],
        qid[row_count:],
    )


def read_parquet_table(path: Path, seed: int = 0, *, as_codes: bool = False) -> Table:
    """Read a table whose label is the column `target`, with a random quarter as the test set.

    A table with strings stays a frame, unless `as_codes` replaces them by ordinal codes.
    """
    frame = pd.read_parquet(path)
    if "query" in frame:
        return _split_ranking_table(frame)
    target = frame.pop("target")
    for name, column in frame.items():
        if as_codes and not pd.api.types.is_numeric_dtype(column):
            frame[name] = np.where(column.isna(), np.nan, pd.factorize(column, sort=True)[0])
    n_classes = 0
    if not pd.api.types.is_numeric_dtype(target) or (
        not pd.api.types.is_float_dtype(target) and target.nunique() <= MAX_INTEGER_CLASSES
    ):
        target, classes = pd.factorize(target, sort=True)
        n_classes = len(classes)
    is_numeric = all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
    X = frame.to_numpy(np.float32, na_value=np.nan) if is_numeric else frame.iloc
    y = np.asarray(target, dtype=np.float32)
    order = np.random.default_rng(seed).permutation(len(y))
    test, train = np.split(order, [len(y) // 4])
    return Table(X[train], y[train], X[test], y[test], n_classes)


def load_table(source: str) -> Table:
    return (
        make_synthetic_table(source) if NAME.fullmatch(source) else read_parquet_table(Path(source))
    )
