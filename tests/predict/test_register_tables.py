"""The quantized engine is correct for each size of the lookup tables that it holds in registers.

The sizes depend on the numbers of thresholds, leaves and outputs of a tree.
"""

import numpy as np
import pytest
from helpers import run_python
from model_file import Forest, Node, build_model

import hornbeam as hb


def build_search_tree(thresholds, leaf_values):
    """Build a tree that predicts `leaf_values[i]`, where `i` thresholds are below feature 0."""
    node, middle = Node(), len(thresholds) // 2
    if len(thresholds) == 0:
        node.value = tuple(leaf_values[0])
        return node
    node.feature, node.threshold, node.missing_left = 0, thresholds[middle], True
    node.children = [
        build_search_tree(thresholds[:middle], leaf_values[: middle + 1]),
        build_search_tree(thresholds[middle + 1 :], leaf_values[middle + 1 :]),
    ]
    return node


def check_table_sizes():
    rng = np.random.default_rng(0)
    sizes = [(2**bits + offset, 1) for bits in range(2, 9) for offset in (-2, -1, 0, 1)]
    sizes += [(20, n_outputs) for n_outputs in range(2, 19)]
    for n_thresholds, n_outputs in sizes:
        thresholds = np.sort(rng.normal(size=n_thresholds)).astype(np.float32).astype(float)
        leaf_values = rng.normal(size=(n_thresholds + 1, n_outputs))
        root = build_search_tree(thresholds, leaf_values)
        model = build_model(Forest(1, [0.0] * n_outputs, [(0, root)] * 2))
        for dtype in np.float32, np.float64:
            x = np.r_[thresholds, -np.inf, np.inf, rng.normal(size=30)].astype(dtype)
            x = np.r_[x, np.nextafter(x, dtype(np.inf))]
            actual = model.predict_raw(np.r_[x, np.full(1, np.nan, dtype)][:, None])
            expected = 2 * leaf_values[np.r_[np.searchsorted(thresholds, x), 0]]
            case = n_thresholds, n_outputs, dtype
            assert np.array_equal(actual.reshape(-1, n_outputs), expected), case


@pytest.mark.parametrize("simd_level", hb.build_info()["simd_levels"])
def test_predictions_are_exact_for_every_table_size(simd_level):
    code = "import test_register_tables; test_register_tables.check_table_sizes(); print('ok')"
    assert run_python(code, HORNBEAM_SIMD=simd_level) == "ok"
