"""Base classes of the estimators: input validation, parameter conversion and prediction.

Estimators are dataclasses, so that each parameter is declared once and inherited. A parameter
that an older pickle lacks then takes its default from the class. Instance attributes are stored in
pickles, so renaming one breaks released pickles.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._data.arrays import Array, FloatArray, Table
from hornbeam._data.tables import as_table
from hornbeam._data.training import TrainingData
from hornbeam._explain.importances import normalize_totals
from hornbeam._model.model import Model, decode_labels, split_by_target

Params = TypeVar("Params", bound=_core.SplitParams)
EstimatorType = TypeVar("EstimatorType", bound="type[Estimator]")
Seed: TypeAlias = int | np.random.RandomState | None

_UNKNOWN_POLICIES = {
    name: _core.UnknownCategoryPolicy[name] for name in ("rare", "missing", "error")
}

# The end of every estimator's Parameters section, and the start of its Attributes section.
COMMON_PARAMETERS_DOC = """\
    class_weight : dict, list of dict, "balanced" or None
        A non-negative multiplier of the sample weights for each class label. "balanced" gives
        every class the same total weight. A list has one dict for each target.
    categorical_features : list of int, str or bool, or None
        Numeric columns to treat as categorical, as indices, names or a boolean mask. Columns of
        strings or of a categorical dtype are always categorical.
    calendar_features : list of int, str or bool, "auto" or None
        The timestamp columns from which to derive the hour, weekday, day of the year and the like,
        in each column's time zone, and the differences between those columns. A list has indices,
        names or a boolean mask. "auto" selects the timestamp columns, and None derives nothing.
        In gradient boosting, "auto" is None if `n_estimators` is an integer.
    text_features : list of int, str or bool, "auto" or None
        The free-text columns from which to derive n-gram scores, token indicators and lengths, in
        the same forms. "auto" selects the columns of prose that predict the target. In gradient
        boosting, "auto" is None if `n_estimators` is an integer.
    handle_unknown : {"rare", "missing", "error"}
        How prediction treats a category that was not seen in training: as a rare category, as a
        missing value, or by raising `ValueError`.
    oblique : bool
        Whether to allow oblique splits, which test a linear combination of numeric features.
    multiway : bool
        Whether a categorical split may have more than two branches.
    n_jobs : int or None
        The number of threads. None or -1 uses all available cores. It does not affect the model.
    random_state : int, RandomState or None
        The seed of all random choices, at least 0. A `RandomState` or None draws a new seed in
        each fit.

    Attributes
    ----------
    model_ : Model
        The fitted model.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. Defined only if `X` had column names.
    classes_ : ndarray or list of ndarray
        A classifier's class labels. With several targets, a list with one array for each.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's fraction of the total split gain.
"""


def complete_docstring(cls: EstimatorType) -> EstimatorType:
    """Specialize a shared estimator docstring. Apply this decorator above `dataclass`.

    It appends the default to each `name : type` entry of the Parameters section, and removes the
    entries of parameters that `cls` does not have.
    """
    defaults = {field.name: field.default for field in fields(cls)}

    def complete_entry(match: re.Match[str]) -> str:
        heading, name, description = match.groups()
        if name not in defaults:
            return ""
        default = repr(defaults[name]).replace("'", '"')
        return match[0] if "default=" in heading else f"{heading}, default={default}\n{description}"

    parameters, separator, attributes = (cls.__doc__ or "").partition("    Attributes\n")
    entry_pattern = r"(?m)^(    (\w+) : .*)\n((?:        .*\n)*)"
    cls.__doc__ = re.sub(entry_pattern, complete_entry, parameters) + separator + attributes
    return cls


def to_column_choice(name: str, value: Any, data: TrainingData) -> _core.ColumnChoice:
    """Convert "auto", None, a list of column indices or names, or a boolean mask."""
    if isinstance(value, str) and value == "auto":
        return _core.ColumnChoice(True, [])
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable | None):
        raise TypeError(f"{name} must be 'auto', a list of columns or None; got {value!r}")
    return _core.ColumnChoice(
        False, convert.to_column_indices(name, value, data.names, data.n_columns)
    )


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):
    """The base class of all estimators."""

    # Whether `y` may have several columns.
    _SUPPORTS_MULTI_OUTPUT: ClassVar[bool] = False
    # Whether such columns of a classifier must be binary targets with the same two classes.
    _IS_MULTILABEL: ClassVar[bool] = False

    categorical_features: Any = None
    handle_unknown: Literal["rare", "missing", "error"] = "rare"
    oblique: bool = False
    multiway: bool = False
    n_jobs: int | None = None
    random_state: Seed = 0

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names seen in `fit`. Defined only if `X` had column names."""
        if self.model_.feature_names is None:
            raise AttributeError("feature_names_in_ is defined only if X had column names in fit")
        return np.array(self.model_.feature_names, dtype=object)

    @property
    def feature_importances_(self) -> FloatArray:
        """Each feature's fraction of the total split gain."""
        check_is_fitted(self)
        gains, _ = _core.compute_split_importances(self.model_._core, self._get_tree_weights())
        return normalize_totals(gains)

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Return the index of the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            Leaf indices. Each tree's leaves are numbered breadth-first from 0.
        """
        table = self._read_table(X)
        return self.model_.apply(table, n_jobs=self._n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._SUPPORTS_MULTI_OUTPUT
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def _n_jobs(self) -> int | None:
        return convert.to_n_jobs(self.n_jobs)

    def _get_tree_weights(self) -> list[float]:
        """Return each tree's weight in `feature_importances_`, or [] to weight it by its gain."""
        return []

    def _is_warm_start(self) -> bool:
        """Return whether `fit` adds trees to the existing model."""
        warm_start = convert.to_bool("warm_start", getattr(self, "warm_start", False))
        return warm_start and self.__sklearn_is_fitted__()

    def _get_warm_start_classes(self) -> list[Array] | None:
        """Return the classes that `fit` must use even if `y` lacks some, or None to infer them."""
        return None

    def _may_derive_calendar_features(self) -> bool:
        """Return whether `fit` needs the time zones of the columns."""
        return getattr(self, "calendar_features", None) is not None

    def _read_training_data(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        return TrainingData(
            X,
            y,
            sample_weight,
            has_classes=isinstance(self, Classifier),
            multi_output=self._SUPPORTS_MULTI_OUTPUT,
            feature_names=self.model_._feature_names if self._is_warm_start() else None,
            is_multilabel=self._IS_MULTILABEL,
            known_classes=self._get_warm_start_classes(),
            needs_time_zones=self._may_derive_calendar_features(),
        )

    def _fill_params(
        self, params: Params, data: TrainingData, converters: convert.Converters
    ) -> Params:
        """Copy the common parameters, and those that `converters` names, to `params`.

        A parameter whose value and default are both "auto" is left for the core to choose.
        """
        params.categorical_features = convert.to_column_indices(
            "categorical_features", self.categorical_features, data.names, data.n_columns
        )
        params.handle_unknown = convert.to_choice(
            "handle_unknown", self.handle_unknown, _UNKNOWN_POLICIES
        )
        common_converters: convert.Converters = {
            # The subclasses declare these two, because their defaults differ.
            "calendar_features": partial(to_column_choice, data=data),
            "text_features": partial(to_column_choice, data=data),
            "oblique": convert.to_bool,
            "multiway": convert.to_bool,
            "random_state": convert.to_seed,
        }
        for name, converter in {**common_converters, **converters}.items():
            value = getattr(self, name)
            is_auto = isinstance(value, str) and value == "auto"
            if not (is_auto and getattr(type(self), name) == "auto"):
                setattr(params, name, converter(name, value))
        return params

    def _set_fitted_attributes(self, core: _core.Model, data: TrainingData) -> None:
        self.model_ = Model(core)
        self.n_features_in_ = core.n_columns
        self._is_fitted_on_array = data.is_array
        if self._SUPPORTS_MULTI_OUTPUT:
            self.n_outputs_ = data.targets.shape[1]
        if classes := data.classes:
            class_counts = [len(labels) for labels in classes]
            self.classes_: Any = classes if len(classes) > 1 else classes[0]
            self.n_classes_ = class_counts if len(classes) > 1 else class_counts[0]

    def _read_table(self, X: Any) -> Table:
        """Convert `X` for prediction. Call this before reading `model_`, for NotFittedError."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        fitted_on_array = getattr(self, "_is_fitted_on_array", False)
        table = as_table(X, "X", self.model_._feature_names, fitted_on_array=fitted_on_array)
        if table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table

    def _iter_raw_scores(self, table: Table) -> Iterator[FloatArray]:
        """Yield the raw scores after each round. Override this unless the model sums its trees."""
        return self._iter_cumulative_scores(table, None)

    def _iter_cumulative_scores(self, table: Table, offsets: Array | None) -> Iterator[FloatArray]:
        core, n_jobs = self.model_._core, self._n_jobs
        total: FloatArray = np.zeros(())
        for index in range(core.n_rounds):
            round_offsets = offsets if index == 0 else None
            total = total + core.predict_rounds(table, index, index + 1, n_jobs, round_offsets)
            yield total.copy()

    def _iter_responses(self, raw_scores: Iterator[FloatArray]) -> Iterator[FloatArray]:
        return map(self.model_._core.convert_to_response, raw_scores)


class Regressor(RegressorMixin, Estimator):
    """The base class of regressors."""

    def predict(self, X: Any) -> FloatArray:
        """Predict regression targets.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            The predicted values.
        """
        table = self._read_table(X)
        return self.model_.predict(table, n_jobs=self._n_jobs)


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, Estimator):
    """The base class of classifiers."""

    class_weight: Any = None

    def predict(self, X: Any) -> Array:
        """Predict class labels.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            The most probable label of each row.
        """
        table = self._read_table(X)
        class_indices = self.model_._predict_output(_core.CLASS, table, None, self._n_jobs)
        return decode_labels(class_indices, self._classes)

    def predict_proba(self, X: Any) -> Any:
        """Predict class probabilities.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each target
            The probabilities, in the order of `classes_`.
        """
        table = self._read_table(X)
        return self.model_.predict_proba(table, n_jobs=self._n_jobs)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the natural logarithm of `predict_proba(X)`."""
        return self._compute_log_proba(self.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        assert tags.classifier_tags
        tags.classifier_tags.multi_label = self._SUPPORTS_MULTI_OUTPUT
        return tags

    @property
    def _classes(self) -> list[Array]:
        """The class labels of each target."""
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    @staticmethod
    def _compute_log_proba(probabilities: Any) -> Any:
        with np.errstate(divide="ignore"):
            if isinstance(probabilities, list):
                return list(map(np.log, probabilities))
            return np.log(probabilities)

    def _uses_balanced_subsample(self) -> bool:
        """Return whether the core computes `class_weight` separately for each tree."""
        return False

    def _read_training_data(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        data = super()._read_training_data(X, y, sample_weight)
        if not self._uses_balanced_subsample():
            data.apply_class_weight(self.class_weight)
        return data

    def _iter_labels(self, raw_scores: Iterator[FloatArray]) -> Iterator[Array]:
        core = self.model_._core
        return (decode_labels(core.convert_to_class(raw), self._classes) for raw in raw_scores)

    def _iter_probabilities(self, raw_scores: Iterator[FloatArray]) -> Iterator[Any]:
        responses = self._iter_responses(raw_scores)
        return (split_by_target(probabilities, self._classes) for probabilities in responses)


class StagedRegressor(Regressor):
    """A regressor that can predict with each prefix of its trees."""

    def staged_predict(self, X: Any) -> Iterator[FloatArray]:
        """Yield the result of `predict(X)` after each tree."""
        return self._iter_responses(self._iter_raw_scores(self._read_table(X)))


class StagedClassifier(Classifier):
    """A classifier that can predict with each prefix of its trees."""

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the result of `predict(X)` after each tree."""
        return self._iter_labels(self._iter_raw_scores(self._read_table(X)))

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """Yield the result of `predict_proba(X)` after each tree."""
        return self._iter_probabilities(self._iter_raw_scores(self._read_table(X)))
