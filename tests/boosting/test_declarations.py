"""The declarations of the boosting parameters, and the behavior that is derived from them."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import make_booster, make_data

import hornbeam as hb
from hornbeam import _core

INCLUDE_DIRECTORY = Path(__file__).parents[2] / "cpp" / "include" / "hornbeam"
#: These fields hold functions, so they have no `ParamSpec`.
FUNCTION_FIELDS = {"custom_loss", "metrics"}


@pytest.mark.parametrize(
    ("header", "struct"),
    [
        ("boosting.hpp", "BoostingParams"),
        ("loss.hpp", "LossParams"),
        ("training.hpp", "ConditionParams"),
    ],
)
def test_every_field_has_a_param_spec(header, struct):
    source = re.sub(r"//.*", "", (INCLUDE_DIRECTORY / header).read_text("utf-8"))
    body = re.search(
        rf"^struct {struct}\b.*?\{{(.*?)^(\}};|  template)", source, re.DOTALL | re.MULTILINE
    )[1]
    field_names = set(re.findall(r"(\w+)(?:\s*=[^;]*)?;", body))
    assert field_names
    assert field_names - FUNCTION_FIELDS - set(vars(_core.BoostingParams)) == set()


def test_every_loss_belongs_to_one_estimator():
    estimators = (
        hb.GradientBoostingClassifier,
        hb.GradientBoostingRegressor,
        hb.GradientBoostingRanker,
    )
    for loss in _core.BoostingLoss:
        assert (
            sum(f'"{loss.name}"' in re.search(r"names:\n(.*)", e.__doc__)[1] for e in estimators)
            == 1
        )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"subsample": 1.5}, "subsample must be above 0 and at most 1; got 1.5"),
        ({"l1_regularization": np.nan}, r"l1_regularization must be from 0 to 1e\+100; got nan"),
        ({"max_leaf_nodes": 1}, "max_leaf_nodes must be at least 2; got 1"),
        ({"loss": "tweedie", "tweedie_power": 2}, "must be at least 1 and below 2; got 2"),
        ({"loss": "poisson", "huber_delta": 1}, "huber_delta needs loss='huber'; got poisson"),
    ],
)
def test_fit_reports_the_declared_constraint(params, message):
    with pytest.raises(ValueError, match=message):
        make_booster("regression", **params).fit([[0], [1]], [1, 2])


def test_checkpoint_treats_an_explicit_default_as_unset(tmp_path):
    X, y = make_data("regression")
    make_booster("regression", n_estimators=3).fit(X, y, checkpoint=tmp_path / "run")
    reports = []
    estimator = make_booster("regression", n_estimators=4, min_split_gain=0, sampling="uniform")
    estimator.fit(X, y, checkpoint=tmp_path / "run", callbacks=reports.append)
    assert [report.round for report in reports] == [4]
