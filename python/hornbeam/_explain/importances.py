"""The `Importances` result class, and feature importances from split gains and SHAP values."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._data.arrays import FloatArray
from hornbeam._explain.formatting import escape_unprintable
from hornbeam._model.base import ModelBase

_MAX_SHOWN_FEATURES = 20


class Importances(Mapping[str, float]):
    """A mapping from feature or group name to importance, in descending order of importance.

    Attributes
    ----------
    kind : str
        A description of what the scores measure.
    names : list of str
        The features or groups, in their original order.
    scores : ndarray of shape (n_names,)
        The importance of each item of `names`.
    repeats : ndarray of shape (n_names, n_repeats) or None
        For permutation importances, the score of each repeat.
    spreads : ndarray of shape (n_names,) or None
        For permutation importances, the standard deviation over the repeats.
    """

    __module__ = "hornbeam"

    kind: str
    names: list[str]
    scores: FloatArray
    repeats: FloatArray | None
    spreads: FloatArray | None

    def __init__(self, kind: str, names: list[str], scores: FloatArray) -> None:
        has_repeats = scores.ndim == 2
        self.kind = kind
        self.names = names
        self.repeats = scores if has_repeats else None
        self.spreads = scores.std(axis=1) if has_repeats else None
        self.scores = scores.mean(axis=1) if has_repeats else scores

    @cached_property
    def _indices_by_name(self) -> dict[str, int]:
        """The index of each name in `names`, in descending order of score."""
        return {self.names[i]: i for i in np.argsort(-self.scores, kind="stable").tolist()}

    def __getitem__(self, name: str) -> float:
        return float(self.scores[self._indices_by_name[name]])

    def __iter__(self) -> Iterator[str]:
        return iter(self._indices_by_name)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        indices = list(islice(self._indices_by_name.values(), _MAX_SHOWN_FEATURES))
        names = [escape_unprintable(self.names[index]) for index in indices]
        width = max(map(len, names), default=0)
        lines = [f"Importances by {self.kind}"]
        for name, index in zip(names, indices, strict=True):
            std = "" if self.spreads is None else f" ± {self.spreads[index]:.2g}"
            lines.append(f"  {name:<{width}}  {self.scores[index]:.4g}{std}")
        if len(self) > len(indices):
            lines.append(f"  and {len(self) - len(indices):,} more")
        return "\n".join(lines)


def normalize_totals(totals: FloatArray) -> FloatArray:
    """Scale `totals` to sum to 1, unless they are all 0."""
    return totals / (float(totals.sum()) or 1)


def compute_split_importances(model: ModelBase, kind: str) -> Importances:
    uses_gain = convert.to_choice("kind", kind, {"gain": True, "count": False})
    gains, counts = _core.compute_split_importances(model._core, [])
    if uses_gain:
        return Importances("fraction of gain", model._get_column_names(), normalize_totals(gains))
    return Importances("number of splits", model._get_column_names(), counts)


def compute_shap_importances(model: ModelBase, X: Any, n_jobs: int | None) -> Importances:
    means = model._get_explainer(n_jobs).compute_mean_absolute_values(model._read_table(X), n_jobs)
    return Importances("mean absolute SHAP value", model._get_column_names(), means)
