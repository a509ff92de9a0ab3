"""Permutation feature importances.

The core evaluates the built-in classification and regression metrics while it predicts. For any
other metric, it returns the permuted predictions, and this module evaluates them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._callbacks import Metric, UserFunctionAdapter
from hornbeam._core import PredictionType
from hornbeam._data.arrays import Array, FloatArray
from hornbeam._data.targets import as_groups, read_targets
from hornbeam._explain.importances import Importances
from hornbeam._explain.output_arrays import allocate_output
from hornbeam._model.base import ModelBase, count_rows

# The loss tells `compute_ordering_metric` how to interpret the targets and scores.
_LOSSES = {
    PredictionType.ranking: _core.BoostingLoss.lambdamart,
    PredictionType.hazard: _core.BoostingLoss.cox,
    PredictionType.survival_time: _core.BoostingLoss.aft,
}
_MAX_BUFFERED_PREDICTIONS = 1 << 25


def compute_permutation_importances(
    model: ModelBase,
    weighted_table: "_core._WeightedTable",
    y: Any,
    *,
    columns: Any,
    metric: str | Metric | None,
    n_repeats: int,
    qid: Any,
    random_state: int,
    n_jobs: int | None,
) -> Importances:
    table, weights, _ = weighted_table
    groups = _resolve_column_groups(model, columns)
    n_repeats = convert.to_integer_in_range("n_repeats", n_repeats, 1, _core.MAX_REPEATS)
    targets = read_targets(y, "y", count_rows(table), model._classes, weights)
    seed = convert.to_seed("random_state", random_state)
    permutations = weighted_table, list(groups.values()), n_repeats, seed

    prediction_type = model._core.structure.prediction_type
    if (qid is None) == (prediction_type == PredictionType.ranking):
        raise ValueError("a ranker needs qid, the query of each row; other models need qid=None")
    if metric is None and model._core.structure.link == _core.Link.ascending:
        raise ValueError("a model of quantiles needs a metric, such as a Metric of pinball loss")

    if prediction_type == PredictionType.targets and (metric is None or isinstance(metric, str)):
        supported_names = ["log_loss", "accuracy"] if model._classes else ["rmse", "mae"]
        metric_name = supported_names[0] if metric is None else metric
        options = {name: _core.PermutationMetric[name] for name in supported_names}
        core_metric = convert.to_choice("metric", metric_name, options)
        greater_is_better = metric_name == "accuracy"
        scores = _core.compute_permutation_importances(
            model._core, permutations, targets, core_metric, n_jobs
        )
    else:
        metric_name, evaluate, greater_is_better = _make_metric_function(model, metric)
        queries = as_groups(qid, len(targets), "qid")
        changes = _compute_metric_changes(model, evaluate, permutations, targets, queries, n_jobs)
        scores = -changes if greater_is_better else changes
    kind = f"{'decrease' if greater_is_better else 'increase'} in {metric_name} when permuted"
    return Importances(kind, list(groups), scores.reshape(len(groups), n_repeats))


def _resolve_column_groups(model: ModelBase, columns: Any) -> dict[str, list[int]]:
    """Return the column indices of each group to permute, by group name."""
    if columns is None:
        return {name: [index] for index, name in enumerate(model._get_column_names())}
    if isinstance(columns, Mapping):
        groups = [(str(name), model._get_column_indices(group)) for name, group in columns.items()]
    else:
        index_lists = map(model._get_column_indices, [columns] if np.isscalar(columns) else columns)
        groups = [(" + ".join(map(model._get_column_name, group)), group) for group in index_lists]
    if not groups or not all(group for _, group in groups) or len(dict(groups)) < len(groups):
        raise ValueError(
            f"columns must have distinct items, each of at least one column; got {columns!r:.60}"
        )
    return dict(groups)


def _make_metric_function(
    model: ModelBase, metric: Any
) -> "tuple[str, _core._ScoreFunction, bool]":
    """Return the name, function and `greater_is_better` of a custom, ranking or survival metric."""
    prediction_type = model._core.structure.prediction_type
    is_ranker = prediction_type == PredictionType.ranking
    if metric is not None and not isinstance(metric, str):
        return UserFunctionAdapter(bool(model._classes), is_ranker).wrap_metric(metric)
    name = metric or ("ndcg@10" if is_ranker else "concordance")
    loss = _LOSSES[prediction_type]
    has_exp_link = model._core.structure.link == _core.Link.exp

    def evaluate(
        y: Array, predictions: FloatArray, weights: Array | None, qid: Array | None
    ) -> float:
        raw_scores = np.log(predictions) if has_exp_link else predictions
        return _core.compute_ordering_metric(name, loss, (raw_scores, y, weights), qid)

    return name, evaluate, True


def _compute_metric_changes(
    model: ModelBase,
    evaluate: "_core._ScoreFunction",
    permutations: "_core._Permutations",
    targets: Array,
    queries: Array | None,
    n_jobs: int | None,
) -> FloatArray:
    """Return the metric after each permutation minus its value on the original rows."""
    weighted_table, groups, n_repeats, seed = permutations
    weights = weighted_table[1]
    if weights is not None:
        # The core predicts only the rows of positive weight.
        is_active = weights > 0
        queries = None if queries is None else queries[is_active]
        targets, weights = targets[is_active], weights[is_active]
    # As in training, a metric receives only the second probability of a binary target.
    is_binary = {len(labels) for labels in model._classes} == {2}
    outputs = slice(1, None, 2) if is_binary else slice(None)
    n_responses = model._core.n_responses
    batch_size = max(1, _MAX_BUFFERED_PREDICTIONS // (n_repeats * n_responses * len(targets) + 1))
    changes: list[float] = []
    for start in range(0, len(groups), batch_size):
        batch = groups[start : start + batch_size]
        # The last matrix receives the predictions for the original rows.
        matrix_count = len(batch) * n_repeats + 1
        predictions = allocate_output("predictions", matrix_count, len(targets), n_responses)
        batch_permutations = weighted_table, batch, n_repeats, seed
        _core.predict_permuted(model._core, batch_permutations, predictions, n_jobs)
        *values, baseline = (
            evaluate(targets, matrix[:, outputs], weights, queries) for matrix in predictions
        )
        changes += [value - baseline for value in values]
    return np.array(changes)
