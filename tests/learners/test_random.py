"""Checks random learners, parameters and tables against the Python predictor and invariants.

HORNBEAM_SEEDS=1000:4000 runs that range of seeds instead of the default 0:300.
"""

import os
import re
from dataclasses import replace

import model_file
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import make_booster
from model_file import from_bytes, to_bytes
from random_cases import draw_case, draw_choice

SEEDS = range(*map(int, os.environ.get("HORNBEAM_SEEDS", "0:300").split(":")))

#: An error message must contain one of these, or the name of a parameter that was set.
EXPECTED_ERROR_FRAGMENTS = [
    "one class",
    "two classes",
    "this loss needs",
    "is all zero",
    "has no event",
    "no better than",
    "held out",
    "holds out",
    "two groups",
    "last group",
    "no query has",
    "two rows whose order",
    "groups",
    "out of bag",
]

CONTAINER_CONVERTERS = [
    np.asfortranarray,
    lambda X: X[::-1, ::-1].repeat(2, axis=0)[::-2, ::-1],
    lambda X: X.astype(object),
    pd.DataFrame,
    scipy.sparse.csr_array,
    scipy.sparse.csc_array,
    lambda X: scipy.sparse.coo_array((X.ravel(), np.indices(X.shape).reshape(2, -1)), X.shape),
]


def try_fit(case, **params):
    try:
        return case.fit(**params), ""
    except ValueError as error:
        return None, str(error)


def make_boundary_rows(case, forest, rng, n_rows=70):
    """Return rows of recombined training values, thresholds, unseen categories and NaN."""
    X = np.take_along_axis(case.X, rng.integers(len(case.X), size=(n_rows, case.X.shape[1])), 0)
    for _, root in forest.trees[:8]:
        for node in root.list_nodes()[:15]:
            if node.children and node.feature < X.shape[1]:
                boundary_values = (
                    node.threshold,
                    np.nextafter(node.threshold, np.inf),
                    np.nan,
                    1234.5,
                )
                X[rng.integers(n_rows, size=4), node.feature] = boundary_values
    return X


def make_zero_offset(case, X):
    offset = case.fit_arguments.get("offset")
    return {} if offset is None else {"offset": np.zeros((X.shape[0], *offset.shape[1:]))}


def check_engines(case, model, forest, X, rng):
    expected = forest.predict_raw(X)
    loaded = from_bytes(to_bytes(model))
    assert to_bytes(loaded) == to_bytes(model)
    for source, table, size in (
        (model, X, 1),
        (loaded, X, 7),
        (model, draw_choice(rng, CONTAINER_CONVERTERS)(X), None),
    ):
        table = table[:size] if size else table
        np.testing.assert_array_equal(
            source.predict_raw(table, **make_zero_offset(case, table)), expected[:size]
        )


def check_predictions(case, estimator, X):
    predicted = estimator.predict(X, **make_zero_offset(case, X))
    if hasattr(estimator, "staged_predict") and estimator.model_.classes is None:
        *_, last = estimator.staged_predict(X, **make_zero_offset(case, X))
        np.testing.assert_allclose(last, predicted, rtol=1e-12)
    if isinstance(case.params.get("quantile"), list):
        assert (np.diff(predicted, axis=1) >= 0).all()
    if estimator.model_.classes is None:
        assert np.isfinite(predicted).all()
    elif predicted.ndim == 1:
        probabilities = estimator.predict_proba(X, **make_zero_offset(case, X))
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        predicted_probabilities = probabilities[
            np.arange(len(X)), estimator.classes_.searchsorted(predicted)
        ]
        np.testing.assert_allclose(predicted_probabilities, probabilities.max(axis=1))


def check_shap(case, model, forest, X):
    if forest.aggregation == model_file.MEDIAN:
        return
    raw = model.predict_raw(X, **make_zero_offset(case, X))
    leaves = [leaf.value for _, root in forest.trees for leaf in root.list_leaves()]
    tolerances = {"rtol": 1e-9, "atol": 1e-9 * np.abs(leaves).max(initial=0)}
    np.testing.assert_allclose(
        model.shap_values(X).sum(1) + model.expected_value, raw, **tolerances
    )
    np.testing.assert_allclose(
        model.shap_values(X, background=X[:1]).sum(1) + raw[0], raw, **tolerances
    )


def check_limits(case, estimator, forest):
    params = case.params
    validation_indices = getattr(estimator, "validation_indices_", [])
    rows = (
        case.X
        if params.get("n_estimators") == "auto"
        else np.delete(case.X, validation_indices, axis=0)
    )
    min_samples_leaf = params.get("min_samples_leaf", 1)
    # Target-encoded features differ between training and prediction.
    can_count_rows = isinstance(min_samples_leaf, int) and not forest.encoded_features
    for _, root in forest.trees[:12]:
        assert len(root.list_leaves()) <= params.get("max_leaf_nodes", np.inf)
        for node, reached, depth in (
            root.route_rows(rows) if can_count_rows and len(rows) < 800 else ()
        ):
            assert depth <= params.get("max_depth", np.inf)
            assert node is root or len(reached) >= min_samples_leaf


def check_monotonicity(case, model, X, rng):
    signs = np.array(case.params.get("monotonic_cst", []))
    for column in rng.permutation(np.flatnonzero(signs))[:3]:
        values = np.unique([*case.X[:40, column], *X[:, column]], equal_nan=True)
        values = values[~np.isnan(values)]
        grid = X[:10].repeat(len(values), axis=0)
        grid[:, column] = np.tile(values, 10)
        raw = model.predict_raw(grid, **make_zero_offset(case, grid))
        last_output = raw.reshape(10, len(values), raw[:1].size)[:, :, -1:]
        assert (np.diff(last_output, axis=1) * signs[column] >= 0).all()


def insert_zero_weight_rows(case, rng):
    n_rows = len(case.X)
    insert_indices, source_indices = rng.integers(n_rows + 1, size=(2, 9))
    fit_arguments = {"sample_weight": np.ones(n_rows), **case.fit_arguments}
    added = {name: values[source_indices % n_rows] for name, values in fit_arguments.items()}
    added["sample_weight"] = 0
    fit_arguments = {
        name: np.insert(fit_arguments[name], insert_indices, added[name], axis=0)
        for name in fit_arguments
    }
    return replace(
        case, X=np.insert(case.X, insert_indices, 5000, axis=0), fit_arguments=fit_arguments
    )


def check_refits(case, estimator, rng):
    """Check that threads, containers, zero-weight rows and warm starts do not change the model."""
    equivalent_case = insert_zero_weight_rows(case, rng) if rng.random() < 0.5 else case
    equivalent_case = replace(
        equivalent_case, X=draw_choice(rng, CONTAINER_CONVERTERS)(equivalent_case.X)
    )
    refitted = equivalent_case.fit(n_jobs=draw_choice(rng, [2, 3, 5]))
    assert to_bytes(refitted.model_) == to_bytes(estimator.model_)
    has_early_stopping = len(getattr(estimator, "validation_indices_", []))
    n_rounds = case.params.get("n_estimators")
    if hasattr(estimator, "warm_start") and n_rounds in (2, 3) and not has_early_stopping:
        resumed, _ = try_fit(case, n_estimators=1, warm_start=True)
        if resumed:
            resumed.set_params(n_estimators=n_rounds).fit(case.X, **case.fit_arguments)
            assert to_bytes(resumed.model_) == to_bytes(estimator.model_)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_case_satisfies_invariants(seed):
    case, rng = draw_case(seed), np.random.default_rng([seed, 1])
    print(case)
    estimator, error_message = try_fit(case)
    if error_message:
        assert re.search("|".join([*EXPECTED_ERROR_FRAGMENTS, *case.params]), error_message), (
            error_message
        )
        assert try_fit(case, n_jobs=3)[1] == error_message
        must_validate = re.search("early_stopping|validation|n_iter_no_change", str(case.params))
        if case.params.get("n_estimators") == "auto" and not must_validate:
            assert try_fit(case, n_estimators=1)[1], "the automatic configuration caused the error"
        return
    model = estimator.model_
    check_refits(case, estimator, rng)
    if len(to_bytes(model)) > 300_000:  # too slow for the Python predictor
        return
    forest = model_file.read_forest(model)
    X = make_boundary_rows(case, forest, rng)
    check_engines(case, model, forest, X, rng)
    check_predictions(case, estimator, X)
    check_shap(case, model, forest, X[:20])
    check_limits(case, estimator, forest)
    check_monotonicity(case, model, X, rng)


@pytest.mark.parametrize("vector_leaves", [False, True])
def test_round_with_empty_subsample_does_not_change_predictions(vector_leaves):
    X = np.eye(3)
    estimator = make_booster("regression", subsample=1e-9, vector_leaves=vector_leaves).fit(X, X)
    model = from_bytes(to_bytes(estimator.model_))
    np.testing.assert_allclose([*model.predict(X), model.expected_value], 1 / 3)


def test_most_random_cases_are_valid():
    assert sum(not try_fit(draw_case(seed, 100))[1] for seed in range(60)) >= 40
