"""Calendar features and time zones, compared with pandas and the standard library."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from derived_data import fit_model_bytes, make_calendar_frame
from helpers import make_booster, serialize_model
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam._data import time_zones

FIELDS = {
    "minute": lambda times: times.minute,
    "hour": lambda times: times.hour,
    "weekday": lambda times: times.day_of_week,
    "day_of_month": lambda times: times.day,
    "days_to_month_end": lambda times: times.days_in_month - times.day,
    "day_of_year": lambda times: times.day_of_year,
}


def make_daily_times(start, day_count, zone=None):
    """Return one timestamp for each day, at a random time of day."""
    seconds = np.random.default_rng(0).integers(86_400, size=day_count)
    times = pd.date_range(start, periods=day_count, unit="s") + pd.to_timedelta(seconds, unit="s")
    return times if zone is None else times.tz_localize("UTC").tz_convert(zone)


def fit_tree(times, y, **params):
    tree = hb.DecisionTreeRegressor(**{"calendar_features": "auto", "n_jobs": 1, **params})
    return tree.fit({"time": times}, np.asarray(y))


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("zone", [None, "Australia/Lord_Howe"])
def test_field_matches_pandas_in_other_years(field, zone):
    times = make_daily_times("2000-01-01", 17 * 365, zone)
    times = times.append(times + timedelta(hours=12))
    tree = fit_tree(times, FIELDS[field](times))
    # 1904 and 1968 are leap years, and 2100 is not.
    for start in "1903-06-01", "1967-12-01", "2099-06-01":
        new_times = make_daily_times(start, 800, zone)
        assert_allclose(tree.predict({"time": new_times}), FIELDS[field](new_times), atol=1e-4)


@pytest.mark.parametrize("day", ["1966-04-24", "2024-03-10", "2024-11-03", "2060-11-07"])
def test_hour_changes_at_the_exact_daylight_saving_transition(day):
    times = make_daily_times("2015-01-01", 900, "America/New_York")
    tree = fit_tree(times, times.hour)
    hours = pd.date_range(day, periods=12, freq="h", tz="UTC", unit="us")
    instants = hours.append(hours - timedelta(microseconds=1)).to_pydatetime()
    expected = [instant.astimezone(ZoneInfo("America/New_York")).hour for instant in instants]
    assert_allclose(tree.predict({"time": instants}), expected, atol=1e-4)


def test_prediction_does_not_depend_on_the_zone_of_its_input():
    times = make_daily_times("2015-01-01", 900, "Asia/Kathmandu")
    tree = fit_tree(times, times.hour)
    for zone in "UTC", "America/Lima":
        assert_allclose(tree.predict({"time": times.tz_convert(zone)}), times.hour, atol=1e-4)


@pytest.mark.parametrize("name", ["Europe/Dublin", "Africa/Casablanca", "America/Boa_Vista"])
def test_transition_table_matches_zoneinfo(name):
    zone = ZoneInfo(name)
    transitions, offsets = time_zones.find_time_zone([datetime.now(zone)], "time")
    random_seconds = np.random.default_rng(0).integers(-2.2e9, 7.2e9, 3000)
    seconds = np.r_[transitions, np.subtract(transitions, 1), random_seconds]
    expected = [datetime.fromtimestamp(s, zone).utcoffset().total_seconds() for s in seconds]
    assert_array_equal(np.take(offsets, np.searchsorted(transitions, seconds, "right")), expected)


class PytzStyleZone(tzinfo):
    """Like a pytz zone, it has a `zone` name, and offsets that differ from the database's."""

    __module__ = "pytz.tzfile"
    zone = "Europe/Oslo"

    def utcoffset(self, value):
        return None if value is None else timedelta(hours=1)


class CustomZone(tzinfo):
    def utcoffset(self, value):
        return timedelta(hours=-3)

    def dst(self, value):
        return timedelta()


def test_zones_of_other_packages_give_the_standard_tables():
    def find_table(zone):
        return time_zones.find_time_zone([datetime(2020, 1, 1, tzinfo=zone)], "time")

    assert find_table(PytzStyleZone()) == find_table(ZoneInfo("Europe/Oslo"))
    assert find_table(CustomZone()) == find_table(tz.tzoffset(None, -10_800)) == ((), (-10_800,))
    assert find_table(tz.tzutc()) == find_table(ZoneInfo("Etc/UTC")) == ((), (0,))


class ArrowStream:
    """A table that can be read only once."""

    def __init__(self, table):
        self.reader = table.to_reader()

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


CONTAINERS = {
    "dateutil": lambda X: X.assign(sent=X["sent"].dt.tz_convert(tz.gettz("America/New_York"))),
    "alias": lambda X: X.assign(sent=X["sent"].dt.tz_convert("US/Eastern")),
    "objects": lambda X: X.astype({"sent": object}),
    "arrow_backed": lambda X: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "pyarrow": pa.table,
    "stream": lambda X: ArrowStream(pa.table(X)),
    "records": lambda X: X.to_dict("records"),
    "dict_of_lists": lambda X: X.to_dict("list"),
    "dict_of_arrays": lambda X: {"x": X["x"].array, "sent": pa.array(X["sent"])},
    "dataset": hb.Dataset,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_model(container):
    X, y = make_calendar_frame("regression", 300)
    estimator = make_booster("regression", calendar_features=["sent"], n_jobs=1)
    expected = fit_model_bytes(estimator, X, y)
    assert fit_model_bytes(estimator, CONTAINERS[container](X), y) == expected
    utc_frame = X.assign(sent=X["sent"].dt.tz_convert("UTC"))
    assert fit_model_bytes(estimator, utc_frame, y) != expected


def test_fixed_offsets_give_the_same_model_in_pandas_and_arrow():
    X, y = make_calendar_frame("regression", 300, zone=timezone(-timedelta(hours=3, minutes=30)))
    tree = hb.DecisionTreeRegressor(calendar_features="auto")
    assert fit_model_bytes(tree, pa.table(X), y) == fit_model_bytes(tree, X, y)


def test_categorical_timestamps_keep_their_zone():
    times = pd.Series(make_daily_times("2015-01-01", 900, "Asia/Tokyo"))
    for column in times.astype("category"), pa.array(times).dictionary_encode():
        tree = fit_tree(column, times.dt.hour, calendar_features=["time"])
        new_times = make_daily_times("2022-01-01", 100, "Asia/Tokyo")
        assert_allclose(tree.predict({"time": new_times}), new_times.hour, atol=1e-4)


def test_column_with_several_zones_uses_utc():
    times = make_daily_times("2015-01-01", 900, UTC)
    zones = [timezone(timedelta(hours=1)), ZoneInfo("Asia/Tokyo")]
    mixed_times = [time.astimezone(zones[i % 2]) for i, time in enumerate(times.to_pydatetime())]
    expected = serialize_model(fit_tree(times, times.hour))
    assert serialize_model(fit_tree(mixed_times, times.hour)) == expected


def test_unknown_zone_is_an_error_only_if_calendar_features_may_be_derived():
    X = pa.table({"sent": pa.array(np.arange(50) * 9000, pa.timestamp("s", "Mars/Olympus"))})
    y = np.arange(50)
    with pytest.raises(ValueError, match="column 'sent' of X has the time zone 'Mars/Olympus'"):
        hb.GradientBoostingRegressor().fit(X, y)
    hb.GradientBoostingRegressor(calendar_features=None, learning_rate=1).fit(X, y)
    make_booster("regression").fit(X, y)
    hb.DecisionTreeRegressor().fit(X, y)


def test_difference_of_two_columns_is_a_feature():
    def make_orders(start):
        ordered = make_daily_times(start, 600)
        days = np.random.default_rng(1).integers(10, size=600)
        return {"ordered": ordered, "shipped": ordered + pd.to_timedelta(days, unit="D")}, days

    tree = hb.DecisionTreeRegressor(calendar_features="auto").fit(*make_orders("2020-01-01"))
    X, days = make_orders("2030-01-01")
    assert_allclose(tree.predict(X), days, atol=1e-4)


def test_missing_timestamp_has_missing_fields():
    times = pd.Series(make_daily_times("2015-01-01", 900)).mask(np.arange(900) % 10 == 0)
    tree = fit_tree(times, times.dt.hour.fillna(-5))
    assert_allclose(tree.predict({"time": [None, datetime(2040, 1, 1, 7)]}), [-5, 7], atol=1e-4)


def test_dates_have_weekdays():
    dates = pd.date_range("2021-01-01", periods=200)
    tree = fit_tree(list(dates.date), dates.day_of_week)
    new_dates = pd.date_range("1950-01-01", periods=20)
    assert_allclose(tree.predict({"time": new_dates}), new_dates.day_of_week, atol=1e-4)


def test_auto_skips_categorical_features_and_other_column_types():
    X, y = make_calendar_frame("regression", 300)
    X = X.assign(sent=X["sent"].dt.floor("7D", ambiguous=True), wait=pd.to_timedelta(y, unit="D"))
    tree = hb.DecisionTreeRegressor(categorical_features=["sent"])
    assert fit_model_bytes(tree, X, y, calendar_features="auto") == fit_model_bytes(tree, X, y)


@pytest.mark.parametrize("column", ["x", "city", "wait"])
def test_column_that_is_not_a_timestamp_is_rejected_by_name(column):
    X, y = make_calendar_frame("regression", 100)
    X = X.assign(city="Oslo", wait=pd.to_timedelta(y, unit="D"))
    with pytest.raises(ValueError, match=f"calendar_features.*'{column}'"):
        make_booster("regression", calendar_features=[column]).fit(X, y)


def test_defaults_forecast_a_weekly_and_daily_pattern():
    times = pd.date_range("2024-01-01", periods=2400, freq="h", tz="Europe/Oslo")
    pattern = np.sin(times.hour.to_numpy() / 4) + (times.day_of_week >= 5)
    y = pattern + 0.1 * np.random.default_rng(0).normal(size=len(times))
    X = pd.DataFrame({"time": times})
    estimator = hb.GradientBoostingRegressor(learning_rate=0.3, n_jobs=1).fit(X[:2000], y[:2000])
    assert estimator.score(X[2000:], pattern[2000:]) > 0.95


def test_defaults_interpolate_a_random_level_but_do_not_forecast_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=3000, freq="17min")})
    X["x"] = rng.normal(size=3000)
    level = np.repeat(np.tile([-1, 1], 30) * rng.uniform(0.5, 1.5, 60), 50)
    level[2450:2500] = 1.5  # A level beyond the usual range would count as a lasting shift.
    y = X["x"] + level + 0.2 * rng.normal(size=3000)
    is_training = (np.arange(3000) < 2500) & (np.arange(3000) % 10 != 5)
    estimator = hb.GradientBoostingRegressor(learning_rate=0.3, n_jobs=1)
    predicted_level = estimator.fit(X[is_training], y[is_training]).predict(X) - X["x"]
    assert np.std((predicted_level - level)[5:2500:10]) < 0.7
    assert abs(predicted_level[2500:].mean()) < 0.5


def test_placeholder_date_does_not_extend_the_training_period():
    rng = np.random.default_rng(0)
    times = pd.Series(pd.date_range("2024-01-01", periods=2000, freq="17min", unit="s"))
    y = np.repeat(np.tile([-1.0, 1.0], 20), 50) + 0.2 * rng.normal(size=2000)
    times[:5] = pd.Timestamp("9999-12-31")
    estimator = hb.GradientBoostingRegressor(learning_rate=0.3, n_jobs=1).fit(
        times.to_frame("t"), y
    )
    assert estimator.configuration_["derived_features"]["period_column"] == "t"
    core = estimator.model_._core
    trees = map(core.structure.get_tree, range(core.n_trees))
    gate_thresholds = {tree.thresholds[0] for tree in trees if list(tree.covers[2:3]) == [0]}
    assert gate_thresholds == {times.iloc[-1].timestamp()}


def make_daily_sales(shift_day_count, seed=0):
    """Generate four years with annual seasonality, and a shift before the last 60 days."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"date": pd.date_range("2019-01-01", periods=1460)})
    season = 3 * np.sin(X["date"].dt.day_of_year.to_numpy() / 58.1)
    is_shifted = np.arange(1460) >= 1400 - shift_day_count
    return X, season + 20 * is_shifted + rng.normal(size=1460)


@pytest.mark.parametrize("shift_day_count", [60, 150])
def test_forecast_continues_a_recent_level_shift(shift_day_count):
    X, y = make_daily_sales(shift_day_count)
    estimator = hb.GradientBoostingRegressor(n_jobs=1).fit(X[:1200], y[:1200])
    assert estimator.configuration_["derived_features"]["hide_period_column"]
    for updated in estimator.refit(X[:1400], y[:1400]), estimator.fit(X[:1400], y[:1400]):
        assert np.sqrt(np.mean((updated.predict(X[1400:]) - y[1400:]) ** 2)) < 4


@pytest.mark.parametrize("seed", range(3))
def test_weekday_is_selected_despite_a_strong_trend(seed):
    X = pd.DataFrame({"date": pd.date_range("2019-01-01", periods=1460)})
    noise = np.random.default_rng(seed).normal(scale=0.5, size=1460)
    y = 3 * (X["date"].dt.day_of_week > 4) + np.arange(1460) / 20 + noise
    estimator = hb.GradientBoostingRegressor(learning_rate=0.3, n_jobs=1).fit(X, y)
    calendar = estimator.configuration_["derived_features"]["calendar"]
    assert {"field": "weekday", "columns": ["date"]} in calendar


def test_defaults_keep_a_trend_and_interpolate_the_levels_around_it():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=3000, freq="17min")})
    X["x"] = rng.normal(size=3000)
    level = np.linspace(0, 20, 3000) + np.repeat(np.tile([-1, 1], 30), 50)
    y = X["x"] + level + 0.2 * rng.normal(size=3000)
    is_training = (np.arange(3000) < 2500) & (np.arange(3000) % 10 != 5)
    estimator = hb.GradientBoostingRegressor(learning_rate=0.3, n_jobs=1)
    predicted_level = estimator.fit(X[is_training], y[is_training]).predict(X) - X["x"]
    assert not estimator.configuration_["derived_features"]["hide_period_column"]
    assert np.std((predicted_level - level)[5:2500:10]) < 0.6
    assert predicted_level[2500:].mean() > 13


@pytest.mark.parametrize("params", [{}, {"n_estimators": 20, "calendar_features": ["sent"]}])
def test_refit_uses_the_zone_of_the_new_rows(params):
    estimator = hb.GradientBoostingRegressor(learning_rate=0.4, n_jobs=1, **params)
    estimator.fit(*make_calendar_frame("regression", 600))
    X, y = make_calendar_frame("regression", 900, seed=1, zone="Europe/Oslo")
    refitted = estimator.refit(X[:700], y[:700])
    assert refitted.score(X[700:], y[700:]) > 0.8
    # The same local time in winter and in summer.
    times = pd.to_datetime(
        ["2030-01-09 07:30", "2030-07-10 07:30", "2030-01-09 08:30", "2030-07-10 08:30"]
    )
    predictions = refitted.predict({"x": [0] * 4, "sent": times.tz_localize("Europe/Oslo")})
    assert_allclose(predictions, [-0.7, -0.7, 1.3, 1.3], atol=0.4)
