"""A checkpoint of the first release resumes, although its bins and automatic limits differed."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import hornbeam as hb

SAVED_ROUND_COUNT = 3


def make_checkpoint_data():
    """Return the training data without a random generator, whose stream NumPy may change."""
    X = 300 / (1.0 + np.arange(300)[:, None] * [7, 11] % 307)
    return X, X[:, 0] + X[:, 1] / 2


@pytest.fixture
def checkpoint(tmp_path):
    return shutil.copy(Path(__file__).parents[1] / "saved" / "checkpoint-1.hbm", tmp_path)


def test_released_checkpoint_resumes(checkpoint):
    X, y = make_checkpoint_data()
    expected = hb.load(checkpoint).predict(X)
    for n_estimators in (5, 7):
        progress = []
        estimator = hb.GradientBoostingRegressor(n_estimators=n_estimators)
        estimator.fit(X, y, checkpoint=checkpoint, callbacks=progress.append)
        assert [step.round for step in progress] == [n_estimators - 1, n_estimators]
        stages = list(estimator.staged_predict(X))
        assert stages[SAVED_ROUND_COUNT - 1] == pytest.approx(expected, rel=1e-12)


def test_released_checkpoint_of_another_run_is_rejected(checkpoint):
    X, y = make_checkpoint_data()
    estimator = hb.GradientBoostingRegressor(n_estimators=5)
    with pytest.raises(ValueError, match="differs in X"):
        estimator.fit(X + 1, y, checkpoint=checkpoint)
    with pytest.raises(ValueError, match="differs in min_samples_leaf"):
        estimator.set_params(min_samples_leaf=3).fit(X, y, checkpoint=checkpoint)
