"""Errors for common mistakes name the value and the remedy."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_learner

FRAME = pd.DataFrame({"age": [1.0, 2, 3, 4], "income": [4.0, 3, 1, 2], "height": [1.0, 1, 2, 2]})
y = [0, 1, 0, 1]


@pytest.mark.parametrize("value", [-1, 0])
@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        *[
            (name, parameter)
            for name in ("DecisionTree", "RandomForest", "AdaBoost", "leaf_wise")
            for parameter in ("max_depth", "max_leaf_nodes", "max_bins", "max_features")
        ],
        ("RandomForest", "max_samples"),
        ("leaf_wise", "max_features_per_tree"),
        ("leaf_wise", "n_iter_no_change"),
        ("leaf_wise", "time_limit"),
    ],
)
def test_non_positive_limit_suggests_none(name, parameter, value):
    with pytest.raises(ValueError, match=f"got {value}. Pass {parameter}=None"):
        make_learner(name, "regression", **{parameter: value}).fit(FRAME, y)
    make_learner(name, "regression", **{parameter: None}).fit(np.eye(20), y * 5)


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pd.Categorical])
@pytest.mark.parametrize("name", ["DecisionTree", "leaf_wise"])
def test_text_target_of_regressor_suggests_classifier(name, convert):
    with pytest.raises(ValueError, match=r"has the text 'no'; use a classifier .* or convert y"):
        make_learner(name, "regression").fit(FRAME, convert(["no", "yes"] * 2))


def test_text_validation_target_is_named():
    with pytest.raises(ValueError, match="y_val must hold numbers, but has the text '1'"):
        make_learner("leaf_wise", "regression").fit(FRAME, y, X_val=FRAME, y_val=["1"] * 4)


@pytest.mark.parametrize(
    ("renames", "remedy"),
    [
        ({"income": "incom"}, "rename 'incom' to 'income'$"),
        ({"age": " AGE", "height": "heigth"}, "rename ' AGE' to 'age', 'heigth' to 'height'$"),
        ({"income": "zip"}, "add them"),
    ],
)
def test_absent_column_suggests_similar_unused_column(renames, remedy):
    estimator = make_learner("DecisionTree", "regression").fit(FRAME, y)
    frame = FRAME.rename(columns=renames)
    with pytest.raises(ValueError, match=remedy):
        estimator.predict(frame)
    with pytest.raises(ValueError, match=remedy):
        estimator.model_.predict(frame.iloc[0].to_dict())


@pytest.mark.parametrize(
    "params",
    [
        {"categorical_features": ["Incom"]},
        {"monotonic_cst": {"Incom": 1}},
        {"interaction_cst": [["Incom"]]},
    ],
    ids=str,
)
def test_misspelled_column_in_parameter_suggests_similar_column(params):
    with pytest.raises(ValueError, match="did you mean 'income'"):
        make_learner("leaf_wise", "regression", **params).fit(FRAME, y)


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (-3, 123456789)], ids=str)
@pytest.mark.parametrize("name", ["AdaBoost", "leaf_wise"])
def test_single_class_error_shows_the_label(name, labels):
    estimator = make_learner(name, "binary")
    with pytest.raises(ValueError, match=f"only one class, {labels[0]!r}; .* another class"):
        estimator.fit(FRAME, [labels[0]] * 4)
    with pytest.raises(ValueError, match=f"weight above 0, {labels[1]!r}; .* sample_weight"):
        estimator.fit(FRAME, list(labels) * 2, sample_weight=y)
