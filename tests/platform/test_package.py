"""Smoke tests of an installation. They need only pytest and the package's own dependencies."""

import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest

import hornbeam as hb

FAMILIES = ["DecisionTree", "RandomForest", "ExtraTrees", "AdaBoost", "GradientBoosting"]


def make_columns(n_rows, seed):
    rng = np.random.default_rng(seed)
    size, color = rng.normal(size=n_rows), rng.choice(["red", "green", "blue"], n_rows)
    return {"size": size, "color": color}, size + (color == "red")


@pytest.mark.parametrize("estimator_type", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", FAMILIES)
def test_estimator_fits_saves_and_predicts(family, estimator_type, tmp_path):
    (X, y), (X_new, y_new) = make_columns(400, 0), make_columns(200, 1)
    y, y_new = (y > 0, y_new > 0) if estimator_type == "Classifier" else (y, y_new)
    estimator = getattr(hb, family + estimator_type)(n_jobs=2).fit(X, y)
    assert estimator.score(X_new, y_new) > 0.9
    estimator.model_.save(tmp_path / "m.hbm")
    assert hb.load(tmp_path / "m.hbm").predict(X_new).tolist() == estimator.predict(X_new).tolist()


def test_loading_and_predicting_import_only_numpy(tmp_path):
    X, y = make_columns(100, 0)
    hb.GradientBoostingClassifier(n_estimators=3).fit(X, y > 0).model_.save(tmp_path / "named.hbm")
    hb.DecisionTreeRegressor().fit(np.eye(3), [1, 2, 3]).model_.save(tmp_path / "unnamed.hbm")
    code = """if True:
        import sys
        initial_modules = set(sys.modules)
        import hornbeam as hb, numpy as np
        named_model, unnamed_model = hb.load("named.hbm"), hb.load("unnamed.hbm")
        unnamed_model.predict(np.ones(3))
        assert not {"hornbeam._data.tables", "hornbeam._explain.shap"} & set(sys.modules)
        assert named_model.predict({"size": 2.0, "color": "red"}).tolist() == [True]
        named_model.predict_proba({"size": np.zeros(2), "color": ["red", None]})
        assert unnamed_model.predict(np.eye(3)).tolist() == [1, 2, 3]
        loaded = {name.partition(".")[0] for name in set(sys.modules) - initial_modules}
        print(*sorted(loaded - sys.stdlib_module_names))
    """
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.split() == ["hornbeam", "numpy"]


def test_package_includes_type_stubs():
    for name in "py.typed", "_core.pyi":
        assert (files(hb) / name).is_file()
