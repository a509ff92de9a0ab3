"""The parameters of the gradient boosting estimators, and their conversion to the core's types.

A parameter is a dataclass field with an entry in the docstring. Its annotation selects its
converter, and the core validates its range. See docs/developer/extending.md.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from typing import Any, ClassVar, Literal, TypeAlias, get_args, get_origin

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._data.training import TrainingData
from hornbeam._estimators.base import COMMON_PARAMETERS_DOC, Estimator

Auto: TypeAlias = Literal["auto"]

_PARAMETERS_DOC = """
    If `n_estimators` is "auto", `fit` searches a small portfolio of hyperparameters with early
    stopping, refits the best candidates on all rows and averages them. It never overrides a
    parameter that you set. If `n_estimators` is an integer, `fit` trains one model, and "auto"
    has the meaning given below.

    Parameters
    ----------
    n_estimators : int or "auto"
        The number of boosting rounds, at least 1. A round adds one tree for each output: each
        target, each quantile, or each class if there are more than two.
    loss : str, callable or "auto"
        The loss to minimize. "auto" selects the first of these names:
        <losses>.
        A callable `loss(y, raw)` must return the gradients and Hessians, each in the shape of the
        raw scores. A ranker also passes `qid=`.
    quantile : float, list of float or "auto"
        For `loss="quantile"`, the level in (0, 1). A list of up to 1,000 increasing levels gives
        one column of predictions for each. "auto" is 0.5.
    huber_delta : float or "auto"
        For `loss="huber"`, the absolute residual beyond which the loss is linear, above 0. "auto"
        is twice the median absolute deviation of the targets.
    tweedie_power : float or "auto"
        For `loss="tweedie"`, the variance power, in [1, 2). "auto" is 1.5.
    aft_distribution : {"normal", "logistic", "extreme", "auto"}
        For `loss="aft"`, the distribution of the noise in the log time. "auto" is "normal".
    aft_scale : float or "auto"
        For `loss="aft"`, the scale of the noise, in [0.001, 1000]. "auto" is the standard
        deviation of the log times.
    top_k : int or "auto"
        The cutoff of the NDCG that LambdaMART optimizes, at least 1. "auto" is 30.
    learning_rate : float or "auto"
        The factor that shrinks each tree, in (0, 2], or in (0, 1000] for a classifier. "auto" is
        0.1.
    growth : {"level_wise", "leaf_wise", "symmetric", "auto"}
        The tree growth policy. "auto" is "level_wise" if only `max_depth` limits the trees, and
        otherwise "leaf_wise".
    vector_leaves : bool or "auto"
        Whether each round grows a single tree whose leaves have a value for every output. "auto"
        is False.
    max_depth : int, None or "auto"
        The maximum depth of a tree, at least 1, and at most 16 for symmetric trees. None means no
        limit. "auto" is None for leaf-wise growth, and otherwise 6.
    max_leaf_nodes : int, None or "auto"
        The maximum number of leaves in a tree, at least 2. None means no limit. "auto" is 31 for
        leaf-wise growth, and otherwise None.
    monotonic_cst : list of int, dict or None
        The monotone constraint of each column: 1 for increasing, -1 for decreasing, 0 for none. A
        dict maps column names to constraints.
    interaction_cst : list of sets, "pairwise", "no_interactions" or None
        Sets of column indices or names. All splits on a path from the root use columns of one
        set. The unlisted columns form one more set.
    min_samples_leaf : int, float or "auto"
        The minimum number of rows in a leaf, regardless of their weights, at least 1. A float in
        (0, 1] is a fraction of all rows. "auto" is 20, or less for a small table.
    min_child_weight : float or "auto"
        The minimum sum of Hessians in a leaf, at least 0. "auto" is 0 for a loss with constant
        Hessians, and otherwise 0.001, scaled like `l2_regularization`.
    min_split_gain : float or "auto"
        The gain that a split, or a level of a symmetric tree, must exceed, at least 0. "auto" is 0.
    l1_regularization : float or "auto"
        The L1 penalty on leaf values, at least 0. "auto" is 0.
    l2_regularization : float or "auto"
        The L2 penalty on leaf values, at least 0. "auto" is 1, or the typical sample weight if
        that is smaller. For "poisson" and "tweedie", it is also scaled by the initial Hessians.
    max_bins : int, None or "auto"
        The maximum number of histogram bins for a feature, at least 2, and at most 255 for
        symmetric trees. None tries every threshold. "auto" is 255.
    subsample : float or "auto"
        The probability that a row is sampled in a boosting round, in (0, 1]. "auto" is 1, or 0.25
        with `sampling="gradient"`.
    sampling : {"uniform", "gradient", "auto"}
        How rows are sampled. "gradient" chooses splits on a sample that favors large gradients,
        and fits the leaves to all rows. "auto" is "uniform".
    max_features : int, float, "sqrt", "log2", None or "auto"
        The number of columns sampled for each node, or for each level of a symmetric tree. A
        float in (0, 1] is a fraction of the columns. None and "auto" use all columns.
    max_features_per_tree : int, float, "sqrt", "log2", None or "auto"
        The number of columns sampled for each tree, in the same forms as `max_features`.
    random_thresholds : bool or "auto"
        Whether a node evaluates only one random threshold for each feature. "auto" is False.
    ordered : bool or "auto"
        Whether to use ordered boosting, which chooses splits from out-of-fold gradients. It needs
        `growth="symmetric"`. "auto" is False.
    target_statistics : bool or "auto"
        Whether to replace categorical columns with ordered target encodings and counts. "auto"
        encodes the columns with more than 64 categories, and splits the others into subsets.
    max_combinations : int or "auto"
        The maximum number of pairs of categorical columns to target-encode, at least 0. "auto" is
        16, divided by the number of targets or of classes if there are more than two. It is 0 if
        each tree has one split.
    metric : str, Metric, list of these, or None
        The metrics to evaluate after each round, on the validation rows if there are any and
        otherwise on the training rows: "log_loss", "accuracy", "roc_auc", "average_precision",
        "rmse", "mae", "pinball", "poisson_deviance", "gamma_deviance", "tweedie_deviance",
        "concordance", "ndcg", or NDCG with a cutoff, such as "ndcg@10".
    early_stopping : bool or "auto"
        Whether to stop when the first metric, or the loss if there is none, no longer improves on
        the validation rows. The model keeps the rounds up to the best one. "auto" is True if
        `X_val`, `validation_fraction`, `validation_split` or `n_iter_no_change` is set.
    validation_fraction : float or "auto"
        The fraction of rows to hold out for early stopping if there is no `X_val`, in (0, 1).
        "auto" is 0.1.
    validation_split : {"random", "last", "auto"}
        Which rows or groups to hold out. "auto" tests the rows for duplicates, repeated entities
        and autocorrelation, and then holds out groups, time blocks or random rows.
    n_iter_no_change : int, None or "auto"
        The number of rounds without improvement after which training stops, at least 1. None
        means no limit. "auto" is 10.
    time_limit : float or None
        The number of seconds after which no new round starts, above 0.
    warm_start : bool
        Whether `fit` keeps the existing rounds and adds more, up to `n_estimators` in total.
    verbose : bool, int or "auto"
        Whether to show a progress bar. "auto" shows one for long fits in a terminal or notebook.
"""

_ATTRIBUTES_DOC = """\
    n_estimators_ : int
        The number of rounds in the model.
    members_ : list of dict
        The weight, number of rounds and hyperparameters of each model in the average.
    configuration_ : dict
        The parameters and everything else that `fit` chose, as JSON-serializable data for `refit`.
    history_ : dict of ndarray
        The value of each metric after each trained round. With validation rows, it includes "loss".
    interrupted_ : estimator
        A fitted copy with the completed rounds. Defined only after a `KeyboardInterrupt` in `fit`.
    validation_loss_ : ndarray
        The mean validation loss after each trained round. Empty without validation rows.
    validation_indices_ : ndarray
        The indices of the rows of `X` that were held out. With several folds, those of the first.
    validation_split_ : {"random", "groups", "blocks", "last", "given"} or None
        The type of validation split that was used. "given" means `X_val`.
    validation_reason_ : str
        Why that split was used, including any evidence of dependence between rows.
"""


def list_losses(*tasks: str) -> dict[str, _core.BoostingLoss]:
    """Return the built-in losses for `tasks` by name. The first is the default."""
    return {loss.name: loss for loss in _core.BoostingLoss if _core.get_loss_task(loss) in tasks}


def make_docstring(summary: str, losses: dict[str, _core.BoostingLoss]) -> str:
    parameters = _PARAMETERS_DOC.replace("<losses>", ", ".join(f'"{name}"' for name in losses))
    return f"{summary}\n{parameters}{COMMON_PARAMETERS_DOC}{_ATTRIBUTES_DOC}"


@dataclass(kw_only=True, repr=False, eq=False)
class BoostingParameters(Estimator):
    """The parameters of all gradient boosting estimators."""

    _LOSSES: ClassVar[dict[str, _core.BoostingLoss]]

    n_estimators: int | Auto = "auto"
    loss: Any = "auto"
    learning_rate: float | Auto = "auto"
    growth: Literal["level_wise", "leaf_wise", "symmetric"] | Auto = "auto"
    max_depth: int | Auto | None = "auto"
    max_leaf_nodes: int | Auto | None = "auto"
    max_bins: int | Auto | None = "auto"
    oblique: bool | Auto = "auto"  # type: ignore[assignment]
    target_statistics: bool | Auto = "auto"
    max_combinations: int | Auto = "auto"
    calendar_features: Any = "auto"
    text_features: Any = "auto"
    monotonic_cst: Any = None
    interaction_cst: Any = None
    min_samples_leaf: float | Auto = "auto"
    min_child_weight: float | Auto = "auto"
    min_split_gain: float | Auto = "auto"
    l1_regularization: float | Auto = "auto"
    l2_regularization: float | Auto = "auto"
    subsample: float | Auto = "auto"
    sampling: Literal["uniform", "gradient"] | Auto = "auto"
    max_features: float | Literal["sqrt", "log2"] | Auto | None = "auto"
    max_features_per_tree: float | Literal["sqrt", "log2"] | Auto | None = "auto"
    random_thresholds: bool | Auto = "auto"
    ordered: bool | Auto = "auto"
    metric: Any = None
    early_stopping: bool | Auto = "auto"
    validation_fraction: float | Auto = "auto"
    validation_split: Literal["random", "last"] | Auto = "auto"
    n_iter_no_change: int | Auto | None = "auto"
    time_limit: float | None = None
    warm_start: bool = False
    verbose: bool | int | Auto = "auto"

    def _get_loss(self) -> _core.BoostingLoss:
        """Return the built-in loss. A custom loss replaces the default one."""
        if callable(self.loss) or (isinstance(self.loss, str) and self.loss == "auto"):
            return next(iter(self._LOSSES.values()))
        loss: _core.BoostingLoss = convert.to_choice("loss", self.loss, self._LOSSES)
        return loss

    def _may_derive_calendar_features(self) -> bool:
        if isinstance(self.calendar_features, str):
            return isinstance(self.n_estimators, str)
        return super()._may_derive_calendar_features()

    def _make_core_params(self, data: TrainingData) -> _core.BoostingParams:
        to_feature_count = partial(convert.to_feature_count, n_columns=data.n_columns)
        data_converters: convert.Converters = {
            "monotonic_cst": partial(convert.to_column_integers, names=data.names),
            "interaction_cst": partial(
                convert.to_column_sets, names=data.names, n_columns=data.n_columns
            ),
            "min_samples_leaf": partial(
                convert.to_count, total=data.n_active_rows, rounding=math.ceil
            ),
            "max_features": to_feature_count,
            "max_features_per_tree": to_feature_count,
        }
        converters = {
            name: data_converters.get(name) or _select_converter(annotation)
            for name, annotation in _list_core_parameters(type(self).__mro__).items()
        }
        params = self._fill_params(_core.BoostingParams(), data, converters)
        params.loss = self._get_loss()
        # An explicit `oblique` also decides whether the search may add projections.
        params.fixed_sums = None if isinstance(self.oblique, str) else False
        return params


@dataclass(kw_only=True, repr=False, eq=False)
class MultiOutputParameters:
    """The parameters of the classifier and the regressor, but not the ranker."""

    vector_leaves: bool | Auto = "auto"


@dataclass(kw_only=True, repr=False, eq=False)
class RegressorParameters:
    """The parameters of regression and survival losses."""

    quantile: float | Sequence[float] | Auto = "auto"
    huber_delta: float | Auto = "auto"
    tweedie_power: float | Auto = "auto"
    aft_distribution: Literal["normal", "logistic", "extreme"] | Auto = "auto"
    aft_scale: float | Auto = "auto"


@dataclass(kw_only=True, repr=False, eq=False)
class RankerParameters:
    """The parameters of ranking losses."""

    top_k: int | Auto = "auto"


# `fit` and `_fill_params` handle these. Every other parameter is copied to `_core.BoostingParams`.
_SEPARATELY_HANDLED = {"loss", "metric", "time_limit", "warm_start", "verbose"}
_SEPARATELY_HANDLED |= {"calendar_features", "text_features"}
_SEPARATELY_HANDLED |= {field.name for field in fields(Estimator)}

# The converter for each set of types that an annotation allows, apart from "auto".
_CONVERTERS_BY_TYPES: dict[tuple[Any, ...], Callable[[str, Any], Any]] = {
    (bool,): convert.to_bool,
    (int,): convert.to_integer,
    (int, type(None)): convert.to_limit,
    (float,): convert.to_float,
    (float, Sequence[float]): convert.to_float_list,
}


@cache
def _list_core_parameters(base_classes: tuple[type, ...]) -> dict[str, Any]:
    """Return the annotations of the core parameters that this module declares in `base_classes`."""
    return {
        field.name: field.type
        for base in base_classes
        if base.__module__ == __name__
        for field in fields(base)
        if field.name not in _SEPARATELY_HANDLED
    }


@cache
def _select_converter(annotation: Any) -> Callable[[str, Any], Any]:
    types = tuple(member for member in get_args(annotation) if member != Auto)
    if get_origin(types[0]) is Literal:
        return partial(convert.to_choice, options={choice: choice for choice in get_args(types[0])})
    return _CONVERTERS_BY_TYPES[types]


_MEMBER_PARAMETERS = (
    "learning_rate",
    "growth",
    "vector_leaves",
    "max_depth",
    "max_leaf_nodes",
    "min_samples_leaf",
    "l2_regularization",
    "subsample",
    "sampling",
    "max_features",
    "random_thresholds",
    "fixed_sums",
)


def describe_member(params: _core.BoostingParams, n_rounds: int, weight: float) -> dict[str, Any]:
    """Return the entry of `members_` for one model of the average."""
    member: dict[str, Any] = {"weight": weight, "n_estimators": n_rounds}
    for name in _MEMBER_PARAMETERS:
        value = getattr(params, name)
        member[name] = None if value == _core.NO_LIMIT else value
    return member
