"""The distributed `fit`, which validates arguments, assigns partitions and collects the model."""

import os
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from dask import is_dask_collection
from distributed import get_client
from sklearn.base import clone

from hornbeam import _callbacks, _core, _parameters
from hornbeam._data.shard import TableMetadata
from hornbeam._data.tables import make_feature_names
from hornbeam._estimators.base import Classifier, Estimator
from hornbeam._estimators.boosting_fit import BaseGradientBoosting
from hornbeam._estimators.forest import BaseForest
from hornbeam.dask import _worker
from hornbeam.dask._coordinator import FitCoordinator
from hornbeam.dask._gather import Assignments, GatherOption, plan_gather
from hornbeam.dask._partitions import PartitionedTable, make_table_metadata

EstimatorType = TypeVar("EstimatorType", bound=Estimator)


def _make_params(estimator: Any, X: Any, row_count: int) -> Any:
    data_description = SimpleNamespace(
        names=make_feature_names(list(getattr(X, "columns", [])), "X"),
        n_columns=int(X.shape[1]),
        n_active_rows=row_count,
        classes=isinstance(estimator, Classifier),
    )
    return estimator._make_core_params(data_description)


def _check_distributable(estimator: Any, X: Any, arguments: dict[str, Any]) -> None:
    """Raise before any computation if the fit is unsupported. The core checks the parameters."""
    if not isinstance(estimator, BaseGradientBoosting | BaseForest):
        raise TypeError(
            f"only gradient boosting and forests can be distributed; got {type(estimator).__name__}"
        )
    # The workers fit a clone of the estimator, which has no previous model.
    if estimator.warm_start:
        raise ValueError("warm_start cannot be distributed; set warm_start=False")
    params = _make_params(estimator, X, row_count=1)
    if isinstance(estimator, BaseForest):
        if callable(estimator.oob_score):
            raise ValueError("a function for oob_score cannot be distributed; set oob_score=True")
        for name in arguments:
            raise ValueError(f"{name} is only for gradient boosting; omit it for a forest")
        _core.check_distributable(params)
        return
    metrics = _callbacks.UserFunctionAdapter(False, False).wrap_metrics(estimator.metric)
    _core.check_distributable(
        params,
        callable(getattr(estimator, "loss", None)),
        [(name, function is not None) for name, function, _ in metrics],
    )
    estimator._check_resumable(arguments.get("checkpoint"))


def _count_outputs(y: Any, metadata: TableMetadata) -> int:
    """Return the number of raw scores per row."""
    if len(metadata.classes) == 1 and len(metadata.classes[0]) > 2:
        return len(metadata.classes[0])
    return int(y.shape[1]) if y.ndim == 2 else 1


def _get_row_offsets(offset: Any) -> Any:
    """Return None for a scalar `offset`, which is sent to every worker unpartitioned."""
    return offset if is_dask_collection(offset) or np.ndim(offset) else None


def fit(
    estimator: EstimatorType,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    offset_val: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_interval: float | None = None,
    gather: GatherOption = "auto",
) -> EstimatorType:
    """Fit gradient boosting or a forest to Dask collections on the workers of a cluster.

    Parameters
    ----------
    estimator : estimator
        A gradient boosting or forest estimator. It is unchanged if the fit fails.
    X, y, sample_weight : Dask array, DataFrame or Series
        As in the estimator's `fit`, with the same partitions.
    offset : Dask collection or float, optional
        Added to the raw scores. It, the validation set and checkpoints are only for boosting.
    X_val, y_val, sample_weight_val, offset_val : optional
        The validation set, in the same forms.
    checkpoint : str or path, optional
        A file that all workers can access. The fit saves to it, and resumes from it if it exists.
    checkpoint_interval : float, optional
        The seconds between checkpoints.
    gather : bool or "auto", default="auto"
        Whether one worker collects the table and fits alone. With "auto", boosting does so if the
        table fits in that worker's memory and the histogram traffic would far exceed its size.

    Returns
    -------
    estimator
        The fitted `estimator`.
    """
    if not isinstance(gather, bool) and not (isinstance(gather, str) and gather == "auto"):
        raise ValueError(f"gather must be True, False or 'auto'; got {gather!r}")
    if X_val is None and any(value is not None for value in (y_val, sample_weight_val, offset_val)):
        raise ValueError("y_val, sample_weight_val and offset_val need X_val")
    # The keys are the suffixes of the argument names: "" for training, "_val" for validation.
    tables = {"": PartitionedTable.create("", X, y, sample_weight, _get_row_offsets(offset))}
    if X_val is not None:
        tables["_val"] = PartitionedTable.create(
            "_val", X_val, y_val, sample_weight_val, _get_row_offsets(offset_val)
        )
    boosting_arguments = {
        "X_val": X_val,
        "offset": offset,
        "offset_val": offset_val,
        "checkpoint": checkpoint and os.path.abspath(checkpoint),
        "checkpoint_interval": checkpoint_interval,
    }
    boosting_arguments = {
        name: value for name, value in boosting_arguments.items() if value is not None
    }
    _check_distributable(estimator, X, boosting_arguments)
    arguments = {
        name: value for name, value in boosting_arguments.items() if not is_dask_collection(value)
    }

    client = get_client()
    if not (workers := sorted(client.nthreads())):
        raise RuntimeError("the cluster has no workers; call client.wait_for_workers first")
    assignments: Assignments = {}
    row_counts = {}
    for suffix, table in tables.items():
        summaries = table.compute_summaries(
            client, isinstance(estimator, Classifier) and not suffix
        )
        row_counts[suffix] = sum(summary.n_active_rows for summary in summaries)
        if not row_counts[suffix]:
            raise ValueError(f"X{suffix} has no rows of positive weight")
        if not suffix:
            metadata = make_table_metadata(
                table.X, summaries, is_multilabel=estimator._IS_MULTILABEL
            )
        assignments[suffix] = table.assign_partitions(
            client, [summary.n_rows for summary in summaries], workers
        )
        workers = list(assignments[""])

    # A forest's workers exchange only the binned table and the trees.
    is_traffic_excessive, training_bytes = False, 0.0
    if isinstance(estimator, BaseGradientBoosting):
        params = _make_params(estimator, X, row_counts[""])
        output_count = _count_outputs(y, metadata)
        is_traffic_excessive = gather == "auto" and _core.should_gather_rows(
            params, row_counts[""], output_count
        )
        training_bytes = _core.estimate_boosting_memory(
            params, sum(row_counts.values()), metadata.n_columns, output_count
        )
    gather_plan = plan_gather(
        client,
        tables,
        assignments,
        gather,
        checkpoint=arguments.get("checkpoint"),
        is_traffic_excessive=is_traffic_excessive,
        training_bytes=training_bytes,
    )

    if gather_plan is None and estimator._may_derive_calendar_features():
        metadata = replace(metadata, time_zones=tables[""].compute_time_zones(client))

    worker_estimator: Any = clone(estimator)
    worker_estimator.random_state = _parameters.to_seed("random_state", estimator.random_state)
    job = _core.BoostingJob()
    with _callbacks.show_progress_bar(getattr(estimator, "verbose", False), job):
        if hasattr(worker_estimator, "verbose"):
            worker_estimator.verbose = False

        def report_progress(
            completed_rounds: int, n_rounds: int, seconds: float, metrics: dict[str, float]
        ) -> None:
            if job.show_progress and seconds >= job.progress_delay:
                job.show_progress(completed_rounds, n_rounds, seconds, metrics)

        has_row_arrays = {
            suffix: [value is not None for value in table.row_arrays[0]]
            for suffix, table in tables.items()
        }
        request = _worker.TrainingRequest(
            worker_estimator, metadata, arguments, has_row_arrays, gather_plan
        )
        results = FitCoordinator(client, tables, assignments, gather_plan).train(
            request, report_progress
        )

    parameters = worker_estimator.get_params()
    fitted_attributes = {
        name: value for name, value in vars(results[0][0]).items() if name not in parameters
    }
    if not gather_plan:
        # These would be indices into the rows of one worker.
        fitted_attributes.pop("validation_indices_", None)
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)
    traffic = gather_plan.traffic if gather_plan else [stats for _, stats in results]
    vars(estimator).update(fitted_attributes, traffic_=traffic, gathered_=gather_plan is not None)
    return estimator
