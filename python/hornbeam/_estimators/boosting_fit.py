"""The base class of the gradient boosting estimators, which passes a fit to the core."""

import copy
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hornbeam import _callbacks, _core
from hornbeam import _parameters as convert
from hornbeam._data.arrays import Array, FloatArray, as_numbers, as_offsets, as_weights
from hornbeam._data.dataset import Dataset
from hornbeam._data.targets import as_groups, as_targets
from hornbeam._data.training import TrainingData
from hornbeam._estimators import boosting_configuration
from hornbeam._estimators.boosting_parameters import BoostingParameters, describe_member

Path: TypeAlias = str | os.PathLike[str]

FIT_DOC = """Fit the estimator. If fitting fails or is interrupted, the estimator is unchanged.

    After a `KeyboardInterrupt`, `interrupted_` holds a copy with the completed rounds.

    Parameters
    ----------
    X : data frame, array-like, sparse matrix or Dataset of shape (n_rows, n_features)
        The feature table. It may contain missing values and categorical columns.
    {target_parameters}
    sample_weight : array-like of shape (n_rows,) or None, default=None
        Finite, non-negative row weights. A row of weight 0 is ignored.
    offset : float, array-like of shape (n_rows,) or (n_rows, n_outputs), or None, default=None
        A value that is added to each row's raw scores. Prediction then needs an offset too.
    X_val, y_val, sample_weight_val, offset_val : optional
        A validation set for metrics and early stopping, in the same forms as the training set.
    callbacks : callable, list of callables or None, default=None
        Each is called with a `Progress` after every round, and may return True to stop training.
    checkpoint : str, path-like or None, default=None
        A file from which training resumes if it exists, and to which it saves the rounds so far.
    checkpoint_interval : float or None, default=None
        The seconds between saves, at least 0. None means 60. The last round is always saved.

    Returns
    -------
    self
        The fitted estimator.
    """

REFIT_DOC = """Return a new estimator, trained with the fitted configuration and no search.

    The trees, categories and calibration are learned from the new data. This estimator is
    unchanged.

    Parameters
    ----------
    X, y, sample_weight, {groups}, offset
        As in `fit`. `X` must have the same columns, in any order if they have names.
    configuration : dict or None, default=None
        The `configuration_` of an earlier fit, which may have been saved as JSON or edited. This
        estimator then need not be fitted. None uses its own `configuration_`.

    Returns
    -------
    estimator
        A new fitted estimator of the same class.
    """


class FitArguments(NamedTuple):
    """The arguments of `fit` that describe the training set, or the validation set."""

    X: Any
    y: Any
    sample_weight: Any
    offset: Any
    groups: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class BaseGradientBoosting(BoostingParameters):
    """The base class of gradient boosting estimators."""

    _IS_MULTILABEL: ClassVar[bool] = True
    _GROUPS_ARGUMENT: ClassVar[str] = "groups"

    def _get_warm_start_classes(self) -> list[Array] | None:
        return getattr(self, "_classes", None) if self._is_warm_start() else None

    def _get_prediction_type(self) -> tuple[str, list[float] | None]:
        """Return the name of a survival loss or "", and the explicit quantile levels or None.

        They determine what the scores estimate, beyond what the model's link implies.
        """
        loss, levels = self._get_loss(), getattr(self, "quantile", "auto")
        return (
            loss.name if _core.get_loss_task(loss) == "survival" else "",
            None if isinstance(levels, str) else convert.to_float_list("quantile", levels),
        )

    def _check_resumable(self, checkpoint: Path | None) -> None:
        if checkpoint is not None and not isinstance(self.random_state, Integral):
            raise ValueError(
                "checkpoint needs an integer random_state, so that a resumed run uses the same "
                f"seed; got {self.random_state!r}"
            )

    def _fit(
        self,
        training: FitArguments,
        validation: FitArguments,
        callbacks: Any,
        checkpoint: Path | None,
        checkpoint_interval: float | None,
    ) -> Self:
        data = self._read_training_data(training.X, training.y, training.sample_weight)
        job = self._make_job(data, training, validation)
        job.on_round = _callbacks.make_round_callback(callbacks)
        job.checkpoint = None if checkpoint is None else os.fspath(checkpoint)
        job.checkpoint_interval = convert.to_optional_number(
            "checkpoint_interval", checkpoint_interval
        )
        params = self._make_core_params(data)
        if self.warm_start and params.n_estimators is None:
            raise ValueError("warm_start needs n_estimators; set it to the total number of rounds")
        if self._is_warm_start():
            self._prepare_warm_start(job, params)
        self._check_resumable(checkpoint)
        try:
            with _callbacks.show_progress_bar(self.verbose, job):
                result = _core.train_gradient_boosting(data.to_core(), params, self._n_jobs, job)
        except KeyboardInterrupt:
            if job.partial_result:
                self.interrupted_ = copy.copy(self)._store_result(job.partial_result, data, params)
            raise
        return self._store_result(result, data, params)

    def _refit(self, training: FitArguments, configuration: Mapping[str, Any] | None) -> Self:
        if configuration is None:
            check_is_fitted(self)
            if not hasattr(self, "configuration_"):
                raise ValueError(
                    "this estimator was fitted by an earlier version of Hornbeam, which did not "
                    "record its configuration; call fit, or pass configuration"
                )
            if training.offset is None and self.model_._core.structure.requires_offsets:
                raise ValueError("offset is missing, but fit had one; pass the offset of each row")
            configuration = self.configuration_
        estimator = boosting_configuration.create_estimator(self, configuration)
        data = estimator._read_training_data(training.X, training.y, training.sample_weight)
        job = estimator._make_job(data, training, FitArguments(None, None, None, None))
        job.configuration = boosting_configuration.convert_to_core(configuration, estimator, data)
        params = estimator._make_core_params(data)
        with _callbacks.show_progress_bar(self.verbose, job):
            result = _core.train_gradient_boosting(data.to_core(), params, self._n_jobs, job)
        return estimator._store_result(result, data, params)

    def _make_job(
        self, data: TrainingData, training: FitArguments, validation: FitArguments
    ) -> _core.BoostingJob:
        job = _core.BoostingJob()
        job.offsets_and_groups = self._read_offsets_and_groups(training, data.n_rows, "")
        arrays = data.read_validation_data(validation.X, validation.y, validation.sample_weight)
        if arrays is not None:
            job.validation = (
                arrays,
                self._read_offsets_and_groups(validation, len(arrays[1]), "_val"),
            )
        elif validation.offset is not None or validation.groups is not None:
            name = self._GROUPS_ARGUMENT if validation.offset is None else "offset"
            raise ValueError(f"{name}_val needs X_val; pass X_val and y_val, or omit {name}_val")
        is_ranker = _core.get_loss_task(self._get_loss()) == "ranking"
        adapter = _callbacks.UserFunctionAdapter(bool(data.classes), is_ranker)
        job.loss = adapter.wrap_loss(self.loss) if callable(self.loss) else None
        job.metrics = adapter.wrap_metrics(self.metric)
        job.time_limit = convert.to_optional_limit("time_limit", self.time_limit)
        job.cache = training.X._cache if isinstance(training.X, Dataset) else None
        return job

    def _read_offsets_and_groups(
        self, arguments: FitArguments, n_rows: int, suffix: str
    ) -> "_core._OffsetsAndGroups":
        offsets = as_offsets(arguments.offset, "offset" + suffix, n_rows)
        return offsets, as_groups(arguments.groups, n_rows, self._GROUPS_ARGUMENT + suffix)

    def _prepare_warm_start(self, job: _core.BoostingJob, params: _core.BoostingParams) -> None:
        # Pickles store `_fitted_meaning` and `_seed`, and older ones may lack them.
        prediction_type = self._get_prediction_type()
        if getattr(self, "_fitted_meaning", prediction_type) != prediction_type:
            raise ValueError(
                "warm_start needs a loss with the same prediction type as the first fit; restore "
                f"its loss and quantile (got loss={self.loss!r}), or set warm_start=False"
            )
        job.initial_model = self.model_._core
        if not isinstance(self.random_state, Integral):
            params.random_state = getattr(self, "_seed", params.random_state)

    def _store_result(
        self, result: "_core._BoostingResult", data: TrainingData, params: _core.BoostingParams
    ) -> Self:
        core, members, self.history_, self.validation_indices_, split, reason, choices = result
        self._set_fitted_attributes(core, data)
        self.validation_split_ = split or None
        self.validation_reason_ = reason
        self.members_ = [describe_member(*member) for member in members]
        self.configuration_ = boosting_configuration.convert_from_core(
            choices, self, data, params.random_state
        )
        self.n_estimators_ = core.n_rounds
        self.validation_loss_ = self.history_.get("loss", np.empty(0))
        self._seed = params.random_state
        self._fitted_meaning = self._get_prediction_type()
        vars(self).pop("interrupted_", None)
        return self

    def _predict_raw(self, X: Any, offset: Any) -> FloatArray:
        table = self._read_table(X)
        return self.model_.predict_raw(table, offset=offset, n_jobs=self._n_jobs)

    def _iter_staged_scores(self, X: Any, offset: Any) -> Iterator[FloatArray]:
        table = self._read_table(X)
        return self._iter_cumulative_scores(table, as_offsets(offset, "offset", table.shape[0]))

    def _compute_ordering_metric(
        self, metric: str, raw_scores: FloatArray, y: Any, sample_weight: Any, groups: Array | None
    ) -> float:
        n_rows = len(raw_scores)
        targets = as_numbers(as_targets(y, "y", n_rows, multi_output=True), "y")
        arrays = raw_scores[:, None], targets, as_weights(sample_weight, "sample_weight", n_rows)
        return _core.compute_ordering_metric(metric, self._get_loss(), arrays, groups)
