"""Tables with timestamps and free text, and models that have derived features."""

from functools import cache

import model_file
import numpy as np
import pandas as pd
from export_cases import convert_columns
from helpers import make_learner, threshold_target

TIME_COLUMNS = ["pickup", "dropoff", "booked"]
TIME_ZONE = "America/New_York"
WORDS = "small the a driver car was not very late clean café don't $x^2$ 很 好 größe 🙂".split()  # noqa: SIM905
# The outputs of `make_probe_model` for a feature value that is wrong, and for a missing one.
WRONG_VALUE, MISSING_VALUE = -1e30, 1e30


def make_trip_data(task, n_rows=300, seed=0):
    """The target depends on calendar fields, a time difference, a word and two other columns."""
    rng = np.random.default_rng(seed)
    seconds = 1.7e9 + rng.integers(0, 60_000_000, n_rows)
    durations = rng.integers(60, 7200, n_rows)
    frame = pd.DataFrame(
        {
            "pickup": pd.to_datetime(seconds, unit="s", utc=True).tz_convert(TIME_ZONE),
            "dropoff": pd.to_datetime(seconds + durations, unit="s", utc=True),
            "booked": pd.to_datetime(rng.integers(-(10**9), 10**9, n_rows), unit="s"),
            "review": [" ".join(rng.choice(WORDS, rng.integers(4, 14))) for _ in range(n_rows)],
            "city": rng.choice(["Oslo", "Lima", "Pune"], n_rows),
            "fare": rng.normal(size=n_rows),
        }
    )
    signal = (
        durations / 2500
        + (frame.pickup.dt.day_of_week > 4)
        + frame.booked.dt.hour / 20
        + 2 * frame.review.str.contains("small")
        + (frame.city == "Oslo")
        + frame.fare / 3
    ).to_numpy()
    frame = frame.mask(rng.random(frame.shape) < 0.08)
    return frame, threshold_target(task, signal - signal.mean())


@cache
def get_trip_case(name, task, has_text=True, **params):
    """Return a fitted model, its table and its targets."""
    frame, y = make_trip_data(task)
    text_features = ["review"] if has_text else None
    learner = make_learner(
        name, task, calendar_features=TIME_COLUMNS, text_features=text_features, **params
    )
    return learner.fit(frame, y).model_, frame, y


def convert_to_matrix(frame):
    """Return the object matrix that `model_file.Forest` reads."""
    return np.column_stack([column.astype(object) for column in convert_columns(frame)])


def make_boundary_frame():
    """Return rows around changes of offset, month and year, with text in many scripts."""
    texts = [
        None, "", " \t\u3000", "\u200d", "x", "SMALL  car\n", "smallest", "Don\u2019t 'the' car''s",
        "cafe\u0301 CAFÉ \u0301a", "GRÖSSE Größe ΟΔΟΣ İ", "\uff33\uff2d\uff21\uff2c\uff2c\uff01",
        "很好small很 が ไม่ดี", "한국어 좋아요", "🙂\ufe0f🙂 $x^2$", "sm\u00adall\u00a0car",
        "مرحبا، हिंदी।",
        "a" + "é " * 22_000 + "small",
    ]  # fmt: skip
    boundaries = pd.to_datetime(
        [
            "2024-03-10 07:00", "2024-11-03 06:00", "2025-01-01 05:00", "2024-03-01 00:00",
            "1970-01-01 00:00", "1900-03-01 00:00", "2000-03-01 00:00", "2100-03-01 00:00",
            "1969-12-01 00:00", "2025-01-01 00:00",
        ]
    )  # fmt: skip
    times = pd.Series([*boundaries, *(boundaries - pd.Timedelta(seconds=0.5)), pd.NaT])
    frame = make_trip_data("regression", 60, seed=1)[0]
    boundary_rows = frame[: len(times)].assign(
        pickup=times.dt.tz_localize("UTC").dt.tz_convert(TIME_ZONE),
        booked=times,
        review=(texts + texts[:-1])[: len(times)],
    )
    return pd.concat([boundary_rows, frame], ignore_index=True)


def make_probe_model(model, values):
    """Return a model whose outputs are the derived features of `model`, and its expected outputs.

    `values` is rows x derived features. Each tree has a leaf for each of a feature's values, which
    the adjacent floats do not reach. So the outputs equal `values` only if the features do exactly.
    """

    def make_subtree(feature, thresholds, leaf_values):
        if not thresholds:
            return model_file.Node(value=tuple(leaf_values))
        middle = len(thresholds) // 2
        children = [
            make_subtree(feature, thresholds[:middle], leaf_values[: middle + 1]),
            make_subtree(feature, thresholds[middle + 1 :], leaf_values[middle + 1 :]),
        ]
        return model_file.Node(feature=feature, threshold=thresholds[middle], children=children)

    column_count, trees = model._schema.n_columns, []
    for output, column in enumerate(values.T):
        distinct = np.unique(column[~np.isnan(column)]).tolist()
        thresholds = [bound for x in distinct for bound in (np.nextafter(x, -np.inf), x)]
        leaf_values = [value for x in distinct for value in (WRONG_VALUE, x)]
        tree = make_subtree(
            column_count + output, [*thresholds, np.inf], [*leaf_values, WRONG_VALUE, MISSING_VALUE]
        )
        trees.append((output, tree))
    forest = model_file.Forest(column_count, [0.0] * len(trees), trees)
    return model_file.replace_trees(model, forest), np.nan_to_num(values, nan=MISSING_VALUE)


@cache
def get_probe_case(has_text):
    """Return a probe model, a table, and its derived features according to the specification."""
    model, frame = get_trip_case("level_wise", "multiclass", has_text)[0], make_boundary_frame()
    derived = model_file.read_forest(model).derived
    values = np.array([derived.compute_row(row) for row in convert_to_matrix(frame).tolist()])
    probe_model, expected = make_probe_model(model, values)
    return probe_model, frame, expected
