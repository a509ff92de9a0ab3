"""Conversion of the core's column values to NumPy types and to display text.

The core represents every time as float seconds: since 1970 for a datetime, or a duration's length.
"""

from collections.abc import Iterable
from datetime import timedelta
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._core import ColumnType
from hornbeam._data.arrays import Array, FloatArray, Table

_DATETIME_TYPES = (ColumnType.local_time, ColumnType.instant)
_DURATION_TYPES = (ColumnType.duration, ColumnType.time_of_day)
TIME_TYPES = _DATETIME_TYPES + _DURATION_TYPES

_MAX_SECONDS = 9e12  # The range of an int64 count of microseconds.
_FLOAT64_DIGITS = 17  # Enough significant digits to distinguish any two floats.


def to_microseconds(seconds: FloatArray) -> Array:
    """Convert to int64. NaN and out-of-range values become the integer value of NaT."""
    is_valid = np.abs(seconds) < _MAX_SECONDS
    fractions, integers = np.modf(np.where(is_valid, seconds, 0))
    microseconds = integers.astype(np.int64) * 10**6 + np.round(fractions * 1e6).astype(np.int64)
    return np.where(is_valid, microseconds, np.iinfo(np.int64).min)


def to_user_values(column_type: ColumnType, values: Any) -> Array:
    """Convert the core's values to strings, floats or NumPy times. Zoned times are in UTC."""
    if column_type in TIME_TYPES:
        dtype = "M8[us]" if column_type in _DATETIME_TYPES else "m8[us]"
        return to_microseconds(np.asarray(values, float)).view(dtype)
    return np.array(values, dtype=object if column_type == ColumnType.text else float)


def copy_user_values(table: Table, column: int) -> Array:
    """Return a column of `table` as `to_user_values` converts it."""
    return to_user_values(*_core.copy_column_values(table, column))


def escape_unprintable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def count_distinguishing_digits(numbers: Iterable[float]) -> int:
    """Return the fewest significant digits, at least 6, at which `numbers` all print distinctly."""
    unique_numbers = set(numbers)
    for digits in range(6, _FLOAT64_DIGITS):
        if len({format_number(number, digits) for number in unique_numbers}) >= len(unique_numbers):
            return digits
    return _FLOAT64_DIGITS


def format_number(number: float, digits: int = 6) -> str:
    # At least one decimal is kept, so that a threshold between two integers rounds to neither.
    integer_digits = len(f"{abs(number):.0f}") if abs(number) < 1e15 else 0
    return f"{number:.{max(digits, integer_digits + 1)}g}"


def round_threshold_down(threshold: float, digits: int) -> tuple[float, int]:
    """Return `threshold` rounded to at least `digits` significant digits, and the digits used.

    Rounding down keeps every value with no more digits on the same side of the threshold.
    """
    if not np.isfinite(threshold):
        return threshold, digits
    exact = Decimal(f"{threshold:.{max(digits, 14)}g}")
    digits = max(digits, min(exact.adjusted() + 2, 15))
    while True:
        rounded = Context(digits, ROUND_FLOOR).normalize(exact)
        # An inexact result that ends in zeros would look like an exact, shorter number.
        if rounded == exact or len(rounded.as_tuple().digits) >= digits:
            return float(rounded), min(digits, _FLOAT64_DIGITS)
        digits += 2


def round_time_down(seconds: float) -> float:
    """Round a threshold down to the microseconds that `format_value` shows."""
    if not abs(seconds) < _MAX_SECONDS:
        return seconds
    microseconds = int(to_microseconds(np.array(seconds)))
    return (microseconds - (microseconds / 10**6 > seconds)) / 10**6


def format_value(column_type: ColumnType, value: Any, digits: int = 6) -> str:
    """Format a value in the core's representation: a string, a float or None."""
    if value is None or value != value:
        return "missing"
    if isinstance(value, str):
        return repr(value)
    if column_type not in TIME_TYPES or not abs(value) < _MAX_SECONDS:
        return format_number(value, digits)
    if column_type in _DURATION_TYPES:
        return ("-" if value < 0 else "") + str(timedelta(seconds=abs(value)))
    time = to_user_values(column_type, [value])[0]
    text = str(np.datetime_as_string(time, "auto")).replace("T", " ")
    return f"{text} UTC" if column_type == ColumnType.instant else text


def format_user_value(value: Any, digits: int = 6) -> str:
    """Format an element of the result of `to_user_values`."""
    if not isinstance(value, np.datetime64 | np.timedelta64):
        return format_value(ColumnType.number, value, digits)
    column_type = ColumnType.local_time if isinstance(value, np.datetime64) else ColumnType.duration
    return format_value(column_type, None if np.isnat(value) else int(value.astype(np.int64)) / 1e6)
