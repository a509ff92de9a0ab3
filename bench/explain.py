"""Compares the speed of Hornbeam's explanations with its peers'. See docs/benchmark.md."""

import argparse
import contextlib
import io
import os
import time
from collections.abc import Callable
from functools import cache, partial
from statistics import median
from typing import Any

import catboost
import numpy as np
import pandas as pd
import shap
import tables
import xgboost
from report import HORNBEAM_NAME, Timings, format_jobs
from scipy.sparse import csr_matrix
from sklearn import ensemble, inspection
from woodelf import WoodelfExplainer

import hornbeam as hb

THREADS = len(os.sched_getaffinity(0))
TRAINING_ROWS, TREES = 100_000, 100
# A peer is timed again only while its runs have taken less than this in total.
MAX_SECONDS = 3.0

Calls = dict[str, Callable[[], Any]]


@cache
def get_table() -> tables.Table:
    return tables.load_table("1Mx28-regression")


@cache
def train_peer_model(library: str, learner: str, depth: int | None) -> Any:
    """Train a peer's model. Hornbeam imports it, so that all libraries explain the same trees."""
    X, y = get_table().X[:TRAINING_ROWS], get_table().y[:TRAINING_ROWS]
    if library == "xgboost":
        params = {"max_depth": depth, "learning_rate": 0.1, "nthread": THREADS}
        return xgboost.train(params, xgboost.DMatrix(X, y), TREES)
    if library == "catboost":
        return catboost.CatBoostRegressor(
            TREES, 0.1, depth, verbose=False, allow_writing_files=False, thread_count=THREADS
        ).fit(X, y)
    if learner == "forest":
        return ensemble.RandomForestRegressor(
            TREES, max_features=5, n_jobs=THREADS, random_state=0
        ).fit(X[:10_000], y[:10_000])
    return ensemble.HistGradientBoostingRegressor(
        max_iter=TREES, max_depth=depth, max_leaf_nodes=None, early_stopping=False
    ).fit(X, y)


def make_shap_calls(
    library: str, depth: int, n_rows: int, task: str = "values", n_background: int = 0
) -> Calls:
    peer = train_peer_model(library, "boosting", depth)
    model, X = hb.import_model(peer), get_table().X[-n_rows:]
    background = get_table().X[:n_background] if n_background else None
    frame = pd.DataFrame(X).add_prefix("f" if library == "xgboost" else "")
    background_frame = (
        None if background is None else pd.DataFrame(background, columns=frame.columns)
    )
    has_pairs = task == "interactions"
    woodelf = WoodelfExplainer(peer, background_frame)
    calls: Calls = {
        HORNBEAM_NAME: partial(model.shap_interaction_values, X)
        if has_pairs
        else partial(model.shap_values, X, background=background),
        "woodelf": partial(
            woodelf.shap_interaction_values if has_pairs else woodelf.shap_values,
            frame,
            verbose=False,
        ),
    }
    if background is not None:
        if n_background <= 100:
            calls["shap"] = partial(
                shap.TreeExplainer(peer, background).shap_values, X, check_additivity=False
            )
    elif library == "xgboost":
        options = {"pred_interactions" if has_pairs else "pred_contribs": True}
        calls[library] = lambda: peer.predict(xgboost.DMatrix(X), **options)
    else:
        options = {
            "type": "ShapInteractionValues" if has_pairs else "ShapValues",
            "thread_count": THREADS,
        }
        calls[library] = lambda: peer.get_feature_importance(catboost.Pool(X), **options)
    return calls


def make_container_calls(convert_array: Callable[[np.ndarray], Any]) -> Calls:
    peer, X = train_peer_model("xgboost", "boosting", 8), convert_array(get_table().X[-10_000:])
    return {
        HORNBEAM_NAME: partial(hb.import_model(peer).shap_values, X),
        "xgboost": lambda: peer.predict(
            xgboost.DMatrix(X), pred_contribs=True, validate_features=False
        ),
    }


def make_permutation_calls(learner: str, depth: int | None, n_rows: int) -> Calls:
    peer, X, y = (
        train_peer_model("sklearn", learner, depth),
        get_table().X[-n_rows:],
        get_table().y[-n_rows:],
    )
    return {
        HORNBEAM_NAME: partial(hb.import_model(peer).permutation_importances, X, y),
        "sklearn": partial(
            inspection.permutation_importance, peer, X, y, scoring="neg_root_mean_squared_error"
        ),
    }


def make_dependence_calls(
    learner: str, depth: int | None, n_rows: int, columns: list[int], method: str
) -> Calls:
    peer, X = train_peer_model("sklearn", learner, depth), get_table().X[-n_rows:]
    points, sklearn_method = (
        100 if len(columns) == 1 else 20,
        {"rows": "brute", "covers": "recursion"}[method],
    )
    return {
        HORNBEAM_NAME: partial(
            hb.import_model(peer).partial_dependence, X, columns, resolution=points, method=method
        ),
        "sklearn": partial(
            inspection.partial_dependence,
            peer,
            X,
            columns,
            grid_resolution=points,
            method=sklearn_method,
        ),
    }


JOBS: dict[str, Callable[[], Calls]] = {
    "SHAP, depth 8, 10k rows": partial(make_shap_calls, "xgboost", 8, 10_000),
    "SHAP, depth 8, 10k rows of a frame": partial(make_container_calls, pd.DataFrame),
    "SHAP, depth 8, 10k sparse rows": partial(
        make_container_calls, lambda X: csr_matrix(X * (X > 1))
    ),
    "SHAP, depth 8, one row": partial(make_shap_calls, "xgboost", 8, 1),
    "SHAP, depth 6, 1M rows": partial(make_shap_calls, "xgboost", 6, 1_000_000),
    "SHAP, symmetric depth 6, 10k rows": partial(make_shap_calls, "catboost", 6, 10_000),
    "SHAP, symmetric depth 6, one row": partial(make_shap_calls, "catboost", 6, 1),
    "SHAP, symmetric depth 6, 1M rows": partial(make_shap_calls, "catboost", 6, 1_000_000),
    "SHAP interactions, depth 8, 1k rows": partial(
        make_shap_calls, "xgboost", 8, 1000, "interactions"
    ),
    "SHAP interactions, symmetric depth 6, 10k rows": partial(
        make_shap_calls, "catboost", 6, 10_000, "interactions"
    ),
    "SHAP with a background of 100, depth 8, 1k rows": partial(
        make_shap_calls, "xgboost", 8, 1000, n_background=100
    ),
    "SHAP with a background of 50k, depth 6, 50k rows": partial(
        make_shap_calls, "xgboost", 6, 50_000, n_background=50_000
    ),
    "Permutation importance, boosting, 10k rows": partial(
        make_permutation_calls, "boosting", 8, 10_000
    ),
    "Permutation importance, forest, 5k rows": partial(
        make_permutation_calls, "forest", None, 5000
    ),
    **{
        f"Partial dependence by {method}, {learner}, {name}": partial(
            make_dependence_calls, learner, depth, n, columns, method
        )
        for method in ("rows", "covers")
        for learner, depth, n in [("boosting", 8, 10_000), ("forest", None, 2000)]
        for name, columns in [("one column", [3]), ("two columns", [3, 7])]
    },
}


def time_calls(calls: Calls, repeats: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            if sum(times[name]) < MAX_SECONDS:
                with (
                    contextlib.redirect_stdout(io.StringIO()),
                    contextlib.redirect_stderr(io.StringIO()),
                ):
                    start = time.perf_counter()
                    call()
                    times[name].append(time.perf_counter() - start)
    return {name: median(seconds) for name, seconds in times.items()}


def measure_jobs(job_names: list[str], repeat_count: int = 9) -> dict[str, Timings]:
    return {name: time_calls(JOBS[name](), repeat_count) for name in job_names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "keywords", nargs="*", default=[""], help="run only the jobs whose name contains one"
    )
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    job_names = [name for name in JOBS if any(word in name for word in arguments.keywords)]
    print(format_jobs(measure_jobs(job_names, arguments.repeats)))


if __name__ == "__main__":
    main()
