"""Regularization, row and column sampling, and ordered boosting."""

import numpy as np
import pytest
from helpers import (
    GROWTH_POLICIES,
    make_booster,
    make_data,
    make_mixed_data,
    make_single_tree_booster,
    make_sparse_data,
    serialize_model,
)
from model_file import read_forest, read_roots
from sklearn import metrics


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    ("make_dataset", "params"),
    [(make_data, {}), (make_data, {"oblique": True}), (make_sparse_data, {})],
)
def test_max_features_per_tree_resamples_columns_for_each_tree(growth, make_dataset, params):
    X, y = make_dataset("regression", 1500)
    estimator = make_booster(
        "regression",
        n_estimators=20,
        growth=growth,
        max_features_per_tree=3,
        min_samples_leaf=2,
        **params,
    )
    columns_by_tree = [
        {
            column
            for node in root.list_nodes()
            if node.children
            for column, _ in node.terms or [(node.feature, 1)]
        }
        for root in read_roots(estimator.fit(X, y))
    ]
    assert max(map(len, columns_by_tree)) == 3
    assert len(set().union(*columns_by_tree)) > 5


def compute_regularized_score(gradients, l1, l2):
    return max(abs(gradients.sum()) - l1, 0) ** 2 / (len(gradients) + l2)


@pytest.mark.parametrize(
    ("make_dataset", "params"),
    [
        (make_data, {}),
        (make_data, {"max_bins": None}),
        (make_sparse_data, {}),
        (make_data, {"growth": "symmetric", "max_depth": 1}),
    ],
)
@pytest.mark.parametrize("scale", [1, 1e5])
def test_l1_soft_thresholds_gains_and_leaf_values(make_dataset, params, scale):
    X, y = make_dataset("regression", 400 if params.get("max_bins", 0) is None else 240)
    X, y, l1 = np.nan_to_num(X), y * scale, 6 * scale
    (root,) = read_roots(
        make_single_tree_booster(
            l1_regularization=l1, l2_regularization=3, **{"max_depth": 3, **params}
        ).fit(X, y)
    )
    assert root.children
    for node, rows, _ in root.route_rows(X):
        residuals = y[rows] - y.mean()
        if not node.children:
            assert node.value[0] == pytest.approx(
                np.sign(residuals.sum()) * max(abs(residuals.sum()) - l1, 0) / (len(rows) + 3),
                abs=1e-5 * scale,
            )
            continue
        gains = [
            compute_regularized_score(residuals[x <= threshold], l1, 3)
            + compute_regularized_score(residuals[x > threshold], l1, 3)
            for x in X[rows].T
            for threshold in np.unique(x)[:-1]
        ]
        assert node.gain == pytest.approx(
            max(gains) - compute_regularized_score(residuals, l1, 3), rel=1e-4
        )


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_split_gain_exceeds_min_split_gain(growth):
    X, y = make_data("regression", 400)

    def fit_gains(min_gain):
        (root,) = read_roots(
            make_single_tree_booster(growth=growth, max_depth=4, min_split_gain=min_gain).fit(
                X, 1000 * y
            )
        )
        return [(depth, node.gain) for node, _, depth in root.route_rows(X) if node.children]

    all_gains = fit_gains(0)
    if growth == "symmetric":
        levels = np.bincount(*zip(*all_gains, strict=True))
        assert fit_gains(levels.min() * 0.999) == all_gains
        assert {depth for depth, _ in fit_gains(levels.min() * 1.001)} == set(
            range(levels.argmin())
        )
    else:
        remaining_gains = fit_gains(min_gain := all_gains[0][1] / 8)
        assert 1 < len(remaining_gains) < len(all_gains)
        assert min(gain for _, gain in remaining_gains) > min_gain
        assert fit_gains(min(gain for _, gain in all_gains) * 0.999) == all_gains


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("make_dataset", [make_data, make_sparse_data])
def test_leaf_hessian_reaches_min_child_weight(growth, make_dataset):
    X, y = make_dataset("binary", 2000)
    weights = np.random.default_rng(0).uniform(0, 2, 2000)
    positive_fraction = np.average(y, weights=weights)
    (root,) = read_roots(
        make_single_tree_booster("binary", growth=growth, min_child_weight=8).fit(X, y, weights)
    )
    assert (
        8 * 0.999
        < min(leaf.cover for leaf in root.list_leaves())
        * positive_fraction
        * (1 - positive_fraction)
        < 16
    )


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_random_thresholds_cover_the_range_and_still_learn(growth):
    x = np.linspace(0, 1, 200)[:, None]
    stumps = make_booster(
        "regression",
        n_estimators=200,
        learning_rate=1e-4,
        growth=growth,
        max_depth=1,
        random_thresholds=True,
    )
    thresholds = [root.threshold for root in read_roots(stumps.fit(x, x[:, 0] > 0.5))]
    assert np.quantile(thresholds, [0, 0.25, 0.75, 1]) == pytest.approx(
        [0.1, 0.3, 0.7, 0.9], abs=0.07
    )
    X, y = make_data("regression", 4000, missing=0.02)
    estimator = make_booster("regression", n_estimators=200, growth=growth, random_thresholds=True)
    assert estimator.fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.75


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    ("make_dataset", "params"),
    [
        (lambda *args: make_data(*args, missing=0.002), {}),
        (make_data, {"max_depth": 10, "max_leaf_nodes": None}),
        (make_data, {"oblique": True}),
        (make_sparse_data, {}),
        (make_mixed_data, {"categorical_features": [3, 4], "target_statistics": False}),
    ],
)
def test_gradient_sampling_fits_leaves_to_all_rows(growth, make_dataset, params):
    X, y = make_dataset("regression", 4000)
    weights = np.random.default_rng(0).uniform(0.5, 2, 4000)
    model = read_forest(
        make_single_tree_booster(n_estimators=2, growth=growth, sampling="gradient", **params)
        .fit(X, y, weights)
        .model_
    )
    residuals = y - model.base_scores[0]
    for _, root in model.trees:
        for node, rows, _ in root.route_rows(X):
            assert node.cover == pytest.approx(weights[rows].sum())
            if not node.children:
                assert node.value[0] == pytest.approx(
                    np.average(residuals[rows], weights=weights[rows]), abs=1e-5
                )
            elif (
                node.branch_by_category is node.terms is None
                and node.feature < 2
                and not np.isnan(X[:, node.feature]).any()
            ):
                assert node.missing_left == (node.children[0].cover >= node.children[1].cover)
        residuals = residuals - root.predict(X)[:, 0]


def test_gradient_sampling_beats_uniform_sampling_on_rare_positives():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 8))
    y = rng.random(60_000) < np.where((X[:, 0] > 1.5) & (X[:, 1] * X[:, 2] > 0.5), 0.7, 0.002)

    def compute_test_loss(**params):
        estimator = make_booster("binary", n_estimators=60, max_depth=4, **params).fit(
            X[:30_000], y[:30_000]
        )
        return metrics.log_loss(y[30_000:], estimator.predict_proba(X[30_000:]))

    assert compute_test_loss(sampling="gradient", subsample=0.05) < min(
        1.05 * compute_test_loss(), 0.9 * compute_test_loss(subsample=0.05)
    )


def test_ordered_boosting_splits_on_out_of_fold_gradients():
    recorded_scores = []

    def squared_error_loss(y, raw):
        recorded_scores.append(raw)
        return raw - y, np.ones(len(y))

    # Each row gets its own leaf, so one tree fits exactly the rows that it is trained on.
    bits = np.arange(64)[:, None] >> np.arange(6) & 1
    y = np.random.default_rng(0).normal(size=64)
    params = {"n_estimators": 2, "growth": "symmetric", "loss": squared_error_loss}
    plain, ordered = (
        make_single_tree_booster(ordered=is_ordered, **params).fit(bits, y)
        for is_ordered in (False, True)
    )
    assert np.allclose(ordered.predict(bits), y, atol=1e-6)
    main_scores, *supporting_scores = recorded_scores[-5:]
    assert np.allclose(main_scores, y, atol=1e-6)
    is_out_of_fold = np.isclose(supporting_scores, y.mean(), atol=1e-6)
    assert (is_out_of_fold | np.isclose(supporting_scores, y, atol=1e-6)).all()
    assert is_out_of_fold.any(axis=0).all()
    # The out-of-fold gradients are unchanged, so the second tree repeats the first tree's splits.
    first_features, second_features = (
        [node.feature for node in root.list_nodes()] for root in read_roots(ordered)
    )
    assert (
        first_features
        == second_features
        != [node.feature for node in read_roots(plain)[1].list_nodes()]
    )


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_ordered_boosting_is_as_accurate_as_plain_boosting(task):
    X, y = make_data(task, 2000)
    plain, ordered = (
        make_booster(task, n_estimators=100, growth="symmetric", ordered=is_ordered).fit(
            X[:1000], y[:1000]
        )
        for is_ordered in (False, True)
    )
    assert serialize_model(plain) != serialize_model(ordered)
    assert ordered.score(X[1000:], y[1000:]) > plain.score(X[1000:], y[1000:]) - 0.03
