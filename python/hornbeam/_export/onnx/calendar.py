"""The calendar features of timestamps. Every value is a single-column float64 matrix."""

from functools import cached_property

import numpy as np
import onnx

from hornbeam import _core
from hornbeam._core import CalendarField
from hornbeam._data.arrays import Array, FloatArray
from hornbeam._export.onnx.graph import DOUBLE, INT64, Graph

_MAX_SECONDS = 1e15  # The calendar fields of a larger timestamp are missing.
_SECONDS_PER_DAY = 86_400
# The Gregorian calendar repeats every 400 years.
_MONTHS_PER_CYCLE, _DAYS_PER_CYCLE = 4800, 146_097


def add_calendar_features(
    graph: Graph, derived: _core.DerivedFeatures, timestamps: dict[int, str]
) -> list[str]:
    """Return the features of `derived.calendar`. `timestamps` has the input of each column."""
    time_zones = derived.time_zones
    local_times: dict[int, _LocalTime] = {}
    features = []
    for feature in derived.calendar:
        column = feature.columns[0]
        if feature.field == CalendarField.difference:
            difference = graph.add_op("Sub", timestamps[feature.columns[1]], timestamps[column])
            rounded = graph.add_op("Cast", difference, to=onnx.TensorProto.FLOAT)
            features.append(graph.add_op("Cast", rounded, to=DOUBLE))
            continue
        if column not in local_times:
            local_times[column] = _LocalTime(graph, timestamps[column], time_zones.get(column))
        features.append(local_times[column].add_field(feature.field))
    return features


def _add_binary_search(graph: Graph, boundaries: FloatArray, values: str) -> str:
    """Return how many of the ascending `boundaries` are at most each value."""
    level_count = max(len(boundaries).bit_length(), 1)
    # A comparison with the NaN padding is false.
    padded = np.append(boundaries, np.full(2**level_count - 1 - len(boundaries), np.nan))
    indices = graph.broadcast_row(np.zeros(1, np.int64), values)
    for level in reversed(range(level_count)):
        pivots = graph.add_op("Gather", padded[2**level - 1 :: 2 ** (level + 1)], indices)
        bits = graph.add_op("Cast", graph.add_op("GreaterOrEqual", values, pivots), to=INT64)
        indices = graph.add_op("Add", graph.add_op("Mul", indices, 2), bits)
    return indices


def _convert_to_days(dates: Array) -> FloatArray:
    return dates.astype("M8[D]").astype(np.int64).astype(float)


class _LocalTime:
    """The local time of one column. Its intermediate values are added to the graph only once."""

    def __init__(self, graph: Graph, seconds: str, time_zone: _core.TimeZone | None) -> None:
        if time_zone is not None:
            indices = _add_binary_search(graph, time_zone.transitions, seconds)
            offsets = graph.add_op("Gather", time_zone.offsets, indices)
            seconds = graph.add_op("Add", seconds, offsets)
        self._graph = graph
        self._is_valid = graph.add_op("LessOrEqual", graph.add_op("Abs", seconds), _MAX_SECONDS)
        self._seconds = graph.add_op("Floor", seconds)

    def add_field(self, field: CalendarField) -> str:
        if field == CalendarField.minute:
            values = self._add_remainder(self._add_quotient(self._seconds, 60), 60)
        elif field == CalendarField.hour:
            values = self._add_remainder(self._add_quotient(self._seconds, 3600), 24)
        elif field == CalendarField.weekday:
            # 1970-01-01 was a Thursday.
            values = self._add_remainder(self._graph.add_op("Add", self._days, 3.0), 7)
        else:
            values = self._add_date_field(field)
        return self._graph.add_op("Where", self._is_valid, values, np.nan)

    def _add_date_field(self, field: CalendarField) -> str:
        months = np.arange(_MONTHS_PER_CYCLE).astype("M8[M]")

        def look_up_month(table: Array) -> str:
            return self._graph.add_op("Gather", table, self._month_of_cycle)

        if field == CalendarField.month:
            return look_up_month(np.arange(_MONTHS_PER_CYCLE) % 12 + 1.0)
        if field == CalendarField.days_to_month_end:
            last_days = look_up_month(_convert_to_days(months + 1) - 1)
            return self._graph.add_op("Sub", last_days, self._day_of_cycle)
        starts = months if field == CalendarField.day_of_month else months.astype("M8[Y]")
        return self._graph.add_op(
            "Sub", self._day_of_cycle, look_up_month(_convert_to_days(starts) - 1)
        )

    @cached_property
    def _days(self) -> str:
        return self._add_quotient(self._seconds, _SECONDS_PER_DAY)

    @cached_property
    def _day_of_cycle(self) -> str:
        return self._add_remainder(self._days, _DAYS_PER_CYCLE)

    @cached_property
    def _month_of_cycle(self) -> str:
        month_starts = _convert_to_days(np.arange(1, _MONTHS_PER_CYCLE).astype("M8[M]"))
        return _add_binary_search(self._graph, month_starts, self._day_of_cycle)

    def _add_quotient(self, dividends: str, divisor: int) -> str:
        return self._graph.add_op("Floor", self._graph.add_op("Div", dividends, float(divisor)))

    def _add_remainder(self, dividends: str, divisor: int) -> str:
        # Mod on floats takes the sign of the dividend, which is negative before 1970.
        multiples = self._graph.add_op(
            "Mul", self._add_quotient(dividends, divisor), float(divisor)
        )
        return self._graph.add_op("Sub", dividends, multiples)
