"""LambdaMART and NDCG, compared with their definitions and with LightGBM."""

import lightgbm
import numpy as np
import pytest
from helpers import GROWTH_POLICIES, make_ranking_data, serialize_model
from model_file import read_forest
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score

import hornbeam as hb


def make_ranker(**params):
    return hb.GradientBoostingRanker(**{"n_estimators": 8, **params})


def compute_ndcg(y, scores, qid, k=10, weights=None):
    rows = [qid == query for query in np.unique(qid) if y[qid == query].any()]
    query_scores = [
        metrics.ndcg_score([2.0 ** y[mask] - 1], [scores[mask]], k=k) if mask.sum() > 1 else 1
        for mask in rows
    ]
    return np.average(
        query_scores, weights=None if weights is None else [weights[mask].mean() for mask in rows]
    )


def compute_derivatives(y, scores, top_k):
    """Return finite differences of one query's pairwise loss, with constant pair weights."""
    positions = np.argsort(np.argsort(-scores, kind="stable"))
    gains, discounts = 2.0**y - 1, 1 / np.log2(2 + positions)
    ideal_dcg = (np.sort(gains)[::-1] / np.log2(2 + np.arange(len(y))))[:top_k].sum()
    weights = (
        np.maximum(gains[:, None] - gains, 0)
        * abs(discounts[:, None] - discounts)
        / (ideal_dcg or 1)
    )
    weights *= np.minimum.outer(positions, positions) < top_k
    score_differences = scores[:, None] - scores
    weights /= 0.01 + abs(score_differences) if np.ptp(scores) else 1

    def compute_row_losses(step):
        as_more_relevant, as_less_relevant = (
            weights * np.logaddexp(0, -score_differences - sign * step) for sign in (1, -1)
        )
        return as_more_relevant.sum(axis=1) + as_less_relevant.sum(axis=0)

    low, middle, high = map(compute_row_losses, (-1e-3, 0, 1e-3))
    total = 2 * (weights / (1 + np.exp(score_differences))).sum()
    factor = np.log2(1 + total) / total if total else 0
    return factor * (high - low) / 2e-3, factor * (high - 2 * middle + low) / 1e-6


@pytest.mark.parametrize(("n_queries", "top_k"), [(60, 30), (60, 3), (2, 30)])
@pytest.mark.parametrize("has_offsets", [False, True])
def test_leaf_value_matches_the_finite_difference_newton_step(n_queries, top_k, has_offsets):
    X, y, qid = make_ranking_data(900, n_queries)
    scores = np.random.default_rng(1).permutation(900) / 300 * has_offsets
    estimator = make_ranker(
        n_estimators=1, learning_rate=1, max_depth=3, l2_regularization=0.5, top_k=top_k
    )
    ((_, root),) = read_forest(
        estimator.fit(X, y, qid=qid, offset=scores if has_offsets else None).model_
    ).trees
    gradients, hessians = np.zeros((2, 900))
    for rows in (qid == query for query in set(qid)):
        gradients[rows], hessians[rows] = compute_derivatives(y[rows], scores[rows], top_k)
    assert len(root.list_leaves()) > 3
    for leaf, rows, _ in root.route_rows(X):
        if not leaf.children:
            assert leaf.value[0] == pytest.approx(
                -gradients[rows].sum() / (hessians[rows].sum() + 0.5), abs=1e-4
            )


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_history_matches_tie_averaged_ndcg(growth):
    X, y, qid = make_ranking_data(3000, 300)
    X_val, y_val, qid_val = make_ranking_data(600, 150, seed=1)
    weights = np.random.default_rng(0).random(600)
    estimator = make_ranker(
        growth=growth, max_depth=2, metric=["ndcg@3", "ndcg"], early_stopping=False
    )
    estimator.fit(
        X, y, qid=qid, X_val=X_val, y_val=y_val, qid_val=qid_val, sample_weight_val=weights
    )
    for index in 0, 7:
        scores = list(estimator.staged_predict(X_val))[index]
        actual = [estimator.history_[name][index] for name in ("ndcg@3", "ndcg", "loss")]
        ndcg_at_3, full_ndcg, ndcg_at_30 = (
            compute_ndcg(y_val, scores, qid_val, k, weights) for k in (3, None, 30)
        )
        assert actual == pytest.approx([ndcg_at_3, full_ndcg, 1 - ndcg_at_30])
    assert estimator.score(X_val, y_val, qid=qid_val) == pytest.approx(
        compute_ndcg(y_val, scores, qid_val)
    )


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_ndcg_matches_lightgbm(growth):
    X, y, qid = make_ranking_data(6000, 300)
    X_test, y_test, qid_test = make_ranking_data(6000, 300, seed=1)
    order = np.argsort(qid, kind="stable")
    data = lightgbm.Dataset(X[order], y[order], group=np.unique(qid, return_counts=True)[1])
    lightgbm_params = {"objective": "lambdarank", "lambda_l2": 1, "verbose": -1, "num_threads": 1}
    reference_scores = lightgbm.train(lightgbm_params, data, 60).predict(X_test)
    estimator = make_ranker(n_estimators=60, growth=growth).fit(X, y, qid=qid)
    assert (
        estimator.score(X_test, y_test, qid=qid_test)
        > compute_ndcg(y_test, reference_scores, qid_test) - 0.01
    )


def test_model_is_independent_of_query_order_and_labels():
    X, y, qid = make_ranking_data(500, 30)
    X = X.round(1)
    expected = serialize_model(make_ranker().fit(X, y, qid=qid))
    order = np.argsort(qid, kind="stable")
    assert serialize_model(make_ranker().fit(X[order], y[order], qid=qid[order])) == expected
    for labels in [f"q{-query}" for query in qid], qid + 2**62:
        assert serialize_model(make_ranker().fit(X, y, qid=labels)) == expected


def test_validation_split_and_metadata_routing_keep_queries_together():
    X, y, qid = make_ranking_data(1000, 50)
    validation_rows = make_ranker(early_stopping=True).fit(X, y, qid=qid).validation_indices_
    assert not set(qid[validation_rows]) & set(np.delete(qid, validation_rows))
    with config_context(enable_metadata_routing=True):
        routed = clone(make_ranker()).set_fit_request(qid=True).set_score_request(qid=True)
        scores = cross_val_score(routed, X, y, cv=GroupKFold(2), params={"qid": qid, "groups": qid})
    assert scores.min() > 0.6


def test_custom_loss_receives_qid():
    def centered_loss(y, raw, qid):
        residuals = raw - y
        return residuals - (np.bincount(qid, residuals) / np.bincount(qid))[qid], np.ones(len(y))

    X, y, qid = make_ranking_data(2000, 100)
    assert (
        make_ranker(loss=centered_loss, n_estimators=30).fit(X, y, qid=qid * 7).score(X, y, qid=qid)
        > 0.85
    )


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"qid": None}, "needs qid"),
        ({}, {"qid": [0, 1]}, "qid must have one value"),
        ({}, {"qid": [0, np.nan, 1]}, "qid contains NaN"),
        ({}, {"y": [0, -1, 2]}, "-1 at row 1.*from 0 to 30"),
        ({}, {"y": [0, 31, 2]}, "from 0 to 30"),
        ({}, {"X_val": [[0]], "y_val": [1]}, "needs qid_val"),
        ({}, {"X_val": [[0]], "y_val": [0], "qid_val": [0]}, "no query has a row of relevance"),
        ({"metric": "ndcg@0"}, {}, "ndcg@10"),
        ({"metric": "ndcg@"}, {}, "ndcg@10"),
        ({"metric": "rmse"}, {}, "for ranking"),
        ({"top_k": 0}, {}, "top_k"),
        ({"early_stopping": True}, {}, "two groups"),
    ],
)
def test_fit_rejects_invalid_ranking_input(params, arguments, message):
    with pytest.raises(ValueError, match=message):
        make_ranker(**params).fit(
            **{"X": [[0], [1], [2]], "y": [0, 1, 2], "qid": [0, 0, 0], **arguments}
        )
