"""Decision tree estimators."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._data.training import TrainingData
from hornbeam._estimators.base import Regressor, complete_docstring
from hornbeam._estimators.cart import CART_PARAMETERS_DOC, FIT_DOC, CartClassifier, CartEstimator

_TREE_DOC = f"""
    By default, it evaluates every threshold of every feature and grows until its leaves are pure.

    Parameters
    ----------
    splitter : {{"best", "random"}}
        Whether to evaluate every threshold of a feature, or one random threshold.
{CART_PARAMETERS_DOC}"""


@dataclass(kw_only=True, repr=False, eq=False)
class BaseDecisionTree(CartEstimator):
    """The base class of decision trees."""

    _SUPPORTS_MULTI_OUTPUT = True

    splitter: Literal["best", "random"] = "best"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = self._read_training_data(X, y, sample_weight)
        params = self._make_core_params(data)
        core = _core.train_decision_tree(data.to_core(), params, self._n_jobs)
        self._set_fitted_attributes(core, data)
        return self

    fit.__doc__ = FIT_DOC.format(
        target_shape="(n_rows,) or (n_rows, n_targets)", extra_parameters=""
    )

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Compute the path of minimal cost-complexity pruning. The estimator is not modified.

        Parameters
        ----------
        X, y, sample_weight
            The training data, as for `fit`.

        Returns
        -------
        Bunch
            `ccp_alphas` has the values of `ccp_alpha` at which the tree shrinks, and `impurities`
            has the total leaf impurity at each.
        """
        data = self._read_training_data(X, y, sample_weight)
        params = self._make_core_params(data)
        ccp_alphas, impurities = _core.compute_pruning_path(data.to_core(), params, self._n_jobs)
        return Bunch(ccp_alphas=ccp_alphas, impurities=impurities)

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Return the index of each row's leaf. Leaves are numbered breadth-first from 0."""
        return super().apply(X)[:, 0]

    def get_depth(self) -> int:
        """Return the maximum number of splits between the root and a leaf."""
        check_is_fitted(self)
        return self.model_._core.structure.get_tree(0).depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        check_is_fitted(self)
        return self.model_._core.structure.get_tree(0).n_leaves

    def _make_core_params(self, data: TrainingData) -> _core.CartParams:
        params = self._fill_cart_params(_core.CartParams(), data, {})
        params.random_cuts = convert.to_choice(
            "splitter", self.splitter, {"best": False, "random": True}
        )
        return params


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTreeRegressor(Regressor, BaseDecisionTree):
    __doc__ = "A CART decision tree for regression.\n" + _TREE_DOC
    __module__ = "hornbeam"


@complete_docstring
@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTreeClassifier(CartClassifier, BaseDecisionTree):
    __doc__ = "A CART decision tree for classification.\n" + _TREE_DOC
    __module__ = "hornbeam"
