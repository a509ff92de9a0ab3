"""Training data for other libraries, and comparisons of an imported model with its source."""

import pickle

import numpy as np
import pandas as pd
from helpers import make_data, threshold_target

import hornbeam as hb

LEAF_NODE, THRESHOLD_NODE = 0, 1

SPECIAL_VALUES = [0.0, -0.0, 1e-36, -1e-36, 1e-35, -1e-35, 1e-46, -999.0, 3e38, -3e38]


def make_table(task, missing=0.1, n_rows=400):
    """Generate a table with zeros, and with integers that are indistinguishable in float32."""
    X, y = make_data(task, n_rows, 4, missing)
    X[::3, 0] = 0
    X[:, 1] = np.round(20 * X[:, 1]) + 20260128
    return X, y


def make_categorical_frame(task, n_rows=600):
    """Generate a frame whose categorical columns have unsorted categories, and its targets."""
    rng = np.random.default_rng(0)
    x, word, code = rng.normal(size=n_rows), *rng.integers([40, 5], size=(n_rows, 2)).T
    y = x + np.sin(5 * word) + np.cos(3 * code)
    word[(y > 0.5) & (rng.random(n_rows) < 0.2)] = -1
    code[(y < 0) & (rng.random(n_rows) < 0.2)] = -1
    frame = pd.DataFrame(
        {
            "x": x,
            "word": pd.Categorical.from_codes(word, [f"wörd {i * 7 % 40}" for i in range(40)]),
            "flag": rng.integers(2, size=n_rows),
            "code": pd.Categorical.from_codes(code, [30, -2, 7, 100, 1]),
        }
    )
    return frame, threshold_target(task, y)


def add_unknown_categories(frame):
    """Reorder the categories, and put an unknown category in every third row."""
    frame = frame.astype({"word": object, "code": object})
    frame.loc[::3, "word"], frame.loc[1::3, "code"] = "new", 5
    return frame.astype({"word": "category", "code": "category"})


def get_trees(model):
    return [model._core.structure.get_tree(i) for i in range(model.n_trees)]


def make_boundary_rows(model, X, special_values=(*SPECIAL_VALUES, np.nan)):
    """Return X plus rows with a value at or adjacent to each threshold, in float64 and float32."""
    rng = np.random.default_rng(0)
    pairs = {(column, value) for column in range(X.shape[1]) for value in special_values}
    for tree in get_trees(model):
        is_selected = (tree.node_types == THRESHOLD_NODE) & (abs(tree.thresholds) < 3e38)
        for column, threshold in zip(
            tree.operands[is_selected], tree.thresholds[is_selected], strict=True
        ):
            for typed_threshold in threshold, np.float32(threshold):
                infinities = np.array([-np.inf, np.inf], typed_threshold.dtype)
                pairs.update(
                    (column, float(value))
                    for value in (typed_threshold, *np.nextafter(typed_threshold, infinities))
                )
    columns, values = np.repeat(sorted(pairs, key=str), 6, axis=0).T
    rows = X[rng.integers(len(X), size=len(values))]
    rows[np.arange(len(rows)), columns.astype(int)] = values
    return np.vstack([X, rows])


def assert_same_predictions(model, source, X, tolerance=1e-12):
    """Assert that `model` can be pickled and predicts like `source`, at two batch sizes."""
    assert pickle.loads(pickle.dumps(model)).n_trees == model.n_trees
    if hasattr(source, "predict_proba"):
        actual, expected = model.predict_proba(X), source.predict_proba(X)
        assert np.array_equal(model.classes, source.classes_)
        assert np.array_equal(model.predict(X), np.squeeze(source.predict(X)))
    else:
        actual, expected = model.predict(X), source.predict(X)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    assert np.array_equal(model.predict_raw(X[:5]), model.predict_raw(X)[:5])


def assert_import_matches(source, X, tolerance=1e-12, special_values=(*SPECIAL_VALUES, np.nan)):
    model = hb.import_model(source)
    rows = make_boundary_rows(model, X, special_values)
    assert_same_predictions(model, source, rows, tolerance)
    assert_same_predictions(model, source, rows.astype(np.float32), tolerance)
    return model


def compute_mean_score(model):
    """Return the cover-weighted mean prediction, which is the base value of SHAP."""
    total = model._core.structure.base_scores[0]
    for tree in get_trees(model):
        is_leaf = tree.node_types == LEAF_NODE
        total += tree.leaf_values[tree.operands[is_leaf]] @ tree.covers[is_leaf] / tree.covers[0]
    return total


def compute_total_gains(model):
    gains = np.zeros(model.n_features)
    for tree in get_trees(model):
        np.add.at(
            gains,
            tree.operands[tree.node_types == THRESHOLD_NODE],
            tree.gains[tree.node_types == THRESHOLD_NODE],
        )
    return gains


def assert_corruption_is_handled(path, n_changes=150):
    """Assert that truncated files are rejected, and corrupted ones are rejected or predict."""
    content, rng = path.read_bytes(), np.random.default_rng(0)
    for size in np.linspace(0, len(content.rstrip()) - 1, 40).astype(int):
        path.write_bytes(content[:size])
        assert path.name in get_import_error(path), size
    for offset, byte in rng.integers([len(content), 256], size=(n_changes, 2)):
        new_byte = b"0123456789-"[byte % 11] if offset % 2 else byte
        path.write_bytes(content[:offset] + bytes([new_byte]) + content[offset + 1 :])
        message = get_import_error(path)
        assert not message or path.name in message


def get_import_error(path):
    """Return the message of the import error, or "" if the model loads and predicts."""
    try:
        model = hb.import_model(path)
    except ValueError as error:
        return str(error)
    missing = np.full((30, model.n_features), np.nan)
    assert np.isfinite(model.predict_raw(missing)).all()
    return ""
