"""Brute-force implementations of the CART split criteria, written from their definitions."""

import numpy as np
from scipy.special import xlogy

import hornbeam as hb

CLASSIFICATION_CRITERIA = ["gini", "entropy"]
CRITERIA = [*CLASSIFICATION_CRITERIA, "squared_error", "absolute_error", "poisson"]


def make_criterion_tree(criterion, **params):
    estimator_class = (
        hb.DecisionTreeClassifier
        if criterion in CLASSIFICATION_CRITERIA
        else hb.DecisionTreeRegressor
    )
    return estimator_class(criterion=criterion, **params)


def make_criterion_targets(criterion, values, n_classes=2, n_targets=1):
    if n_targets > 1:
        return np.column_stack(
            [make_criterion_targets(criterion, v, n_classes) for v in (values, abs(values))]
        )
    if criterion in CLASSIFICATION_CRITERIA:
        return np.digitize(values, np.quantile(values, np.arange(1, n_classes) / n_classes))
    return np.exp(values / 3) if criterion == "poisson" else values


def _split_targets(y):
    return y.reshape(len(y), -1).T


def _compute_weighted_median(y, weights):
    order = np.argsort(y)
    cumulative_weights = np.cumsum(weights[order])
    middle_indices = [
        np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2, side)
        for side in ("left", "right")
    ]
    return y[order][middle_indices].mean()


def _compute_target_cost(criterion, y, weights):
    if criterion in CLASSIFICATION_CRITERIA:
        probabilities = np.bincount(y, weights) / weights.sum()
        if criterion == "gini":
            return weights.sum() * (1 - probabilities @ probabilities)
        return -weights.sum() * xlogy(probabilities, probabilities).sum() / np.log(2)
    if criterion == "absolute_error":
        return weights @ abs(y - _compute_weighted_median(y, weights))
    mean = weights @ y / weights.sum()
    return weights @ xlogy(y, y / mean) if criterion == "poisson" else weights @ (y - mean) ** 2


def compute_cost(criterion, y, weights):
    return np.mean(
        [_compute_target_cost(criterion, target, weights) for target in _split_targets(y)]
    )


def compute_leaf_value(criterion, y, weights, all_y):
    if criterion in CLASSIFICATION_CRITERIA:
        pairs = zip(_split_targets(y), _split_targets(all_y), strict=True)
        return np.concatenate(
            [
                np.bincount(t, weights, all_labels.max() + 1) / weights.sum()
                for t, all_labels in pairs
            ]
        )
    return [
        _compute_weighted_median(t, weights)
        if criterion == "absolute_error"
        else weights @ t / weights.sum()
        for t in _split_targets(y)
    ]


def compute_split_gain(criterion, y, weights, branches):
    child_costs = (
        compute_cost(criterion, y[branches == b], weights[branches == b])
        for b in np.unique(branches)
    )
    return compute_cost(criterion, y, weights) - sum(child_costs)


def find_best_threshold_gain(criterion, y, weights, X, min_samples_leaf=1):
    best_gain = 0
    for x in X.T:
        is_missing = np.isnan(x)
        for threshold in np.unique(x[~is_missing]):
            for goes_left in [x <= threshold] + [(x <= threshold) | is_missing] * bool(
                is_missing.any()
            ):
                if min_samples_leaf <= goes_left.sum() <= len(x) - min_samples_leaf:
                    best_gain = max(best_gain, compute_split_gain(criterion, y, weights, goes_left))
    return best_gain
