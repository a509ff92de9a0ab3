"""`hb.Dataset` caches the binned features for reuse by later boosting fits."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from helpers import (
    assert_same_model_and_history,
    make_booster,
    make_data,
    make_frame,
    make_sparse_data,
    serialize_model,
)
from sklearn.model_selection import GridSearchCV

import hornbeam as hb


def test_dataset_is_rebinned_only_if_bins_would_differ():
    X, y = make_frame("regression", 900)
    dataset, weights = hb.Dataset(X), np.arange(900) % 3
    for params, fit_arguments, expected_binning_count in [
        ({}, {}, 1),
        ({"growth": "symmetric", "loss": "huber", "oblique": True}, {}, 1),
        ({}, {"X_val": X[:99], "y_val": y[:99]}, 1),
        ({}, {"X_val": X[99:198], "y_val": y[:99]}, 1),
        ({}, {"y": y[::-1]}, 2),
        ({}, {"sample_weight": weights}, 3),
        ({"early_stopping": True}, {}, 4),
        ({"early_stopping": True, "max_bins": 9}, {}, 5),
        ({"early_stopping": True, "max_bins": 9, "random_state": 1}, {}, 6),
    ]:
        actual, expected = (
            make_booster("regression", **params).fit(table, **{"y": y, **fit_arguments})
            for table in (dataset, X)
        )
        assert_same_model_and_history(actual, expected)
        assert dataset.n_binnings == expected_binning_count
    assert np.array_equal(actual.predict(dataset), actual.predict(X))


def test_dataset_copies_input_and_is_reused_across_threads_and_targets():
    X, y = make_data("regression", 3000)
    dataset, targets = hb.Dataset(X), [y, y**2, -y, abs(y)]

    def fit_model_bytes(table, target):
        return serialize_model(make_booster("regression").fit(table, target))

    expected = [fit_model_bytes(X, target) for target in targets]
    X[:] = 0
    make_booster("binary").fit(dataset, y > 0)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda target: fit_model_bytes(dataset, target), targets)) == expected
    assert dataset.n_binnings == 1
    assert fit_model_bytes(pickle.loads(pickle.dumps(dataset)), y) == expected[0]


@pytest.mark.parametrize("make_table", [make_data, make_frame, make_sparse_data])
def test_grid_search_bins_each_fold_once(make_table):
    X, y = make_table("binary", 600)
    X = scipy.sparse.csr_array(X) if make_table is make_sparse_data else X
    dataset = hb.Dataset(X)
    search = GridSearchCV(
        make_booster("binary"), {"max_depth": [2, 3, 4]}, cv=3, scoring="neg_log_loss"
    )
    actual, expected = (
        search.fit(table, y).cv_results_["mean_test_score"] for table in (dataset, X)
    )
    assert np.array_equal(actual, expected)
    assert dataset.n_binnings == 4
