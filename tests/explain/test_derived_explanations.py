"""Tests that explanations credit calendar and text features to their columns, and name them."""

import re
from types import SimpleNamespace

import model_file
import numpy as np
import pandas as pd
import pytest
from derived_cases import convert_to_matrix, get_trip_case, make_trip_data
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from shapley import PathDependentGame, compute_interventional_values

import hornbeam as hb

CASES = {
    "boosting": ("level_wise", "regression", {"target_statistics": True}),
    "symmetric": ("symmetric", "binary", {}),
    "forest": ("RandomForest", "multiclass", {"max_depth": 6}),
    "oblique": ("DecisionTree", "regression", {"oblique": True, "max_depth": 3}),
    "oblique boosting": ("level_wise", "multiclass", {"oblique": True}),
}


def get_case(case_name):
    name, task, params = CASES[case_name]
    return get_trip_case(name, task, **params)


def list_splits(forest):
    return [node for _, root in forest.trees for node in root.list_nodes() if node.children]


@pytest.mark.parametrize("case_name", CASES)
def test_background_shap_equals_brute_force(case_name):
    model, frame, _ = get_case(case_name)
    forest = model_file.read_forest(model)
    used_features = {
        feature for node in list_splits(forest) for feature, _ in node.terms or [(node.feature, 1)]
    }
    derived_sources = [forest.get_source_columns(i) for i in used_features if i >= frame.shape[1]]
    assert [0, 1] in derived_sources
    assert [3] in derived_sources
    # The explained rows include missing timestamps. The background needs two row masks.
    rows = [0, 1, *(frame.index[frame[name].isna()][0] for name in ["pickup", "dropoff", "review"])]
    background = range(100, 170 if case_name == "forest" else 112)

    def predict_hybrids(source_rows):
        columns = {name: frame[name].array[source_rows[:, i]] for i, name in enumerate(frame)}
        return model.predict_raw(pd.DataFrame(columns))

    expected = compute_interventional_values(
        SimpleNamespace(_core=model._core, predict_raw=predict_hybrids),
        *(
            np.repeat(np.array(indices)[:, None], frame.shape[1], 1)
            for indices in (rows, background)
        ),
    )
    actual = model.shap_values(frame.loc[rows], background=frame.loc[background])
    assert_allclose(actual.reshape(expected.shape), expected, atol=1e-12)


@pytest.mark.parametrize("case_name", ["boosting", "symmetric", "forest", "oblique"])
def test_path_dependent_shap_equals_brute_force(case_name):
    model, frame, _ = get_case(case_name)
    game, rows = PathDependentGame(model), frame[:12]
    expected = game.compute_interactions(convert_to_matrix(rows))
    actual = model.shap_interaction_values(rows)
    assert_allclose(actual.reshape(expected.shape), expected, atol=1e-11)
    assert_allclose(model.shap_values(rows), actual.sum(axis=2), atol=1e-11)


@pytest.mark.parametrize("case_name", CASES)
def test_shap_values_add_up_on_new_rows(case_name):
    model, frame = get_case(case_name)[0], make_trip_data("regression", 150, seed=1)[0]
    total = model.shap_values(frame).sum(axis=1) + model.expected_value
    assert_allclose(total, model.predict_raw(frame), atol=1e-11)


def test_tree_restricted_to_a_period_is_explained_outside_it():
    """A default time-series model has such trees. No training row reaches their outer leaves."""
    model, frame, _ = get_case("boosting")
    derived, Node = model_file.read_forest(model).derived, model_file.Node
    difference = 6 + derived.calendar.index(("difference", [0, 1]))
    leaves = [Node(value=(1.0,)), Node(value=(3.0,), cover=2)]
    root = Node(feature=difference, threshold=3000, children=leaves)
    start = np.nextafter(1.71e9, 0)
    root = Node(threshold=start, children=[Node(value=(0.0,), cover=0), root])
    root = Node(threshold=1.74e9, children=[root, Node(value=(0.0,), cover=0)])
    model, rows = (
        model_file.replace_trees(model, model_file.Forest(6, [0.0], [(0, root)])),
        frame[:40],
    )
    assert set(model.apply(rows).ravel()) == {0, 1, 2, 3}
    expected = PathDependentGame(model).compute_interactions(convert_to_matrix(rows))
    assert_allclose(model.shap_interaction_values(rows), expected[..., 0], atol=1e-12)
    assert "pickup > 2024-03-09 15:59:59.999999 UTC" in model.tree_text()


def test_split_counts_are_credited_to_source_columns():
    model, frame, _ = get_case("boosting")
    forest, expected = model_file.read_forest(model), np.zeros(frame.shape[1])
    for node in list_splits(forest):
        columns = forest.get_source_columns(node.feature)
        expected[columns] += 1 / len(columns)
    assert_allclose(model.importances("count").scores, expected)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_automatic_grids_hold_observed_values():
    model, frame, _ = get_case("boosting")
    for name, observed in [("booked", frame.booked.to_numpy("M8[us]")), ("review", frame.review)]:
        result = model.partial_dependence(frame[:100], name, resolution=10)
        assert len(result.grid[name]) == 10
        assert set(result.grid[name]) <= set(observed)
        hb.plot.partial_dependence(result, ax=Figure().subplots()).figure.draw_without_rendering()


def test_covers_method_needs_both_columns_of_a_difference():
    model, frame, _ = get_case("boosting")
    with pytest.raises(ValueError, match="method='rows'"):
        model.partial_dependence(frame, "pickup", method="covers")
    result = model.partial_dependence(frame, ["pickup", "dropoff"], method="covers", resolution=4)
    assert np.ptp(result.average) > 0


@pytest.mark.parametrize(
    ("feature_name", "threshold", "conditions"),
    [
        ("weekday", 4.5, ["weekday(pickup) <= 4", "weekday(pickup) > 4 or missing"]),
        (
            "difference",
            750,
            ["(dropoff - pickup) <= 0:12:30", "(dropoff - pickup) > 0:12:30 or missing"],
        ),
        ("score", 0.2, ["score(review) <= 0.2", "score(review) > 0.2 or missing"]),
        ("length", 20.5, ["length(review) <= 20", "length(review) > 20 or missing"]),
        (
            "token",
            0.5,
            ["review does not contain 'small'", "review contains 'small' or is missing"],
        ),
    ],
)
def test_conditions_name_the_derived_feature(feature_name, threshold, conditions):
    model = get_case("boosting")[0]
    derived = model_file.read_forest(model).derived
    first_text_feature = len(derived.calendar)
    index = {
        "weekday": derived.calendar.index(("weekday", [0])),
        "difference": derived.calendar.index(("difference", [0, 1])),
        "score": first_text_feature,
        "length": first_text_feature + 1,
        "token": first_text_feature + 3 + derived.texts[0].tokens.index("small"),
    }[feature_name]
    leaves = [model_file.Node(value=(0.0,)), model_file.Node(value=(1.0,))]
    root = model_file.Node(feature=6 + index, threshold=threshold, children=leaves)
    stump = model_file.replace_trees(model, model_file.Forest(6, [0.0], [(0, root)]))
    table = stump.node_table()
    assert table["branch"][1:].tolist() == conditions
    assert table["threshold"][0] == threshold


def test_trees_and_summary_show_derived_features():
    model, frame, _ = get_case("oblique boosting")
    assert re.search(r" \* (\w+\(\w+|\(dropoff - pickup)", " ".join(model.node_table()["branch"]))
    summary = model.describe()
    assert "1 from pickup and dropoff" in summary.facts["Derived features"]
    assert ("review", "free text") in [column[:2] for column in summary.top_columns]
    row = frame[:1].assign(review="$x^{$ small " * 100)
    for tree in range(model.n_trees):
        assert row.review[0][:100] not in model.inference_path(row, tree).text
    hb.plot.tree(model, row, ax=Figure().subplots()).figure.draw_without_rendering()
