"""Tests of the builder that all importers use, and of sources that cannot be imported."""

import pickle

import numpy as np
import pytest

import hornbeam as hb
from hornbeam import _core
from hornbeam._importers.builder import ModelHeader, SourceTree

TREE = {
    "left": [1, 3, -1, -1, -1],
    "right": [2, 4, -1, -1, -1],
    "columns": [0, 1, 0, 0, 0],
    "thresholds": [0.5, 1.5, 0, 0, 0],
    "missing_left": [True, False, False, False, False],
    "values": [0, 0, 10, 20, 30],
    "covers": [0, 0, 1, 2, 3],
}


def build_model(tree, n_columns=2):
    builder = _core.ModelBuilder(ModelHeader(n_columns, [], [0], _core.Link.identity, []))
    builder.add_tree(SourceTree(**tree))
    return hb.Model(builder.build())


def make_chain_tree(depth):
    """Return a tree in which each split's left child is a leaf that predicts the split's depth."""
    indices = np.arange(2 * depth + 1)
    is_split = (indices % 2 == 0) & (indices < 2 * depth)
    return {
        "left": np.where(is_split, indices + 1, -1),
        "right": np.where(is_split, indices + 2, -1),
        "columns": 0 * indices,
        "thresholds": indices // 2 + 0.5,
        "missing_left": 0 * indices,
        "values": indices // 2,
        "covers": 1 + 0 * indices,
    }


def test_builder_accepts_nodes_in_any_order():
    model, rng = build_model(TREE), np.random.default_rng(0)
    assert model.predict([[1, 0], [0.5, 1.5], [np.nan, np.nan]]).tolist() == [10, 20, 30]
    assert model._core.structure.get_tree(0).covers.tolist() == [6, 5, 1, 2, 3]
    for _ in range(10):
        order = np.r_[0, 1 + rng.permutation(4)]
        tree = {name: np.array(items)[order] for name, items in TREE.items()}
        for side in "left", "right":
            tree[side] = np.where(tree[side] < 0, -1, np.argsort(order)[tree[side]])
        assert pickle.dumps(build_model(tree)) == pickle.dumps(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"left": [1, 0, -1, -1, -1]}, "own ancestor"),
        ({"left": [1, 2, -1, -1, -1]}, "two parents"),
        ({"left": [1, 5, -1, -1, -1]}, "tree 0, node 1 has child 5"),
        ({"left": [1, -1, -1, -1, -1]}, "child -1"),
        ({"left": [1, -1, -1, 4, -1], "right": [2, -1, -1, 3, -1]}, "reaches 3 nodes; expected 5"),
        ({"columns": [0, 2, 0, 0, 0]}, "column 2"),
        ({"columns": [0, -1, 0, 0, 0]}, "column -1"),
        ({"thresholds": [np.nan, 0, 0, 0, 0]}, "threshold"),
        ({"values": [0, 0, np.inf, 0, 0]}, "too large|gain"),
        ({"values": [0, 0, 0]}, "values"),
        ({"covers": [0, 0, -1, 2, 3]}, "cover"),
        ({"covers": [1]}, "length"),
        ({"first_output": 1}, "output"),
        ({"category_sets": ([0], [0], [1])}, "no categories"),
        ({"category_sets": ([7], [], [])}, "sets"),
        ({name: [] for name in TREE}, "tree 0: the node count must be from 1"),
    ],
)
def test_builder_rejects_invalid_tree(change, message):
    with pytest.raises(ValueError, match=message):
        build_model(TREE | change)


def test_builder_limits_copied_nodes_but_not_depth():
    assert build_model(make_chain_tree(50_000)).predict([[49_000, 0]]) == 49_000
    with pytest.raises(ValueError, match="more nodes"):
        build_model(make_chain_tree(2000) | {"sentinels_are_missing": [True] * 4001})


@pytest.mark.parametrize(
    "content", [b"", b"{}", b"\x80\x04K", b"{" + b"i\x01a{" * 9999, b'{"a":' * 9999, b"tree\n"]
)
def test_import_rejects_unknown_file_formats(content, tmp_path):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(ValueError, match=r"cannot import .*other"):
        hb.import_model(tmp_path / "other")


def test_import_rejects_unsupported_sources(tmp_path):
    with pytest.raises(TypeError, match="got a dict"):
        hb.import_model({})
    with pytest.raises(FileNotFoundError):
        hb.import_model(tmp_path / "absent.json")
    build_model(TREE).save(tmp_path / "own.hbm")
    with pytest.raises(ValueError, match=r"hornbeam\.load"):
        hb.import_model(tmp_path / "own.hbm")
