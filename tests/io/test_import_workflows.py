"""Tests of importing models from common workflows, against the source library's predictions."""

import json
import pickle

import catboost as cb
import lightgbm as lgb
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
import xgboost as xgb
from import_checks import assert_same_predictions, make_categorical_frame, make_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree

import hornbeam as hb

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names", "ignore:Sparse arrays from pandas"
)

FLOAT32_TOLERANCE = 5e-6
LIGHTGBM = {"n_estimators": 4, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
XGBOOST = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1, "enable_categorical": True}
CATBOOST = {"iterations": 4, "depth": 3, "thread_count": 1, "verbose": 0}
CATBOOST |= {"learning_rate": 0.5, "allow_writing_files": False}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_codes(rng):
    codes = rng.integers(8, size=800)
    return np.c_[rng.normal(size=len(codes)), codes], np.sin(2 * codes)


def import_and_reload(source, data=None):
    return pickle.loads(pickle.dumps(hb.import_model(source, data=data)))


class TestColumns:
    @pytest.mark.parametrize("missing", [np.nan, 0])
    @pytest.mark.parametrize("dtype", [bool, float])
    def test_xgboost_reads_fill_values_of_sparse_frame_as_zeros(self, rng, dtype, missing):
        codes = rng.integers(5, size=200)
        frame = pd.get_dummies(pd.Series(codes), prefix="kind", sparse=True, dtype=dtype)
        source = xgb.XGBRegressor(**XGBOOST, missing=missing).fit(frame, np.sin(2 * codes))
        model, dense = import_and_reload(source), frame.sparse.to_dense()
        assert_same_predictions(model, source, frame, FLOAT32_TOLERANCE)
        assert_array_equal(model.predict(hb.Dataset(frame)), model.predict(dense))
        assert_array_equal(model.shap_values(frame), model.shap_values(dense))

    def test_lightgbm_names_match_with_spaces_or_underscores(self, rng):
        frame = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a b", "c_d (e f)", "größe"])
        source = lgb.LGBMRegressor(**LIGHTGBM).fit(frame, frame @ [1, 2, 3])
        model, expected = import_and_reload(source), source.predict(frame)
        reordered = frame.iloc[:, ::-1]
        underscored = reordered.rename(columns=lambda name: name.replace(" ", "_"))
        for table in (
            reordered,
            underscored,
            underscored.assign(**{"a b": 0}),
            reordered.to_dict("records"),
            pl.from_pandas(reordered),
            hb.Dataset(reordered),
        ):
            assert_allclose(model.predict(table), expected, atol=1e-12)
        assert_allclose(model.predict(frame.iloc[0].to_dict()), expected[:1], atol=1e-12)
        for data in reordered, pl.from_pandas(reordered), pa.table(reordered):
            assert hb.import_model(source, data=data).feature_names == list(frame)

    @pytest.mark.parametrize("library", ["sklearn", "lightgbm", "xgboost", "catboost"])
    def test_permuted_integer_labels_are_read_as_in_training(self, rng, library):
        source = {
            "sklearn": tree.DecisionTreeRegressor(max_depth=3),
            "lightgbm": lgb.LGBMRegressor(**LIGHTGBM),
            "xgboost": xgb.XGBRegressor(**XGBOOST),
            "catboost": cb.CatBoostRegressor(**CATBOOST),
        }[library]
        frame = pd.DataFrame(rng.normal(size=(200, 3)))
        permuted, y = frame[[2, 0, 1]], frame[0] - frame[1]
        tables = permuted, [row for _, row in permuted.iterrows()], hb.Dataset(permuted)
        # scikit-learn does not record integer labels.
        for X in permuted, permuted.to_numpy(), *([] if library == "sklearn" else [frame]):
            expected = source.fit(X, y).predict(X)
            for model in import_and_reload(source), import_and_reload(source, X):
                for table in tables:
                    assert_allclose(model.predict(table), expected, atol=FLOAT32_TOLERANCE)

    def test_other_models_match_names_exactly(self):
        frame = pd.DataFrame({"a_b": [0, 1]})
        model = hb.import_model(tree.DecisionTreeRegressor().fit(frame, [0, 1]))
        with pytest.raises(ValueError, match="a_b"):
            model.predict(frame.rename(columns={"a_b": "a b"}))

    def test_xgboost_multiindex_names_come_from_data(self):
        X, y = make_table("regression")
        frame = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["a", "b"], ["min", "max"]]))
        source = xgb.XGBRegressor(**XGBOOST).fit(frame, y)
        assert_same_predictions(
            hb.import_model(source, data=frame), source, frame, FLOAT32_TOLERANCE
        )

    def test_lightgbm_rounds_integer_array_to_float32(self, rng):
        X = 20260100 + rng.integers(30, size=(900, 1))
        source = lgb.LGBMRegressor(**LIGHTGBM).fit(X, np.sin(X[:, 0]))
        assert_same_predictions(hb.import_model(source, data=X), source, X)

    @pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
    @pytest.mark.parametrize(
        ("start", "span"), [(20260100, 31), (-20260130, 31), (1_700_000_000, 5000), (0, 10**9)]
    )
    @pytest.mark.parametrize("zero_count", [0, 50])
    def test_lightgbm_rounding_is_inferred_without_data(self, rng, dtype, start, span, zero_count):
        values = np.r_[np.zeros(zero_count, int), start + rng.integers(span, size=600)]
        X = np.c_[values, rng.integers(-3, 4, len(values))].astype(dtype)
        for table in X, pd.DataFrame(X):
            source = lgb.LGBMRegressor(**LIGHTGBM).fit(table, np.sin(values) + X[:, 1])
            model = hb.import_model(source)
            assert_same_predictions(model, source, table)
            if dtype != np.float32:
                assert model.to_json() == hb.import_model(source, data=table).to_json()

    @pytest.mark.parametrize("labels", [[0, 1], [7, 3]])
    def test_catboost_finds_categories_under_integer_labels(self, rng, labels):
        X, y = make_codes(rng)
        frame = pd.DataFrame(dict(zip(labels, [X[:, 0], X[:, 1].astype(int)], strict=True)))
        source = cb.CatBoostRegressor(**CATBOOST, one_hot_max_size=9, cat_features=[1])
        assert_same_predictions(hb.import_model(source.fit(frame, y), data=frame), source, frame)


class TestCategoryCodes:
    @pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
    def test_fractional_codes_are_rounded_as_in_the_source(self, rng, library):
        X, y = make_codes(rng)
        if library == "lightgbm":
            source = lgb.LGBMRegressor(**LIGHTGBM).fit(X, y, categorical_feature=[1])
        else:
            source = xgb.XGBRegressor(**XGBOOST, feature_types=["q", "c"]).fit(X, y)
        offsets = [0, 0.5, -1e-12, -1e-3]
        codes = [*np.add.outer(np.arange(-2, 10), offsets).ravel(), -0.0, np.nan, 1e12]
        rows = np.c_[np.zeros(len(codes)), codes]
        model = import_and_reload(source)
        assert_same_predictions(model, source, rows, FLOAT32_TOLERANCE)
        session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
        assert_allclose(session.run(None, {"X": rows})[0].ravel(), model.predict(rows), atol=1e-12)
        rounding = json.loads(model.to_json())["columns"][1]["rounding"]
        assert rounding == {"lightgbm": "truncate", "xgboost": "floor_float32"}[library]

    @pytest.mark.parametrize("code_count", [3, 5])
    @pytest.mark.parametrize("declared_rating_count", [5, 7])
    def test_ambiguous_lightgbm_categories_need_data(self, rng, declared_rating_count, code_count):
        ratings, codes = rng.integers(1, 6, 600), rng.integers(code_count, size=600)
        rating_type = pd.CategoricalDtype(range(1, declared_rating_count + 1), ordered=True)
        frame = pd.DataFrame({"rating": pd.Series(ratings).astype(rating_type), "day": codes})
        source = lgb.LGBMRegressor(**LIGHTGBM)
        source.fit(frame, ratings + 3 * (codes % 2), categorical_feature=["day"])
        with pytest.raises(ValueError, match="data="):
            hb.import_model(source)
        assert_same_predictions(hb.import_model(source, data=frame), source, frame)

    def test_lightgbm_category_with_flags_and_counts_needs_no_data(self, rng):
        month, weekday, flag = rng.integers([12, 7, 2], size=(900, 3)).T
        frame = pd.DataFrame({"weekday": weekday, "month": pd.Categorical(month + 1), "flag": flag})
        source = lgb.LGBMRegressor(**LIGHTGBM).fit(frame, np.sin(month) + weekday % 2)
        assert_same_predictions(hb.import_model(source), source, frame)


class TestContinuedTraining:
    @pytest.mark.parametrize("batch_codes", [[0, 1, 2, 4, 5, 6, 7], [1, 2], [6]], ids=str)
    @pytest.mark.parametrize("is_frame", [False, True])
    def test_lightgbm_batch_with_absent_categories_matches(self, rng, is_frame, batch_codes):
        X, y = make_codes(rng)
        in_batch = np.isin(X[:, 1], batch_codes)
        batch = X[in_batch]
        if is_frame:
            X, batch = (
                pd.DataFrame({"x": rows[:, 0], "code": pd.Categorical(rows[:, 1] * 10)})
                for rows in (X, batch)
            )
        first = lgb.LGBMRegressor(**LIGHTGBM).fit(X, y, categorical_feature=[1])
        continued = lgb.LGBMRegressor(**LIGHTGBM)
        continued.fit(batch, y[in_batch], categorical_feature=[1], init_model=first)
        for source in continued, first.booster_.refit(batch, y[in_batch]):
            assert_same_predictions(hb.import_model(source), source, X)

    @pytest.mark.parametrize("categorical_features", [([1], []), ([], [1])], ids=str)
    def test_lightgbm_column_type_change_is_supported(self, rng, categorical_features):
        X, y = make_codes(rng)
        source = None
        for columns in categorical_features:
            estimator = lgb.LGBMRegressor(**LIGHTGBM)
            source = estimator.fit(X, y, categorical_feature=columns, init_model=source)
        X[:3, 1] = [8, 100, np.nan]
        model = hb.import_model(source)
        assert_same_predictions(model, source, X)
        with pytest.raises(ValueError, match=r"2\.7"):
            model.predict([[0, 2.7]])

    @pytest.mark.filterwarnings("ignore:(?s).*num_parallel_tree")  # 3.5 inherits it from `first`
    def test_xgboost_changes_parallel_tree_count_and_stops_early(self):
        X, y = make_table("regression")
        first = xgb.XGBRegressor(**XGBOOST).fit(X[:200], y[:200])
        params = {"n_estimators": 30, "num_parallel_tree": 3, "early_stopping_rounds": 2}
        source = xgb.XGBRegressor(**XGBOOST | params, learning_rate=1)
        source.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], xgb_model=first, verbose=False)
        assert 4 <= source.best_iteration < source.get_booster().num_boosted_rounds() - 1
        assert_same_predictions(hb.import_model(source), source, X, FLOAT32_TOLERANCE)

    def test_xgboost_batch_lacks_categories_and_model_is_sliced(self):
        frame, y = make_categorical_frame("regression")
        frame["word"] = frame["word"].cat.rename_categories(lambda word: word.replace("ö", "o"))
        in_batch = (frame["code"] != 30).to_numpy()
        batch = frame[in_batch].assign(code=lambda rows: rows["code"].cat.remove_categories(30))
        first = xgb.XGBRegressor(**XGBOOST).fit(frame, y)
        source = xgb.XGBRegressor(**XGBOOST).fit(batch, y[in_batch], xgb_model=first)
        assert_same_predictions(hb.import_model(source), source, frame, FLOAT32_TOLERANCE)
        sliced = source.get_booster()[1:7:2]
        expected = sliced.inplace_predict(frame)
        model = hb.import_model(sliced, data=frame)  # a slice loses its categories in XGBoost 3.2
        assert_allclose(model.predict(frame), expected, atol=FLOAT32_TOLERANCE)

    @pytest.mark.filterwarnings("ignore:(?s).*updater")
    def test_xgboost_pruned_categorical_splits_match(self, rng):
        X, y = make_codes(rng)
        first = xgb.XGBRegressor(**XGBOOST, feature_types=["q", "c"]).fit(X, y).get_booster()
        matrix = xgb.DMatrix(X, y, feature_types=["q", "c"], enable_categorical=True)
        params = {"process_type": "update", "updater": "prune", "gamma": 100}
        source = xgb.train(params, matrix, 4, xgb_model=first)
        expected = source.inplace_predict(X)
        assert_allclose(hb.import_model(source).predict(X), expected, atol=FLOAT32_TOLERANCE)

    def test_histogram_boosting_batch_with_absent_category_matches(self, rng):
        X, y = make_codes(rng)
        source = ensemble.HistGradientBoostingRegressor(
            max_iter=3, categorical_features=[1], warm_start=True
        )
        in_batch = X[:, 1] < 6
        source.fit(X, y).set_params(max_iter=5).fit(X[in_batch], y[in_batch])
        assert_same_predictions(hb.import_model(source), source, X)


class TestCombinedModels:
    @pytest.mark.parametrize("labels", [["yes", "no"], [7, -1], ["z", "a", "m"]], ids=str)
    def test_catboost_summed_classifiers_match(self, labels, tmp_path):
        X, y = make_table("binary" if len(labels) == 2 else "multiclass")
        members = [
            cb.CatBoostClassifier(**CATBOOST, random_seed=seed).fit(X, np.array(labels)[y])
            for seed in range(2)
        ]
        summed = cb.sum_models([cb.sum_models(members, [0.3, 0.2]), members[0]], [1, 0.5])
        summed.save_model(str(path := tmp_path / "model.json"), format="json")
        classifier, regressor = cb.to_classifier(summed), cb.to_regressor(summed)
        for source in classifier, summed, path:
            assert_same_predictions(hb.import_model(source), classifier, X)
        assert_same_predictions(hb.import_model(regressor), regressor, X)

    def test_catboost_summed_one_versus_all_is_rejected(self):
        member = cb.CatBoostClassifier(**CATBOOST, loss_function="MultiClassOneVsAll")
        member.fit(*make_table("multiclass"))
        with pytest.raises(ValueError, match="MultiClassOneVsAll"):
            hb.import_model(cb.sum_models([member, member]))

    def test_catboost_summed_poisson_regressors_return_raw_scores(self):
        X, y = make_table("multiclass")
        member = cb.CatBoostRegressor(**CATBOOST, loss_function="Poisson").fit(X, y)
        source = cb.to_regressor(cb.sum_models([member, member], [0.5, 0.5]))
        assert_same_predictions(hb.import_model(source), source, X)

    @pytest.mark.parametrize(("class_count", "rare_class"), [(2, 0), (2, 1), (4, 0), (4, 2)])
    def test_bagging_members_with_absent_class_match(self, rng, class_count, rare_class):
        X = rng.normal(size=(100, 3))
        y = rng.choice(np.delete(np.arange(class_count), rare_class), len(X))
        y[0] = rare_class
        with sklearn.config_context(enable_metadata_routing=True):
            member = tree.DecisionTreeClassifier().set_fit_request(sample_weight=False)
            source = ensemble.BaggingClassifier(member, random_state=0).fit(X, 10 * y)
        assert min(member.n_classes_ for member in source.estimators_) < class_count
        assert_same_predictions(hb.import_model(source), source, X)

    def test_bagging_follows_n_estimators(self):
        X, y = make_table("regression")
        source = ensemble.BaggingRegressor(n_estimators=4, random_state=0).fit(X, np.c_[y, -y])
        assert_same_predictions(hb.import_model(source.set_params(n_estimators=2)), source, X)
        del source.estimators_[1:]
        with pytest.raises(ValueError, match="n_estimators=2"):
            hb.import_model(source)


@pytest.mark.parametrize(
    ("objective", "base_score"),
    [
        *(("binary:logistic", score) for score in (1e-9, 0.9999, 1 - 1e-7)),
        *((name, 1e-9) for name in ("count:poisson", "reg:tweedie", "reg:gamma", "survival:cox")),
    ],
)
def test_xgboost_extreme_base_score_matches(objective, base_score):
    X = np.arange(4.0)[:, None]
    matrix = xgb.DMatrix(X, np.ones(4))
    source = xgb.train({"objective": objective, "base_score": base_score, "nthread": 1}, matrix, 1)
    expected = source.predict(matrix, output_margin=True)
    assert_allclose(hb.import_model(source).predict_raw(X), expected, rtol=1e-6)


@pytest.mark.parametrize("footer_start", ["\n\nfeature_importances:", "\nparameters:"])
@pytest.mark.parametrize("is_frame", [False, True])
def test_lightgbm_file_without_parameters_is_supported(rng, is_frame, footer_start, tmp_path):
    X, y = make_categorical_frame("regression") if is_frame else make_codes(rng)
    source = lgb.LGBMRegressor(**LIGHTGBM)
    source.fit(X, y, categorical_feature="auto" if is_frame else [1])
    text = source.booster_.model_to_string()
    categories_line = text.partition("end of parameters\n")[2] if is_frame else ""
    (path := tmp_path / "model.txt").write_text(text.partition(footer_start)[0] + categories_line)
    for stripped in path, lgb.Booster(model_file=path):
        assert_same_predictions(hb.import_model(stripped), source, X)
