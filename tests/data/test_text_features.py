"""Free-text features: scripts, normalization, detection of prose, label leakage and losses."""

import unicodedata
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from derived_data import SCRIPTS, fit_model_bytes, make_text_frame, make_texts, make_words
from helpers import make_booster, predict_raw
from numpy.testing import assert_array_equal
from scipy.stats import spearmanr
from sklearn.metrics import log_loss

import hornbeam as hb


def make_text_booster(task, **params):
    defaults = {"text_features": ["review"], "n_estimators": 15, "learning_rate": 0.3, "n_jobs": 1}
    return make_booster(task, **defaults | params)


@pytest.mark.parametrize("script", SCRIPTS)
def test_prose_is_detected_and_learned_in_every_script(script):
    X, y = make_text_frame("regression", 1000, script)
    forest = hb.RandomForestRegressor(8, text_features="auto", n_jobs=1).fit(X[:800], y[:800])
    assert forest.score(X[800:], y[800:]) > 0.6


@pytest.mark.parametrize("script", ["latin", "cyrillic", "japanese"])
def test_case_whitespace_and_unicode_normalization_do_not_matter(script):
    X, y = make_text_frame("regression", 500, script)
    estimator = make_text_booster("regression").fit(X[:400], y[:400])
    X = X[400:].dropna()
    expected = estimator.predict(X)
    assert len(set(expected)) > 20
    for transform in (
        str.upper,
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: " " + text.replace(" ", " \t\n"),
    ):
        assert_array_equal(estimator.predict(X.assign(review=X["review"].map(transform))), expected)


def test_every_container_gives_the_same_model():
    X, y = make_text_frame("regression", 300)
    tree = hb.DecisionTreeRegressor(text_features="auto", max_depth=4)
    expected = fit_model_bytes(tree, X, y)
    assert expected != fit_model_bytes(tree, X, y, text_features=None)
    for table in (
        X.astype({"review": object}),
        X.astype({"review": "category"}),
        X.to_dict("records"),
        pl.from_pandas(X),
        pa.concat_tables([pa.table(X[:111]), pa.table(X[111:])]),
    ):
        assert fit_model_bytes(tree, table, y) == expected


def make_non_prose_columns(n_rows):
    rng, words = np.random.default_rng(0), make_words("latin")
    return {
        "id": [f"row{i}" for i in range(n_rows)],
        "uuid": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(n_rows)],
        "name": [" ".join(pair).title() for pair in rng.choice(words, (n_rows, 2))],
        "category": rng.choice(words[:40], n_rows),
        "survey_answer": rng.choice(make_texts(5)[0], n_rows),
    }


@pytest.mark.parametrize("name", make_non_prose_columns(1))
def test_ids_names_and_categories_are_not_prose(name):
    X = pd.DataFrame({name: make_non_prose_columns(600)[name]})
    # The n-grams predict this target, so only the test for prose can reject the column.
    y = [sum(map(ord, text[:1] + text[-1:])) for text in X[name]]
    X["x"] = np.random.default_rng(0).normal(size=600)
    tree = hb.DecisionTreeRegressor(max_depth=4)
    assert fit_model_bytes(tree, X, y, text_features="auto") == fit_model_bytes(tree, X, y)


def test_auto_skips_categorical_features_and_uninformative_prose():
    X, y = make_text_frame("regression", 500)
    tree = hb.DecisionTreeRegressor(max_depth=4)
    noise = np.random.default_rng(5).normal(size=500)
    assert fit_model_bytes(tree, X, noise, text_features="auto") == fit_model_bytes(tree, X, noise)
    tree.set_params(categorical_features=["review"])
    assert fit_model_bytes(tree, X, y, text_features="auto") == fit_model_bytes(tree, X, y)


def test_missing_blank_and_very_long_texts():
    texts, y = make_texts(600)
    texts[::10], y[::10] = [None] * 60, 9
    texts[2] *= 3000
    tree = hb.DecisionTreeRegressor(text_features=["review"]).fit({"review": texts}, y)
    predictions = tree.predict({"review": [None, " \n", "unseen words 🙂 " * 2, texts[3] * 3000]})
    assert_array_equal(predictions[:2], [9, 9])
    assert np.isfinite(predictions).all()


def test_listed_column_need_not_be_prose():
    words = make_words("latin")
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    codes = [
        f"{word}{['ing', 'ed'][label]}"
        for word, label in zip(rng.choice(words, 600), y, strict=True)
    ]
    estimator = make_text_booster("binary").fit({"review": codes[:500]}, y[:500])
    assert estimator.score({"review": codes[500:]}, y[500:]) > 0.9


@pytest.mark.parametrize("copy_count", [1, 3])
def test_random_labels_give_no_optimistic_estimate(copy_count):
    texts = np.tile(make_texts(600)[0], copy_count)
    y = np.tile(np.random.default_rng(3).integers(2, size=600), copy_count)
    groups = np.tile(np.arange(600), copy_count)
    X = {"review": texts, "x": np.cos(groups**2)}
    booster = make_text_booster("binary", early_stopping=True, validation_fraction=0.3).fit(X, y)
    assert booster.validation_loss_.min() > 0.66
    forest = hb.RandomForestClassifier(20, text_features=["review"], oob_score=True, n_jobs=1)
    assert forest.fit(X, y, groups=groups).oob_score_ < 0.57


def test_training_scores_of_duplicated_texts_exclude_their_labels():
    """A score that saw its row's label would let one split separate the random labels."""
    texts = np.tile(make_texts(400)[0], 3)
    y = np.tile(np.random.default_rng(3).integers(2, size=400), 3)
    tree = hb.DecisionTreeClassifier(text_features=["review"], max_depth=2)
    path = tree.cost_complexity_pruning_path({"review": texts}, y)
    assert path.impurities.min() > 0.44


def test_validation_loss_estimates_the_loss_on_new_rows():
    X, y = make_text_frame("regression", 1600)
    y = y + np.random.default_rng(0).normal(size=len(y))
    estimator = make_text_booster("regression", early_stopping=True, validation_fraction=0.4)
    estimator.set_params(metric="rmse").fit(X[:1000], y[:1000])
    test_rmse = np.sqrt(np.mean((estimator.predict(X[1000:]) - y[1000:]) ** 2))
    assert estimator.history_["rmse"].min() == pytest.approx(test_rmse, rel=0.12)


@pytest.mark.parametrize(
    ("params", "make_target", "sign"),
    [
        ({"loss": "poisson"}, lambda y: np.round(np.exp(y + 1)), 1),
        ({"loss": "gamma"}, np.exp, 1),
        ({"loss": "absolute_error"}, np.asarray, 1),
        ({"loss": "quantile", "quantile": [0.3, 0.7]}, np.asarray, 1),
        ({"loss": "cox"}, lambda y: hb.censored(np.exp(y), np.arange(len(y)) % 4 > 0), -1),
        ({"loss": "aft"}, lambda y: hb.censored(np.exp(y), np.arange(len(y)) % 4 > 0), 1),
        ({"loss": lambda y, raw: (raw - y, np.ones_like(raw))}, np.asarray, 1),
        ({}, lambda y: np.c_[np.cos(np.arange(len(y))), y], 1),
    ],
    ids=["poisson", "gamma", "mae", "quantile", "cox", "aft", "custom", "multi_target"],
)
def test_regression_losses_learn_from_text(params, make_target, sign):
    X, y = make_text_frame("regression", 800)
    estimator = make_text_booster("regression", **params).fit(X[:600], make_target(y[:600]))
    scores = predict_raw(estimator, X[600:]).reshape(200, -1)[:, -1]
    assert sign * spearmanr(scores, y[600:]).statistic > 0.7


def test_multiclass_and_multilabel_learn_from_text():
    X, y = make_text_frame("multiclass", 900)
    for labels in y, np.c_[y > 0, y > 1]:
        estimator = make_text_booster("multiclass").fit(X[:700], labels[:700])
        assert estimator.score(X[700:], labels[700:]) > 0.83


def test_ranker_learns_from_text():
    X, y = make_text_frame("regression", 800)
    ranker = hb.GradientBoostingRanker(n_estimators=15, text_features=["review"], n_jobs=1)
    ranker.fit(X[:600], np.digitize(y[:600], [-1, 0, 1]), qid=np.arange(600) // 15)
    assert spearmanr(ranker.predict(X[600:]), y[600:]).statistic > 0.7


def test_text_scores_fit_the_residual_of_an_offset():
    X, y = make_text_frame("regression", 800)
    offset = 30 * np.random.default_rng(0).normal(size=800)
    estimator = make_text_booster("regression").fit(
        X[:600], (y + offset)[:600], offset=offset[:600]
    )
    assert estimator.score(X[600:], y[600:], offset=0) > 0.6


@pytest.mark.parametrize("column", ["x", "sent"])
def test_column_that_is_not_text_is_rejected_by_name(column):
    X, y = make_text_frame("regression", 100)
    X["sent"] = pd.date_range("2020-01-01", periods=100)
    with pytest.raises(ValueError, match=f"text_features.*'{column}'"):
        make_booster("regression", text_features=[column]).fit(X, y)


def test_new_texts_are_not_unknown_categories():
    texts, y = make_texts(60)
    X = {"review": np.repeat(texts[:50], 5)}
    estimator = make_text_booster("regression", handle_unknown="error").fit(X, np.repeat(y[:50], 5))
    assert np.isfinite(estimator.predict({"review": texts[50:]})).all()


def make_copied_tickets(copy_count, ticket_count, seed):
    """Generate copies of texts that differ only by a number, and share a noisy label."""
    rng = np.random.default_rng(seed)
    texts, sentiment = make_texts(ticket_count, seed=seed)
    labels = sentiment + rng.normal(size=ticket_count) > 0
    indices = rng.permutation(np.repeat(np.arange(ticket_count), copy_count))
    reviews = [f"{texts[index]} ticket {rng.integers(10**6)}" for index in indices]
    return pd.DataFrame({"review": reviews}), labels[indices]


def test_near_duplicate_texts_are_held_out_together():
    estimator = hb.GradientBoostingClassifier(n_jobs=1).fit(*make_copied_tickets(4, 400, 0))
    assert "nearly the same text" in estimator.validation_reason_
    X, y = make_copied_tickets(1, 1000, 1)
    test_loss = log_loss(y, estimator.predict_proba(X))
    assert test_loss < 0.68
    assert estimator.validation_loss_.min() > test_loss - 0.1


@pytest.mark.parametrize("is_sampled", [False, True])
def test_scores_of_near_duplicate_texts_exclude_their_labels(is_sampled):
    rng = np.random.default_rng(0)
    # The padding makes the column exceed the byte limit of the sample.
    padding = " " * 20_000 * is_sampled
    texts = [" ".join(words) for words in rng.choice(make_words("latin"), (400, 12))]
    reviews = [f"{text}{padding} {copy}" for copy in range(3) for text in texts]
    y = np.tile(rng.normal(size=400), 3)
    X = pd.DataFrame({"review": reviews})
    # Leaves this large cannot memorize the copies, so only a leaking score predicts their label.
    forest = hb.RandomForestRegressor(
        10, min_samples_leaf=100, oob_score=True, text_features=["review"], n_jobs=1
    )
    assert forest.fit(X, y).oob_score_ < 0.1


def test_repeated_texts_that_identify_entities_keep_their_features():
    X, y = make_text_frame("binary", 1000)
    X["review"] = make_texts(1000)[0]
    X_resubmitted = pd.concat([X, X[:60].assign(x=X["x"][60:120].to_numpy())], ignore_index=True)
    estimator = hb.GradientBoostingClassifier(learning_rate=0.3, n_jobs=1)
    estimator.fit(X_resubmitted, np.concatenate([y, y[:60]]))
    assert estimator.configuration_["entity_id_column"] == "review"
    assert estimator.score(*make_text_frame("binary", 500, seed=1)) > 0.8


def test_prose_is_detected_among_placeholders():
    X, y = make_text_frame("binary", 3000)
    X["review"] = X["review"].mask(np.arange(3000) % 6 > 0, "no comment given")
    estimator = hb.GradientBoostingClassifier(learning_rate=0.3, n_jobs=1).fit(X, y)
    assert estimator.configuration_["derived_features"]["text_columns"] == ["review"]
