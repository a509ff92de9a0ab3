"""Results are identical for any thread count and instruction set.

The other tests cover thread limits, forks, signals and concurrent use of a model.
"""

import hashlib
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import (
    GROWTH_POLICIES,
    LEARNERS,
    TASKS,
    make_booster,
    make_data,
    make_learner,
    make_mixed_data,
    make_pair_data,
    make_ranking_data,
    make_sparse_data,
    make_survival_data,
    run_python,
    serialize_model,
)
from threadpoolctl import threadpool_limits

import hornbeam as hb

# Row count, column count, missing fraction, log10 of the range of the weights, and parameters.
BOOSTING_CASES = [
    (300, 5, 0.1, 0, {"min_samples_leaf": 1}),
    (40_000, 9, 0.0, 0, {"max_leaf_nodes": 120, "max_depth": 8}),
    (20_000, 37, 0.1, 1, {"subsample": 0.8, "max_features": 0.5, "early_stopping": True}),
    (12_000, 20, 0.1, 6, {}),
]


def hash_parts(*parts):
    return hashlib.sha256(b"".join(map(bytes, parts))).hexdigest()


def compute_boosting_digests(n_jobs):
    for n_rows, n_columns, missing, weight_decades, params in BOOSTING_CASES:
        rng = np.random.default_rng(0)
        weights = 10 ** (weight_decades * rng.random(n_rows)) if weight_decades else None
        for task in TASKS:
            X, y = make_data(task, n_rows, n_columns, missing)
            X = X.astype(np.float32) if task == "binary" else X
            for growth in GROWTH_POLICIES:
                estimator = make_booster(
                    task, n_estimators=4, growth=growth, n_jobs=n_jobs, **params
                )
                estimator.fit(X, y, weights)
                predict = estimator.predict if task == "regression" else estimator.predict_proba
                yield hash_parts(
                    serialize_model(estimator), predict(X), estimator.validation_loss_.tobytes()
                )


def compute_digests(n_jobs):
    return [
        *compute_boosting_digests(n_jobs),
        *compute_split_type_digests(n_jobs),
        *compute_input_type_digests(n_jobs),
        *compute_loss_digests(n_jobs),
        *compute_task_digests(n_jobs),
    ]


def compute_loss_digests(n_jobs):
    X, y = make_data("regression", 9000)
    for loss, growth in zip(
        ["huber", "quantile", "poisson", "gamma", "tweedie"], itertools.cycle(GROWTH_POLICIES)
    ):
        estimator = make_booster(
            "regression", loss=loss, growth=growth, early_stopping=True, n_jobs=n_jobs
        )
        estimator.fit(X, y**2)
        yield hash_parts(
            serialize_model(estimator), estimator.predict(X), estimator.validation_loss_.tobytes()
        )


def compute_task_digests(n_jobs):
    """Cover multi-output, survival and ranking tasks, constraints and sampling methods."""
    X, y = make_mixed_data("regression", 12_000)
    X_timed, bounds = make_survival_data(9000)
    intervals = bounds * [1, 1.5]
    X_ranked, relevance, qid = make_ranking_data(9000, 40)
    qid[::2] += 40 * (np.arange(4500) % 9)
    Y = np.column_stack([np.sin(k * y) for k in range(1, 20)])
    constraints = {"categorical_features": [3], "monotonic_cst": [1, 0, -1, 0, 0]}
    cases = [
        ({**constraints, "vector_leaves": True, "l1_regularization": 1}, X, Y[:, :3]),
        ({"vector_leaves": True, "sampling": "gradient", "metric": "mae"}, X, Y),
        ({**constraints, "loss": "absolute_error", "interaction_cst": [[0, 1, 3]]}, X, y),
        ({"random_thresholds": True, "max_features_per_tree": 3, "min_child_weight": 50}, X, y),
        ({"loss": "cox", "metric": "concordance", "sampling": "gradient"}, X_timed, bounds),
        ({"loss": "aft", "growth": "symmetric", "ordered": True}, X_timed, bounds),
        ({"loss": "aft", "aft_distribution": "extreme"}, X_timed, intervals),
    ]
    for growth in GROWTH_POLICIES:
        common_params = {
            "n_estimators": 3,
            "growth": growth,
            "early_stopping": True,
            "n_jobs": n_jobs,
        }
        fitted = [
            make_booster("regression", **common_params | params).fit(*data)
            for params, *data in cases
        ]
        fitted.append(hb.GradientBoostingRanker(**common_params).fit(X_ranked, relevance, qid=qid))
        fitted.append(
            make_booster("binary", metric="roc_auc", **common_params).fit(X, Y[:, :2] > 0, offset=y)
        )
        if growth == GROWTH_POLICIES[0]:
            fitted += [
                make_booster(task, n_estimators="auto", n_jobs=n_jobs).fit(
                    *make_pair_data(task, 1500)
                )
                for task in TASKS[1:]
            ]
            fitted.append(
                make_booster("regression", n_estimators="auto", n_jobs=n_jobs).fit(
                    *make_data("regression", 500)
                )
            )
        for estimator in fitted:
            yield hash_parts(serialize_model(estimator), *estimator.history_.values())


def compute_input_type_digests(n_jobs):
    """Cover every learner on a frame with interacting categorical columns and on sparse data."""
    for name, task in zip(LEARNERS, itertools.cycle(TASKS)):
        for X, y in make_pair_data(task, 3000), make_sparse_data(task, 3000):
            estimator = make_learner(name, task, n_jobs=n_jobs, max_depth=6).fit(X, y)
            yield hash_parts(serialize_model(estimator), estimator.model_.predict_raw(X))


def compute_split_type_digests(n_jobs):
    """Cover every learner with every split type."""
    for index, (name, task) in enumerate(itertools.product(LEARNERS, TASKS)):
        X, y = make_mixed_data(task, 5000)
        criteria = (
            ["squared_error", "poisson", "absolute_error"]
            if task == "regression"
            else ["gini", "entropy", "entropy"]
        )
        y = abs(y) if task == "regression" else y
        for uses_all_split_types in False, True:
            params = {"n_jobs": n_jobs} | ({} if name == "DecisionTree" else {"n_estimators": 3})
            if uses_all_split_types:
                params |= {"oblique": True, "categorical_features": [3, 4], "max_leaf_nodes": 60}
                params |= {"multiway": index % 2 == 0 and name != "symmetric"}
                params |= {} if name in GROWTH_POLICIES else {"criterion": criteria[index // 3 % 3]}
            if name == "RandomForest":
                params |= {"n_estimators": 11, "oob_score": True, "oob_importance": True}
            estimator = make_learner(name, task, **params).fit(
                X, y, 1 + X[:, 0].argsort() / 999 if uses_all_split_types else None
            )
            parts = [serialize_model(estimator), estimator.model_.predict_raw(X)]
            parts += [getattr(estimator, key, b"") for key in ("oob_curve_", "oob_importances_")]
            yield hash_parts(*parts)


@pytest.fixture(scope="module")
def single_thread_digests():
    return compute_digests(1)


# The test of SIMD levels covers two threads.
@pytest.mark.parametrize("n_jobs", [7, 16])
def test_results_are_identical_for_any_thread_count(n_jobs, single_thread_digests):
    assert compute_digests(n_jobs) == single_thread_digests


@pytest.mark.parametrize("simd_level", hb.build_info()["simd_levels"])
def test_results_are_identical_for_every_simd_level(simd_level, single_thread_digests):
    code = "import test_threads as t; print(t.hb.build_info()['simd'], *t.compute_digests(2))"
    assert run_python(code, HORNBEAM_SIMD=simd_level).split() == [
        simd_level,
        *single_thread_digests,
    ]


def test_import_rejects_unknown_simd_level():
    with pytest.raises(AssertionError, match="HORNBEAM_SIMD is 'mmx'"):
        run_python("import hornbeam", HORNBEAM_SIMD="mmx")


def test_fit_completes_when_openmp_limits_threads(single_thread_digests):
    code = "import test_threads as t; print(*t.compute_digests(4))"
    assert run_python(code, OMP_THREAD_LIMIT="1").split() == single_thread_digests


def test_default_thread_count_respects_every_limit():
    print_threads = "import hornbeam as hb; print(hb.build_info()['threads'])"
    set_affinity = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert 1 <= hb.build_info()["threads"] <= len(os.sched_getaffinity(0))
    assert run_python(print_threads, OMP_NUM_THREADS="1") == "1"
    assert run_python(print_threads, OMP_THREAD_LIMIT="1") == "1"
    assert run_python(set_affinity + print_threads, OMP_NUM_THREADS="64") == "1"
    if hb.build_info()["compiler"].startswith("GNU"):  # Clang's OpenMP reads the affinity once
        assert run_python("import hornbeam; " + set_affinity + print_threads) == "1"
    with threadpool_limits(1):
        assert hb.build_info()["threads"] == 1


def test_joblib_workers_divide_the_cores():
    code = """
        import hornbeam as hb
        from joblib import Parallel, cpu_count, delayed
        infos = Parallel(2)(delayed(hb.build_info)() for _ in range(2))
        print(all(info["threads"] <= max(1, cpu_count() // 2) for info in infos))
    """
    assert run_python(code) == "True"


def test_forked_child_can_fit_and_predict():
    code = """
        import os
        from helpers import make_booster, make_data, serialize_model
        X, y = make_data("binary", 20_000)

        def fit_and_predict():
            estimator = make_booster("binary", n_jobs=3).fit(X, y)
            return serialize_model(estimator) + estimator.predict_proba(X).tobytes()

        def run_in_child_process(generations):
            if pid := os.fork():
                return os.waitpid(pid, 0)[1]
            failed = fit_and_predict() != expected
            if not failed and generations > 1:
                failed = run_in_child_process(generations - 1)
            os._exit(bool(failed))

        expected = fit_and_predict()
        print(run_in_child_process(2), fit_and_predict() == expected)
    """
    assert run_python(code, timeout=60) == "0 True"


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_interpreter_exits_while_daemon_threads_run(n_jobs):
    code = f"""
        import threading, time
        from helpers import make_booster, make_data
        X, y = make_data("regression", 20_000)
        model = make_booster("regression").fit(X, y).model_
        long_running = make_booster("regression", n_estimators=10**7, n_jobs={n_jobs})

        def predict():
            while True:
                model.predict(X, n_jobs={n_jobs})

        for target in predict, lambda: long_running.fit(X, y):
            threading.Thread(target=target, daemon=True).start()
        time.sleep(0.3)
        print("done")
    """
    assert run_python(code) == "done"


def test_concurrent_predictions_match_serial_predictions():
    X, y = make_data("multiclass", 3000, missing=0.1)
    expected = make_booster("multiclass").fit(X, y).predict_proba(X)
    model = make_booster("multiclass").fit(X, y).model_
    barrier = threading.Barrier(32)

    def check_predictions(thread_index):
        barrier.wait()
        sizes = [1, 10, 100, 3000 - thread_index] * 5
        return all(np.array_equal(model.predict_proba(X[:size]), expected[:size]) for size in sizes)

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(check_predictions, range(32)))


# Each of these would run for longer than the test's timeout.
LONG_OPERATIONS = {
    "binning": "estimator.fit(make_large_matrix(200_000, 100_000), np.zeros(200_000))",
    "training": "clone(estimator).set_params(n_estimators=10**7, learning_rate=1e-6).fit(X, y)",
    "classes": "make_booster('binary', n_estimators=10**7).fit(X, np.arange(len(X)) % 50)",
    "forest": "make_learner('RandomForest', 'regression', n_estimators=10**6, max_depth=3)"
    ".fit(X, y)",
    "one tree": "make_learner('DecisionTree', 'binary').fit(np.c_[: 10**6], np.r_[: 10**6] % 2)",
    "adaboost": "make_learner('AdaBoost', 'regression', n_estimators=10**7, learning_rate=1e-9)"
    ".fit(X, y)",
    "predict": "estimator.predict(make_large_matrix(10**8, 6))",
    "apply": "estimator.apply(make_large_matrix(10**5, 6))",
    "partial dependence": "estimator.model_.partial_dependence("
    "make_large_matrix(10**6, 6), {0: X[:, 0], 1: y[:99]})",
    "partial dependence from covers": "estimator.model_.partial_dependence("
    "X, {0: y[:999], 1: y[:999]}, method='covers')",
    "permutation importance": "estimator.model_.permutation_importances(X, y, n_repeats=10_000)",
    "shap importance": "estimator.model_.shap_importances(make_large_matrix(10**8, 6))",
}


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_sigint_cancels_operations_and_preserves_estimator(n_jobs):
    """The signal comes from a Python thread, which also shows that the GIL is released."""
    code = f"""
        import copy, faulthandler, signal, sys, threading, numpy as np
        from sklearn.base import clone
        from helpers import make_booster, make_learner, make_data
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, y = make_data("regression", 2000)
        fitted = make_booster("regression", n_estimators=2000, n_jobs={n_jobs}).fit(X, y)
        expected = fitted.predict(X)

        def make_large_matrix(*shape):
            values = np.random.default_rng(0).random(shape[0] % 10**7 or 1)
            return np.broadcast_to(values[:, None], shape)

        for name, operation in {LONG_OPERATIONS!r}.items():
            print(name, file=sys.stderr, flush=True)
            faulthandler.dump_traceback_later(25, exit=True)  # The timeout of one operation.
            estimator = copy.deepcopy(fitted)
            # Python would exit with an error status if the interrupt propagated through eval.
            run_operation = eval("lambda: " + operation)
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            try:
                run_operation()
            except KeyboardInterrupt:
                is_unchanged = np.array_equal(estimator.predict(X), expected)
                round_count = estimator.set_params(n_estimators=3).fit(X, y).n_estimators_
                print(name, is_unchanged, round_count)
    """
    assert run_python(code).splitlines() == [f"{name} True 3" for name in LONG_OPERATIONS]
