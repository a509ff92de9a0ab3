"""Times the CART learners on one thread with each value of HORNBEAM_SPLIT_SCAN.

Prints a Markdown table of the CPU time with automatic scan selection, and of the ratio to it with
each scan forced. The settings are interleaved, and the minimum over the repeats is reported.
ExtraTrees has only one scan, so its ratios show the measurement noise.
"""

import argparse
import itertools
import os
import time
from typing import Any

import numpy as np

import hornbeam as hb

SCANS = ("", "pairwise", "histogram", "sort")
#: The rows, the columns, and the distinct values per column (None if continuous).
DATASETS = {
    "small numeric": (2000, 10, None),
    "large numeric": (50_000, 28, None),
    "small discrete": (2000, 10, 5),
    "large discrete": (50_000, 28, 5),
    "high-dimensional": (2000, 500, None),
}
LEARNERS = ("DecisionTree", "RandomForest", "ExtraTrees", "AdaBoost")
TASKS = ("Classifier", "Regressor")


def make_case(dataset: str, learner: str, task: str) -> tuple[Any, np.ndarray, np.ndarray]:
    n_rows, n_columns, n_values = DATASETS[dataset]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    if n_values:
        X = rng.integers(n_values, size=X.shape) - (n_values - 1) / 2
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:9].mean(axis=1) + rng.normal(size=n_rows)
    # Ensembles get enough trees that binning is a small part of their time.
    n_trees = 8 if X.size >= 1_000_000 else 50
    params = {} if learner == "DecisionTree" else {"n_estimators": n_trees}
    estimator = getattr(hb, learner + task)(n_jobs=1, random_state=0, **params)
    return estimator, X, y if task == "Regressor" else y > 0


def measure_cpu_seconds(estimator: Any, X: np.ndarray, y: np.ndarray, scan: str) -> float:
    os.environ["HORNBEAM_SPLIT_SCAN"] = scan
    start = time.process_time()
    estimator.fit(X, y)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeat_count = parser.parse_args().repeats
    print("| Dataset | Estimator | Automatic (ms) | " + " | ".join(SCANS[1:]) + " |")
    print("| --- " * (2 + len(SCANS)) + "|")
    for dataset, learner, task in itertools.product(DATASETS, LEARNERS, TASKS):
        case = make_case(dataset, learner, task)
        runs = [[measure_cpu_seconds(*case, scan) for scan in SCANS] for _ in range(repeat_count)]
        automatic, *forced = np.min(runs, axis=0)
        ratios = " | ".join(f"{seconds / automatic:.2f}" for seconds in forced)
        print(f"| {dataset} | {learner}{task} | {1000 * automatic:.1f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
