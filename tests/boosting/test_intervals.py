"""Prediction intervals of default boosted regression, on data whose noise is known."""

import pickle
import struct

import model_file
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hornbeam as hb


def make_regressor(**params):
    """Shallow trees at a high learning rate keep the search short."""
    return hb.GradientBoostingRegressor(max_depth=3, learning_rate=0.3, n_jobs=1, **params)


def make_heteroscedastic_data(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(size=(n_rows, 2)), columns=["signal", "noise"])
    X["site"] = rng.choice(["a", "b", "c"], n_rows)
    std = (0.1 + X["noise"]) * np.where(X["site"] == "b", 2, 1)
    return X, (5 * X["signal"] + std * rng.normal(size=n_rows)).to_numpy(), std.to_numpy()


def measure_coverage(intervals, y, weights=None):
    is_covered = (intervals[..., 0] <= y) & (y <= intervals[..., 1])
    return np.average(is_covered, axis=0, weights=weights)


@pytest.fixture(scope="module")
def estimator():
    return make_regressor().fit(*make_heteroscedastic_data(6000, 0)[:2])


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.95])
def test_intervals_cover_and_follow_the_noise(estimator, coverage):
    X, y, std = make_heteroscedastic_data(10_000, 1)
    intervals = estimator.predict_interval(X, coverage)
    assert measure_coverage(intervals, y) == pytest.approx(coverage, abs=0.025)
    assert np.corrcoef(np.diff(intervals)[:, 0], std)[0, 1] > 0.85


def test_intervals_are_nested_and_unbounded_at_full_coverage(estimator):
    X = make_heteroscedastic_data(50, 1)[0]
    intervals = np.stack([estimator.predict_interval(X, c) for c in (1e-12, 0.3, 0.9, 0.99, 1)])
    assert (np.diff(intervals[..., 0], axis=0) <= 0).all()
    assert (np.diff(intervals[..., 1], axis=0) >= 0).all()
    assert (intervals[-1] == [-np.inf, np.inf]).all()
    for coverage in 0, 1.5, np.nan:
        with pytest.raises(ValueError, match="coverage must be above 0"):
            estimator.predict_interval(X, coverage)


def test_intervals_are_the_same_from_every_source(estimator, tmp_path):
    X = make_heteroscedastic_data(3000, 1)[0]
    X.loc[0, "noise"], X.loc[1, "site"] = np.nan, "unknown"
    expected = estimator.predict_interval(X)
    estimator.model_.save(tmp_path / "model.hbm")
    model = hb.load(tmp_path / "model.hbm")
    np.testing.assert_array_equal(model.predict_interval(X, n_jobs=2), expected)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(estimator)).predict_interval(X), expected
    )
    for row in range(4):
        np.testing.assert_array_equal(
            model.predict_interval(X.iloc[row].to_dict()), expected[[row]]
        )
    assert model.predict_interval(X[:0]).shape == (0, 2)


def test_sparse_input_and_thread_count_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 4)) * (rng.random((800, 4)) < 0.5)
    y = X[:, 0] + rng.normal(size=800) * (0.2 + abs(X[:, 1]))
    expected = make_regressor().fit(X, y).predict_interval(X)
    estimator = make_regressor().set_params(n_jobs=3).fit(sparse.csr_array(X), y)
    np.testing.assert_array_equal(estimator.predict_interval(sparse.csr_array(X)), expected)


def test_each_target_has_an_interval_in_its_units():
    X, y, _ = make_heteroscedastic_data(8000, 2)
    Y = np.column_stack([y, 1e6 * np.random.default_rng(3).exponential(size=8000)])
    intervals = make_regressor().fit(X[:3000], Y[:3000]).predict_interval(X[3000:], 0.8)
    assert intervals.shape == (5000, 2, 2)
    np.testing.assert_allclose(measure_coverage(intervals, Y[3000:]), 0.8, atol=0.03)
    assert intervals[:, 1].min() >= 0
    # The central 80% interval of the exponential distribution has the length log(9).
    assert np.diff(intervals[:, 1]).mean() < 1e6 * np.log(9)


def test_log_link_with_offset():
    rng = np.random.default_rng(0)
    X, offset = rng.uniform(size=(8000, 2)), rng.uniform(0, 3, 8000)
    y = rng.gamma(5, np.exp(X[:, 0] + offset) / 5)
    estimator = make_regressor(loss="gamma").fit(X[:3000], y[:3000], offset=offset[:3000])
    intervals = estimator.predict_interval(X[3000:], 0.8, offset=offset[3000:])
    for rows in offset[3000:] < 1, offset[3000:] > 2:
        assert measure_coverage(intervals[rows], y[3000:][rows]) == pytest.approx(0.8, abs=0.08)
    with pytest.raises(ValueError, match="offset is required"):
        estimator.predict_interval(X)


def test_normal_loss_has_intervals():
    X, y, std = make_heteroscedastic_data(8000, 4)
    estimator = make_regressor(loss="normal").fit(X[:3000], y[:3000])
    intervals = estimator.predict_interval(X[3000:], 0.8)
    assert measure_coverage(intervals, y[3000:]) == pytest.approx(0.8, abs=0.03)
    assert np.corrcoef(np.diff(intervals)[:, 0], std[3000:])[0, 1] > 0.85


def test_derived_features_are_inputs_of_the_intervals():
    rng = np.random.default_rng(0)
    times = pd.to_datetime(1.7e9 + rng.integers(10**7, size=5000), unit="s")
    X, is_night = pd.DataFrame({"time": times}), times.hour < 8
    y = 3 * is_night + rng.normal(size=5000) * np.where(times.day_of_week < 5, 0.2, 1)
    model = make_regressor(calendar_features=["time"]).fit(X[:3000], y[:3000]).model_
    intervals = pickle.loads(pickle.dumps(model)).predict_interval(X[3000:], 0.8)
    for rows in times.day_of_week[3000:] < 5, times.day_of_week[3000:] >= 5:
        assert measure_coverage(intervals[rows], y[3000:][rows]) == pytest.approx(0.8, abs=0.1)
    np.testing.assert_array_equal(model.predict_interval(X.iloc[-1].to_dict(), 0.8), intervals[-1:])


def test_coverage_is_weighted():
    rng = np.random.default_rng(0)
    X, is_noisy = rng.uniform(size=(9000, 2)), rng.random(9000) < 0.5
    y, weights = X[:, 0] + rng.normal(size=9000) * (1 + 9 * is_noisy), 1 + 9 * is_noisy
    estimator = make_regressor().fit(X[:4000], y[:4000], weights[:4000])
    intervals = estimator.predict_interval(X[4000:], 0.8)
    assert measure_coverage(intervals, y[4000:], weights[4000:]) == pytest.approx(0.8, abs=0.04)


def test_intervals_cover_new_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(2000), 4)
    X = rng.uniform(size=(2000, 3))[groups]
    y = X[:, 0] + rng.normal(size=2000)[groups] + 0.05 * rng.normal(size=8000)
    estimator = make_regressor().fit(X[:4000], y[:4000], groups=groups[:4000])
    intervals = estimator.predict_interval(X[4000:], 0.8)
    assert measure_coverage(intervals, y[4000:]) == pytest.approx(0.8, abs=0.06)


def test_validation_set_calibrates_the_intervals():
    X, y, _ = make_heteroscedastic_data(3000, 0)
    y = y + np.random.default_rng(1).normal(scale=5, size=3000) * (np.arange(3000) >= 1000)
    estimator = make_regressor().fit(X[:1000], y[:1000], X_val=X[1000:2000], y_val=y[1000:2000])
    intervals = estimator.predict_interval(X[2000:], 0.8)
    assert measure_coverage(intervals, y[2000:]) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("n_rows", [10, 600])
def test_constant_target_has_an_interval_of_one_point(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    estimator = make_regressor().fit(X, np.full(n_rows, 3.0))
    np.testing.assert_array_equal(estimator.predict_interval(X[:2], 0.5), np.full((2, 2), 3.0))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_estimators": 5}, "n_estimators='auto'"),
        ({"loss": "quantile", "quantile": [0.1, 0.9]}, "use the columns of predict"),
        ({"loss": "cox"}, "survival model has no prediction intervals"),
    ],
)
def test_model_without_intervals_raises(params, message):
    X, y, _ = make_heteroscedastic_data(60, 0)
    with pytest.raises(ValueError, match=message):
        make_regressor(**params).fit(X, np.exp(y)).predict_interval(X)


def load_with_section(estimator, body):
    """Return the model of `estimator` with `body` as its `intv` section, or without one if None."""
    sections = dict(model_file.split_sections(model_file.to_bytes(estimator.model_)))
    sections[b"intv"] = body
    items = {tag: value for tag, value in sections.items() if value is not None}
    return model_file.from_bytes(model_file.join_sections(items))


def test_section_is_optional_and_validated(estimator):
    X = make_heteroscedastic_data(20, 1)[0]
    model = load_with_section(estimator, None)
    np.testing.assert_array_equal(model.predict(X), estimator.predict(X))
    with pytest.raises(ValueError, match="earlier versions"):
        model.predict_interval(X)

    body = dict(model_file.split_sections(model_file.to_bytes(estimator.model_)))[b"intv"]
    target_start = 8 + 4 * struct.unpack_from("<I", body)[0]
    for position, replacement, message in [
        (4, struct.pack("<I", 99), "feature 99 is not"),
        (4, body[8:12], "is not a column"),
        (target_start, struct.pack("<d", np.inf), "contain no finite value"),
        (target_start + 16, struct.pack("<d", np.nan), "center must be finite"),
        (target_start + 28, struct.pack("<d", 1e9), "non-negative and ascending"),
    ]:
        with pytest.raises(ValueError, match=message):
            load_with_section(
                estimator, body[:position] + replacement + body[position + len(replacement) :]
            )
    with pytest.raises(ValueError, match=r"section intv: .*unexpected end"):
        load_with_section(estimator, body[:-1])


def test_intervals_of_fractional_labels_stay_between_0_and_1():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = 1 / (1 + np.exp(-3 * X[:, 0] - rng.normal(size=600)))
    estimator = hb.GradientBoostingRegressor(loss="cross_entropy", learning_rate=0.3).fit(X, y)
    bounds = estimator.predict_interval(X, 0.99)
    assert (bounds.min(), bounds.max()) == (0, 1)
    with pytest.raises(TypeError, match="coverage must be one number"):
        estimator.predict_interval(X, [0.5, 0.9])
