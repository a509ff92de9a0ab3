"""Tests of the JSON export, with an independent predictor that follows its documented format."""

import json
import math

import derived_reference
import model_file
import numpy as np
import pytest
from derived_cases import get_probe_case, get_trip_case
from export_cases import CASE_NAMES, convert_columns, get_case
from helpers import make_data

import hornbeam as hb


def export_and_parse(model):
    def reject_constant(token):
        raise AssertionError(f"{token} is not JSON")

    text = model.to_json()
    assert text.isascii()
    return json.loads(text, parse_constant=reject_constant)


class JsonPredictor:
    """Predicts one row at a time from a parsed JSON export."""

    def __init__(self, document):
        self.document = document
        self.columns = {column["name"]: column for column in document["columns"]}
        self.vocabularies = {
            name: {c if column["kind"] == "text" else float(c): c for c in column["categories"]}
            for name, column in self.columns.items()
            if "categories" in column
        }
        self.encoding_tables = [
            dict(zip(map(tuple, statistic["keys"]), statistic["values"], strict=True))
            for statistic in document["statistics"]
        ]
        self.ngram_models = [
            [derived_reference.NgramModel(**text[key]) for key in ("words", "characters")]
            for text in document.get("texts", [])
        ]

    def evaluate_derived_feature(self, feature, row):
        function, values = feature["function"], [row[name] for name in feature["columns"]]
        if function in derived_reference.CALENDAR_FUNCTIONS:
            zone = self.columns[feature["columns"][0]].get("time_zone")
            zone = (zone["transitions"], zone["offsets"]) if zone else derived_reference.UTC
            return derived_reference.compute_calendar_feature(function, values, zone)
        score_count = feature.get("score", -1) + 1
        tokens = [feature["token"]] if function == "contains" else []
        encoding = derived_reference.TextEncoding(
            None, score_count, tokens, *self.ngram_models[feature["text"]]
        )
        index = {"score": score_count - 1, "length": 0, "token_count": 1, "contains": 2}[function]
        return encoding.compute_features(*values)[index]

    def get_category(self, name, row):
        value = row[name]
        if value is None or value != value:
            return None
        return self.vocabularies[name].get(value, self.columns[name].get("rare"))

    def evaluate_feature(self, reference, row):
        if "column" in reference:
            return row[reference["column"]]
        if "derived" in reference:
            return self.evaluate_derived_feature(
                self.document["derived"][reference["derived"]], row
            )
        if "statistic" in reference:
            statistic = self.document["statistics"][reference["statistic"]]
            key = tuple(self.get_category(name, row) for name in statistic["columns"])
            return self.encoding_tables[reference["statistic"]].get(key, statistic["default"])
        total = 0.0
        for term in self.document["sums"][reference["sum"]]:
            value = self.evaluate_feature(term, row)
            lower, upper = float(term.get("lower", "-inf")), float(term.get("upper", "inf"))
            value = lower if value < lower else upper if value > upper else value
            total += term["weight"] * (value if value == value else term.get("stand_in", math.nan))
        return total

    def find_child(self, node, row):
        if "categories" in node:
            category = self.get_category(node["column"], row)
            pairs = zip(node["children"], node["categories"], strict=True)
            return next(
                (child for child, categories in pairs if category in categories), node["default"]
            )
        value = self.evaluate_feature(node, row)
        if value != value:
            return node["default"]
        return node["children"][value > float(node["threshold"])]

    def find_leaves(self, row):
        for tree in self.document["trees"]:
            node = tree["nodes"][0]
            while "leaf" not in node:
                node = tree["nodes"][self.find_child(node, row)]
            yield node

    def predict_raw(self, leaves):
        trees = self.document["trees"]
        values = [tree["values"][leaf["row"]] for tree, leaf in zip(trees, leaves, strict=True)]
        if self.document["aggregation"] == "weighted_median":
            ordered = sorted(zip(values, (tree["weight"] for tree in trees), strict=True))
            cumulative_weights = np.cumsum([weight for _, weight in ordered])
            return ordered[np.argmax(cumulative_weights >= cumulative_weights[-1] / 2)][0]
        scores = list(self.document["base_scores"])
        for tree, row in zip(trees, values, strict=True):
            for output, value in enumerate(row, tree["first_output"]):
                scores[output] += value
        return (
            [s / len(trees) for s in scores] if self.document["aggregation"] == "mean" else scores
        )


LINKS = {
    "identity": lambda raw: raw,
    "sigmoid": lambda raw: 1 / (1 + np.exp(np.stack([raw, -raw], axis=2).reshape(len(raw), -1))),
    "softmax": lambda raw: np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True),
    "exp": lambda raw: np.exp(raw.clip(-700, 700)),
    "ascending": np.sort,
    "logistic": lambda raw: 1 / (1 + np.exp(-raw)),
    "normal": lambda raw: raw[:, :1],
}


def test_derived_features_equal_specification_exactly():
    model, frame, expected = get_probe_case(has_text=True)
    document = export_and_parse(model)
    assert document["version"] == 3
    predictor = JsonPredictor(document)
    rows = list(zip(*(column.tolist() for column in convert_columns(frame)), strict=True))
    for index in [0, 1, 5, 7, 11, 20, 30, 31]:
        row = dict(zip(predictor.columns, rows[index], strict=True))
        assert predictor.predict_raw(list(predictor.find_leaves(row))) == expected[index].tolist()


def test_derived_features_combine_with_projections_and_encodings():
    model, frame, _ = get_trip_case(
        "level_wise", "regression", oblique=True, target_statistics=True
    )
    predictor = JsonPredictor(export_and_parse(model))
    rows = zip(*(column.tolist() for column in convert_columns(frame[:12])), strict=True)
    for values, expected in zip(rows, model.predict_raw(frame[:12]), strict=True):
        row = dict(zip(predictor.columns, values, strict=True))
        assert predictor.predict_raw(list(predictor.find_leaves(row))) == [expected]


@pytest.mark.parametrize("name", CASE_NAMES)
def test_json_predictions_match_model(name):
    case = get_case(name)
    row_indices = np.random.default_rng(0).permutation(len(case.X))[
        : 4000 // (case.model.n_trees + 4)
    ]
    model, X = case.model, case.X.take(row_indices, axis=0)
    extras = {key: values[row_indices] for key, values in case.predict_arguments.items()}
    document = export_and_parse(model)
    predictor = JsonPredictor(document)
    rows = zip(*(column.tolist() for column in convert_columns(X)), strict=True)
    leaves = [
        list(predictor.find_leaves(dict(zip(predictor.columns, row, strict=True)))) for row in rows
    ]
    assert [[leaf["leaf"] for leaf in row] for row in leaves] == model.apply(X).tolist()

    raw = np.array([predictor.predict_raw(row) for row in leaves])
    if document["takes_offsets"]:
        raw += extras["offset"].reshape(raw.shape)
    np.testing.assert_array_equal(raw, model.predict_raw(X, **extras).reshape(raw.shape))
    response = (model.predict_proba if document["classes"] else model.predict)(X, **extras)
    response = np.hstack(response) if isinstance(response, list) else response.reshape(len(X), -1)
    np.testing.assert_allclose(LINKS[document["link"]](raw), response, rtol=1e-13)


@pytest.mark.parametrize(
    "name", ["targets", "deep oblique", "infinite thresholds", "pairs by class"]
)
def test_json_covers_gains_and_subjects_match_model_file(name):
    model = get_case(name).model
    document, forest = export_and_parse(model), model_file.read_forest(model)
    for tree, (_, root) in zip(document["trees"], forest.trees, strict=True):
        for node, expected in zip(tree["nodes"], root.list_nodes(), strict=True):
            assert (node["cover"], float(node.get("gain", 0))) == (expected.cover, expected.gain)
    assert [s["subject"] for s in document["statistics"]] == [
        "count" if s.target_index == model_file.COUNT_ENCODING else s.target_index
        for s in forest.encoded_features
    ]


def test_json_leaf_samples_match_model_file():
    X, y = make_data("regression", 200)
    estimator = hb.RandomForestRegressor(n_estimators=2, min_samples_leaf=5)
    estimator.fit(X, np.column_stack([y, -y]))
    for tree, root in zip(
        export_and_parse(estimator.model_)["trees"], model_file.read_roots(estimator), strict=True
    ):
        expected = [leaf.samples for leaf in root.list_leaves()]
        assert any(expected)
        assert [np.ravel(rows).tolist() for rows in tree["samples"]] == expected


@pytest.mark.parametrize("name", [name for name in CASE_NAMES if name.endswith(" labels")])
def test_json_preserves_label_types(name):
    model = get_case(name).model
    assert repr(export_and_parse(model)["classes"]) == repr([model.classes.tolist()])


def test_json_preserves_column_and_category_names():
    model = get_case("special characters").model
    columns = export_and_parse(model)["columns"]
    assert [column["name"] for column in columns] == model.feature_names
    assert {c["name"]: c["categories"] for c in columns if "categories" in c} == model.categories
    kinds = [
        column["kind"] for column in export_and_parse(get_case("AdaBoost frame").model)["columns"]
    ]
    assert kinds[1:-1] == ["number", "text", "text", "local_time", "instant", "duration"]


def test_shared_projection_is_written_once():
    document = export_and_parse(get_case("default regression").model)
    n_uses = sum("sum" in node for tree in document["trees"] for node in tree["nodes"])
    assert n_uses > 2 * len(document["sums"]) == 2 * len(set(map(repr, document["sums"])))
    assert {"stand_in" in term for terms in document["sums"] for term in terms} == {True, False}
    assert max(map(len, document["sums"])) > 8
