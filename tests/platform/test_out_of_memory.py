"""Under a memory limit, an operation returns the expected result or raises MemoryError."""

import pickle
from pathlib import Path

import pytest
from helpers import (
    call_with_memory_limit,
    make_booster,
    make_data,
    make_frame,
    make_learner,
    make_sparse_data,
    run_python,
    serialize_model,
)

import hornbeam as hb

MEGABYTE = 2**20


def make_jobs(directory):
    """Return functions of `n_jobs`, by name, that each allocate several megabytes."""
    X, y = make_data("regression", 20_000, 12)
    frame, labels = make_frame("multiclass", 10_000)
    sparse = make_sparse_data("binary", 4000)
    forest = make_learner("RandomForest", "regression", n_estimators=4, n_jobs=1).fit(
        X[:9000], y[:9000]
    )
    path = directory / "forest.hbm"
    forest.model_.save(path)

    def make_fit_job(estimator, *data):
        return lambda n_jobs: serialize_model(estimator.set_params(n_jobs=n_jobs).fit(*data))

    return {
        "boosting": make_fit_job(make_booster("regression", n_estimators=2), X, y),
        "frame": make_fit_job(make_booster("multiclass", n_estimators=1), frame, labels),
        "sparse": make_fit_job(make_booster("binary", n_estimators=2), *sparse),
        "forest": make_fit_job(make_learner("ExtraTrees", "regression", n_estimators=2), X, y),
        "load": lambda _: pickle.dumps(hb.load(path)),
        "predict": lambda n_jobs: hb.load(path).predict(X, n_jobs=n_jobs).tobytes(),
        "shap": lambda n_jobs: hb.load(path).shap_values(X[:9], n_jobs=n_jobs).tobytes(),
    }


def sweep_memory_limits(directory, n_jobs, growth_factor=1.7):
    """Run each job under increasing memory limits until it succeeds."""
    for name, job in make_jobs(Path(directory)).items():
        expected, limit_bytes, n_failures = job(n_jobs), 0.03 * MEGABYTE, 0
        while (actual := call_with_memory_limit(lambda job=job: job(n_jobs), limit_bytes)) is None:
            limit_bytes, n_failures = limit_bytes * growth_factor, n_failures + 1
        assert actual == expected, name
        assert n_failures > 0, name


def sweep_thread_stack_limits():
    """Fit under memory limits that allow from none to all of the thread stacks.

    `n_jobs` alternates so that each fit creates a new thread pool.
    """
    X, y = make_data("regression", 3000)
    expected = serialize_model(make_booster("regression", n_estimators=1, n_jobs=1).fit(X, y))
    n_fitted = 0
    for step in range(40):
        estimator = make_booster("regression", n_estimators=1, n_jobs=24 + step % 2)
        if call_with_memory_limit(
            lambda estimator=estimator: estimator.fit(X, y), (step**2 / 4 + 1) * MEGABYTE
        ):
            assert serialize_model(estimator) == expected
            n_fitted += 1
    assert n_fitted > 20


def run_with_minimal_heap(call):
    # These settings make glibc return freed memory to the system and use a single arena.
    malloc_settings = {
        "MALLOC_MMAP_THRESHOLD_": "16384",
        "MALLOC_TRIM_THRESHOLD_": "0",
        "MALLOC_ARENA_MAX": "1",
    }
    assert (
        run_python(f"import test_out_of_memory as t; t.{call}; print('ok')", **malloc_settings)
        == "ok"
    )


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_failed_allocation_raises_memory_error(n_jobs, tmp_path):
    run_with_minimal_heap(f"sweep_memory_limits({str(tmp_path)!r}, {n_jobs})")


def test_fit_succeeds_when_threads_cannot_start():
    assert (
        run_python("import test_out_of_memory as t; t.sweep_thread_stack_limits(); print('ok')")
        == "ok"
    )
