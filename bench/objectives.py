"""The losses other than squared error and log loss: their metrics and library parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn import metrics

QUANTILE, HUBER_DELTA, TWEEDIE_POWER, AFT_SCALE, TOP_K = 0.9, 1.0, 1.5, 1.0, 30

Params = dict[str, Any]


@dataclass(frozen=True)
class Objective:
    """A test metric, and the parameters that select the loss in each library that has it."""

    compute_loss: Callable[..., float]
    hornbeam: Params
    xgboost: Params | None = None  # hessboost uses the same parameters.
    lightgbm: Params | None = None
    catboost: Params | None = None
    bonsai: Params | None = None


def compute_squared_error_derivatives(
    y: np.ndarray, raw: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return raw - y, np.ones_like(raw)


def _compute_rmse(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted - y) ** 2)))


def _compute_cox_loss(bounds: np.ndarray, hazards: np.ndarray) -> float:
    order = np.argsort(bounds[:, 0])
    times, hazards = bounds[order, 0], hazards[order]
    risks = np.cumsum(hazards[::-1])[::-1][times.searchsorted(times)]
    # The logarithm of the risk set size is the same for every model, so it is subtracted.
    at_risk = len(times) - times.searchsorted(times)
    return float(1 + np.log(risks / at_risk / hazards)[np.isfinite(bounds[order, 1])].mean())


def _compute_aft_loss(bounds: np.ndarray, times: np.ndarray) -> float:
    noise = stats.lognorm(AFT_SCALE, scale=times)
    is_event = np.isfinite(bounds[:, 1])
    return float(-np.where(is_event, noise.logpdf(bounds[:, 0]), noise.logsf(bounds[:, 0])).mean())


def _compute_ndcg_loss(y: np.ndarray, scores: np.ndarray, qid: np.ndarray) -> float:
    def compute_dcg(sort_keys: np.ndarray) -> np.ndarray:
        order = np.lexsort((-sort_keys, qid))
        positions = np.arange(len(y)) - qid[order].searchsorted(qid[order])
        return np.bincount(
            qid[order], (2.0 ** y[order] - 1) / np.log2(2 + positions) * (positions < 10)
        )

    ideal_dcg = compute_dcg(y)
    return float(1 - (compute_dcg(scores)[ideal_dcg > 0] / ideal_dcg[ideal_dcg > 0]).mean())


def _make_bonsai_params(name: str, **extra_params: float) -> Params:
    return {
        "dispatch.objective_name": name,
        **{f"objective.{key}": value for key, value in extra_params.items()},
    }


OBJECTIVES = {
    "absolute_error": Objective(
        metrics.mean_absolute_error,
        {"loss": "absolute_error"},
        {"objective": "reg:absoluteerror"},
        {"objective": "l1"},
        {"loss_function": "MAE"},
        _make_bonsai_params("mae"),
    ),
    "huber": Objective(
        lambda y, predicted: special.huber(HUBER_DELTA, y - predicted).mean(),
        {"loss": "huber", "huber_delta": HUBER_DELTA},
        None,
        {"objective": "huber", "alpha": HUBER_DELTA},
        {"loss_function": f"Huber:delta={HUBER_DELTA}"},
        _make_bonsai_params("huber", huber_delta=HUBER_DELTA),
    ),
    "quantile": Objective(
        partial(metrics.mean_pinball_loss, alpha=QUANTILE),
        {"loss": "quantile", "quantile": QUANTILE},
        {"objective": "reg:quantileerror", "quantile_alpha": QUANTILE},
        {"objective": "quantile", "alpha": QUANTILE},
        {"loss_function": f"Quantile:alpha={QUANTILE}"},
        _make_bonsai_params("quantile", quantile_alpha=QUANTILE),
    ),
    "poisson": Objective(
        metrics.mean_poisson_deviance,
        {"loss": "poisson"},
        {"objective": "count:poisson"},
        {"objective": "poisson"},
        {"loss_function": "Poisson"},
        _make_bonsai_params("poisson"),
    ),
    "gamma": Objective(
        metrics.mean_gamma_deviance,
        {"loss": "gamma"},
        {"objective": "reg:gamma"},
        {"objective": "gamma"},
    ),
    "tweedie": Objective(
        partial(metrics.mean_tweedie_deviance, power=TWEEDIE_POWER),
        {"loss": "tweedie", "tweedie_power": TWEEDIE_POWER},
        {"objective": "reg:tweedie", "tweedie_variance_power": TWEEDIE_POWER},
        {"objective": "tweedie", "tweedie_variance_power": TWEEDIE_POWER},
        {"loss_function": f"Tweedie:variance_power={TWEEDIE_POWER}"},
    ),
    "4targets": Objective(_compute_rmse, {}, {}, None, {"loss_function": "MultiRMSE"}),
    "4labels": Objective(
        lambda y, probabilities: metrics.log_loss(y.ravel(), probabilities.ravel()),
        {},
        {},
        None,
        {"loss_function": "MultiLogloss"},
    ),
    "cox": Objective(_compute_cox_loss, {"loss": "cox"}, {"objective": "survival:cox"}),
    "aft": Objective(
        _compute_aft_loss,
        {"loss": "aft", "aft_scale": AFT_SCALE},
        {
            "objective": "survival:aft",
            "aft_loss_distribution": "normal",
            "aft_loss_distribution_scale": AFT_SCALE,
        },
    ),
    "ranking": Objective(
        _compute_ndcg_loss,
        {"top_k": TOP_K},
        {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": TOP_K},
        {"objective": "lambdarank", "lambdarank_truncation_level": TOP_K},
        {"loss_function": "LambdaMart"},
    ),
    # Squared error, written in Python.
    "custom": Objective(
        _compute_rmse,
        {"loss": compute_squared_error_derivatives},
        {},
        {
            "objective": lambda raw, data: compute_squared_error_derivatives(data.get_label(), raw),
            "metric": "l2",
        },
    ),
}
