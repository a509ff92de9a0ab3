"""Models of every type for the export tests, each with edge-case rows to predict."""

from dataclasses import dataclass, field
from functools import cache, partial

import model_file
import numpy as np
import pandas as pd
from helpers import (
    LEARNERS,
    TASKS,
    make_booster,
    make_data,
    make_frame,
    make_learner,
    make_mixed_data,
    make_pair_data,
    make_ranking_data,
    make_survival_data,
)
from model_file import Forest, Node

import hornbeam as hb

EPOCH = pd.Timestamp(0)


@dataclass
class Case:
    model: hb.Model
    X: object
    predict_arguments: dict = field(default_factory=dict)


def convert_columns(X):
    """Yield each column as float64 (times in seconds), or as strings with None for missing."""
    for _, column in pd.DataFrame(X).infer_objects().items():
        if column.dtype.kind == "M":
            column = (column.dt.tz_convert(None) if column.dt.tz else column) - EPOCH
        if column.dtype.kind == "m":
            column = column / pd.Timedelta(seconds=1)
        if column.dtype.kind == "O" and column.notna().any():
            yield np.array([None if pd.isna(text) else text for text in column], dtype=object)
        else:
            yield column.to_numpy(np.float64)


def make_boundary_rows(model, X):
    """Return rows that reach each split at or adjacent to its threshold, or with NaN or inf."""
    forest, batches = model_file.read_forest(model), [X[:100]]
    features = np.column_stack(
        [X, *(feature.encode_rows(X) for feature in forest.encoded_features)]
    )
    for _, root in forest.trees[:8]:
        for node, rows, _ in root.route_rows(features):
            if not node.children or node.branch_by_category is not None or len(rows) == 0:
                continue
            row, terms = features[rows[:1]], node.terms or [(node.feature, 1.0)]
            column, weight = max(terms, key=lambda term: abs(term[1]))
            if column >= X.shape[1]:
                continue
            with np.errstate(all="ignore"):
                other_terms = sum(
                    w * node.read_term_values(row, c)[0] for c, w in terms if c != column
                )
                boundary = (node.threshold - other_terms) / weight
                copies = np.repeat(X[rows[:1]], 7, axis=0)
                adjacent = np.nextafter(boundary, [-np.inf, np.inf])
                copies[:, column] = [
                    boundary,
                    *adjacent,
                    np.float32(boundary),
                    np.nan,
                    np.inf,
                    -np.inf,
                ]
            batches.append(copies)
    # 0.5 is an unknown category in a categorical column, and 1e39 overflows float32.
    for value in np.nan, 0.5, -0.0, 1e39:
        for column in range(X.shape[1]):
            batches.append(X[:8].copy())
            batches[-1][:, column] = value
    return np.concatenate(batches)


def add_unknown_categories(frame):
    frame = frame.copy()
    for i, name in enumerate(frame):
        if frame[name].dtype.kind == "O" and frame[name].notna().any():
            frame.loc[i::11, name], frame.loc[i + 1 :: 13, name] = "never seen", None
    return frame


def make_matrix_case(estimator, X, y, **fit_arguments):
    model = estimator.fit(X, y, **fit_arguments).model_
    X = make_boundary_rows(model, X)
    if "offset" not in fit_arguments:
        return Case(model, X)
    return Case(
        model,
        X,
        {
            "offset": np.resize(
                fit_arguments["offset"], (len(X), *np.shape(fit_arguments["offset"])[1:])
            )
        },
    )


def make_frame_case(estimator, frame, y):
    return Case(estimator.fit(frame, y).model_, add_unknown_categories(frame[:300]))


def make_mixed_case(name, task, **params):
    size_params = {} if name == "AdaBoost" else {"max_depth": 5}
    estimator = make_learner(name, task, categorical_features=[3, 4], **size_params, **params)
    return make_matrix_case(estimator, *make_mixed_data(task, 700))


def make_column_types_case(name, task, **params):
    return make_frame_case(make_learner(name, task, **params), *make_frame(task, 900))


def make_boosting_case(task, **params):
    return make_matrix_case(
        make_booster(task, max_depth=3, **params), *make_data(task, missing=0.05)
    )


def make_offset_case(task, *shape):
    offset = np.random.default_rng(0).normal(size=(600, *shape))
    return make_matrix_case(make_booster(task, max_depth=3), *make_data(task), offset=offset)


def make_label_case(name, labels):
    X, y = make_data("binary" if len(labels) == 2 else "multiclass", 200)
    return make_matrix_case(make_learner(name, "binary", max_depth=2), X, np.array(labels)[y])


def make_multi_target_case(name, task, thresholds=None, **params):
    X, y = make_data("regression", 300)
    Y = np.column_stack([y, X[:, 2], -X[:, 3]])
    if thresholds:
        Y = np.column_stack([np.digitize(*pair) for pair in zip(Y.T, thresholds, strict=True)])
    return make_matrix_case(make_learner(name, task, max_depth=3, **params), X, Y)


def make_auto_config_case(task):
    """The model has dense projections with imputed values, and pair projections without."""
    X, _ = make_data(task, 400, 12)
    y = X[:, 2:].sum(axis=1) + 4 * np.abs(X[:, 0] - X[:, 1])
    y = y if task == "regression" else np.digitize(y, [3, 6])
    X[:8, 0] = np.nan
    return make_matrix_case(make_booster(task, n_estimators="auto", learning_rate=0.5), X, y)


def make_deep_oblique_case():
    X, y = make_mixed_data("regression", 2000)
    y += np.nan_to_num(X[:, 4]) / 400  # Without signal, this column would be in no projection.
    estimator = hb.RandomForestRegressor(
        n_estimators=2, oblique=True, multiway=True, categorical_features=[3]
    )
    return make_matrix_case(estimator, X, y)


def make_pair_encoding_case(task):
    case = make_frame_case(make_booster(task, n_estimators=20), *make_pair_data(task, 6000))
    assert {len(s.columns) for s in model_file.read_forest(case.model).encoded_features} == {1, 2}
    return case


def make_id_case(name):
    """Unknown ids map to the rare category, which the trees distinguish from missing."""
    ids = pd.Series([f"id {i}" if i % 4 else ["<rare>", None, "nan"][i % 3] for i in range(300)])
    frame = pd.DataFrame({"id": ids, "x": np.arange(300.0) % 7})
    y = 5.0 * ids.isna() + (ids == "nan") - (ids == "<rare>") + frame.x / 9
    return make_frame_case(make_learner(name, "regression"), frame, y)


def make_special_names_case():
    names = ["label", "raw", "", "x2", "_9", "nodes", 'distance, km [a<b] "\\', "größe\n", "rows"]
    X, y = make_data("multiclass", 300, len(names))
    frame = pd.DataFrame(X, columns=names)
    texts = np.array(["", " ", "None", "nan", "a\0b", "a", "Infinity", '"\U0001f333'], dtype=object)
    frame["probabilities"] = texts[(2 * y + np.arange(300) % 4) % 8]
    frame["never filled"] = None
    return make_frame_case(make_learner("RandomForest", "multiclass", max_features=None), frame, y)


def make_extreme_categories_case():
    values = np.array([-3, -0.0, 5e-324, 0.1, np.float32(0.1), 2.0**53 - 2, 2.0**53 - 1, np.nan])
    X = np.tile(values, 10)[:, None]
    estimator = hb.DecisionTreeRegressor(categorical_features=[0])
    return Case(estimator.fit(X, np.arange(80) % 8).model_, np.vstack([X, -X, X + np.inf]))


def make_unnamed_text_case():
    frame, y = make_frame("binary", 300)
    X = frame[["x", "colour"]].to_numpy(object)
    return Case(make_booster("binary").fit(X, y).model_, X)


def make_manual_case(*trees, base_scores=(0.25,)):
    model = model_file.build_model(Forest(2, list(base_scores), list(trees)))
    return Case(model, make_boundary_rows(model, np.random.default_rng(0).normal(size=(9, 2))))


def make_stump(threshold, missing_left):
    leaves = [Node(value=(0.1,)), Node(value=(7 + missing_left,))]
    return Node(threshold=threshold, missing_left=missing_left, children=leaves, gain=np.inf)


def make_very_deep_case(depth=20_000):
    node = Node(value=(-1.0,))
    for level in reversed(range(depth)):
        node = Node(threshold=float(level), children=[Node(value=(level / 3,)), node])
    model = model_file.build_model(Forest(1, [0.0], [(0, node)]))
    return Case(model, np.array([[0], [0.5], [depth - 1], [depth], [np.nan]]))


def make_ranking_case():
    X, y, qid = make_ranking_data(300, 20)
    return make_matrix_case(hb.GradientBoostingRanker(n_estimators=4), X, y, qid=qid)


def make_fraction_case():
    X, y = make_data("regression")
    estimator = make_booster("regression", loss="cross_entropy")
    return make_matrix_case(estimator, X, 1 / (1 + np.exp(-y)))


def make_poisson_case():
    X, y = make_data("regression")
    return make_matrix_case(
        make_booster("regression", loss="poisson", max_depth=3), X, np.exp(y).round()
    )


_CASE_FACTORIES = {
    **{
        f"{name} {task}": partial(make_mixed_case, name, task)
        for name in LEARNERS
        for task in TASKS
    },
    **{
        f"{name} frame": partial(make_column_types_case, name, TASKS[i % 3])
        for i, name in enumerate(LEARNERS)
    },
    **{
        f"{name} oblique": partial(make_mixed_case, name, TASKS[i % 3], oblique=True)
        for i, name in enumerate(LEARNERS)
    },
    **{
        f"{name} multiway": partial(make_column_types_case, name, TASKS[i % 3], multiway=True)
        for i, name in enumerate(LEARNERS[:-1])
    },
    "deep oblique": make_deep_oblique_case,
    "vector leaves": partial(make_boosting_case, "multiclass", vector_leaves=True),
    "one tree per class": partial(make_boosting_case, "multiclass", vector_leaves=False),
    "quantiles": partial(
        make_boosting_case, "regression", loss="quantile", quantile=[0.49, 0.5, 0.51]
    ),
    "poisson": make_poisson_case,
    "normal": partial(make_boosting_case, "regression", loss="normal"),
    "fractions": make_fraction_case,
    "aft": lambda: make_matrix_case(
        make_booster("regression", loss="aft", max_depth=3), *make_survival_data(300)
    ),
    "ranker": make_ranking_case,
    "offset": partial(make_offset_case, "binary"),
    "offsets": partial(make_offset_case, "multiclass", 3),
    "boolean labels": partial(make_label_case, "level_wise", [True, False]),
    "large labels": partial(make_label_case, "AdaBoost", [2**62 + 1, -3, 2**62]),
    "float labels": partial(make_label_case, "RandomForest", [1.0, -2.0, 1e15]),
    "text labels": partial(make_label_case, "level_wise", ["", "größe", 'a "b"']),
    "targets": partial(make_multi_target_case, "RandomForest", "regression"),
    "boosted targets": partial(make_multi_target_case, "level_wise", "regression"),
    "class targets": partial(
        make_multi_target_case, "ExtraTrees", "binary", [[0], [-1, 0, 1], [9]]
    ),
    "multilabel": partial(make_multi_target_case, "level_wise", "binary", [[0], [0], [1]]),
    "default regression": partial(make_auto_config_case, "regression"),
    "default multiclass": partial(make_auto_config_case, "multiclass"),
    "pairs": partial(make_pair_encoding_case, "regression"),
    "pairs by class": partial(make_pair_encoding_case, "multiclass"),
    "ids": partial(make_id_case, "DecisionTree"),
    "boosted ids": partial(make_id_case, "level_wise"),
    "special characters": make_special_names_case,
    "extreme categories": make_extreme_categories_case,
    "unnamed text": make_unnamed_text_case,
    "one class": lambda: make_matrix_case(
        make_learner("RandomForest", "binary"), np.eye(4), ["only"] * 4
    ),
    "tied leaf": lambda: make_matrix_case(
        hb.DecisionTreeClassifier(), np.ones((4, 1)), [3, 2, 2, 3]
    ),
    "no trees": lambda: make_manual_case(base_scores=(0.25, -3.0)),
    "single-leaf trees": lambda: make_manual_case(
        (0, make_stump(0, True)),
        (0, Node(value=(0.3,))),
        (0, make_stump(1, False)),
        (0, Node(value=(9.0,))),
    ),
    "infinite thresholds": lambda: make_manual_case(
        *((0, make_stump(edge, left)) for edge in (-np.inf, np.inf) for left in (True, False))
    ),
    "overlapping outputs": lambda: make_manual_case(
        (1, Node(children=[Node(value=(1.0, 2.0)), Node(value=(3.0, 4.0))])),
        (2, make_stump(0.5, True)),
        base_scores=(1.0, 2.0, 3.0, 4.0),
    ),
    "very deep": make_very_deep_case,
}
CASE_NAMES = list(_CASE_FACTORIES)


@cache
def get_case(name):
    return _CASE_FACTORIES[name]()
