"""Every kind of frame, row and array container gives the same model and predictions."""

import pickle
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import LEARNERS, make_frame, make_learner, predict_raw, run_python, serialize_model
from hypothesis import given
from hypothesis import strategies as st
from strategies import learners, quick_settings, seeds, tasks

import hornbeam as hb


def split_into_chunks(table):
    return pa.concat_tables(
        [table.slice(0, 7), table.slice(7, 0), table.slice(7, 293), table[300:]]
    )


CONTAINERS = {
    "arrow": pa.table,
    "arrow chunks": lambda frame: split_into_chunks(pa.table(frame)),
    "arrow batch": pa.RecordBatch.from_pandas,
    "polars": pl.from_pandas,
    "polars chunks": lambda frame: pl.from_arrow(split_into_chunks(pa.table(frame)), rechunk=False),
    "arrow-backed": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": pd.DataFrame.convert_dtypes,
    "objects": lambda frame: frame.astype(object),
    "records": lambda frame: frame.to_dict("records"),
    "dict of lists": lambda frame: frame.to_dict("list"),
    "dict of series": lambda frame: dict(frame.items()),
}


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_same_model_and_predictions(container, name):
    frame, y = make_frame("binary", 700)
    weights = np.arange(700) % 3
    expected = make_learner(name, "binary").fit(frame, y, weights)
    converted = CONTAINERS[container](frame)
    assert serialize_model(
        make_learner(name, "binary").fit(converted, y, weights)
    ) == serialize_model(expected)
    assert np.array_equal(expected.predict_proba(converted), expected.predict_proba(frame))
    assert np.array_equal(expected.apply(converted), expected.apply(frame))


def test_every_parquet_reader_gives_same_model(tmp_path):
    frame, y = make_frame("multiclass", 900)
    frame = frame.assign(
        kind=frame.colour.astype("category"),
        day=frame.seen.dt.date,
        price=[Decimal(f"{x:.2f}") for x in frame["count"] / 7],
        nothing=None,
        target=np.array(["x", "y", "z"])[y],
    )
    frame.to_parquet(path := tmp_path / "table.parquet", row_group_size=200)
    names, models = list(frame)[:-1], set()
    for table in pd.read_parquet(path), pl.read_parquet(path), pq.read_table(path):
        X = table[names] if isinstance(table, pd.DataFrame) else table.select(names)
        models.add(serialize_model(make_learner("leaf_wise", "multiclass").fit(X, table["target"])))
    assert len(models) == 1


@pytest.mark.parametrize("name", LEARNERS)
def test_unnamed_rows_and_arrays_match_frame_predictions(name):
    frame, y = make_frame("regression", 400)
    expected = make_learner(name, "regression").fit(frame, y)
    for X in frame.to_numpy(), frame.to_numpy().tolist(), list(frame.itertuples(index=False)):
        assert np.array_equal(
            make_learner(name, "regression").fit(X, y).predict(X), expected.predict(X)
        )
        assert np.array_equal(expected.predict(X), expected.predict(frame))


@pytest.mark.parametrize("dtype", ["U", "S", object, *["T"] * hasattr(np.dtypes, "StringDType")])
def test_string_arrays_of_digits_are_categorical(dtype):
    X = np.array([["1"], ["2"], ["02"], ["3"], [""]] * 4).astype(dtype)
    y = [0, 5, 0, 0, 5] * 4
    tree = hb.DecisionTreeRegressor(max_depth=1).fit(X, y)
    assert tree.predict(X).tolist() == y
    assert tree.model_.categories == {0: ["", "02", "1", "2", "3"]}


def test_fit_accepts_structured_and_masked_arrays():
    X = np.array([("a", 1.5, "2020-01-01"), ("b", 2.5, "NaT")] * 3, "U1, f4, M8[D]")
    assert hb.DecisionTreeRegressor().fit(X, range(6)).model_.feature_names == ["f0", "f1", "f2"]
    masked = np.ma.array([["a"], ["a"], ["b"]], mask=[[0], [1], [0]])
    tree = hb.DecisionTreeRegressor().fit(masked, [1, 2, 3])
    assert tree.predict([[None], ["a"]]).tolist() == [2, 1]


@quick_settings
@given(st.lists(st.text(max_size=40), min_size=1, max_size=16, unique=True))
def test_arbitrary_strings_are_distinct_categories_after_pickling(words):
    y = list(range(len(words)))
    tree = pickle.loads(pickle.dumps(hb.DecisionTreeRegressor().fit([[w] for w in words], y)))
    assert tree.model_.categories == {0: sorted(words, key=str.encode)}
    for column in pl.Series(words), pa.array(words, pa.large_string()):
        assert tree.predict(pa.table({"w": column})).tolist() == y


def test_strings_that_differ_in_one_byte_are_distinct_categories():
    words = ["a" * i + "b" + "a" * (n - i - 1) for n in range(1, 40) for i in range(n)]
    X, y = pl.DataFrame({"w": words * 2}), list(range(len(words))) * 2
    assert hb.DecisionTreeRegressor().fit(X, y).predict(X).tolist() == y


@quick_settings
@given(seeds, learners, tasks)
def test_prediction_is_independent_of_batch_and_column_order(seed, name, task):
    frame, y = make_frame(task, 500, seed)
    estimator = make_learner(name, task).fit(frame, y)
    test_frame = make_frame(task, 300, seed + 1)[0]
    expected = predict_raw(estimator, test_frame)
    rng = np.random.default_rng(seed)
    reordered = test_frame.iloc[:, rng.permutation(test_frame.shape[1])].assign(
        extra=[[1]] * len(test_frame)
    )
    is_red = (test_frame.colour == "red").to_numpy()
    only_red = reordered[is_red].astype({"colour": "category", "city": "category"})
    for X in only_red, pl.from_pandas(only_red), pa.table(only_red):
        assert np.array_equal(predict_raw(estimator, X), expected[is_red])
    for i in rng.integers(len(test_frame), size=4):
        for row in reordered.iloc[[i]], reordered.iloc[i], reordered.iloc[i].to_dict():
            assert np.array_equal(predict_raw(estimator, row)[0], expected[i])
    assert np.array_equal(
        estimator.model_._core.predict_reference(estimator._read_table(test_frame), 1).ravel(),
        expected.ravel(),
    )


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table, dict, "row"])
def test_predict_rejects_missing_or_duplicate_column_names(container):
    tree = hb.DecisionTreeRegressor().fit(pd.DataFrame({"p": [1, 2], "q": ["a", "b"]}), [0, 1])
    with pytest.raises(ValueError, match=r"lacks the columns \['q'\]"):
        tree.predict(
            {"p": 1, "Q": "a"} if container == "row" else container({"p": [1], "Q": ["a"]})
        )
    with pytest.raises(ValueError, match="more than one column named 'p'"):
        tree.predict(pa.table([[1], [1], ["a"]], names=["p", "p", "q"]))
    with pytest.raises(ValueError, match="column 'q' of X: some rows lack it"):
        tree.predict([{"p": 1, "q": "a"}, {"p": 1}])


@quick_settings
@given(seeds, learners, tasks)
def test_unknown_category_is_treated_as_missing_or_raises(seed, name, task):
    frame, y = make_frame(task, 500, seed)
    lenient = make_learner(name, task, handle_unknown="missing").fit(frame, y)
    strict = pickle.loads(
        pickle.dumps(make_learner(name, task, handle_unknown="error").fit(frame, y))
    )
    for column in "colour", "city":
        with_missing = frame.assign(**{column: None})
        assert np.array_equal(
            predict_raw(lenient, frame.assign(**{column: "new"})),
            predict_raw(lenient, with_missing),
        )
        assert np.array_equal(predict_raw(strict, with_missing), predict_raw(lenient, with_missing))
        for X in frame.assign(**{column: "new"}), {**frame.iloc[0], column: "new"}:
            with pytest.raises(ValueError, match=f"column '{column}' has 'new'"):
                strict.model_.predict(X)


@quick_settings
@given(seeds, learners, tasks)
def test_zero_weight_rows_do_not_affect_schema_or_model(seed, name, task):
    frame, y = make_frame(task, 500, seed)
    frame["late"] = None
    zero_weight_rows = frame[:10].assign(
        colour="secret", city="hidden", count=5000, late="only here"
    )
    rng = np.random.default_rng(seed)
    order = np.argsort(np.r_[np.arange(500), rng.integers(500, size=10)], kind="stable")
    combined, labels = pd.concat([frame, zero_weight_rows]).iloc[order], np.r_[y, y[:10]][order]
    weights = np.r_[rng.integers(1, 4, 500), np.zeros(10)]
    actual = make_learner(name, task).fit(combined, labels, weights[order])
    assert serialize_model(actual) == serialize_model(
        make_learner(name, task).fit(frame, y, weights[:500])
    )


@pytest.mark.parametrize(
    "labels", [[10, 20], [1, 0], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), ["p", "q"]]
)
def test_columns_are_matched_by_non_string_labels_and_named_rows(labels):
    frame = pd.DataFrame([[0, 0], [1, 0], [0, 1]], columns=labels)
    tree, reversed_frame = hb.DecisionTreeRegressor().fit(frame, [0, 1, 2]), frame.iloc[:, ::-1]
    inputs = [reversed_frame, frame.to_numpy(), reversed_frame.to_dict("records")]
    if "p" in frame:
        inputs += [list(reversed_frame.itertuples()), [row for _, row in reversed_frame.iterrows()]]
    assert all(tree.predict(X).tolist() == [0, 1, 2] for X in inputs)


def test_equal_intervals_uuids_and_categories_match_across_containers():
    def predicts_training_labels(column, test_column):
        tree = hb.DecisionTreeRegressor(max_depth=1).fit({"c": column}, [0, 1, 0])
        return tree.predict({"c": test_column}).tolist() == [0, 1, 0]

    assert predicts_training_labels(
        pd.cut([1, 2, 3], [0, 1, 2, 3]), pd.cut([1, 2, 3], [0.0, 1, 2, 3])
    )
    ids = [UUID(int=2**127 + i) for i in range(3)]
    if hasattr(pa, "uuid"):  # from pyarrow 18
        assert predicts_training_labels(ids, pa.array([i.bytes for i in ids], pa.uuid()))
    assert predicts_training_labels(pl.Series(["a", "b", "c"], dtype=pl.Object), (b"a", b"b", b"c"))
    assert predicts_training_labels(pd.Categorical([1, 2, 3]), pa.array([1, 2, 3]))
    with pytest.raises(ValueError, match=r"column 'c'.*not UTF-8"):
        predicts_training_labels(ids, pl.Series([i.bytes for i in ids]))


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
def test_null_in_arrow_dictionary_is_rejected_in_labels(name):
    with_null = pa.chunked_array([pa.array([1, 2, None]).dictionary_encode()])
    for forest in hb.RandomForestClassifier(2), hb.RandomForestRegressor(2):
        with pytest.raises(ValueError, match=name):
            forest.fit([[0], [1], [2]], **{"y": [0, 1, 1], name: with_null})


def test_predict_rejects_invalid_rows_and_lazy_or_ragged_tables():
    tree = hb.DecisionTreeRegressor().fit({"p": [1, 2], "q": ["a", "b"]}, [0, 1])
    with pytest.raises(TypeError, match="column 'q' of X: it has the list"):
        tree.predict({"p": 1, "q": ["a"]})
    with pytest.raises(TypeError, match="collect it first"):
        tree.predict(pl.LazyFrame({"p": [1], "q": ["a"]}))
    with pytest.raises(ValueError, match="column 'q'.*2 values"):  # noqa: RUF043
        tree.predict({"p": [1], "q": ["a", "b"]})
    with pytest.raises(ValueError, match="no names"):
        hb.DecisionTreeRegressor().fit([[1, 2], [2, 1]], [0, 1]).predict({"p": 1, "q": 2})
    assert tree.predict(pd.DataFrame({"p": [], "q": []})).shape == (0,)


def test_numeric_columns_are_not_copied():
    output = run_python("""
        import numpy as np, pandas as pd, polars as pl, pyarrow as pa, hornbeam as hb
        from helpers import measure_peak_megabytes

        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.integers(1, 9, (200_000, 60))).add_prefix("c")
        frame = frame.astype(dict.fromkeys(frame.columns[::2], float))
        y = frame.c0.to_numpy()
        estimator = hb.GradientBoostingRegressor(n_estimators=2, max_depth=2, n_jobs=2)
        with_missing = pa.table({c: pa.array(frame[c], mask=y == 1) for c in frame})
        chunks = pa.concat_tables([with_missing[:70_000], with_missing[70_000:]])
        for X in frame, pl.from_pandas(frame), pa.table(frame), chunks:
            estimator.fit(X[:999], y[:999]).predict(X[:999])
            megabytes = measure_peak_megabytes(lambda: estimator.fit(X, y).predict(X))
            print(megabytes < 0.7 * frame.size * 8 / 2**20)
    """)
    assert output.split() == ["True"] * 4


def test_saved_model_predicts_dicts_with_only_numpy(tmp_path):
    frame, y = make_frame("regression", 500)
    estimator = make_learner("leaf_wise", "regression").fit(frame[["count", "colour", "city"]], y)
    estimator.model_.save(tmp_path / "m.hbm")
    row = {"count": 3, "colour": "red", "city": frame.city.mode()[0]}
    output = run_python(f"""
        import sys, hornbeam as hb
        print(hb.load({str(tmp_path / "m.hbm")!r}).predict({row})[0])
        print(*{{"sklearn", "pandas", "narwhals", "scipy"}} & set(sys.modules))
    """)
    assert float(output) == estimator.predict(pd.DataFrame([row]))[0]
