"""Results are unchanged if the process flushes subnormals to zero, as -ffast-math makes it do."""

import ctypes
import ctypes.util
import platform
import struct
from contextlib import contextmanager

import numpy as np
import pytest
import xgboost
from helpers import make_booster, make_data, serialize_model
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the test sets the x86 register MXCSR"
)

MXCSR_OFFSET = 28  # in fenv_t
FLUSH_BITS = 0x8040


@contextmanager
def flush_subnormals():
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    original = ctypes.create_string_buffer(32)
    libm.fegetenv(original)
    flushing = ctypes.create_string_buffer(original.raw)
    (mxcsr,) = struct.unpack_from("I", original, MXCSR_OFFSET)
    struct.pack_into("I", flushing, MXCSR_OFFSET, mxcsr | FLUSH_BITS)
    subnormal = 5e-324
    libm.fesetenv(flushing)
    try:
        yield
        assert subnormal == 0, "the caller's floating-point mode was not restored"
    finally:
        libm.fesetenv(original)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_imported_split_at_zero_is_unaffected(dtype):
    """XGBoost's `x < 0` is `x <= -1e-45` in float32, which flushing would turn into `x <= 0`."""
    X = np.random.default_rng(0).integers(-1, 2, size=(3000, 2)).astype(dtype)
    source = xgboost.XGBRegressor(n_estimators=40, n_jobs=1).fit(X, X @ [1, 3])
    expected, expected_shap = source.predict(X), hb.import_model(source).shap_values(X[:50])
    with flush_subnormals():
        model = hb.import_model(source)
        predictions = [model.predict(X[:row_count]) for row_count in (1, 20, 3000)]
        shap_values = model.shap_values(X[:50])
    for predicted in predictions:
        assert_allclose(predicted, expected[: len(predicted)], atol=1e-5)
    assert_array_equal(shap_values, expected_shap)


@pytest.mark.parametrize("n_jobs", [1, 5])
def test_model_of_subnormal_features_is_unaffected(n_jobs):
    X, y = make_data("regression", 3000)
    X = (X * 1e-40).astype(np.float32)
    expected = serialize_model(make_booster("regression", n_jobs=1).fit(X, y))
    with flush_subnormals():
        fitted = make_booster("regression", n_jobs=n_jobs).fit(X, y)
    assert serialize_model(fitted) == expected
