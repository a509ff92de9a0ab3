"""Compares the training time of hornbeam.dask, xgboost.dask and lightgbm.dask."""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import dask
import dask.array as da
import lightgbm
import numpy as np
import tables
import xgboost.dask
from boosters import L2, LEARNING_RATE, MIN_CHILD_WEIGHT, MIN_SAMPLES_LEAF
from compare import TREE_SIZES
from distributed import Client, LocalCluster, wait
from library import BINS
from report import HORNBEAM_NAME, format_table

import hornbeam as hb

COLUMNS, PARTITION_ROWS, TREES = 28, 250_000, 100


def make_partition(seed: int, dtype: type) -> np.ndarray:
    """Return an array of features, with the label as its last column."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((PARTITION_ROWS, COLUMNS), dtype=np.float32)
    y = 2.5 * tables.draw_signal(X, np.random.default_rng(0)) + rng.logistic(size=len(X)) > 0
    return np.column_stack([X, y]).astype(dtype)


def make_table(n_rows: int, dtype: type) -> tuple[da.Array, da.Array]:
    parts = [
        dask.delayed(make_partition)(seed + 1, dtype) for seed in range(n_rows // PARTITION_ROWS)
    ]
    table = da.concatenate(
        [da.from_delayed(part, (PARTITION_ROWS, COLUMNS + 1), dtype) for part in parts]
    )
    return table[:, :-1].map_blocks(np.ascontiguousarray), table[:, -1].map_blocks(np.copy)


def fit_hornbeam(growth: str, X: Any, y: Any, n_trees: int = TREES) -> Any:
    depth, leaves = TREE_SIZES[growth]
    estimator = hb.GradientBoostingClassifier(
        n_estimators=n_trees,
        growth=growth,
        max_depth=depth,
        max_leaf_nodes=leaves,
        learning_rate=LEARNING_RATE,
        l2_regularization=L2,
        min_samples_leaf=MIN_SAMPLES_LEAF,
        max_bins=BINS,
        verbose=False,
    )
    return hb.dask.fit(estimator, X, y)


def fit_xgboost(growth: str, X: Any, y: Any) -> Any:
    depth, leaves = TREE_SIZES[growth]
    return (
        xgboost.dask.DaskXGBClassifier(
            n_estimators=TREES,
            grow_policy="lossguide" if leaves else "depthwise",
            max_depth=depth or 0,
            max_leaves=leaves or 0,
            learning_rate=LEARNING_RATE,
            reg_lambda=L2,
            min_child_weight=MIN_CHILD_WEIGHT,
            max_bin=BINS,
        )
        .fit(X, y)
        .get_booster()
    )


def fit_lightgbm(growth: str, X: Any, y: Any) -> Any:
    depth, leaves = TREE_SIZES[growth]
    return (
        lightgbm.DaskLGBMClassifier(
            n_estimators=TREES,
            max_depth=depth or -1,
            num_leaves=leaves or 2**depth,
            learning_rate=LEARNING_RATE,
            reg_lambda=L2,
            min_child_samples=MIN_SAMPLES_LEAF,
            min_child_weight=MIN_CHILD_WEIGHT,
            max_bin=BINS,
            verbose=-1,
        )
        .fit(X, y)
        .to_local()
    )


FITS: dict[str, Callable[..., Any]] = {
    HORNBEAM_NAME: fit_hornbeam,
    "xgboost": fit_xgboost,
    "lightgbm": fit_lightgbm,
}


def import_all() -> None:
    """Import the libraries in advance, so that no fit includes an import."""
    for name in "hornbeam.dask", "xgboost.dask", "lightgbm":
        import_module(name)


@contextmanager
def start_cluster(n_workers: int, memory_limit: int | None = None) -> Iterator[Client]:
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "memory_limit": memory_limit,
    }
    with (
        LocalCluster(n_workers=n_workers, silence_logs=40, **options) as cluster,
        Client(cluster) as client,
    ):
        client.run(import_all)
        yield client


def format_traffic(fitted: Any) -> str:
    maxima = {
        name: max(worker[name] for worker in fitted.traffic_) for name in ("bytes", "exchanges")
    }
    return f"{maxima['bytes'] / TREES / 1e6:.1f} MB in {maxima['exchanges'] / TREES:.0f}"


def compare_libraries(arguments: argparse.Namespace) -> None:
    test = make_partition(0, np.float32)
    test_table = tables.Table(None, None, test[:, :-1], test[:, -1], 2)
    print(format_table(["Growth", "Library", "Fit, s", "Loss", "Sent per tree"], []))
    with start_cluster(arguments.workers):
        X, y = dask.persist(*make_table(arguments.rows, np.float32))
        wait([X, y])
        for growth in arguments.growths:
            for name in [HORNBEAM_NAME, *arguments.peers * (growth != "symmetric")]:
                start = time.perf_counter()
                fitted = FITS[name](growth, X, y)
                seconds = time.perf_counter() - start
                predict = fitted.inplace_predict if name == "xgboost" else fitted.predict_proba
                sent = format_traffic(fitted) if name == HORNBEAM_NAME else ""
                loss = test_table.compute_loss(predict(test_table.X_test))
                print(f"| {growth} | {name} | {seconds:.1f} | {loss:.4f} | {sent} |", flush=True)


def train_beyond_worker_memory() -> None:
    limit = 1_200_000_000
    with start_cluster(2, limit) as client:
        X, y = make_table(7_000_000, np.float64)
        start = time.perf_counter()
        fit_hornbeam("level_wise", X, y, 10)
        peak = (
            max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values())
            * 1024
        )
    print(
        f"A lazy table of {X.nbytes / 1e9:.2f} GB, on 2 workers of {limit / 1e9} GB: 10 trees in "
        f"{time.perf_counter() - start:.0f} s, with a peak of {peak / 1e9:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--growths", nargs="*", choices=TREE_SIZES, default=list(TREE_SIZES))
    parser.add_argument("--peers", nargs="*", choices=list(FITS)[1:], default=list(FITS)[1:])
    parser.add_argument(
        "--memory", action="store_true", help="train on a table larger than a worker's memory"
    )
    arguments = parser.parse_args()
    if arguments.memory:
        train_beyond_worker_memory()
    else:
        compare_libraries(arguments)


if __name__ == "__main__":
    main()
