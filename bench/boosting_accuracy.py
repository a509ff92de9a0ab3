"""Compares default gradient boosting's loss and time with its peers', on raw real tables."""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import report
import tables
from boosters import fill_missing_text

SPLITS = (0, 1)
# The name of each library's estimator classes, without "Classifier" or "Regressor".
CLASS_NAME_PREFIXES = {
    "hornbeam": "GradientBoosting",
    "catboost": "CatBoost",
    "chimeraboost": "ChimeraBoost",
}


def measure_split(library: str, table: tables.Table) -> tuple[float, float, float]:
    """Return the test loss, the seconds to fit, and the seconds to predict after a warm-up."""
    estimator_class = getattr(
        import_module(library),
        CLASS_NAME_PREFIXES[library] + ("Classifier" if table.n_classes else "Regressor"),
    )
    X, X_test, params, extra_params = table.X, table.X_test, {}, {}
    if library == "catboost":
        X, X_test = fill_missing_text(X, table), fill_missing_text(X_test, table)
        params = {
            "allow_writing_files": False,
            "verbose": False,
            "thread_count": len(os.sched_getaffinity(0)),
        }
    if library != "hornbeam" and table.text_columns:
        extra_params = {"cat_features": [X.columns.get_loc(name) for name in table.text_columns]}
    start = time.perf_counter()
    estimator = estimator_class(**params).fit(X, table.y, **extra_params)
    fit_end = time.perf_counter()
    predict = estimator.predict_proba if table.n_classes else estimator.predict
    loss, predict_start = table.compute_loss(predict(X_test)), time.perf_counter()
    predict(X_test)
    return loss, fit_end - start, time.perf_counter() - predict_start


def measure_tables(library: str, sources: list[str]) -> np.ndarray:
    if library == "chimeraboost":  # Its first fits include just-in-time compilation.
        for name in "20kx30-text", "20kx28-regression", "20kx54-7class":
            small = tables.load_table(name)
            small.X, small.y = small.X[:2000], small.y[:2000]
            measure_split(library, small)
    results = []
    for source in sources:
        if tables.NAME.fullmatch(source):
            splits = [tables.load_table(source)]
        else:
            splits = [tables.read_parquet_table(Path(source), seed) for seed in SPLITS]
        results.append(np.mean([measure_split(library, table) for table in splits], axis=0))
    return np.array(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sources", nargs="+", help="Parquet files with a column named target, or synthetic tables"
    )
    parser.add_argument("--peers", nargs="*", default=["chimeraboost"], help="besides CatBoost")
    arguments = parser.parse_args()
    results = {}
    for library in "hornbeam", "catboost", *arguments.peers:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results[library] = process.submit(measure_tables, library, arguments.sources).result()

    names = [*(Path(source).stem for source in arguments.sources), "All"]
    columns = {
        "Table": names,
        "CatBoost's loss": [*(f"{x:.5g}" for x in results["catboost"][:, 0]), ""],
    }
    for library in "hornbeam", *arguments.peers:
        ratios = results[library][:, 0] / results["catboost"][:, 0]
        columns[f"{library} / CatBoost"] = [
            f"{x:.3f}" for x in (*ratios, np.exp(np.log(ratios).mean()))
        ]
    for library, values in results.items():
        columns[f"{library} fit, s"] = [f"{x:.1f}" for x in (*values[:, 1], values[:, 1].sum())]
    for library in "hornbeam", "catboost":
        times = 1e3 * results[library][:, 2]
        columns[f"{library} predict, ms"] = [f"{x:.0f}" for x in (*times, times.sum())]
    print(report.format_table(list(columns), list(map(list, zip(*columns.values(), strict=True)))))


if __name__ == "__main__":
    main()
