"""Compares default gradient boosting with CatBoost on tables with time order, groups or free text.

The directory has a Parquet file with a column named target for each entry of its index.json. An
entry has `name`, `task`, `split` ("time", "group" or "random"), and optionally `group_column` and
`text_columns`. The test set is the last quarter of the rows, a quarter of the groups, or a random
quarter of the rows.
"""

import argparse
import json
import os
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import report
import tables
from boosters import fill_missing_text

import hornbeam as hb


def read_split(directory: Path, entry: dict[str, Any]) -> tuple[tables.Table, np.ndarray | None]:
    """Return the table, and the groups of its training rows."""
    X = pd.read_parquet(directory / f"{entry['name']}.parquet")
    y, class_count = X.pop("target").to_numpy(), 0
    if entry["task"] != "regression":
        y, classes = pd.factorize(y, sort=True)
        class_count = len(classes)
    rng, groups = np.random.default_rng(0), None
    if entry["split"] == "group":
        codes, labels = pd.factorize(X.pop(entry["group_column"]), sort=True)
        is_test = np.isin(codes, rng.permutation(len(labels))[: len(labels) // 4])
        test, train = np.flatnonzero(is_test), np.flatnonzero(~is_test)
        groups = codes[train]
    elif entry["split"] == "time":
        train, test = np.split(np.arange(len(y)), [len(y) - len(y) // 4])
    else:
        test, train = np.split(rng.permutation(len(y)), [len(y) // 4])
    return tables.Table(X.iloc[train], y[train], X.iloc[test], y[test], class_count), groups


def measure_estimator(
    estimator: Any, table: tables.Table, X: Any, X_test: Any, **fit_arguments: Any
) -> list[float]:
    """Return the test loss, and the seconds to fit and to predict."""
    start = time.perf_counter()
    estimator.fit(X, table.y, **fit_arguments)
    fit_seconds = time.perf_counter() - start
    predict = estimator.predict_proba if table.n_classes else estimator.predict
    loss = table.compute_loss(predict(X_test))
    return [loss, fit_seconds, min(timeit.repeat(lambda: predict(X_test), number=1, repeat=3))]


def measure_hornbeam(table: tables.Table, groups: np.ndarray | None) -> list[float]:
    estimator_class = (
        hb.GradientBoostingClassifier if table.n_classes else hb.GradientBoostingRegressor
    )
    estimator = estimator_class(verbose=False)
    return measure_estimator(estimator, table, table.X, table.X_test, groups=groups)


def measure_catboost(table: tables.Table, text_columns: list[str]) -> list[float]:
    import catboost

    def convert_frame(X: pd.DataFrame) -> pd.DataFrame:
        times = X.select_dtypes("datetime")
        seconds = {name: (times[name] - pd.Timestamp(0)).dt.total_seconds() for name in times}
        return fill_missing_text(X, table).assign(**seconds)

    estimator_class = catboost.CatBoostClassifier if table.n_classes else catboost.CatBoostRegressor
    estimator = estimator_class(
        allow_writing_files=False,
        verbose=False,
        thread_count=len(os.sched_getaffinity(0)),
        cat_features=[name for name in table.text_columns if name not in text_columns],
        text_features=text_columns or None,
    )
    return measure_estimator(estimator, table, convert_frame(table.X), convert_frame(table.X_test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tables", nargs="+", help="names of entries; the default is all")
    arguments = parser.parse_args()
    rows, ratios = [], []
    for entry in json.loads((arguments.directory / "index.json").read_text()):
        if arguments.tables and entry["name"] not in arguments.tables:
            continue
        table, groups = read_split(arguments.directory, entry)
        ours = measure_hornbeam(table, groups)
        theirs = measure_catboost(table, entry.get("text_columns", []))
        ratios.append(ours[0] / theirs[0])
        losses = [f"{ours[0]:.4g}", f"{theirs[0]:.4g}", f"{ratios[-1]:.3f}"]
        fit_times = [f"{result[1]:.1f}" for result in (ours, theirs)]
        predict_times = [f"{1e3 * result[2]:.0f}" for result in (ours, theirs)]
        rows.append([entry["name"], *losses, *fit_times, *predict_times])
        print(*rows[-1], flush=True)
    header = ["Table", "Hornbeam's loss", "CatBoost's loss", "Ratio"]
    header += ["Hornbeam fit, s", "CatBoost fit, s", "Hornbeam predict, ms", "CatBoost predict, ms"]
    print(report.format_table(header, rows))
    print(f"Geometric mean of the ratios: {np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    main()
