"""Adapters that let the core call custom losses, metrics, callbacks and the progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._data.arrays import Array, FloatArray, as_numbers

# With verbose="auto", the progress bar appears only after this time.
_PROGRESS_DELAY_SECONDS = 2.0


@dataclass(frozen=True)
class Metric:
    """A custom metric for gradient boosting.

    Parameters
    ----------
    function : callable
        `function(y, predicted)` returns a number. It also receives `sample_weight=` if the rows
        have weights, and `qid=` from a ranker. For a classifier, `y` holds indices into `classes_`
        and `predicted` holds probabilities; with two classes, only those of the second.
    greater_is_better : bool
        Whether a higher value means a better model.
    name : str or None, default=None
        The key in `history_`. None uses the name of `function`.
    """

    __module__ = "hornbeam"

    function: Callable[..., float]
    greater_is_better: bool
    name: str | None = None


@dataclass(frozen=True)
class Progress:
    """The argument that a callback receives after each boosting round.

    Attributes
    ----------
    round : int
        The number of completed rounds.
    n_rounds : int
        The maximum number of rounds.
    seconds : float
        The time since training started.
    metrics : dict of str to float
        The latest value of each entry of `history_`.
    """

    __module__ = "hornbeam"

    round: int
    n_rounds: int
    seconds: float
    metrics: dict[str, float]


def _squeeze_single_column(array: Array) -> Array:
    return array[:, 0] if array.shape[1] == 1 else array


@dataclass(frozen=True)
class UserFunctionAdapter:
    """Wraps user functions in the signature that the core calls: (y, scores, weights, groups)."""

    has_classes: bool
    has_queries: bool

    def _call_function(
        self, function: Any, y: FloatArray, scores: FloatArray, groups: Array | None, **kwargs: Any
    ) -> Any:
        if self.has_queries:
            kwargs["qid"] = groups
        targets = y.astype(np.intp) if self.has_classes else y
        return function(_squeeze_single_column(targets), _squeeze_single_column(scores), **kwargs)

    def wrap_loss(self, function: Any) -> "_core._ScoreFunction":
        def compute_derivatives(
            y: FloatArray, raw_scores: FloatArray, _: FloatArray | None, groups: Array | None
        ) -> Any:
            result = self._call_function(function, y, raw_scores, groups)
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(
                    "the custom loss must return a pair (gradients, hessians); got "
                    f"{type(result).__name__}"
                )
            gradients, hessians = (as_numbers(item, "the custom loss's result") for item in result)
            expected_shape = _squeeze_single_column(raw_scores).shape
            if not gradients.shape == hessians.shape == expected_shape:
                raise ValueError(
                    f"the custom loss returned gradients and Hessians of shapes {gradients.shape} "
                    f"and {hessians.shape}; expected the shape of the raw scores, {expected_shape}"
                )
            return gradients, hessians

        return compute_derivatives

    def wrap_metrics(self, metrics: Any) -> "list[tuple[str, _core._ScoreFunction | None, bool]]":
        """Convert the `metric` parameter. The function of a built-in metric is None."""
        if not isinstance(metrics, list | tuple):
            metrics = [] if metrics is None else [metrics]
        return [
            (metric, None, False) if isinstance(metric, str) else self.wrap_metric(metric)
            for metric in metrics
        ]

    def wrap_metric(self, metric: Any) -> "tuple[str, _core._ScoreFunction, bool]":
        """Return the name, the wrapped function and `greater_is_better` of a `Metric`."""
        if not isinstance(metric, Metric):
            raise TypeError(
                f"metric must be a name or a Metric(function, greater_is_better); got {metric!r}"
            )
        name = metric.name or str(getattr(metric.function, "__name__", "custom"))

        def evaluate_metric(
            y: FloatArray, predictions: FloatArray, weights: FloatArray | None, groups: Array | None
        ) -> float:
            kwargs = {} if weights is None else {"sample_weight": weights}
            value = self._call_function(metric.function, y, predictions, groups, **kwargs)
            return convert.to_float(f"the value of the metric {name!r}", value)

        return name, evaluate_metric, convert.to_bool("greater_is_better", metric.greater_is_better)


def make_round_callback(callbacks: Any) -> "_core._RoundCallback | None":
    """Return a function that calls every callback, and requests a stop if any returns True."""
    if callbacks is None:
        return None
    functions = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, functions)):
        raise TypeError(f"callbacks must be functions of a hornbeam.Progress; got {callbacks!r}")

    def run_callbacks(*progress_fields: Any) -> bool:
        results = [function(Progress(*progress_fields)) for function in functions]
        return any(result is True or result is np.True_ for result in results)

    return run_callbacks if functions else None


def _is_interactive() -> bool:
    """Return whether output goes to a terminal or notebook, and this is not a worker process."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        return False
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def show_progress_bar(verbose: Any, job: _core.BoostingJob) -> Iterator[None]:
    """Attach a progress bar to `job` if `verbose` asks for one, and close it on exit."""
    is_auto = isinstance(verbose, str) and verbose == "auto"
    if not is_auto and not isinstance(verbose, Integral | np.bool_):
        raise TypeError(f"verbose must be True, False or 'auto'; got {verbose!r}")
    bar: Any = None

    def update_bar(n_completed: int, n_rounds: int, _: float, metrics: dict[str, float]) -> None:
        nonlocal bar
        label = next((f"{name} {value:.5g}" for name, value in metrics.items()), "")
        if bar is None:
            # Unlike tqdm.auto, the text bar needs no notebook widgets and shows names verbatim.
            from tqdm import tqdm

            bar = tqdm(
                total=n_rounds, initial=n_completed, unit="round", leave=not is_auto, postfix=label
            )
        bar.total = n_rounds
        bar.set_postfix_str(label, refresh=False)
        bar.update(n_completed - bar.n)

    if _is_interactive() if is_auto else verbose > 0:
        job.show_progress = update_bar
        job.progress_delay = _PROGRESS_DELAY_SECONDS if is_auto else 0
    try:
        yield
    finally:
        if bar is not None:
            bar.close()
