"""An optional dependency below its declared minimum version raises an error that names both."""

import importlib

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from minimum_versions import read_minimum_versions

import hornbeam as hb
from hornbeam import _versions


def fit_tree(X):
    return hb.DecisionTreeRegressor().fit(X, [0, 1])


def reload_module(name):
    return importlib.reload(importlib.import_module(name))


@pytest.mark.parametrize(
    ("package", "old_version", "use_package"),
    [
        ("distributed", "2025.9.1", lambda: reload_module("hornbeam.dask")),
        ("matplotlib", "3.7.5", lambda: reload_module("hornbeam.plot")),
        ("onnx", "1.9.0", lambda: fit_tree([[0], [1]]).model_.to_onnx()),
        ("pandas", "1.5.3", lambda: fit_tree(pd.DataFrame({"x": [0, 1]}))),
        ("polars", "1.2.1", lambda: fit_tree(pl.DataFrame({"x": [0, 1]}))),
        ("pyarrow", "15.0.2", lambda: fit_tree(pa.table({"x": [0, 1]}))),
        ("pyarrow", "15.0.2", lambda: fit_tree({"x": pa.array([0, 1])})),
    ],
)
def test_old_dependency_raises_import_error(package, old_version, use_package, monkeypatch):
    use_package()
    minimum = read_minimum_versions()[package]
    monkeypatch.setattr(f"{package}.__version__", old_version)
    _versions.check_version.cache_clear()
    with pytest.raises(ImportError, match=f"{package} {minimum} or later, but {old_version}"):
        use_package()
