"""Seeded tables whose targets depend on the calendar or on free text, and checks for both."""

import pickle

import numpy as np
import pandas as pd
from helpers import predict_raw, serialize_model, threshold_target
from numpy.testing import assert_array_equal
from sklearn.base import clone

import hornbeam as hb

#: For each script: its letters, and the separator of words.
SCRIPTS = {
    "latin": ("abcdefghijklmnopqrstuvwxyzéüñå", " "),
    "cyrillic": ("".join(map(chr, range(0x430, 0x450))), " "),
    "chinese": ("".join(map(chr, range(0x4E00, 0x4F00))), ""),
    "japanese": ("".join(map(chr, [*range(0x3042, 0x3094), *range(0x30A2, 0x30F4)])), ""),
    "thai": ("".join(map(chr, range(0xE01, 0xE2F))), ""),
}
SENTIMENT_WORD_COUNT = 12


def make_words(script, word_count=300):
    rng = np.random.default_rng(7)
    letters = list(SCRIPTS[script][0])
    min_length = 2 if script == "chinese" else 4
    lengths = rng.integers(min_length, min_length + 3, word_count)
    return np.array(["".join(rng.choice(letters, length)) for length in lengths])


def make_texts(n_rows, script="latin", seed=0):
    """Generate distinct texts, and their sentiment: a sum over three words of each text."""
    rng = np.random.default_rng(seed)
    words, separator = make_words(script), SCRIPTS[script][1]
    frequencies = 1 / np.arange(2, len(words) - SENTIMENT_WORD_COUNT + 2)
    neutral_words = rng.choice(
        words[SENTIMENT_WORD_COUNT:], (n_rows, 12), p=frequencies / frequencies.sum()
    )
    sentiment_indices = rng.integers(SENTIMENT_WORD_COUNT, size=(n_rows, 3))
    texts = [
        separator.join(rng.permutation([*neutral[: rng.integers(6, 13)], *words[indices]]))
        for neutral, indices in zip(neutral_words, sentiment_indices, strict=True)
    ]
    return texts, (2 * (sentiment_indices % 2) - 1).sum(axis=1) / 2


def make_text_frame(task, n_rows, script="latin", seed=0):
    """Generate a target that depends mostly on `review`, which has missing values."""
    texts, sentiment = make_texts(n_rows, script, seed)
    rng = np.random.default_rng([seed, 1])
    frame = pd.DataFrame({"x": rng.normal(size=n_rows), "review": texts})
    frame["review"] = frame["review"].mask(rng.random(n_rows) < 0.02)
    return frame, threshold_target(task, sentiment + 0.2 * frame["x"].to_numpy(), (-1, 1))


def make_calendar_frame(task, n_rows, seed=0, zone="America/New_York"):
    """Generate independent rows whose target depends on the local hour and weekday of `sent`."""
    rng = np.random.default_rng(seed)
    seconds = 1_600_000_000 + rng.integers(3 * 365 * 86_400, size=n_rows)
    sent = pd.Series(pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone))
    frame = pd.DataFrame({"x": rng.normal(size=n_rows), "sent": sent})
    signal = 2.0 * sent.dt.hour.between(8, 19) - (sent.dt.day_of_week >= 5) + 0.2 * frame["x"] - 0.7
    frame["sent"] = sent.mask(rng.random(n_rows) < 0.02)
    return frame, threshold_target(task, signal.to_numpy(), (-1.2, 0.8))


def assert_predictions_are_consistent(estimator, X, directory):
    """Compare a frame with dict rows and Arrow, and the estimator with its file and its pickle."""
    import polars as pl

    expected = predict_raw(estimator, X)
    rows = X.to_dict("records")
    assert_array_equal(predict_raw(estimator, rows), expected)
    assert_array_equal(np.concatenate([predict_raw(estimator, row) for row in rows]), expected)
    assert_array_equal(predict_raw(estimator, pl.from_pandas(X)), expected)
    assert_array_equal(predict_raw(estimator, X.iloc[:, ::-1]), expected)
    assert_array_equal(predict_raw(pickle.loads(pickle.dumps(estimator)), X), expected)
    estimator.model_.save(directory / "model.hbm")
    assert_array_equal(hb.load(directory / "model.hbm").predict_raw(X), expected)


def fit_model_bytes(estimator, X, y, /, **params):
    return serialize_model(clone(estimator).set_params(**params).fit(X, y))
