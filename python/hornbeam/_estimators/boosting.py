"""The gradient boosting estimators: a regressor, a classifier and a ranker."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
from sklearn import metrics
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from hornbeam import _core
from hornbeam._data.arrays import Array, FloatArray
from hornbeam._data.targets import as_groups
from hornbeam._estimators.base import Classifier, Regressor, complete_docstring
from hornbeam._estimators.boosting_fit import (
    FIT_DOC,
    REFIT_DOC,
    BaseGradientBoosting,
    FitArguments,
    Path,
)
from hornbeam._estimators.boosting_parameters import (
    Auto,
    MultiOutputParameters,
    RankerParameters,
    RegressorParameters,
    list_losses,
    make_docstring,
)
from hornbeam._model.model import decode_labels


@dataclass(kw_only=True, repr=False, eq=False)
class _MultiOutputBoosting(MultiOutputParameters, BaseGradientBoosting):
    """The `fit` method of the regressor and the classifier."""

    _SUPPORTS_MULTI_OUTPUT: ClassVar[bool] = True
    # With metadata routing, `groups` goes only to the splitter unless `fit` requests it too.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
        callbacks: Any = None,
        checkpoint: Path | None = None,
        checkpoint_interval: float | None = None,
    ) -> Self:
        training = FitArguments(X, y, sample_weight, offset, groups)
        validation = FitArguments(X_val, y_val, sample_weight_val, offset_val)
        return self._fit(training, validation, callbacks, checkpoint, checkpoint_interval)

    fit.__doc__ = FIT_DOC.format(
        target_parameters="""y : array-like of shape (n_rows,) or (n_rows, n_targets)
        The class labels or regression targets. For a survival loss, see `censored`.
    groups : array-like of shape (n_rows,) or None, default=None
        Group labels. The validation split keeps the rows of a group together."""
    )

    def refit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        offset: Any = None,
        configuration: Mapping[str, Any] | None = None,
    ) -> Self:
        return self._refit(FitArguments(X, y, sample_weight, offset, groups), configuration)

    refit.__doc__ = REFIT_DOC.format(groups="groups")


class _NumericBoosting(BaseGradientBoosting):
    """The prediction methods of the regressor and the ranker."""

    def predict(self, X: Any, *, offset: Any = None) -> FloatArray:
        """Predict regression targets or ranking scores.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.
        offset : float, array-like or None, default=None
            Added to the raw scores. It is required if, and only if, `fit` had an offset.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions, with one column for each target or quantile if there are several.
        """
        table = self._read_table(X)
        return self.model_.predict(table, offset=offset, n_jobs=self._n_jobs)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[FloatArray]:
        """Yield the result of `predict(X, offset=offset)` after each round."""
        return self._iter_responses(self._iter_staged_scores(X, offset))


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingRegressor(
    RegressorParameters, _NumericBoosting, Regressor, _MultiOutputBoosting
):
    __module__ = "hornbeam"
    _LOSSES = list_losses("regression", "survival")
    __doc__ = make_docstring(
        "Gradient-boosted trees for regression, quantiles and survival.", _LOSSES
    )

    @overload
    def predict(
        self, X: Any, *, offset: Any = None, return_std: Literal[False] = False
    ) -> FloatArray: ...

    @overload
    def predict(
        self, X: Any, *, offset: Any = None, return_std: Literal[True]
    ) -> tuple[FloatArray, FloatArray]: ...

    def predict(self, X: Any, *, offset: Any = None, return_std: bool = False) -> Any:
        """Predict regression targets.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.
        offset : float, array-like or None, default=None
            Added to the raw scores. It is required if, and only if, `fit` had an offset.
        return_std : bool, default=False
            Whether to return the standard deviations too. It needs `loss="normal"`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions, with one column for each target or quantile if there are several. With
            `return_std`, a tuple of the means and the standard deviations.
        """
        if not return_std:
            return super().predict(X, offset=offset)
        table = self._read_table(X)
        return self.model_.predict(table, offset=offset, return_std=True, n_jobs=self._n_jobs)

    def staged_predict(
        self, X: Any, *, offset: Any = None, return_std: bool = False
    ) -> Iterator[Any]:
        """Yield the result of `predict(X, offset=offset, return_std=return_std)` by round."""
        if not return_std:
            return super().staged_predict(X, offset=offset)
        stages = self._iter_staged_scores(X, offset)
        return (tuple(self.model_._core.convert_to_mean_and_std(raw).T.copy()) for raw in stages)

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> FloatArray:
        """Compute conformal prediction intervals. See `Model.predict_interval`."""
        table = self._read_table(X)
        return self.model_.predict_interval(table, coverage, offset=offset, n_jobs=self._n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R², or the corresponding score for survival or several quantiles.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.
        y : array-like with n_rows rows
            The true targets, in the same form as in `fit`.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            Finite, non-negative row weights.
        offset : float, array-like or None, default=None
            Added to the raw scores. It is required if, and only if, `fit` had an offset.

        Returns
        -------
        float
            The concordance index for a survival loss, the mean pinball D² for several quantiles,
            and otherwise R². Higher is better.
        """
        survival_loss, levels = self._get_prediction_type()
        if survival_loss:
            raw_scores = self._predict_raw(X, offset)
            return self._compute_ordering_metric("concordance", raw_scores, y, sample_weight, None)
        predictions = self.predict(X, offset=offset)
        if not levels or len(levels) == 1:
            return float(metrics.r2_score(y, predictions, sample_weight=sample_weight))
        scores = [
            metrics.d2_pinball_score(y, column, sample_weight=sample_weight, alpha=level)
            for column, level in zip(predictions.T, levels, strict=True)
        ]
        return float(np.mean(scores))


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingClassifier(Classifier, _MultiOutputBoosting):
    __module__ = "hornbeam"
    _LOSSES = list_losses("classification")
    __doc__ = make_docstring(
        "Gradient-boosted trees for binary, multiclass and multilabel classification.", _LOSSES
    )

    # Declared again, because the dataclass would otherwise take the default from `Classifier`.
    oblique: bool | Auto = "auto"  # type: ignore[assignment]

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict class labels.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.
        offset : float, array-like or None, default=None
            Added to the raw scores. It is required if, and only if, `fit` had an offset.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            The most probable label of each row.
        """
        table = self._read_table(X)
        class_indices = self.model_._predict_output(_core.CLASS, table, offset, self._n_jobs)
        return decode_labels(class_indices, self._classes)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Predict class probabilities.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.
        offset : float, array-like or None, default=None
            Added to the raw scores. It is required if, and only if, `fit` had an offset.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each target
            The probabilities, in the order of `classes_`.
        """
        table = self._read_table(X)
        return self.model_.predict_proba(table, offset=offset, n_jobs=self._n_jobs)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Return the natural logarithm of `predict_proba(X, offset=offset)`."""
        return self._compute_log_proba(self.predict_proba(X, offset=offset))

    @available_if(lambda self: getattr(self, "n_outputs_", 1) == 1)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any, *, offset: Any = None) -> FloatArray:
        """Predict raw scores.

        It is unavailable for multilabel targets, whose log-odds `model_.predict_raw` returns.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.
        offset : float, array-like or None, default=None
            Added to the raw scores. It is required if, and only if, `fit` had an offset.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The log-odds of the second class, or the softmax inputs for more than two classes.
        """
        return self._predict_raw(X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.
        y : array-like with n_rows rows
            The true targets, in the same form as in `fit`.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            Finite, non-negative row weights.
        offset : float, array-like or None, default=None
            Added to the raw scores. It is required if, and only if, `fit` had an offset.

        Returns
        -------
        float
            The weighted fraction of rows for which every predicted label is correct.
        """
        predictions = self.predict(X, offset=offset)
        return float(metrics.accuracy_score(y, predictions, sample_weight=sample_weight))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the result of `predict(X, offset=offset)` after each round."""
        return self._iter_labels(self._iter_staged_scores(X, offset))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Any]:
        """Yield the result of `predict_proba(X, offset=offset)` after each round."""
        return self._iter_probabilities(self._iter_staged_scores(X, offset))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[FloatArray]:
        """Yield the result of `decision_function(X, offset=offset)` after each round."""
        return self._iter_staged_scores(X, offset)


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingRanker(RankerParameters, _NumericBoosting):
    __module__ = "hornbeam"
    _LOSSES = list_losses("ranking")
    __doc__ = make_docstring(
        "Gradient-boosted trees that rank the rows of each query by relevance.", _LOSSES
    )
    _GROUPS_ARGUMENT = "qid"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        qid_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
        callbacks: Any = None,
        checkpoint: Path | None = None,
        checkpoint_interval: float | None = None,
    ) -> Self:
        training = FitArguments(X, y, sample_weight, offset, qid)
        validation = FitArguments(X_val, y_val, sample_weight_val, offset_val, qid_val)
        return self._fit(training, validation, callbacks, checkpoint, checkpoint_interval)

    fit.__doc__ = FIT_DOC.format(
        target_parameters="""y : array-like of shape (n_rows,)
        The relevance of each row, in [0, 30].
    qid, qid_val : array-like of shape (n_rows,)
        The query of each row of `X` and of `X_val`. The rows of a query need not be adjacent."""
    )

    def refit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        offset: Any = None,
        configuration: Mapping[str, Any] | None = None,
    ) -> Self:
        return self._refit(FitArguments(X, y, sample_weight, offset, qid), configuration)

    refit.__doc__ = REFIT_DOC.format(groups="qid")

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, offset: Any = None
    ) -> float:
        """Return the mean NDCG@10 of the queries.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
            The feature table.
        y : array-like with n_rows rows
            The true targets, in the same form as in `fit`.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            Finite, non-negative row weights.
        qid : array-like of shape (n_rows,)
            The query of each row. It is required.
        offset : float, array-like or None, default=None
            Added to the raw scores. It is required if, and only if, `fit` had an offset.

        Returns
        -------
        float
            The mean over the queries that have a relevant row, in [0, 1].
        """
        if qid is None:
            raise ValueError(
                "score needs qid; in a search, enable scikit-learn's metadata routing, and call "
                "set_fit_request(qid=True) and set_score_request(qid=True)"
            )
        raw_scores = self.predict(X, offset=offset)
        queries = as_groups(qid, len(raw_scores), "qid")
        return self._compute_ordering_metric("ndcg@10", raw_scores, y, sample_weight, queries)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
