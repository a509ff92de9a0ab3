"""Conversion of user parameters to the core's types. The core validates their ranges.

Each converter takes the parameter's `name`, for error messages, and its `value`.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import partial
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from hornbeam import _core
from hornbeam._data.spelling import suggest_name

# Maps a parameter name to its converter.
Converters: TypeAlias = Mapping[str, Callable[[str, Any], Any]]

_MAX_PAIRWISE_COLUMNS = 2000


def to_integer(name: str, value: Any, max_bits: int = 63) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    if int(value).bit_length() > max_bits:
        raise ValueError(f"{name} is out of range: it must fit in {max_bits} bits; got {value}")
    return int(value)


def to_integer_in_range(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Convert an integer that the core does not validate. Both bounds are inclusive."""
    if to_integer(name, value) < low or (high is not None and value > high):
        bounds = f"at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be {bounds}; got {value}")
    return int(value)


def to_float(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}")
    return float(value)


def to_float_list(name: str, value: Any) -> list[float]:
    """Convert a number or an iterable of numbers."""
    is_scalar = isinstance(value, str) or not isinstance(value, Iterable)
    return [to_float(name, item) for item in ([value] if is_scalar else value)]


def to_bool(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def to_limit(name: str, value: Any) -> int:
    """Convert an integer upper bound, where None means no limit."""
    if value is None:
        return _core.NO_LIMIT
    _reject_sentinel(name, value, "for no limit")
    return to_integer(name, value)


def _reject_sentinel(name: str, value: Any, meaning: str) -> None:
    """Reject -1 and 0, which other libraries accept where Hornbeam uses None."""
    if isinstance(value, Real) and not isinstance(value, bool) and value <= 0:
        raise ValueError(f"{name} must be positive; got {value}. Pass {name}=None {meaning}")


def to_optional_number(name: str, value: Any) -> float | None:
    """Convert None or a number, preserving the distinction between int and float."""
    if value is None:
        return None
    return to_integer(name, value) if isinstance(value, Integral) else to_float(name, value)


def to_optional_limit(name: str, value: Any) -> float | None:
    """Convert an upper bound like `to_optional_number`, where None means no limit."""
    _reject_sentinel(name, value, "for no limit")
    return to_optional_number(name, value)


def to_choice(name: str, value: Any, options: Mapping[str, Any]) -> Any:
    """Return `options[value]`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}")
    return options[value]


def make_enum_converter(enum_type: type[Enum]) -> Callable[[str, Any], Any]:
    """Return a converter from a member's name to that member of `enum_type`."""
    return partial(to_choice, options=enum_type.__members__)


def to_count(name: str, value: Any, total: int, rounding: Callable[[float], int]) -> int:
    """Convert an int as a count and a float as a fraction of `total`, as scikit-learn does."""
    if isinstance(value, Integral):
        return to_integer(name, value)
    if not 0 < to_float(name, value) <= 1:
        raise ValueError(f"{name} must be an integer, or a fraction in (0, 1]; got {value}")
    return max(1, rounding(value * total))


def to_feature_count(name: str, value: Any, n_columns: int) -> int:
    """Convert a count, a fraction, "sqrt", "log2" or None (all columns)."""
    if value is None:
        return n_columns
    if isinstance(value, str):
        function = to_choice(name, value, {"sqrt": math.sqrt, "log2": math.log2})
        return max(1, int(function(n_columns)))
    _reject_sentinel(name, value, "to use all columns")
    return to_count(name, value, n_columns, math.floor)


def _to_list(name: str, value: Any) -> list[Any]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list or None; got {value!r}")
    return list(value)


def _resolve_columns(name: str, columns: Iterable[Any], names: list[str]) -> list[int]:
    """Return the index of each of `columns`, which are indices or members of `names`."""
    indices = {column: index for index, column in enumerate(names)}
    for column in columns:
        if isinstance(column, str) and column not in indices:
            hint = suggest_name(column, names)
            raise ValueError(f"{name} has {column!r}, but X has no column of that name{hint}")
    return [
        indices[column] if isinstance(column, str) else to_integer(name, column)
        for column in columns
    ]


def to_column_indices(name: str, value: Any, names: list[str], n_columns: int) -> list[int]:
    """Convert None, a list of column indices or names, or a boolean mask."""
    items = [] if value is None else _to_list(name, value)
    if not items or not all(isinstance(item, bool | np.bool_) for item in items):
        return _resolve_columns(name, items, names)
    if len(items) != n_columns:
        raise ValueError(f"{name} is a mask of {len(items)} values, but X has {n_columns} columns")
    return [index for index, is_selected in enumerate(items) if is_selected]


def to_column_integers(name: str, value: Any, names: list[str]) -> list[int] | None:
    """Convert a list with an integer per column, or a dict by column name that defaults to 0."""
    if value is None:
        return None
    if isinstance(value, Mapping):
        if not names or not all(isinstance(column, str) for column in value):
            raise ValueError(
                f"{name} can be a dict only if its keys are the names of X's columns; "
                f"got the keys {list(value)!r:.60}"
            )
        _resolve_columns(name, value, names)
        value = [value.get(column, 0) for column in names]
    return [
        to_integer(name, int(x) if isinstance(x, float | np.floating) and x % 1 == 0 else x)
        for x in _to_list(name, value)
    ]


def to_column_sets(
    name: str, value: Any, names: list[str], n_columns: int
) -> list[list[int]] | None:
    """Convert a list of sets of columns, "no_interactions" or "pairwise" to lists of indices."""
    if value is None:
        return None
    if not isinstance(value, str):
        return [
            _resolve_columns(name, _to_list(f"each set of {name}", column_set), names)
            for column_set in _to_list(name, value)
        ]
    set_size = to_choice(name, value, {"no_interactions": 1, "pairwise": 2})
    if set_size == 2 and n_columns > _MAX_PAIRWISE_COLUMNS:
        raise ValueError(
            f"{name}='pairwise' supports at most {_MAX_PAIRWISE_COLUMNS} columns, "
            f"but X has {n_columns}"
        )
    return list(map(list, itertools.combinations(range(n_columns), set_size)))


def to_seed(name: str, value: Any) -> int:
    """Convert a non-negative integer, or draw one if `value` is None or a `RandomState`."""
    if value is None or isinstance(value, np.random.RandomState):
        from sklearn.utils import check_random_state

        return int(check_random_state(value).randint(2**31))
    if to_integer(name, value, max_bits=64) < 0:
        raise ValueError(f"{name} must not be negative; got {value}")
    return int(value)


def to_n_jobs(value: Any) -> int | None:
    return None if value is None else to_integer("n_jobs", value, max_bits=31)
