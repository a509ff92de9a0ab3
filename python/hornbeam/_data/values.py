"""Conversion of individual Python objects, such as dates and decimals, to the core's value types.

The core receives a time as an integer count of *ticks* and the duration of one tick, which is
`numerator / denominator` seconds.
"""

import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np

from hornbeam._core import ColumnType
from hornbeam._data.arrays import Array

# The column type, tick count, numerator and denominator.
TimeValue: TypeAlias = tuple[ColumnType, int, int, int]

_EPOCH = datetime(1970, 1, 1)
# The numerator and denominator of each NumPy time unit.
_TICK_DURATIONS = {
    "W": (604_800, 1),
    "D": (86_400, 1),
    "h": (3600, 1),
    "m": (60, 1),
    "generic": (1, 1),
    **{unit: (1, 1000**i) for i, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])},
}


def to_ticks(times: Array) -> tuple[Array, ColumnType, int, int]:
    """Return the ticks, column type, numerator and denominator of a NumPy time array."""
    is_datetime = times.dtype.kind == "M"
    unit = np.datetime_data(times.dtype)[0]
    if unit in ("Y", "M"):
        if not is_datetime:
            raise ValueError("months and years have no fixed length; convert them to days")
        unit = "D"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    column_type = ColumnType.local_time if is_datetime else ColumnType.duration
    return ticks, column_type, *_TICK_DURATIONS[unit]


def _convert_timedelta(column_type: ColumnType, delta: timedelta) -> TimeValue:
    microseconds = (delta.days * 86_400 + delta.seconds) * 10**6 + delta.microseconds
    if nanoseconds := getattr(delta, "nanoseconds", 0):
        return column_type, microseconds * 1000 + nanoseconds, 1, 10**9
    if abs(microseconds) >= 2**63:
        return column_type, microseconds // 10**6, 1, 1
    return column_type, microseconds, 1, 10**6


def _convert_time(value: date | time | timedelta) -> TimeValue:
    if isinstance(value, timedelta):
        return _convert_timedelta(ColumnType.duration, value)
    if isinstance(value, time):
        since_midnight = datetime.combine(_EPOCH, value, None) - _EPOCH
        return _convert_timedelta(ColumnType.time_of_day, since_midnight)
    if not isinstance(value, datetime):
        return _convert_timedelta(ColumnType.local_time, value - _EPOCH.date())
    if value.utcoffset() is None:
        return _convert_timedelta(ColumnType.local_time, value - _EPOCH)
    return _convert_timedelta(ColumnType.instant, value - _EPOCH.replace(tzinfo=UTC))


def convert_value(value: Any) -> float | str | TimeValue | None:
    """Convert a value that the bindings cannot read directly: any but str, float, int and None."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        ticks, column_type, numerator, denominator = to_ticks(np.asarray(value))
        return column_type, int(ticks), numerator, denominator
    if isinstance(value, np.integer | np.floating | np.bool_ | Decimal):
        return float(value)
    pandas = sys.modules.get("pandas")
    if value is np.ma.masked or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    if isinstance(value, date | time | timedelta):
        return _convert_time(value)
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise ValueError(
                f"it has the bytes {value!r:.60}, which are not UTF-8; convert it to text"
            ) from None
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Enum):
        return value.name
    if pandas and isinstance(value, pandas.Interval):
        # Equal intervals must have the same text, whether their endpoints are integers or floats.
        left, right = (str(end).removesuffix(".0") for end in (value.left, value.right))
        opening = "[" if value.closed_left else "("
        closing = "]" if value.closed_right else ")"
        return f"{opening}{left}, {right}{closing}"
    if pandas and isinstance(value, pandas.Period):
        return _convert_time(value.start_time)
    raise TypeError(
        f"it has the {type(value).__name__} {value!r:.60}, but each value of the argument must be "
        "a string, a number, a time or missing; split it into several columns, or drop it"
    )
