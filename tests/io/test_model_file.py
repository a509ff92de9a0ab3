"""Tests of saving, loading and pickling models, and of rejecting corrupt files."""

import copy
import pickle
import re
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import TASKS, make_booster, make_data, make_learner, run_python
from model_file import (
    Forest,
    Node,
    append_checksum,
    build_model,
    from_bytes,
    join_sections,
    read_forest,
    split_sections,
    to_bytes,
)

import hornbeam as hb

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module", params=["boosted", "statistics", "forest", "median"])
def file_bytes(request):
    X, y = make_data("multiclass", 200, 3, missing=0.1)
    frame = pd.DataFrame(X, columns=["a", "ß", "c"])
    if request.param == "boosted":
        estimator = make_booster("multiclass", n_estimators=1, max_depth=2)
        return to_bytes(estimator.fit(frame, np.array(["x", "y", "é"])[y]).model_)
    frame["c"] = y
    if request.param == "statistics":
        frame["a"] = frame["a"] > 0
        params = {"target_statistics": True, "categorical_features": [0, 2]}
        estimator = make_booster("regression", n_estimators=2, max_depth=2, **params)
        return to_bytes(estimator.fit(frame, y + 3 * (frame["a"] ^ (y == 1))).model_)
    params = {"oblique": True, "multiway": True, "categorical_features": [2], "max_features": None}
    name = "RandomForest" if request.param == "forest" else "AdaBoost"
    estimator = make_learner(name, "regression", n_estimators=2, max_leaf_nodes=5, **params)
    return to_bytes(estimator.fit(frame, 5 * y + np.nan_to_num(X[:, 0] + X[:, 1]).round()).model_)


@pytest.mark.parametrize("task", TASKS)
def test_save_and_pickle_preserve_model(task, tmp_path):
    X, y = make_data(task, missing=0.1)
    estimator = make_booster(task).fit(X, y)
    path = tmp_path / "modèle.hbm"
    estimator.model_.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() in pickle.dumps(estimator.model_)
    unpickled = pickle.loads(pickle.dumps(estimator))
    for model in (hb.load(path), hb.load(str(path)), unpickled.model_, copy.copy(estimator.model_)):
        assert to_bytes(model) == path.read_bytes()
        assert np.array_equal(model.predict(X), estimator.predict(X))
    assert np.array_equal(unpickled.predict(X), estimator.predict(X))


def test_format_1_files_and_pickles_load():
    """The pickle holds estimators and their predictions. The file holds the first model."""
    X, fitted = pickle.loads((SAVED / "format-1.pickle").read_bytes())
    assert {type(estimator).__name__ for estimator, _ in fitted} >= {
        "RandomForestRegressor",
        "AdaBoostRegressor",
    }
    for estimator, expected in fitted:
        assert estimator.model_.predict_raw(X).tolist() == expected
        assert len(estimator.predict(X)) == len(X)
        assert estimator.get_params()["max_depth"] == 3
    model = hb.load(SAVED / "format-1.hbm")
    assert (model.feature_names, model.classes.tolist()) == (["a", "b", "c"], ["hi", "lo", "mid"])
    assert model.predict_raw(X).tolist() == fitted[0][1]


def test_format_1_optional_sections_load():
    """Each model was pickled with its raw scores, SHAP values and summary."""
    X, saved = pickle.loads((SAVED / "format-1-sections.pickle").read_bytes())
    X, tags = np.array(X), set()
    for model, offset, raw, values, summary_fields in saved:
        tags |= set(split_sections(to_bytes(model)))
        assert model.predict_raw(scipy.sparse.csr_array(X), offset=offset).tolist() == raw
        np.testing.assert_allclose(model.shap_values(X), values, atol=1e-12)
        assert model.describe().facts == summary_fields
    assert tags >= {b"OFFS", b"GAPS", b"goal", b"scal", b"eval"}


def test_loading_and_predicting_do_not_import_scikit_learn():
    code = f"""
        import sys, hornbeam as hb
        hb.load({str(SAVED / "format-1.hbm")!r}).predict([[0, 0, 0]])
        print("sklearn" in sys.modules)
    """
    assert run_python(code) == "False"


def test_load_rejects_every_truncation_and_changed_byte(file_bytes):
    for offset in range(len(file_bytes)):
        for corrupt_bytes in (
            file_bytes[:offset],
            file_bytes[:offset] + bytes([file_bytes[offset] ^ 16]) + file_bytes[offset + 1 :],
        ):
            with pytest.raises(ValueError, match="model"):
                from_bytes(corrupt_bytes)


def test_corrupt_files_with_valid_checksum_are_rejected_or_safe(file_bytes):
    X, _ = make_data("multiclass", 40, 3, missing=0.2)
    X[::2, 2] = X[::2, 2].round()
    edits = [b"\0", b"\1", b"\x7f", b"\x80", b"\xff", b"\xff" * 4, struct.pack("<d", np.nan)]
    n_loaded = 0
    for offset in range(len(file_bytes) - 4):
        for edit in [*edits, None]:
            prefix = file_bytes[:offset]
            payload = prefix + edit + file_bytes[offset + len(edit) : -4] if edit else prefix
            try:
                model = from_bytes(append_checksum(payload))
            except ValueError as error:
                assert "model" in str(error)  # noqa: PT017
                continue
            n_loaded += 1
            try:
                raw = model.predict_raw(X)
            except ValueError as error:
                assert re.search("features|contains|not a category", str(error))  # noqa: PT017
            else:
                assert np.array_equal(raw, read_forest(model).predict_raw(X))
                assert np.isfinite(model._core.predict(X[0], hb._core.RESPONSE, 1, None)).all()
                with suppress(ValueError):
                    assert np.isfinite(model.predict_quantiles(X, 0.5)).all()
    assert 0 < n_loaded < 8 * len(file_bytes)


def test_load_rejects_projection_without_terms():
    """The SHAP contribution of such a split could not be attributed to any column."""
    sections = split_sections(to_bytes(build_model(Forest(1, [0.0], []))))

    def load_with_terms(terms):
        # One tree of three nodes, in which the byte 4 encodes the number 1.
        tree = bytes([0, 1, 4, 3, 3, 8, 0, *terms, 0, 0, 4, 0, 0, 4, 4, 0, 0])
        return from_bytes(join_sections(sections | {b"TREE": struct.pack("<II", 1, 1) + tree}))

    assert load_with_terms([1, 0, 4]).predict([[-1], [1]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="tree 0, node 0: the projection has no terms"):
        load_with_terms([0])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"feature": 7}, "node 2: feature index 7 is out of range; the model has 2 features"),
        ({"cover": -1.5}, "node 2: cover must be finite and non-negative; got -1.5"),
        ({"threshold": np.nan}, "node 2: threshold must not be NaN"),
        ({"feature": 2**29}, "node 2: the feature index must be at most 536870911; got 536870912"),
    ],
)
def test_load_error_names_tree_node_field_and_value(fields, message):
    leaf = Node(value=(1.0,))
    root = Node(children=[leaf, Node(children=[leaf, leaf], **fields)])
    with pytest.raises(ValueError, match=f"tree 1, {message}"):
        build_model(Forest(2, [0.0], [(0, leaf), (0, root)]))


def test_load_checks_version_and_sections(file_bytes):
    sections = split_sections(file_bytes)
    with pytest.raises(ValueError, match=r"format version 2.*newer Hornbeam"):
        from_bytes(join_sections(sections, version=2))
    with pytest.raises(ValueError, match="newer Hornbeam"):
        from_bytes(join_sections({**sections, b"MORE": b"123"}))
    with pytest.raises(ValueError, match="TREE is missing"):
        from_bytes(join_sections({tag: sections[tag] for tag in (b"COLS", b"STAT", b"TASK")}))
    assert to_bytes(from_bytes(join_sections({b"note": b"123", **sections}))) == file_bytes


def test_io_errors_name_the_file(file_bytes, tmp_path):
    (tmp_path / "truncated.hbm").write_bytes(file_bytes[:100])
    with pytest.raises(ValueError, match=r"truncated\.hbm.*corrupt or truncated"):
        hb.load(tmp_path / "truncated.hbm")
    with pytest.raises(ValueError, match="not a Hornbeam model"):
        hb.load(__file__)
    with pytest.raises(FileNotFoundError, match="absent"):
        hb.load(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        hb.load(tmp_path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        from_bytes(file_bytes).save(tmp_path / "nowhere" / "m.hbm")


def test_save_preserves_symlinks_and_permissions(file_bytes, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    from_bytes(file_bytes).save(link)
    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (file_bytes, 0o600)


def test_failed_save_preserves_existing_file(tmp_path):
    path = tmp_path / "m.hbm"
    path.write_bytes(b"old")
    code = f"""
        import resource, hornbeam as hb
        model = hb.load({str(SAVED / "format-1.hbm")!r})
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        try:
            model.save({str(path)!r})
        except OSError as error:
            print(error.strerror)
    """
    assert run_python(code) == "File too large"
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_model_does_not_depend_on_numeric_locale(tmp_path):
    definition = tmp_path / "definition"
    definition.write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    # localedef warns about the omitted locale categories, so its exit status is ignored.
    subprocess.run(["localedef", "-c", "-i", definition, tmp_path / "comma"], capture_output=True)
    if not (tmp_path / "comma" / "LC_NUMERIC").exists():
        pytest.skip("this system cannot compile a locale")
    code = f"""
        import locale, hornbeam as hb
        from helpers import make_booster, make_data, serialize_model
        X, y = make_data("regression")
        before = serialize_model(make_booster("regression").fit(X, y))
        locale.setlocale(locale.LC_NUMERIC, "comma")
        estimator = make_booster("regression").fit(X, y)
        estimator.model_.save({str(tmp_path / "m")!r})
        estimator.model_ = hb.load({str(tmp_path / "m")!r})
        print(locale.str(0.5), serialize_model(estimator) == before)
    """
    assert run_python(code, LOCPATH=str(tmp_path)) == "0,5 True"
