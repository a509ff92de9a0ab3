"""AdaBoost estimators: SAMME for classification and AdaBoost.R2 for regression."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._data.arrays import FloatArray, Table
from hornbeam._estimators.base import StagedClassifier, StagedRegressor, complete_docstring
from hornbeam._estimators.cart import CART_PARAMETERS_DOC, FIT_DOC, CartClassifier, CartEstimator

_ADABOOST_DOC = f"""
    Training stops early if a tree has zero error or is no better than random guessing.

    Parameters
    ----------
    n_estimators : int
        The maximum number of trees, at least 1.
    learning_rate : float
        The multiplier of each tree's weight, greater than 0.
    loss : {{"linear", "square", "exponential"}}
        The function that maps a row's absolute error, relative to the largest, to its loss.
{CART_PARAMETERS_DOC}\
    n_estimators_ : int
        The number of trees in the model.
    estimator_weights_ : ndarray of shape (n_estimators_,)
        The weight of each tree.
    estimator_errors_ : ndarray of shape (n_estimators_,)
        The weighted training error of each tree.
"""


@dataclass(kw_only=True, repr=False, eq=False)
class BaseAdaBoost(CartEstimator):
    """The base class of AdaBoost estimators."""

    _CONVERTERS: ClassVar[convert.Converters] = {
        "n_estimators": convert.to_integer,
        "learning_rate": convert.to_float,
    }

    n_estimators: int = 50
    learning_rate: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = self._read_training_data(X, y, sample_weight)
        params = self._fill_cart_params(_core.AdaBoostParams(), data, self._CONVERTERS)
        core, self.estimator_weights_, self.estimator_errors_ = _core.train_adaboost(
            data.to_core(), params, self._n_jobs
        )
        self._set_fitted_attributes(core, data)
        self.n_estimators_ = core.n_rounds
        return self

    fit.__doc__ = FIT_DOC.format(target_shape="(n_rows,)", extra_parameters="")

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the result of `score(X, y, sample_weight)` after each tree."""
        metric = accuracy_score if isinstance(self, StagedClassifier) else r2_score
        assert isinstance(self, StagedClassifier | StagedRegressor)
        stages = self.staged_predict(X)
        return (metric(y, predictions, sample_weight=sample_weight) for predictions in stages)

    def _get_tree_weights(self) -> list[float]:
        return list(self.estimator_weights_)


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class AdaBoostRegressor(StagedRegressor, BaseAdaBoost):
    __doc__ = "An AdaBoost.R2 regressor: the weighted median of shallow trees.\n" + _ADABOOST_DOC
    __module__ = "hornbeam"
    _CONVERTERS: ClassVar[convert.Converters] = {
        **BaseAdaBoost._CONVERTERS,
        "loss": convert.make_enum_converter(_core.AdaBoostLoss),
    }

    max_depth: int | None = 3
    loss: Literal["linear", "square", "exponential"] = "linear"

    def _iter_raw_scores(self, table: Table) -> Iterator[FloatArray]:
        # A median cannot be updated incrementally, so each stage predicts from the first tree.
        core, n_jobs = self.model_._core, self._n_jobs
        tree_counts = range(1, core.n_rounds + 1)
        return (core.predict_rounds(table, 0, count, n_jobs, None) for count in tree_counts)


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class AdaBoostClassifier(StagedClassifier, CartClassifier, BaseAdaBoost):
    __doc__ = "An AdaBoost (SAMME) classifier: a weighted vote of shallow trees.\n" + _ADABOOST_DOC
    __module__ = "hornbeam"

    max_depth: int | None = 1

    def decision_function(self, X: Any) -> FloatArray:
        """Compute the weighted vote.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the margin of `classes_[1]`. Otherwise, the vote of each class.
        """
        table = self._read_table(X)
        return self.model_.predict_raw(table, n_jobs=self._n_jobs) * (len(self.classes_) - 1)

    def staged_decision_function(self, X: Any) -> Iterator[FloatArray]:
        """Yield the result of `decision_function(X)` after each tree."""
        raw_scores = self._iter_raw_scores(self._read_table(X))
        return (raw * (len(self.classes_) - 1) for raw in raw_scores)

    def _iter_raw_scores(self, table: Table) -> Iterator[FloatArray]:
        # Leaf values are normalized by the weight of all trees, so each stage is renormalized.
        cumulative_weights = np.cumsum(self.estimator_weights_)
        factors = cumulative_weights[-1] / cumulative_weights
        stages = zip(super()._iter_raw_scores(table), factors, strict=True)
        return (raw * factor for raw, factor in stages)
