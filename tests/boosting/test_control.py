"""Callbacks, time limits, interrupts, checkpoints and warm starts of gradient boosting."""

import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import optuna
import pytest
import scipy.sparse
from helpers import (
    GROWTH_POLICIES,
    assert_same_model_and_history,
    make_booster,
    make_data,
    make_frame,
    make_pair_data,
    make_ranking_data,
    make_sparse_data,
    make_survival_data,
    run_python,
    serialize_model,
    serialize_without_validation,
)
from sklearn.base import clone

import hornbeam as hb
from hornbeam import _callbacks


def make_stop_callback(n_rounds):
    return lambda progress: progress.round == n_rounds


def test_callbacks_run_after_each_round_and_can_stop_training():
    X, y = make_data("binary")
    reports = []
    estimator = make_booster("binary", metric="roc_auc", early_stopping=False)
    estimator.fit(X, y, X_val=X, y_val=y, callbacks=[make_stop_callback(5), reports.append])
    assert [(report.round, report.n_rounds) for report in reports] == [(i, 8) for i in range(1, 6)]
    assert [report.metrics["roc_auc"] for report in reports] == estimator.history_[
        "roc_auc"
    ].tolist()
    assert serialize_without_validation(estimator) == serialize_without_validation(
        make_booster("binary", n_estimators=5).fit(X, y)
    )


def test_optuna_prunes_a_trial():
    X, y = make_data("regression")
    data, n_rounds = hb.Dataset(X), []

    def objective(trial):
        def prune(progress):
            n_rounds[-1] = progress.round
            trial.report(progress.metrics["loss"], progress.round)
            if trial.should_prune():
                raise optuna.TrialPruned

        n_rounds.append(0)
        estimator = make_booster(
            "regression", early_stopping=True, learning_rate=trial.suggest_float("rate", 0, 1)
        )
        return estimator.fit(data, y, callbacks=prune).validation_loss_.min()

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(1))
    for rate in 0.3, 0.001:
        study.enqueue_trial({"rate": rate})
    study.optimize(objective, 2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]
    assert (n_rounds, data.n_binnings) == ([8, 1], 1)


def test_time_limit_prevents_further_rounds():
    X, y = make_data("regression")
    seconds = []
    estimator = make_booster("regression", n_estimators=10**7, time_limit=0.2)
    estimator.fit(X, y, callbacks=lambda progress: seconds.append(progress.seconds))
    assert max(seconds[:-1], default=0) < 0.2 <= seconds[-1]
    assert estimator.n_estimators_ == len(seconds)


def test_keyboard_interrupt_preserves_completed_rounds():
    X, y = make_frame("multiclass", 600)
    estimator = make_booster("multiclass", n_estimators=2).fit(X, y)
    original = serialize_model(estimator)
    with pytest.raises(KeyboardInterrupt):
        estimator.set_params(n_estimators=9).fit(
            X, y, callbacks=lambda report: report.round == 4 and signal.raise_signal(signal.SIGINT)
        )
    assert serialize_model(estimator) == original
    interrupted = estimator.interrupted_
    assert serialize_model(interrupted) == serialize_model(
        make_booster("multiclass", n_estimators=4).fit(X, y)
    )
    assert serialize_model(interrupted.set_params(warm_start=True).fit(X, y)) == serialize_model(
        estimator.fit(X, y)
    )
    assert not hasattr(estimator, "interrupted_")


def test_keyboard_interrupt_during_a_round_discards_the_partial_round():
    code = """
        import signal, threading
        from helpers import *
        X, y = make_data("multiclass", 20_000)
        estimator = make_booster("multiclass", n_estimators=10**6)
        timer = threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
        try:
            estimator.fit(X, y, callbacks=lambda progress: progress.round == 1 and timer.start())
        except KeyboardInterrupt:
            interrupted = estimator.interrupted_
        expected = make_booster("multiclass", n_estimators=interrupted.n_estimators_).fit(X, y)
        print(serialize_model(interrupted) == serialize_model(expected))
    """
    assert run_python(code) == "True"


def test_progress_bar_appears_if_verbose_or_on_a_long_interactive_fit(capsys, monkeypatch):
    X, y = make_data("binary")

    def capture_progress_bar(**params):
        make_booster("binary", **params).fit(X, y)
        stdout, stderr = capsys.readouterr()
        assert not stdout
        return stderr

    assert "8/8" in capture_progress_bar(verbose=True)
    assert "training loss 0." in capture_progress_bar(verbose=1)
    assert "roc_auc 0." in capture_progress_bar(verbose=True, metric="roc_auc")
    monkeypatch.setattr(_callbacks, "_PROGRESS_DELAY_SECONDS", 0)
    assert not capture_progress_bar()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    assert "round" in capture_progress_bar()
    assert not capture_progress_bar(verbose=False) + capture_progress_bar(verbose=-1)
    monkeypatch.setattr(_callbacks, "_PROGRESS_DELAY_SECONDS", 1e9)
    assert not capture_progress_bar()


def generate_fit_cases():
    """Yield (estimator, fit arguments) pairs that together cover every argument of `fit`."""
    frame, y = make_pair_data("multiclass", 3000)
    X, values = make_data("regression", 1200, missing=0.05)
    sparse, labels = make_sparse_data("binary")
    X_ranking, relevance, qid = make_ranking_data(900, 40)
    X_survival, bounds = make_survival_data(900)
    validation = {"X_val": frame[2000:], "y_val": y[2000:]}
    for growth in GROWTH_POLICIES:
        yield (
            make_booster("multiclass", growth=growth, subsample=0.7, max_features=2),
            {"X": frame[:2000], "y": y[:2000], **validation},
        )
        yield (
            make_booster(
                "regression", growth=growth, sampling="gradient", oblique=True, metric="mae"
            ),
            {"X": X, "y": values, "offset": X[:, 0] > 0},
        )
        yield (
            make_booster("binary", growth=growth, max_features_per_tree=0.5, early_stopping=True),
            {"X": scipy.sparse.csr_array(sparse), "y": labels},
        )
    yield (
        make_booster(
            "multiclass", growth="symmetric", ordered=True, vector_leaves=True, early_stopping=True
        ),
        {"X": frame, "y": y},
    )
    yield (
        make_booster(
            "regression", growth="symmetric", ordered=True, loss="huber", monotonic_cst=[1] * 6
        ),
        {"X": X, "y": values},
    )
    yield (
        make_booster("regression", loss="aft", random_thresholds=True),
        {"X": X_survival, "y": bounds},
    )
    yield (
        make_booster("regression", multiway=True),
        dict(zip("Xy", make_frame("regression", 900), strict=True)),
    )
    yield (
        hb.GradientBoostingRanker(n_estimators=8, early_stopping=True),
        {"X": X_ranking, "y": relevance, "qid": qid},
    )


@pytest.mark.parametrize(("estimator", "arguments"), list(generate_fit_cases()))
def test_checkpoint_and_warm_start_match_an_uninterrupted_run(estimator, arguments, tmp_path):
    uninterrupted, path = clone(estimator).fit(**arguments), tmp_path / "run.hbm"
    clone(estimator).fit(**arguments, checkpoint=path, callbacks=make_stop_callback(3))
    assert hb.load(path).n_trees in (3, 9)
    reports = []
    resumed = (
        clone(estimator)
        .set_params(n_jobs=1)
        .fit(**arguments, checkpoint=path, callbacks=reports.append)
    )
    assert_same_model_and_history(resumed, uninterrupted)
    assert reports[0].round == 4

    warm_started = clone(estimator).set_params(n_estimators=1, warm_start=True).fit(**arguments)
    assert_same_model_and_history(
        pickle.loads(pickle.dumps(warm_started)).set_params(n_estimators=8).fit(**arguments),
        uninterrupted,
    )


def test_checkpoint_restores_the_best_round_for_any_n_estimators(tmp_path):
    X, y = make_data("regression", 400)
    estimator = make_booster("regression", n_estimators=500, learning_rate=0.6, early_stopping=True)
    uninterrupted, path = clone(estimator).fit(X, y), tmp_path / "run"
    estimator.fit(
        X, y, checkpoint=path, callbacks=make_stop_callback(uninterrupted.n_estimators_ + 4)
    )
    for _ in range(2):
        assert_same_model_and_history(estimator.fit(X, y, checkpoint=path), uninterrupted)
    saved_bytes = path.read_bytes()
    estimator.set_params(n_estimators=2)
    assert_same_model_and_history(clone(estimator).fit(X, y, checkpoint=path), estimator.fit(X, y))
    assert path.read_bytes() == saved_bytes


CHECKPOINTING_SCRIPT = """
import resource, signal, sys
from helpers import make_booster, make_data
estimator, data = make_booster("regression", n_estimators=int(sys.argv[2])), make_data("regression")
if len(sys.argv) > 3:
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]),) * 2)
estimator.fit(*data, checkpoint=sys.argv[1], checkpoint_interval=0)
"""


@pytest.mark.parametrize("is_killed_during_write", [True, False])
def test_killed_run_resumes_to_an_identical_model(is_killed_during_write, tmp_path):
    path = tmp_path / "run.hbm"
    # SIGXFSZ kills the process at the exact byte where a file exceeds RLIMIT_FSIZE.
    command = [
        sys.executable,
        "-B",
        "-c",
        CHECKPOINTING_SCRIPT,
        path,
        "100000",
        *["20000"] * is_killed_during_write,
    ]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1] / "support") as process:
        while (
            not is_killed_during_write
            and process.poll() is None
            and not (path.exists() and path.stat().st_size > 9000)
        ):
            time.sleep(0.005)
        if not is_killed_during_write:
            process.kill()
    assert process.returncode == (-signal.SIGXFSZ if is_killed_during_write else -signal.SIGKILL)
    if is_killed_during_write:
        assert [temporary_file.stat().st_size for temporary_file in tmp_path.glob(".*")] == [20000]
    estimator, data = (
        make_booster("regression", n_estimators=hb.load(path).n_trees + 5),
        make_data("regression"),
    )
    assert_same_model_and_history(
        clone(estimator).fit(*data, checkpoint=path), estimator.fit(*data)
    )


@pytest.mark.parametrize(
    ("params", "change", "message"),
    [
        ({"learning_rate": 0.2}, {}, "differs in learning_rate"),
        ({"random_state": 1}, {}, "differs in random_state"),
        ({"oblique": True}, {}, "differs in oblique"),
        ({}, {"X": lambda X: X[::-1]}, "differs in X"),
        ({}, {"X": lambda X: X + 1}, "differs in X"),
        ({}, {"y": lambda y: y[::-1]}, "differs in y"),
        ({"random_state": None}, {}, "integer random_state"),
    ],
)
def test_mismatched_checkpoint_is_rejected_and_not_modified(params, change, message, tmp_path):
    X, y = make_data("regression")
    path, arguments = tmp_path / "run", {"X": X, "y": y, "X_val": X, "y_val": y}
    make_booster("regression").fit(**arguments, checkpoint=path)
    saved_bytes = path.read_bytes()
    arguments |= {name: transform(arguments[name]) for name, transform in change.items()}
    with pytest.raises(ValueError, match=message):
        make_booster("regression", **params).fit(**arguments, checkpoint=path)
    assert path.read_bytes() == saved_bytes


def test_checkpoint_never_overwrites_another_file(tmp_path):
    data, path = make_data("regression"), tmp_path / "model"
    estimator = make_booster("regression").fit(*data)
    estimator.model_.save(path)
    with pytest.raises(ValueError, match="not a checkpoint"):
        estimator.fit(*data, checkpoint=path)
    path.write_text("notes")
    with pytest.raises(ValueError, match="not a Hornbeam model"):
        estimator.fit(*data, checkpoint=path)
    assert path.read_text() == "notes"
    with pytest.raises(FileNotFoundError):
        estimator.fit(*data, checkpoint=tmp_path / "absent" / "run")


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_warm_start_on_new_rows_keeps_its_trees_and_fits_the_residuals(growth):
    X, y = make_pair_data("regression", 6000)
    X_new, y_new = make_pair_data("regression", 9000, seed=1)
    y_new = y_new + 2 * np.cos(X_new["d"].str[1:].astype(int).to_numpy() ** 2)
    X_new.loc[0, "a"] = "new"
    estimator = make_booster("regression", n_estimators=30, growth=growth, warm_start=True).fit(
        X, y
    )
    original = estimator.predict(X_new)
    estimator.set_params(n_estimators=90, early_stopping=False)
    estimator.fit(X_new[:6000].iloc[:, ::-1], y_new[:6000], X_val=X_new[6000:], y_val=y_new[6000:])
    assert np.array_equal(list(estimator.staged_predict(X_new))[29], original)
    mean_squared_errors = [
        np.mean((predictions[6000:] - y_new[6000:]) ** 2)
        for predictions in (original, estimator.predict(X_new))
    ]
    assert estimator.validation_loss_[[29, 89]] == pytest.approx(mean_squared_errors)
    assert mean_squared_errors[1] < mean_squared_errors[0] / 3


def test_warm_start_requires_the_same_classes_and_prediction_type():
    X, y = make_data("multiclass")
    estimator = make_booster("multiclass", warm_start=True).fit(X, y).set_params(n_estimators=16)
    assert estimator.fit(X[y > 0], y[y > 0]).predict_proba(X).shape == (600, 3)
    with pytest.raises(ValueError, match="label 3"):
        estimator.fit(X, y + 1)
    for initial_params, changed_params in (
        ({"loss": "cox"}, {"loss": "aft"}),
        ({"loss": "quantile", "quantile": 0.1}, {"quantile": 0.9}),
    ):
        estimator = make_booster("regression", warm_start=True, **initial_params).fit(X, y + 1)
        with pytest.raises(ValueError, match="same prediction type"):
            estimator.set_params(**changed_params).fit(X, y + 1)


def test_early_stopping_keeps_all_warm_start_rounds():
    X, y = make_data("regression")
    estimator = make_booster("regression", n_estimators=20, warm_start=True).fit(X, y)
    estimator.set_params(n_estimators=99).fit(X, y, X_val=X, y_val=-y)
    assert (estimator.n_estimators_, len(estimator.validation_loss_)) == (20, 30)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"n_estimators": 3}, {}, "at least the 8 rounds"),
        ({"loss": "poisson"}, {}, "same prediction type"),
        ({"categorical_features": [0]}, {}, "categorical_features"),
        ({}, {"X": np.ones((3, 2))}, "columns of the first fit"),
        ({}, {"X": [["a"], ["b"], ["c"]]}, "contains text"),
        ({}, {"y": np.ones((3, 2))}, "targets"),
        ({}, {"offset": 1}, "offset"),
        ({}, {"checkpoint": "unused"}, "warm_start"),
        ({}, {"checkpoint_interval": 5}, "needs a checkpoint"),
        ({}, {"callbacks": [3]}, "callbacks"),
        ({"time_limit": 0}, {}, "time_limit"),
        ({"verbose": "yes"}, {}, "verbose"),
    ],
)
def test_fit_rejects_invalid_warm_start_and_control_arguments(params, arguments, message):
    data = {"X": [[0], [1], [2]], "y": [0, 1, 2]}
    estimator = make_booster("regression", warm_start=True).fit(**data).set_params(**params)
    with pytest.raises((ValueError, TypeError), match=message):
        estimator.fit(**data | arguments)
