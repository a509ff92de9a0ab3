"""Writes small models of the installed XGBoost, and its predictions, to tests/saved.

XGBoost 3.3 and later need Python 3.12, so the suite cannot fit their models on Python 3.11.
test_import_saved_xgboost.py reads these files instead. Run this script for each release that
changes the model format. It needs xgboost, pandas and scikit-learn, but not Hornbeam.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

ROW_COUNT = 300
SAVED_ROW_COUNT = 40


def make_frame(rng):
    def draw_categories(categories):
        return pd.Categorical.from_codes(rng.integers(-1, len(categories), ROW_COUNT), categories)

    return pd.DataFrame(
        {
            "x": rng.normal(size=ROW_COUNT).round(2),
            "text": draw_categories(["z", "Zürich", "", "東京", "a b", "é"]),
            "signed": draw_categories([30, -2, 7, 100]),
            "unsigned": draw_categories(np.array([65535, 3, 40000], np.uint16)),
        }
    )


def fit_models(frame):
    codes = [frame[name].cat.codes.to_numpy(float) for name in ("text", "signed", "unsigned")]
    y = frame["x"].to_numpy() + sum(np.sin(2 * column) for column in codes)
    classes = np.digitize(y, [-0.5, 0.5])
    regressor, classifier = xgb.XGBRegressor, xgb.XGBClassifier
    small = {"n_estimators": 1, "max_depth": 1, "min_child_weight": 0}
    cases = {
        "partition": (classifier, y > 0, {"max_cat_to_onehot": 1}),
        "one-hot": (regressor, y, {"max_cat_to_onehot": 100}),
        "vector-leaves": (classifier, classes, {"multi_strategy": "multi_output_tree"}),
        "dropout": (regressor, y, {"rate_drop": 0.5, "one_drop": 1}),
        "quantiles": (
            regressor,
            y,
            {"objective": "reg:quantileerror", "quantile_alpha": [0.49, 0.5], "n_estimators": 1},
        ),
        "logistic-near-one": (classifier, y > 0, {**small, "base_score": 1 - 1e-7}),
        "poisson-zero-labels": (regressor, 0 * y, {**small, "objective": "count:poisson"}),
    }
    for objective in "reg:tweedie", "reg:gamma", "survival:cox":
        params = {**small, "objective": objective, "base_score": 1e-9}
        cases[objective.partition(":")[2]] = regressor, 1e-9 * np.exp(y), params
    defaults = {"n_estimators": 2, "max_depth": 3, "enable_categorical": True, "n_jobs": 1}
    return {
        name: estimator_class(**defaults | params).fit(frame, target)
        for name, (estimator_class, target, params) in cases.items()
    }


def write_fixtures():
    release = ".".join(xgb.__version__.split(".")[:2])
    output_directory = Path(__file__).parents[1] / "saved" / f"xgboost-{release}"
    output_directory.mkdir(exist_ok=True)
    frame = make_frame(np.random.default_rng(0))
    rows = frame[:SAVED_ROW_COUNT]
    expected = {}
    for name, model in fit_models(frame).items():
        for suffix in "json", "ubj":
            model.save_model(output_directory / f"{name}.{suffix}")
        predict = getattr(model, "predict_proba", model.predict)
        expected[name] = {
            "margins": model.predict(rows, output_margin=True).tolist(),
            "predictions": predict(rows).tolist(),
        }
    columns = rows.astype(object).where(rows.notna(), None).to_dict("list")
    document = {"xgboost_version": xgb.__version__, "columns": columns, "models": expected}
    (output_directory / "expected.json").write_text(json.dumps(document) + "\n")


if __name__ == "__main__":
    write_fixtures()
