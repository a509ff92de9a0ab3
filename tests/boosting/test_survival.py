"""The Cox and accelerated failure time (AFT) losses, compared with their definitions."""

import numpy as np
import pytest
from helpers import (
    GROWTH_POLICIES,
    make_booster,
    make_data,
    make_single_tree_booster,
    make_survival_data,
)
from model_file import read_forest, read_second_tree
from scipy import stats

import hornbeam as hb

DISTRIBUTIONS = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def compute_cox_loss(bounds, scores, weights):
    time, event = bounds[:, 0], np.isfinite(bounds[:, 1])
    risks = (time[None, :] >= time[:, None]) @ (weights * np.exp(scores))
    return (weights * (np.log(risks) - scores))[event].sum()


def compute_aft_losses(bounds, scores, distribution, scale):
    noise = DISTRIBUTIONS[distribution]
    with np.errstate(all="ignore"):
        low, high = (np.log(bounds.T) - scores) / scale
        probability = np.where(
            low > 0, noise.sf(low) - noise.sf(high), noise.cdf(high) - noise.cdf(low)
        )
        log_density = noise.logpdf(low) - np.log(scale * bounds[:, 0])
        return -np.where(low == high, log_density, np.log(probability))


def compute_concordance(bounds, time_scores, weights):
    lower, upper = bounds.T
    is_earlier = (upper[:, None] < lower) | ((upper[:, None] == lower) & (lower < upper))
    pairs = is_earlier * np.outer(weights, weights)
    return (pairs * (1 + np.sign(time_scores - time_scores[:, None])) / 2).sum() / pairs.sum()


def add_censoring(bounds, has_intervals=True):
    """Return a copy with left-censored rows and, optionally, interval-censored rows."""
    bounds = bounds.copy()
    bounds[::5, 1] = bounds[::5, 0] * (1.7 if has_intervals else 1)
    bounds[1::5] = bounds[1::5, :1] * [0, 1]
    return bounds


def compute_finite_differences(evaluate_loss, step=1e-3):
    low, middle, high = map(evaluate_loss, (-step, 0, step))
    return (high - low) / (2 * step), (high - 2 * middle + low) / step**2


TWO_TREE_PARAMS = {
    "n_estimators": 2,
    "max_depth": 3,
    "l2_regularization": 2,
    "min_samples_leaf": 10,
}


def test_cox_leaf_value_matches_the_finite_difference_newton_step():
    X, bounds = make_survival_data(150)
    weights = np.random.default_rng(1).uniform(0.5, 2, 150)
    assert len(set(bounds[:, 0])) < 100
    scores, leaves = read_second_tree(
        make_single_tree_booster(loss="cox", **TWO_TREE_PARAMS).fit(X, bounds, weights), X
    )
    gradients, hessians = np.transpose(
        [
            compute_finite_differences(
                lambda step, row=row: compute_cox_loss(bounds, scores + step * row, weights)
            )
            for row in np.eye(150)
        ]
    )
    for leaf, rows in leaves:
        assert leaf.value[0] == pytest.approx(
            -gradients[rows].sum() / (hessians[rows].sum() + 2), abs=1e-5
        )


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("scale", [0.8, 2])
@pytest.mark.parametrize("has_intervals", [False, True])
def test_aft_leaf_value_matches_the_finite_difference_newton_step(
    distribution, scale, has_intervals
):
    X, bounds = make_survival_data(600)
    bounds = add_censoring(bounds, has_intervals)
    estimator = make_single_tree_booster(
        loss="aft", aft_distribution=distribution, aft_scale=scale, **TWO_TREE_PARAMS
    )
    scores, leaves = read_second_tree(estimator.fit(X, bounds), X)
    gradients, hessians = compute_finite_differences(
        lambda step: compute_aft_losses(bounds, scores + step, distribution, scale)
    )
    for leaf, rows in leaves:
        step = -gradients[rows].sum() / (hessians[rows].sum() + 2)
        assert leaf.value[0] == pytest.approx(np.clip(step, -3 * scale, 3 * scale), abs=1e-4)
    base_scores = np.full(600, read_forest(estimator.model_).base_scores[0])
    slope, _ = compute_finite_differences(
        lambda step: compute_aft_losses(bounds, base_scores + step, distribution, scale).mean()
    )
    assert abs(slope) < 1e-5


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("loss", ["cox", *DISTRIBUTIONS])
def test_history_matches_the_reference_loss_and_concordance(loss, growth):
    X, bounds = make_survival_data(1500)
    params = (
        {"loss": "cox"}
        if loss == "cox"
        else {"loss": "aft", "aft_distribution": loss, "aft_scale": 0.7}
    )
    bounds = bounds if loss == "cox" else add_censoring(bounds)
    X_val, y_val, weights = X[1000:], bounds[1000:], np.random.default_rng(1).random(500)
    estimator = make_booster(
        "regression", n_estimators=40, growth=growth, metric="concordance", **params
    )
    estimator.fit(X[:1000], bounds[:1000], X_val=X_val, y_val=y_val, sample_weight_val=weights)
    raw, last_round = np.log(estimator.predict(X_val)), estimator.n_estimators_ - 1
    if loss == "cox":
        expected = compute_cox_loss(y_val, raw, weights) / weights[np.isfinite(y_val[:, 1])].sum()
    else:
        expected = np.average(compute_aft_losses(y_val, raw, loss, 0.7), weights=weights)
    assert estimator.validation_loss_[last_round] == pytest.approx(expected, rel=1e-8)
    actual = estimator.history_["concordance"][last_round]
    assert actual == pytest.approx(
        compute_concordance(y_val, -raw if loss == "cox" else raw, weights), abs=1e-5
    )
    assert actual == estimator.score(X_val, y_val, weights) > 0.7


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_aft_recovers_times_despite_censoring(distribution):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(6000, 1))
    times = np.exp(
        1 + X[:, 0] + 0.5 * DISTRIBUTIONS[distribution].rvs(6000 * [0], random_state=rng)
    )
    censoring_times = rng.uniform(1, 9, 6000)
    estimator = make_booster(
        "regression", n_estimators=80, loss="aft", aft_distribution=distribution, aft_scale=0.5
    )
    estimator.fit(X, hb.censored(np.minimum(times, censoring_times), times <= censoring_times))
    assert np.log(estimator.predict([[0], [1]])) == pytest.approx([1, 2], abs=0.06)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_aft_tolerates_extreme_times_and_any_time_unit(distribution):
    X, bounds = make_survival_data(1000)
    extreme_bounds = np.vstack(
        [
            [[1e30, 1e30], [1e30, np.inf], [0, 1e-30], [1e-30, 2e-30], [0, np.inf], [1, 1 + 1e-12]],
            bounds[6:],
        ]
    )
    estimator = make_booster(
        "regression", n_estimators=60, loss="aft", aft_distribution=distribution, aft_scale=0.7
    )
    assert estimator.fit(X, extreme_bounds).score(X, bounds) > 0.7
    expected = estimator.set_params(aft_scale="auto", n_estimators=3).fit(X, bounds).predict(X)
    assert np.allclose(estimator.fit(X, bounds * 86400).predict(X) / 86400, expected, rtol=1e-3)


@pytest.mark.parametrize("loss", ["cox", "aft"])
def test_high_cardinality_columns_are_target_encoded(loss):
    rng = np.random.default_rng(0)
    codes = rng.integers(400, size=(9000, 1))
    times, censoring_times = (
        rng.exponential(np.exp(2 * np.cos(codes[:, 0] ** 2))),
        rng.exponential(3, 9000),
    )
    bounds = hb.censored(np.minimum(times, censoring_times), times < censoring_times)
    estimator = make_booster("regression", loss=loss, categorical_features=[0]).fit(
        codes[:8000], bounds[:8000]
    )
    assert read_forest(estimator.model_).encoded_features
    assert estimator.score(codes[8000:], bounds[8000:]) > 0.75


def test_single_column_of_times_means_no_censoring():
    X, y = make_data("regression")
    from_times, from_bounds = (
        make_booster("regression", loss="cox").fit(X, targets).predict(X)
        for targets in (np.exp(y), hb.censored(np.exp(y), y == y))
    )
    assert np.array_equal(from_times, from_bounds)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"loss": "cox"}, [1, -2, 3], "-2 and -2 at row 1"),
        ({"loss": "cox"}, [[5, 1], [4, 0], [3, 1]], r"censored\(time, event\)"),
        ({"loss": "aft"}, [[5, 1], [4, 0], [3, 1]], r"censored\(time, event\)"),
        ({"loss": "cox"}, [[1, 1], [1, 2], [3, 3]], "row 1"),
        ({"loss": "aft"}, [1, 0, 3], "above 0"),
        ({"loss": "aft"}, [[1, np.inf]] * 3, "no event"),
        ({"loss": "aft"}, [[np.inf, np.inf]] * 3, "infinity"),
        ({"loss": "aft"}, [[1, np.nan]] * 3, "NaN"),
        ({"loss": "aft"}, np.ones((3, 3)), "3 columns"),
        ({"loss": "cox"}, np.ones(3, "?,f8"), r"censored\(time, event\)"),
        ({}, [[1, np.inf]] * 3, "infinity"),
        ({"loss": "cox", "aft_scale": 1}, [1, 2, 3], "needs loss='aft'"),
        ({"loss": "aft", "aft_scale": 0}, [1, 2, 3], "aft_scale"),
        ({"loss": "cox", "metric": "rmse"}, [1, 2, 3], "concordance"),
    ],
)
def test_fit_rejects_invalid_survival_input(params, y, message):
    with pytest.raises(ValueError, match=message):
        make_booster("regression", **params).fit([[0], [1], [2]], y)


def test_censored_requires_boolean_events():
    assert hb.censored([1, 2], [True, False]).tolist() == [[1, 1], [2, np.inf]]
    with pytest.raises(ValueError, match="event must be"):
        hb.censored([1, 2], [1, 2])
