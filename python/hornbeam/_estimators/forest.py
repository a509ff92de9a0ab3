"""Random forest and extra-trees estimators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._data.arrays import Array, FloatArray, Table
from hornbeam._data.targets import as_groups
from hornbeam._data.training import TrainingData
from hornbeam._estimators.base import StagedClassifier, StagedRegressor, complete_docstring
from hornbeam._estimators.cart import CART_PARAMETERS_DOC, FIT_DOC, CartClassifier, CartEstimator
from hornbeam._model.model import decode_labels

_FOREST_DOC = f"""
    Parameters
    ----------
    n_estimators : int
        The number of trees, at least 1.
    bootstrap : bool
        Whether each tree's rows are sampled with replacement.
    max_samples : int, float or None
        The size of each tree's sample: a count, or a fraction of the rows or groups. None means
        the number of rows or groups.
    balance_classes : bool
        Whether to sample equally from each class, for imbalanced data. By default, each class
        contributes as many rows as the smallest has. To reweight each tree's sample instead, set
        `class_weight="balanced_subsample"`.
    oob_score : bool or callable
        Whether to score the out-of-bag predictions, with accuracy or R^2. A callable
        `metric(y, predicted)` replaces that metric.
    oob_importance : bool
        Whether to compute each feature's permutation importance on the out-of-bag rows.
    warm_start : bool
        Whether `fit` keeps the existing trees and adds more, up to `n_estimators`.
{CART_PARAMETERS_DOC}\
    oob_score_ : float
        With `oob_score`: the out-of-bag score.
    oob_curve_ : ndarray of shape (n_estimators,)
        With `oob_score`: the out-of-bag accuracy or R^2 after each tree.
    oob_decision_function_, oob_prediction_ : ndarray
        With `oob_score`: a classifier's out-of-bag probabilities, or a regressor's predictions.
        A row that every tree sampled has NaN, and is excluded from the scores.
    oob_importances_, oob_importances_std_ : ndarray of shape (n_features_in_,)
        With `oob_importance`: the mean and standard deviation, over the trees, of the increase in
        Brier score or squared error when a feature is permuted.
"""

_GROUPS_DOC = """\
    groups : array-like of shape (n_rows,) or None, default=None
        Group labels. Rows with the same label are sampled together.
"""


@dataclass(kw_only=True, repr=False, eq=False)
class BaseForest(CartEstimator):
    """The base class of random forests and extra-trees ensembles."""

    _SUPPORTS_MULTI_OUTPUT = True
    _USES_RANDOM_THRESHOLDS: ClassVar[bool] = False
    # With metadata routing, `groups` goes only to the cross-validation splitter by default.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    n_estimators: int = field(default=100, kw_only=False)
    bootstrap: bool = True
    max_samples: float | None = None
    max_features: float | str | None = "auto"
    max_bins: int | None = 255
    oob_score: bool | Callable[[Array, Array], float] = False
    oob_importance: bool = False
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        is_warm_start = self._is_warm_start()
        data = self._read_training_data(X, y, sample_weight)
        params = self._make_core_params(data)
        if is_warm_start and not isinstance(self.random_state, Integral):
            params.random_state = self._seed
        core, bag_digest, oob_scores, oob_curve, importances, importances_std = _core.train_forest(
            data.to_core(),
            params,
            self._n_jobs,
            as_groups(groups, data.n_rows),
            self.model_._core if is_warm_start else None,
            self._bag_digest if is_warm_start else 0,
        )
        # A custom `oob_score` may raise, so the estimator is modified only after it has run.
        oob_attributes: dict[str, Any] = {}
        if params.oob_score:
            oob_attributes = {"oob_curve_": oob_curve, "oob_score_": float(oob_curve[-1])}
            oob_attributes |= self._make_oob_attributes(core, oob_scores, data)
        if params.oob_importance:
            oob_attributes["oob_importances_"] = importances
            oob_attributes["oob_importances_std_"] = importances_std

        for name in list(vars(self)):
            if name.startswith("oob_") and name.endswith("_"):
                delattr(self, name)
        vars(self).update(oob_attributes)
        self._set_fitted_attributes(core, data)
        self._seed: int = params.random_state
        self._bag_digest: int = bag_digest
        return self

    fit.__doc__ = FIT_DOC.format(
        target_shape="(n_rows,) or (n_rows, n_targets)", extra_parameters=_GROUPS_DOC
    )

    def _get_tree_weights(self) -> list[float]:
        return [1.0] * self.model_.n_trees

    def _make_core_params(self, data: TrainingData) -> _core.ForestParams:
        converters: convert.Converters = {
            "n_estimators": convert.to_integer,
            "bootstrap": convert.to_bool,
            "max_samples": convert.to_optional_limit,
            "oob_score": lambda name, value: callable(value) or convert.to_bool(name, value),
            "oob_importance": convert.to_bool,
        }
        params = self._fill_cart_params(_core.ForestParams(), data, converters)
        params.random_cuts = self._USES_RANDOM_THRESHOLDS
        return params

    def _make_oob_attributes(
        self, core: _core.Model, raw_scores: FloatArray, data: TrainingData
    ) -> dict[str, Any]:
        """Return the fitted attributes that are derived from the out-of-bag raw scores."""
        raw_scores = raw_scores.reshape(-1, core.n_outputs)
        targets = data.targets[:, 0] if data.targets.shape[1] == 1 else data.targets
        attributes: dict[str, Any] = {}
        if data.classes:
            attributes["oob_decision_function_"] = _stack_by_target(raw_scores, data.classes)
        else:
            attributes["oob_prediction_"] = raw_scores.reshape(-1, *targets.shape[1:])
        if callable(self.oob_score):
            is_out_of_bag = ~np.isnan(raw_scores[:, 0])
            targets = targets[is_out_of_bag]
            if data.classes:
                class_indices = core.convert_to_class(raw_scores[is_out_of_bag])
                predictions = decode_labels(class_indices, data.classes)
                targets = decode_labels(targets, data.classes)
            else:
                predictions = attributes["oob_prediction_"][is_out_of_bag]
            attributes["oob_score_"] = self.oob_score(targets, predictions)
        return attributes

    def _iter_raw_scores(self, table: Table) -> Iterator[FloatArray]:
        return (total / count for count, total in enumerate(super()._iter_raw_scores(table), 1))


def _stack_by_target(probabilities: FloatArray, classes: list[Array]) -> FloatArray:
    """Reshape to scikit-learn's `(n_rows, max_classes, n_targets)`, padding with zeros."""
    if len(classes) == 1:
        return probabilities
    class_counts = np.array([len(labels) for labels in classes])
    padded = np.zeros((len(probabilities), len(classes), class_counts.max()))
    padded[:, np.arange(class_counts.max()) < class_counts[:, None]] = probabilities
    return padded.swapaxes(1, 2)


@dataclass(kw_only=True, repr=False, eq=False)
class ForestRegressor(StagedRegressor, BaseForest):
    """The base class of regression forests."""

    def predict_quantiles(self, X: Any, quantiles: Any) -> FloatArray:
        """Predict conditional quantiles of the target. See `Model.predict_quantiles`."""
        table = self._read_table(X)
        return self.model_.predict_quantiles(table, quantiles, n_jobs=self._n_jobs)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> FloatArray:
        """Compute central prediction intervals. See `Model.predict_interval`."""
        table = self._read_table(X)
        return self.model_.predict_interval(table, coverage, n_jobs=self._n_jobs)


@dataclass(kw_only=True, repr=False, eq=False)
class ForestClassifier(StagedClassifier, CartClassifier, BaseForest):
    """The base class of classification forests."""

    balance_classes: bool = False

    def _uses_balanced_subsample(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"

    def _make_core_params(self, data: TrainingData) -> _core.ForestParams:
        params = super()._make_core_params(data)
        params.balance_classes = convert.to_bool("balance_classes", self.balance_classes)
        if params.balance_classes and params.bootstrap and self.class_weight is not None:
            raise ValueError(
                "class_weight has no effect with balance_classes=True and bootstrap=True, which "
                "sample equally from each class; set class_weight=None or balance_classes=False"
            )
        params.reweight_classes = self._uses_balanced_subsample()
        return params


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class RandomForestRegressor(ForestRegressor):
    __doc__ = "A random forest regressor: the mean of trees fitted on row samples.\n" + _FOREST_DOC
    __module__ = "hornbeam"


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class RandomForestClassifier(ForestClassifier):
    __doc__ = "A random forest classifier: the mean of trees fitted on row samples.\n" + _FOREST_DOC
    __module__ = "hornbeam"


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class ExtraTreesRegressor(ForestRegressor):
    __doc__ = "An extra-trees regressor: the mean of trees with random thresholds.\n" + _FOREST_DOC
    __module__ = "hornbeam"
    _USES_RANDOM_THRESHOLDS = True

    bootstrap: bool = False


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class ExtraTreesClassifier(ForestClassifier):
    __doc__ = "An extra-trees classifier: the mean of trees with random thresholds.\n" + _FOREST_DOC
    __module__ = "hornbeam"
    _USES_RANDOM_THRESHOLDS = True

    bootstrap: bool = False
