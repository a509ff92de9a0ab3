"""Tests of inference paths, text and table views of trees, model summaries and plots."""

import html.parser
import io
import pickle

import matplotlib
import model_file
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import (
    LEARNERS,
    make_booster,
    make_data,
    make_frame,
    make_learner,
    make_pair_data,
    run_python,
)
from matplotlib import pyplot
from matplotlib.text import Text
from numpy.testing import assert_allclose

import hornbeam as hb

matplotlib.use("agg")
SPECIAL_CHARACTER_NAMES = [r"$\bad{$ <b>", '_"q" $a$', "long " * 40]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def fit_forest_with_special_names():
    X, y = make_data("regression", 900, 2)
    frame = pd.DataFrame(
        {
            SPECIAL_CHARACTER_NAMES[0]: X[:, 0],
            SPECIAL_CHARACTER_NAMES[1]: np.array(SPECIAL_CHARACTER_NAMES)[np.digitize(y, [0, 1])],
            SPECIAL_CHARACTER_NAMES[2]: X[:, 1],
        }
    )
    labels = np.char.add(r"_$\x{$<i>", np.digitize(y, np.linspace(-1, 1, 13)).astype(str))
    return (
        hb.RandomForestClassifier(20, max_depth=4, oob_score=True).fit(frame, labels),
        frame,
        labels,
    )


@pytest.mark.parametrize("name", LEARNERS)
def test_inference_path_matches_reference_traversal(name):
    X, y = make_data("multiclass", missing=0.1)
    model = make_learner(name, "multiclass").fit(X, y).model_
    tree = model.n_trees - 1
    nodes, table = model_file.read_forest(model).trees[tree][1].list_nodes(), model.node_table(tree)
    for row in X[:10]:
        path, node = model.inference_path(row, tree), nodes[0]
        for step in path.steps:
            assert nodes[step.node] is node
            branch, value = node.compute_branches(row[None])[0], row[node.feature]
            assert list(step.values) == [f"x{node.feature}"]
            assert_allclose(step.values[f"x{node.feature}"], value)
            if np.isfinite(node.threshold):
                _, operator, threshold, *missing_suffix = step.condition.split()
                assert (operator, float(threshold)) == (
                    ["<=", ">"][branch],
                    pytest.approx(node.threshold, 2e-5),
                )
                assert bool(missing_suffix) == (branch != node.missing_left)
            node = node.children[branch]
            assert step.cover == node.cover
        assert nodes[path.node] is node
        assert path.leaf == model.apply(row)[0, tree] == table["leaf"][path.node]
        assert tuple(path.outputs.values()) == node.value
        assert_allclose(table["value"][path.node], node.value)


def test_tree_text_shows_names_categories_and_times():
    frame = pd.DataFrame(
        {
            "colour": ["red"] * 40 + ["blue"] * 40,
            "day": pd.to_datetime(["2026-01-01", "2026-01-03"] * 20 + ["2026-01-01"] * 40),
            "code": [20260128] * 60 + [20260129] * 20,
        }
    )
    model = hb.DecisionTreeRegressor().fit(frame, [0, 1] * 20 + [10] * 20 + [11] * 20).model_
    lines = model.tree_text().splitlines()
    assert lines[0] == "Tree 0"
    assert {lines[1], lines[4]} in [
        {f"colour in {{'{c}'}}", f"colour not in {{'{c}'}} or missing"} for c in ("red", "blue")
    ]
    assert {line.replace(" or missing", "").split(": ")[0] for line in lines[2:4] + lines[5:]} == {
        "|  day <= 2026-01-02",
        "|  day > 2026-01-02",
        "|  code <= 20260128.5",
        "|  code > 20260128.5",
    }
    text = str(model.inference_path(frame.iloc[1]))
    assert "(value: 'red')" in text
    assert "(value: 2026-01-03)" in text
    assert text.endswith("(cover 20) outputs 1")
    assert model.tree_text(max_depth=1).count("... (cover 40)") == 2


def test_encoded_feature_splits_are_shown_as_category_sets():
    frame, y = make_pair_data("regression", 6000)
    model = make_booster("regression").fit(frame, y).model_
    table = pd.DataFrame(model.node_table())
    assert table["branch"].str.match(r"\(b, c\) in \{\('w\d+', 'w\d'\), ").any()
    assert table["branch"].str.match(r"a in \{'w\d+', ").any()
    assert table["threshold"].isna().all()
    assert len(table) == sum(
        len(root.list_nodes()) for _, root in model_file.read_forest(model).trees
    )
    for condition in table.query("parent == 0 and branch.str.startswith('a in')")["branch"][:1]:
        tree = table.loc[table["branch"] == condition, "tree"].iloc[0]
        row = {**frame.iloc[0], "a": condition.split("'")[1]}
        assert model.inference_path(row, int(tree)).steps[0].condition == condition


def test_node_table_stores_vector_leaves_as_lists():
    model = make_learner("RandomForest", "multiclass").fit(*make_data("multiclass")).model_
    table = model.node_table()
    assert pl.DataFrame(table)["value"].dtype == pl.List(pl.Float64)
    assert pl.Object not in pl.DataFrame(table).dtypes
    assert pa.table(table)["value"].null_count == np.count_nonzero(table["leaf"] < 0)
    assert_allclose(pd.DataFrame(table)["value"].dropna().map(sum).astype(float), 1)


def test_inspection_supports_very_deep_trees():
    X = np.arange(1500.0)[:, None]
    model = hb.DecisionTreeClassifier().fit(X, np.arange(1500) % 2).model_
    assert model.node_table()["depth"].max() > 1000
    assert len(model.tree_text()) < 3000 * 200
    assert max(len(model.inference_path(row).steps) for row in X[[0, 750, -1]]) > 1000


def test_summary_is_preserved_by_pickling():
    X, y = make_data("binary")
    estimator = make_booster("binary", n_estimators=300, metric="roc_auc").fit(
        X[:400], y[:400], X_val=X[400:], y_val=y[400:]
    )
    fields = pickle.loads(pickle.dumps(estimator.model_)).describe().facts
    assert fields["Task"] == "classification, 2 classes: 0, 1"
    assert fields["Size"].startswith(f"the sum of {estimator.n_estimators_} trees")
    assert float(fields["Validation roc_auc"]) == pytest.approx(
        estimator.history_["roc_auc"].max(), 1e-4
    )
    assert "Best trial's validation loss" in repr(
        hb.GradientBoostingClassifier().fit(X, y).model_.describe()
    )


def test_summary_html_escapes_names():
    forest, *_ = fit_forest_with_special_names()
    summary, tags, texts = forest.model_.describe(), set(), []
    parser = html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(summary._repr_html_())
    assert tags == {"table", "tr", "td", "th"}
    assert set(SPECIAL_CHARACTER_NAMES) <= set(texts)
    assert float(summary.facts["Out-of-bag accuracy"]) == pytest.approx(forest.oob_score_, 1e-4)


def test_plots_do_not_parse_names_as_math():
    forest, frame, labels = fit_forest_with_special_names()
    model = forest.model_
    for ax in [
        hb.plot.tree(forest, frame.iloc[0]),
        hb.plot.importances(forest),
        hb.plot.importances(model.permutation_importances(frame, labels)),
        hb.plot.contributions(model.explain(frame[:2]), 1, output=labels[0]),
        hb.plot.partial_dependence(model.partial_dependence(frame, 0)),
        hb.plot.partial_dependence(model.partial_dependence(frame, 1, per_row=True)),
        hb.plot.partial_dependence(model.partial_dependence(frame, [1, 0])),
    ]:
        ax.figure.savefig(io.BytesIO(), format="svg")
        math_like = [text for text in ax.figure.findobj(Text) if "$" in text.get_text()]
        assert math_like
        assert not any(text.get_parse_math() for text in math_like)


def test_plots_show_expected_values():
    frame, y = make_frame("regression", 600)
    estimator = make_booster(
        "regression", n_estimators=200, learning_rate=0.5, early_stopping=True
    ).fit(frame, y)
    model, ax = estimator.model_, pyplot.subplots()[1]
    assert hb.plot.learning_curve(estimator, ax=ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), estimator.validation_loss_)
    assert ax.lines[1].get_xdata()[0] == estimator.n_estimators_
    forest = hb.RandomForestRegressor(20, oob_score=True).fit(frame, y)
    assert_allclose(hb.plot.out_of_bag_curve(forest).lines[0].get_ydata(), forest.oob_curve_)
    bars = hb.plot.contributions(model.explain(frame), 3, top=4).patches
    assert bars[0].get_x() + bars[0].get_width() == pytest.approx(model.predict(frame)[3])
    assert bars[-1].get_x() == pytest.approx(model.expected_value)
    for name in frame:
        result = model.partial_dependence(frame, name)
        assert_allclose(hb.plot.partial_dependence(result).lines[0].get_ydata(), result.average)
    ax = hb.plot.partial_dependence(model.partial_dependence(frame, "flag"))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1"]
    assert ax.lines[0].get_linestyle() == "None"
    highlighted = [
        text
        for text in hb.plot.tree(model, frame.iloc[0], max_depth=1).texts
        if text.get_bbox_patch().get_linewidth() > 1
    ]
    assert len(highlighted) == len(model.inference_path(frame.iloc[0]).steps) + 1
    with pytest.raises(ValueError, match="oob_score=True"):
        hb.plot.out_of_bag_curve(estimator)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_shap_package_plots_accept_explanation(task):
    import shap

    frame, y = make_frame(task, 200)
    explanation = make_booster(task).fit(frame, y).model_.explain(frame).to_shap()
    explanation = explanation if task == "regression" else explanation[:, :, 1]
    labels = [
        label.get_text()
        for label in shap.plots.waterfall(explanation[0], show=False)
        .figure.axes[0]
        .get_yticklabels()
    ]
    assert any("colour" in label and str(frame["colour"][0]) in label for label in labels)
    pyplot.close("all")
    shap.plots.beeswarm(explanation, show=False)
    shap.plots.scatter(explanation[:, "x"], show=False)


def test_explanation_imports_only_numpy(tmp_path):
    make_booster("regression").fit(*make_data("regression")).model_.save(tmp_path / "m")
    code = f"""
        import sys, numpy as np, hornbeam as hb
        model, X = hb.load({str(tmp_path / "m")!r}), np.eye(6)
        model.explain(X), model.describe(), model.tree_text(), model.partial_dependence(X, 0)
        model.permutation_importances(X, X[0])
        print({{"sklearn", "matplotlib", "pandas"}} & set(sys.modules))
    """
    assert run_python(code) == "set()"


@pytest.mark.parametrize(
    "values", [[1000.001, 1000.002], [np.nextafter(1, 0, dtype="f4"), 1], [-3, -2], [0.1, 0.2]]
)
def test_printed_threshold_separates_adjacent_values(values):
    model = hb.DecisionTreeRegressor().fit(np.array(values, float)[:, None], [0, 1]).model_
    assert values[0] - 1e-6 <= float(model.node_table()["branch"][1].split()[2]) < values[1]
