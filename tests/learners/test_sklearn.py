"""Tests the compatibility of the estimators with scikit-learn."""

import numpy as np
import pytest
from helpers import CART_LEARNERS, TASKS, make_data, make_learner
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb

BOOSTING_CLASSES = [hb.GradientBoostingClassifier, hb.GradientBoostingRegressor]
PARAMETER_SETS = [
    {"n_estimators": 100},
    {"n_estimators": 100, "growth": "level_wise", "min_samples_leaf": 1},
    {"n_estimators": 100, "growth": "symmetric", "min_samples_leaf": 1},
]


@parametrize_with_checks(
    [estimator_class(**params) for estimator_class in BOOSTING_CLASSES for params in PARAMETER_SETS]
)
def test_boosting_passes_estimator_checks(estimator, check):
    check(estimator)


def get_expected_default_failures(_):
    checks = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    return dict.fromkeys(checks, "the validation split is random")


@parametrize_with_checks(
    [estimator_class() for estimator_class in BOOSTING_CLASSES],
    expected_failed_checks=get_expected_default_failures,
)
def test_default_boosting_passes_estimator_checks(estimator, check):
    check(estimator)


CART_ESTIMATORS = [make_learner(name, task) for name in CART_LEARNERS for task in TASKS[:2]]


def get_expected_bagging_failures(estimator):
    if isinstance(
        estimator, hb.RandomForestClassifier | hb.RandomForestRegressor | hb.AdaBoostRegressor
    ):
        checks = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
        return dict.fromkeys(checks, "bootstrap samples are random")
    return {}


@parametrize_with_checks(CART_ESTIMATORS, expected_failed_checks=get_expected_bagging_failures)
def test_cart_learners_pass_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_supports_pipeline():
    X, y = make_data("binary", 900, missing=0.05)
    pipeline = make_pipeline(StandardScaler(), hb.GradientBoostingClassifier(n_estimators=30))
    grid = {"gradientboostingclassifier__max_depth": np.array([1, 4])}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"gradientboostingclassifier__max_depth": 4}
    assert search.score(X, y) > -0.45


@pytest.mark.parametrize("estimator_class", BOOSTING_CLASSES)
def test_clone_copies_parameters_but_not_fitted_state(estimator_class):
    estimator = estimator_class(growth="symmetric", max_depth=3).fit(*make_data("binary"))
    cloned = clone(estimator)
    assert cloned.get_params() == estimator.get_params()
    assert not hasattr(cloned, "model_")
