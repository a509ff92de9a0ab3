"""Detection of a column's time zone, and its conversion to the transition table of a model.

A model stores the table, so that prediction needs no time zone database.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

# A table covers the years 1900 to 2199. Its first and last offsets apply beyond them.
_START_SECONDS = int(datetime(1900, 1, 1, tzinfo=UTC).timestamp())
_END_SECONDS = int(datetime(2200, 1, 1, tzinfo=UTC).timestamp())
# In the IANA database, every offset since 1940 lasts longer than this, so probing skips none.
_PROBE_INTERVAL_SECONDS = 6 * 86_400
_NO_OFFSET = timedelta()
# Bounds the probing time for a column of objects that has a separate `tzinfo` for each value.
_MAX_ZONE_ALIASES = 8
# The zones of these packages return an offset from `utcoffset(None)` only if it is fixed.
_STANDARD_PACKAGES = ("datetime", "zoneinfo", "pytz", "dateutil")


class TransitionTable(NamedTuple):
    """The fields of the core's `TimeZone`, in seconds. The default is UTC."""

    transitions: tuple[float, ...] = ()
    offsets: tuple[float, ...] = (0.0,)


# The most recently probed zones. Some are unhashable, so they cannot be the keys of a dict.
_cached_tables: deque[tuple[tzinfo, TransitionTable]] = deque(maxlen=64)


def find_time_zone(values: Any, label: Any) -> TransitionTable | None:
    """Return the time zone of the column `label`: None if it has none, and UTC if several."""
    zones: list[tzinfo] = []
    for zone in _iter_zones(values, label):
        if (normalized_zone := _normalize_zone(zone)) not in zones:
            zones.append(normalized_zone)
        if len(zones) > _MAX_ZONE_ALIASES:
            return TransitionTable()
    return merge_time_zones(map(_make_transition_table, zones))


def merge_time_zones(tables: Iterable[TransitionTable | None]) -> TransitionTable | None:
    """Return the time zone of a column whose parts have the zones `tables`."""
    distinct_tables = {table for table in tables if table is not None}
    return TransitionTable() if len(distinct_tables) > 1 else next(iter(distinct_tables), None)


def _iter_zones(values: Any, label: Any) -> Iterator[tzinfo]:
    """Yield the zone of a column's data type, or else the zones of its Python objects."""
    dtype = getattr(values, "dtype", None)
    if type(dtype).__module__.startswith("pandas") and hasattr(dtype, "categories"):
        yield from _iter_zones(getattr(dtype, "categories", ()), label)
        return
    data_type = getattr(values, "type", getattr(dtype, "pyarrow_dtype", dtype))
    # Arrow's dictionary, run-end encoded and extension types wrap the timestamp type.
    while inner_type := getattr(data_type, "storage_type", getattr(data_type, "value_type", None)):
        data_type = inner_type
    if zone := getattr(data_type, "tz", getattr(data_type, "time_zone", None)):
        yield _parse_zone(zone, label) if isinstance(zone, str) else zone
    elif hasattr(values, "__iter__"):
        yield from _iter_object_zones(values)


def _iter_object_zones(values: Iterable[Any]) -> Iterator[tzinfo]:
    previous_zone = None
    for value in values:
        if isinstance(value, str):
            return  # A column cannot mix strings with timestamps.
        if isinstance(value, datetime) and value.tzinfo and value.tzinfo is not previous_zone:
            yield (previous_zone := value.tzinfo)


def _parse_zone(name: str, label: Any) -> tzinfo:
    """Convert the zone of an Arrow or Polars type, which is an IANA name or an offset."""
    if name.upper() in ("UTC", "Z"):
        return UTC
    if match := re.fullmatch(r"([+-])(\d\d):?(\d\d)?", name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    if zone := _load_zone(name):
        return zone
    raise ValueError(
        f"column {label!r} of X has the time zone {name!r}, which is not in the time zone "
        "database; install tzdata, convert the column to another zone, or set "
        "calendar_features=None"
    )


@lru_cache(maxsize=64)
def _load_zone(name: str) -> ZoneInfo | None:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    return None


def _normalize_zone(zone: tzinfo) -> tzinfo:
    """Return the standard library's equivalent of `zone`, if there is one.

    pytz and older versions of dateutil have no transitions after 2037, and round some offsets.
    """
    if type(zone).__module__.partition(".")[0] not in _STANDARD_PACKAGES:
        return zone
    if (offset := zone.utcoffset(None)) is not None:
        return timezone(offset)
    for attribute in "key", "zone", "_filename":
        if isinstance(name := getattr(zone, attribute, None), str):
            return _load_zone(name.rpartition("zoneinfo/")[2]) or zone
    return zone


def _make_transition_table(zone: tzinfo) -> TransitionTable:
    if isinstance(zone, timezone):
        return TransitionTable((), (zone.utcoffset(None).total_seconds(),))
    # The entries are copied to a list because another thread may add one.
    for cached_zone, table in list(_cached_tables):
        if cached_zone == zone:
            return table
    _cached_tables.append((zone, table := _probe_zone(zone)))
    return table


def _probe_zone(zone: tzinfo) -> TransitionTable:
    """Find the transitions by sampling the offset, and bisecting each interval where it changes."""

    def get_offset(seconds: int) -> timedelta:
        return datetime.fromtimestamp(seconds, zone).utcoffset() or _NO_OFFSET

    transitions: list[float] = []
    offsets = [get_offset(_START_SECONDS)]
    probe_times = range(_START_SECONDS, _END_SECONDS, _PROBE_INTERVAL_SECONDS)
    local_times = map(datetime.fromtimestamp, probe_times, repeat(zone))
    for end, end_offset in zip(probe_times, map(datetime.utcoffset, local_times), strict=True):
        low = end - _PROBE_INTERVAL_SECONDS
        while (end_offset or _NO_OFFSET) != offsets[-1]:
            high = end
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if get_offset(middle) == offsets[-1] else (low, middle)
            transitions.append(low := high)
            offsets.append(get_offset(high))
    return TransitionTable(tuple(transitions), tuple(map(timedelta.total_seconds, offsets)))
