"""The CART hyperparameters that decision trees, forests and AdaBoost have in common.

A new one needs a field, a converter and a docstring entry here, and a field of the same name in the
core's `CartParams`.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._data.training import TrainingData
from hornbeam._estimators.base import COMMON_PARAMETERS_DOC, Classifier, Estimator

Params = TypeVar("Params", bound=_core.CartParams)

_CLASSIFICATION_CRITERIA = {
    "gini": _core.Criterion.gini,
    "entropy": _core.Criterion.entropy,
    "log_loss": _core.Criterion.entropy,
}
_REGRESSION_CRITERIA = {
    name: _core.Criterion[name] for name in ("squared_error", "absolute_error", "poisson")
}

CART_PARAMETERS_DOC = f"""\
    criterion : str
        The impurity that splits minimize: "gini", "entropy" or its synonym "log_loss" for
        classification, and "squared_error", "absolute_error" or "poisson" for regression.
    max_depth : int or None
        The maximum depth of a tree, at least 1. None means no limit.
    max_leaf_nodes : int or None
        The maximum number of leaves, at least 2. If set, trees grow best-first. None means no
        limit.
    min_samples_split : int or float
        The minimum number of distinct rows that a node needs to be split: an integer of at least
        2, or a fraction of the rows in (0, 1].
    min_samples_leaf : int or float
        The minimum number of distinct rows in a leaf: an integer of at least 1, or a fraction of
        the rows in (0, 1].
    min_weight_fraction_leaf : float
        The minimum fraction of the tree's total sample weight in a leaf, in [0, 0.5].
    min_impurity_decrease : float
        The minimum impurity decrease of a split, weighted by the node's fraction of the tree's
        total sample weight. At least 0.
    ccp_alpha : float
        The cost of each leaf in minimal cost-complexity pruning, at least 0.
    max_features : int, float, "sqrt", "log2" or None
        The number of features to sample at each node, or their fraction in (0, 1]. None means all.
        A forest's "auto" is `sqrt(n_features) + 1` for classification and 0.6 for regression.
    max_bins : int or None
        The maximum number of bins for a feature, at least 2. None evaluates every threshold.
    monotonic_cst : list of int, dict or None
        A monotonic constraint for each column, or a dict of them by column name: 1 for
        non-decreasing, -1 for non-increasing and 0 for unconstrained.
{COMMON_PARAMETERS_DOC}"""

# The docstring of `fit`. The fields are the shape of `y` and any further parameters.
FIT_DOC = """Fit the estimator. If fitting fails or is interrupted, the estimator is unchanged.

    Parameters
    ----------
    X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
        The feature table. It may contain missing values and categorical columns.
    y : array-like of shape {target_shape}
        The class labels or regression targets.
    sample_weight : array-like of shape (n_rows,) or None, default=None
        Finite, non-negative row weights. A row of weight 0 is ignored.
{extra_parameters}
    Returns
    -------
    self
        The fitted estimator.
    """


@dataclass(kw_only=True, repr=False, eq=False)
class CartEstimator(Estimator):
    """The base class of estimators that grow CART trees."""

    criterion: str = "squared_error"
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    max_features: float | str | None = None
    max_bins: int | None = None
    monotonic_cst: Any = None
    calendar_features: Any = None
    text_features: Any = None

    def _fill_cart_params(
        self, params: Params, data: TrainingData, converters: convert.Converters
    ) -> Params:
        """Copy the CART parameters, and those that `converters` names, to `params`."""
        to_row_count = partial(convert.to_count, total=data.n_active_rows)
        criteria = _CLASSIFICATION_CRITERIA if data.classes else _REGRESSION_CRITERIA
        cart_converters: convert.Converters = {
            "criterion": partial(convert.to_choice, options=criteria),
            "max_depth": convert.to_limit,
            "max_leaf_nodes": convert.to_limit,
            "min_samples_split": partial(to_row_count, rounding=lambda x: max(2, math.ceil(x))),
            "min_samples_leaf": partial(to_row_count, rounding=math.ceil),
            "min_weight_fraction_leaf": convert.to_float,
            "min_impurity_decrease": convert.to_float,
            "ccp_alpha": convert.to_float,
            "max_features": partial(convert.to_feature_count, n_columns=data.n_columns),
            "max_bins": convert.to_limit,
            "monotonic_cst": partial(convert.to_column_integers, names=data.names),
        }
        return self._fill_params(params, data, {**cart_converters, **converters})


@dataclass(kw_only=True, repr=False, eq=False)
class CartClassifier(Classifier):
    """The classification default of `criterion`. List this base class before `CartEstimator`."""

    criterion: str = "gini"
