"""Numbers and times that are stored as text raise an error, and ids and codes do not."""

import re
import uuid

import numpy as np
import pandas as pd
import pytest
from helpers import LEARNERS, make_learner
from numpy.testing import assert_allclose

import hornbeam as hb

ROW_COUNT = 600
GERMAN_SEPARATORS = str.maketrans(",.", ".,")


def fit_stump(texts, y, **params):
    X = pd.DataFrame({"amount": texts, "noise": np.random.default_rng(1).random(len(y))})
    return hb.DecisionTreeRegressor(max_depth=1, **params).fit(X, y)


@pytest.mark.parametrize("distinct_count", [30, ROW_COUNT])
@pytest.mark.parametrize(
    "format_number",
    [
        "{:.2f}".format,
        "{:.6e}".format,
        " {:,.2f} ".format,
        "${:,.2f}".format,
        "USD {:.2f}".format,
        "{:.2f}%".format,
        "{:.2f}kg".format,
        "{:.2f} knots".format,
        lambda value: f"{value:.2f}".replace(".", ","),
        lambda value: f"{value:,.2f} €".translate(GERMAN_SEPARATORS),
        lambda value: f"{value:,.2f}".replace(",", "\u00a0").replace(".", ","),
        lambda value: f"{value:,.2f}".replace(",", "'"),
    ],
)
def test_error_recommends_a_conversion_that_restores_the_numbers(format_number, distinct_count):
    values = np.resize(np.random.default_rng(0).uniform(-900, 9000, distinct_count), ROW_COUNT)
    column = pd.Series(["?", *map(format_number, values[1:])])
    with pytest.raises(ValueError, match=r"column 'amount' of X holds numbers as text") as error:
        fit_stump(column, np.arange(ROW_COUNT) % 2)
    example, conversion = re.search(
        r"such as '(.*)', and also '\?'.* with (.*), or list", str(error.value)
    ).groups()
    assert example in column.tolist()
    converted = eval(conversion, {"pandas": pd, "column": column})
    assert_allclose(converted, [np.nan, *values[1:]], atol=0.006)


@pytest.mark.parametrize(
    "format_number",
    [
        lambda value: f"({value:,.2f})" if value < 4500 else f"{value:,.2f}",
        lambda value: f"{value - 4500:.1f}".replace("-", "\u2212"),
        lambda value: f"{value - 4500:.1f}".replace("-", "\u2013"),
        lambda value: f"{value:.2f}" + "-" * int(value < 4500),
        lambda value: f"{value:.0f} g" if value < 1000 else f"{value / 1000:.2f} kg",
        lambda value: f"{value / 100:.2f}{'NS'[int(value) % 2]}",
        lambda value: f"{value:,.2f}" if value > 200 else "#DIV/0!",
        lambda value: f"{value:.2f}".replace(".", ".,"[int(value) % 2]),
        lambda value: f"{value:,.0f}".replace(",", "."),
        "{:.2f}M".format,
        "{:.0f} m2".format,
        "Rs. {:,.2f}".format,
        "{:.3e} kg".format,
    ],
)
def test_error_recommends_no_code_that_would_corrupt_the_numbers(format_number):
    values = np.random.default_rng(0).uniform(100, 9000, ROW_COUNT)
    with pytest.raises(ValueError, match=r"holds numbers .* Convert the column to a numeric type"):
        fit_stump(list(map(format_number, values)), values)


@pytest.mark.parametrize(
    "template",
    [
        *("{:,}", "{} months", "{}%", "£{}", "-{}", "{}.0", "{} rooms", "{} sq. ft.", "{:,}円"),
        *("${:,} per month", "{} days ago", "USD{}", "SEK{}.10", "{:07}.10", "'{}.5", "{}h 41m"),
    ],
)
def test_formatted_integers_raise(template):
    with pytest.raises(ValueError, match="'amount' of X holds numbers"):
        fit_stump([template.format(50 * (i % 40)) for i in range(ROW_COUNT)], np.ones(ROW_COUNT))


@pytest.mark.parametrize("placeholder", ["?", "", "-", "unknown", "#DIV/0!", "nan"])
def test_repeated_integers_with_a_placeholder_raise(placeholder):
    ages = [placeholder, *(str(18 + i % 60) for i in range(1, ROW_COUNT))]
    with pytest.raises(ValueError, match="'amount' of X holds numbers"):
        fit_stump(ages, np.arange(ROW_COUNT) % 2)


@pytest.mark.parametrize("limits", [(0, 300), (100, 9000), (10_000, 99_999), (0, 10**9)])
def test_rare_integers_raise_only_if_their_order_predicts_the_target(limits):
    rng = np.random.default_rng(0)
    values = rng.integers(*limits, ROW_COUNT)
    fit_stump(values.astype(str), rng.normal(size=ROW_COUNT))
    for y in values, np.abs(values - values.mean()):
        with pytest.raises(ValueError, match="'amount' of X holds numbers"):
            fit_stump(values.astype(str), y)


@pytest.mark.parametrize("template", ["{} SEK", "SEK {}", "{}kn", "{:07}"])
def test_ambiguous_numbers_raise_only_if_their_order_predicts_the_target(template):
    rng = np.random.default_rng(0)
    values = rng.integers(100, 9000, ROW_COUNT)
    texts = list(map(template.format, values))
    fit_stump(texts, rng.normal(size=ROW_COUNT))
    with pytest.raises(ValueError, match=r"'amount' of X holds numbers.*categorical_features"):
        fit_stump(texts, values)


@pytest.mark.parametrize(("step", "placeholders"), [(1, ["?"]), (100, ["?"]), (100, [])])
def test_rare_five_digit_amounts_raise_for_any_target(step, placeholders):
    rng = np.random.default_rng(0)
    salaries = rng.integers(20_000, 99_000, ROW_COUNT) // step * step
    texts = [*placeholders, *map(str, salaries)]
    with pytest.raises(ValueError, match="'amount' of X holds numbers"):
        fit_stump(texts, rng.normal(size=len(texts)))


@pytest.mark.parametrize("distinct_count", [24, ROW_COUNT])
@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%d",
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S+02:00",
        "%m/%d/%Y %I:%M %p",
        "%d/%m/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%d/%b/%Y:%H:%M:%S -0700",
        "%Y-%m",
        "%b %Y",
        "%Y%m%d",
        "%m%d%Y",
        "%d%m%Y",
        "%Y%m%d%H%M%S",
        "%Y%m%d_%H%M%S",
        "%Y-%m-%d %H",
        "%Y:%m:%d %H:%M:%S",
        "%Y-%m-%d %H:%M:%S America/New_York",
        "%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]",
        "%d avril %Y",
        "%H:%M",
        "0 days %H:%M:%S",
    ],
)
def test_times_raise(time_format, distinct_count):
    times = pd.date_range("2001-01-01", periods=distinct_count, freq="50003min")
    with pytest.raises(ValueError, match=r"'amount' of X holds (dates|durations).*to_datetime"):
        fit_stump(np.resize(times.strftime(time_format), ROW_COUNT), np.ones(ROW_COUNT))


@pytest.mark.parametrize("distinct_count", [40, ROW_COUNT])
@pytest.mark.parametrize(
    "format_id",
    [
        "row{}".format,
        str,
        "{:07}".format,
        "{:x}".format,
        "INV-2024-{}".format,
        "C{:06}".format,
        "{} JP".format,
        lambda code: f"{code % 997:03}.{code % 7}",
        lambda code: str(code**5 % 2**64 - 2**63),
        lambda code: str(code**5 % 2**32 - 2**31),
        lambda code: f"E{code % 89 + 10}.{code % 7}",
        "{} High Street".format,
        lambda code: str(uuid.UUID(int=code**9 % 2**128)),
        lambda code: str(10_000 + code % 89_999) if code % 7 else "unknown",
        lambda code: f"{10_000 + code % 89_999}-{code % 9999:04}",
        lambda code: f"{1000 + code % 8999} {chr(65 + code % 26)}{chr(65 + code % 23)}",
        lambda code: f"{1 + code % 40}{'ABCDEF'[code % 6]}",
        lambda code: f"+4930{code}",
        lambda code: f"(555) {100 + code % 899}-{code % 9999:04}",
        lambda code: f"555.{100 + code % 899}.{code % 9999:04}",
        lambda code: f"{600_000_000 + code:,}".replace(",", " "),
        lambda code: f"{code % 999}.{code % 97}" if code % 7 else "V57",
        lambda code: f"10.{code % 251}.{code % 241}.{code % 239}",
        lambda code: f"{code % 3}.{code % 11}.{code % 13}",
        lambda code: f"{code % 90}-{code % 90 + 10}",
    ],
)
def test_ids_and_codes_are_categories(format_id, distinct_count):
    rng = np.random.default_rng(0)
    codes = np.resize(rng.integers(10**6, size=distinct_count), ROW_COUNT).tolist()
    tree = fit_stump(list(map(format_id, codes)), rng.normal(size=ROW_COUNT))
    assert "amount" in tree.model_.categories


def test_serial_numbers_of_a_table_sorted_by_target_are_ids():
    tree = fit_stump(np.arange(ROW_COUNT).astype(str), np.arange(ROW_COUNT))
    assert tree.model_.categories == {"amount": []}


@pytest.mark.parametrize("direction", [1, -1])
def test_sorted_nonconsecutive_ids_are_ids_but_unix_times_are_not(direction):
    ids = 10**6 + np.sort(np.random.default_rng(0).choice(10**6, ROW_COUNT, replace=False))
    ids, y = ids[::direction], np.arange(ROW_COUNT)
    assert fit_stump(ids.astype(str), y).model_.categories == {"amount": []}
    with pytest.raises(ValueError, match="'amount' of X holds numbers"):
        fit_stump((1_700_000_000 + ids).astype(str), y)


def test_repeated_postcodes_with_a_placeholder_are_categories():
    postcodes = ["unknown", *(str(1000 + 37 * (i % 30)) for i in range(1, ROW_COUNT))]
    tree = fit_stump(postcodes, np.arange(ROW_COUNT) % 30)
    assert len(tree.model_.categories["amount"]) == 31


def test_declared_and_low_cardinality_columns_are_categories():
    y = np.arange(ROW_COUNT) % 30 / 4
    texts = y.astype(str)
    for tree in fit_stump(pd.Categorical(texts), y), fit_stump(texts, y, categorical_features=[0]):
        assert tree.model_.categories["amount"] == sorted(set(texts))
    assert len(fit_stump((y % 2).astype(str), y).model_.categories["amount"]) == 8


@pytest.mark.parametrize("name", LEARNERS)
def test_numbers_that_numpy_converted_to_text_raise(name):
    y = np.random.default_rng(0).normal(size=100)
    X = np.array([["red", value] for value in y])
    for table in X, X.astype(object), X.tolist():
        with pytest.raises(ValueError, match="column 1 of X holds numbers as text"):
            make_learner(name, "regression").fit(table, y)
