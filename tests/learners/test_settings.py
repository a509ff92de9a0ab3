"""Checks that every parameter of every estimator changes the model or raises an error."""

import numpy as np
import pytest
from helpers import GROWTH_POLICIES, make_mixed_data, serialize_without_validation

import hornbeam as hb

#: For each parameter, a value that must change the model trained by `fit_model_bytes`.
EFFECTIVE_VALUES = {
    "aft_distribution": "logistic",
    "aft_scale": 2.0,
    "balance_classes": True,
    "calendar_features": [0],
    "categorical_features": [3],
    "ccp_alpha": 0.2,
    "class_weight": {0: 3},
    "early_stopping": True,
    "handle_unknown": "error",
    "huber_delta": 0.1,
    "interaction_cst": [[0, 3]],
    "l1_regularization": 1.0,
    "l2_regularization": 9.0,
    "learning_rate": 0.3,
    "max_bins": 3,
    "max_depth": 2,
    "max_features": 1,
    "max_features_per_tree": 2,
    "max_leaf_nodes": 3,
    "max_samples": 0.5,
    "min_child_weight": 30.0,
    "min_impurity_decrease": 0.2,
    "min_samples_leaf": 70,
    "min_samples_split": 250,
    "min_split_gain": 30.0,
    "min_weight_fraction_leaf": 0.2,
    "monotonic_cst": [1, -1, -1, 0, 0],
    "multiway": True,
    "n_estimators": 3,
    "n_iter_no_change": 2,
    "oblique": True,
    "ordered": True,
    "quantile": 0.3,
    "random_thresholds": True,
    "sampling": "gradient",
    "splitter": "random",
    "subsample": 0.5,
    "target_statistics": True,
    "text_features": [0],
    "top_k": 1,
    "tweedie_power": 1.1,
    "validation_fraction": 0.3,
    "validation_split": "last",
    "vector_leaves": True,
}
#: These do not affect the model, or do so only on some datasets. They are tested separately.
EXCLUDED_PARAMETERS = {
    "n_jobs",
    "verbose",
    "warm_start",
    "time_limit",
    "metric",
    "oob_score",
    "oob_importance",
}
EXCLUDED_PARAMETERS |= {"random_state", "max_combinations"}

ESTIMATORS = [name for name in hb.__all__ if name.endswith(("Classifier", "Regressor", "Ranker"))]
CASES = [
    (name, growth)
    for name in ESTIMATORS
    for growth in (GROWTH_POLICIES if name.startswith("Gradient") else [None])
]


def get_test_values(name, growth):
    defaults, is_classifier = getattr(hb, name)().get_params(), name.endswith("Classifier")
    values = EFFECTIVE_VALUES | {
        "bootstrap": not defaults.get("bootstrap"),
        "criterion": "entropy" if is_classifier else "absolute_error",
        "growth": "symmetric" if growth != "symmetric" else "leaf_wise",
        "loss": "huber" if growth else "square",
    }
    return {key: values[key] for key in sorted(defaults.keys() - EXCLUDED_PARAMETERS)}


def fit_model_bytes(name, growth, /, **params):
    X, y = make_mixed_data(
        "binary" if name.endswith(("Classifier", "Ranker")) else "regression", 600
    )
    base_params = {"max_depth": 5, "categorical_features": [3, 4], "n_jobs": 1}
    base_params |= {} if name.startswith("Decision") else {"n_estimators": 4}
    base_params |= {"growth": growth, "min_samples_leaf": 3, "learning_rate": 0.7} if growth else {}
    queries = {"qid": np.arange(len(X)) % 30} if name.endswith("Ranker") else {}
    return serialize_without_validation(
        getattr(hb, name)(**base_params | params).fit(X, y, **queries)
    )


def find_ineffective_parameters(name, growth, /, **fixed_params):
    baseline, ineffective = fit_model_bytes(name, growth, **fixed_params), {}
    for key, value in get_test_values(name, growth).items():
        try:
            if (
                key not in fixed_params
                and fit_model_bytes(name, growth, **fixed_params, **{key: value}) == baseline
            ):
                ineffective[key] = "no effect"
        except ValueError as error:
            if not any(parameter in str(error) for parameter in (key, *fixed_params)):
                ineffective[key] = str(error)
    return ineffective


@pytest.mark.parametrize(("name", "growth"), CASES)
def test_each_parameter_changes_model_or_is_rejected_by_name(name, growth):
    assert find_ineffective_parameters(name, growth) == {}


def test_parameters_take_effect_with_balance_classes():
    for bootstrap in True, False:
        fixed_params = {"balance_classes": True, "bootstrap": bootstrap}
        assert find_ineffective_parameters("RandomForestClassifier", None, **fixed_params) == {}
