"""Input above a documented limit is rejected early, and a full disk leaves a valid checkpoint."""

import re
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from helpers import call_with_memory_limit, make_booster, make_data, make_learner, run_python
from model_file import Forest, build_model

import hornbeam as hb

LEARNER_NAMES = ["DecisionTree", "RandomForest", "AdaBoost", "leaf_wise", "auto_config"]


def make_ones(*shape):
    """Return a broadcast array of make_ones, which allocates no memory."""
    return np.broadcast_to(1.0, shape)


def generate_oversized_fits():
    """Yield the task, parameters, `fit` arguments and error pattern of fits above a limit.

    Processing any of these tables would allocate gigabytes.
    """
    n_rows = 20_000
    X, y = make_ones(n_rows, 10**6), np.arange(n_rows) % 2
    for task in "regression", "binary":
        yield task, {}, (make_ones(2**31, 1), make_ones(2**31)), "2147483647"
        yield task, {}, (make_ones(2**31, 1), make_ones(2**31), make_ones(2**31)), "2147483647"
        yield task, {}, (make_ones(n_rows, 2**24 + 1), y), "16777216"
        yield task, {}, (scipy.sparse.csr_array((n_rows, 2**40)), y), "16777216"
        yield task, {}, (X[:2], np.eye(2, 10_001)), "10000|each of the 2 rows"
        yield task, {"n_estimators": 10**7 + 1}, (X, y), "10000000"
        yield task, {"n_jobs": 1025}, (X, y), "1024"
        yield task, {}, (X, y, np.full(n_rows, 1.1e50)), r"1e\+50"
        yield task, {}, (X, y, np.full(n_rows, 0.9e-50)), "1e-50"
    yield "binary", {}, (X, np.arange(n_rows) % 10_001), "10000"
    yield "regression", {}, (X, y * 1.1e100), r"1e\+100"
    yield "regression", {}, (X, y * 0.9e-100), "1e-100"


def get_fit_error(estimator, data):
    try:
        estimator.fit(*data)
    except ValueError as error:
        return str(error)
    return "no error was raised"


def print_unenforced_limits():
    for name in LEARNER_NAMES:
        for task, params, data, pattern in generate_oversized_fits():
            if name == "DecisionTree" and "n_estimators" in params:
                continue
            uses_auto_config = name == "auto_config"
            estimator = (
                make_booster(task, n_estimators="auto")
                if uses_auto_config
                else make_learner(name, task)
            )
            estimator.set_params(**{"n_jobs": 1, **params})
            message = call_with_memory_limit(partial(get_fit_error, estimator, data), 50 * 2**20)
            if not re.search(pattern, message or ""):
                print(name, task, pattern, message or "ran out of memory")


def test_fit_rejects_oversized_input_with_almost_no_memory():
    assert run_python("import test_limits; test_limits.print_unenforced_limits()") == ""


@pytest.mark.parametrize("name", LEARNER_NAMES[:4])
@pytest.mark.parametrize(
    ("target_scale", "weight"), [(1e100, 1e50), (1e100, 1e-50), (1e-100, 1e-50)]
)
def test_fit_accepts_targets_and_weights_at_their_limits(name, target_scale, weight):
    X, y = make_data("binary", 200)
    estimator = make_learner(name, "regression", max_depth=3).fit(
        X, y * target_scale, np.full(200, weight)
    )
    assert np.corrcoef(estimator.predict(X) / target_scale, y)[0, 1] > 0.5


def test_load_enforces_column_limit():
    assert build_model(Forest(2**24, [0.0], [])).n_features == 2**24
    with pytest.raises(ValueError, match="n_columns must be from 1 to 16777216"):
        build_model(Forest(2**32 - 1, [0.0], []))


def test_fit_resumes_from_last_checkpoint_after_full_disk(tmp_path):
    path = tmp_path / "run.hbm"
    code = f"""
        import resource
        from helpers import make_booster, make_data
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
        try:
            make_booster("regression", n_estimators=40).fit(
                *make_data("regression"), checkpoint={str(path)!r}, checkpoint_interval=0
            )
        except OSError as error:
            print(error.strerror, error.filename)
    """
    assert run_python(code) == f"File too large {path}"
    assert list(tmp_path.iterdir()) == [path]
    assert 0 < hb.load(path).n_trees < 40
    X, y = make_data("regression")
    resumed = make_booster("regression", n_estimators=40).fit(X, y, checkpoint=path)
    assert np.array_equal(resumed.predict(X), resumed.fit(X, y).predict(X))
