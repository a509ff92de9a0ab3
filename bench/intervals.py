"""Compares the coverage and width of default boosting's prediction intervals with LightGBM's.

LightGBM runs conformalized quantile regression (Romano, Patterson and Candès, 2019): it fits the
two quantiles to 80% of the training rows, and calibrates a margin on the others.
"""

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import report
import tables

import hornbeam as hb

COVERAGES = (0.8, 0.95)


def predict_hornbeam_intervals(table: tables.Table, n_jobs: int) -> list[np.ndarray]:
    estimator = hb.GradientBoostingRegressor(n_jobs=n_jobs).fit(table.X, table.y)
    return [estimator.predict_interval(table.X_test, coverage) for coverage in COVERAGES]


def convert_for_lightgbm(X: np.ndarray | pd.DataFrame) -> np.ndarray | pd.DataFrame:
    if isinstance(X, np.ndarray):
        return X
    X = X.set_axis([f"x{i}" for i in range(X.shape[1])], axis=1)
    for name in X.select_dtypes(["datetime", "datetimetz"]):
        X[name] = (X[name].dt.tz_localize(None) - np.datetime64(0, "s")).dt.total_seconds()
    return X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))


def predict_lightgbm_intervals(table: tables.Table, n_jobs: int) -> list[np.ndarray]:
    from lightgbm import LGBMRegressor

    X, X_test = convert_for_lightgbm(table.X), convert_for_lightgbm(table.X_test)
    split = len(table.y) * 4 // 5
    intervals = []
    for coverage in COVERAGES:
        models = [
            LGBMRegressor(objective="quantile", alpha=level, n_jobs=n_jobs, verbose=-1)
            for level in ((1 - coverage) / 2, (1 + coverage) / 2)
        ]
        lower, upper = (m.fit(X[:split], table.y[:split]).predict(X[split:]) for m in models)
        scores = np.sort(np.maximum(lower - table.y[split:], table.y[split:] - upper))
        margin = scores[min(math.ceil(coverage * (len(scores) + 1)), len(scores)) - 1]
        bounds = np.column_stack([model.predict(X_test) for model in models])
        intervals.append(bounds + np.array([-margin, margin]))
    return intervals


def measure_intervals(
    predict_intervals: Callable, table: tables.Table, n_jobs: int
) -> list[list[float]]:
    """Return the coverage and the mean width at each of `COVERAGES`."""
    y = table.y_test
    return [
        [float(np.mean((lower <= y) & (y <= upper))), float(np.mean(np.maximum(upper - lower, 0)))]
        for lower, upper in (bounds.T for bounds in predict_intervals(table, n_jobs))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sources", nargs="+", type=Path, help="Parquet files with a target column, or directories"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help="of the splits")
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--cache", type=Path, help="a JSON file that stores LightGBM's results")
    arguments = parser.parse_args()
    cache_path, n_jobs = arguments.cache, arguments.n_jobs
    cache = json.loads(cache_path.read_text()) if cache_path and cache_path.exists() else {}
    paths = [
        path
        for source in arguments.sources
        for path in (sorted(source.glob("*.parquet")) if source.is_dir() else [source])
    ]
    rows, ratios = [], []
    for path in paths:
        results = []
        for seed in arguments.seeds:
            table, key = tables.read_parquet_table(path, seed), f"{path.stem}/{seed}"
            if table.n_classes:
                break
            if key not in cache:
                cache[key] = measure_intervals(predict_lightgbm_intervals, table, n_jobs)
            if cache_path:
                cache_path.write_text(json.dumps(cache))
            results.append(
                [measure_intervals(predict_hornbeam_intervals, table, n_jobs), cache[key]]
            )
        if not results:
            continue
        actual, peer = np.mean(results, axis=0)
        ratios.append(actual[:, 1] / peer[:, 1])
        cells = [f"{100 * coverage:.1f}%" for coverage in (*actual[:, 0], *peer[:, 0])]
        rows.append([path.stem, *cells, *(f"{ratio:.3f}" for ratio in ratios[-1])])
    mean_ratios = np.exp(np.log(ratios).mean(axis=0))
    rows.append(["All", *[""] * 2 * len(COVERAGES), *(f"{ratio:.3f}" for ratio in mean_ratios)])
    titles = "Coverage", "LightGBM's coverage", "Width / LightGBM's"
    header = [f"{title} at {coverage:.0%}" for title in titles for coverage in COVERAGES]
    print(report.format_table(["Table", *header], rows))


if __name__ == "__main__":
    main()
