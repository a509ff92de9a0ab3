"""Tests of importing files from XGBoost releases that Python 3.11 cannot install.

The files are written by generate_xgboost_fixtures.py.
"""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import hornbeam as hb

SAVED = Path(__file__).parents[1] / "saved"
FIXTURES = {
    release: json.loads((SAVED / f"xgboost-{release}" / "expected.json").read_bytes())
    for release in ["3.5"]
}


@pytest.mark.parametrize("suffix", ["json", "ubj"])
@pytest.mark.parametrize(
    ("release", "name"),
    [(release, name) for release, fixture in FIXTURES.items() for name in fixture["models"]],
)
def test_saved_file_reproduces_recorded_predictions(release, name, suffix):
    columns, expected = FIXTURES[release]["columns"], FIXTURES[release]["models"][name]
    model = hb.import_model(SAVED / f"xgboost-{release}" / f"{name}.{suffix}")
    assert_allclose(model.predict_raw(columns), expected["margins"], rtol=1e-6, atol=1e-6)
    if model.classes is None:
        assert_allclose(model.predict(columns), expected["predictions"], rtol=2e-5)
    else:
        assert_allclose(model.predict_proba(columns), expected["predictions"], atol=1e-6)
