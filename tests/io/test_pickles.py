"""Pickles that Hornbeam 0.1 wrote still load, and new pickles store only public module paths."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import hornbeam as hb

ESTIMATOR_NAMES = [n for n in hb.__all__ if n.endswith(("Classifier", "Regressor", "Ranker"))]


@pytest.fixture
def saved():
    """Return the released pickle, which has an instance of every public class of version 0.1."""
    return pickle.loads((Path(__file__).parents[1] / "saved/public-classes.pickle").read_bytes())


def test_released_estimators_keep_their_predictions(saved):
    assert len(saved["estimators"]) == 11
    for estimator, _, expected, _ in saved["estimators"]:
        assert estimator.predict(saved["X"][:8]).tolist() == expected


def test_released_estimators_warm_start_with_their_stored_seed(saved):
    X, y = np.array(saved["X"]), np.array(saved["y"])
    for estimator, fit_arguments, _, expected in saved["estimators"]:
        if expected is not None:
            targets = y if type(estimator).__name__.endswith("Regressor") else (y > 0).astype(int)
            estimator.set_params(n_estimators=3).fit(X, targets, **fit_arguments)
            assert estimator.model_.predict_raw(X[:8]).tolist() == expected


def test_released_result_objects_keep_their_repr(saved):
    assert len({type(instance) for instance, _ in saved["objects"]}) == 9
    for instance, expected in saved["objects"]:
        # This heading has been reworded, and is not part of the pickled state.
        assert repr(instance) == expected.replace("Share of the gain", "Fraction of gain")


def test_released_dataset_can_be_fitted(saved):
    estimator = hb.GradientBoostingRegressor(n_estimators=2, min_samples_leaf=3)
    expected = estimator.fit(saved["X"], saved["y"]).predict(saved["X"])
    actual = estimator.fit(saved["dataset"], saved["y"]).predict(saved["dataset"])
    assert np.array_equal(actual, expected)


def test_released_function_references_resolve(saved):
    assert saved["functions"] == [hb.build_info, hb.censored, hb.import_model, hb.load]


def test_new_pickles_store_only_public_module_paths(saved):
    modules = hb, hb.dask, hb.plot
    public_objects = [getattr(module, name) for module in modules for name in module.__all__]
    targets = np.array(saved["y"]) > 0
    fit_arguments = {"GradientBoostingRanker": {"qid": np.arange(len(targets)) // 10}}
    estimators = [
        getattr(hb, name)().fit(saved["X"], targets.astype(int), **fit_arguments.get(name, {}))
        for name in ESTIMATOR_NAMES
    ]
    opcodes = pickletools.genops(pickle.dumps([public_objects, estimators, saved]))
    paths = {arg for _, arg, _ in opcodes if isinstance(arg, str) and arg.startswith("hornbeam")}
    assert paths == {"hornbeam", "hornbeam.dask", "hornbeam.plot"}
