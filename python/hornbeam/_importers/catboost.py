"""Import of CatBoost models.

CatBoost rounds inputs to float32, sends ties to the left child, and stores categories as hashes.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hornbeam import _core
from hornbeam._core import Link
from hornbeam._data.arrays import Array
from hornbeam._importers import common
from hornbeam._importers.builder import CategorySets, ModelHeader, SourceTree

# None marks an unsupported link. Every other loss has the identity link.
_LINKS = {
    **dict.fromkeys(["Logloss", "CrossEntropy", "Focal"], Link.sigmoid),
    **dict.fromkeys(["MultiLogloss", "MultiCrossEntropy"], Link.sigmoid),
    "MultiClass": Link.softmax,
    **dict.fromkeys(["Poisson", "Tweedie"], Link.exp),
    **dict.fromkeys(["MultiClassOneVsAll", "RMSEWithUncertainty"]),
}
_UNSUPPORTED_FEATURES = {
    "ctrs": "target statistics (CTRs); fit it with a one_hot_max_size that covers every column",
    "text_features": "text features",
    "embedding_features": "embedding features",
}
_CBM_TO_JSON = """
import sys, catboost
catboost.CatBoost().load_model(blob=sys.stdin.buffer.read()).save_model(sys.argv[1], format="json")
"""


class _Split(NamedTuple):
    """One node's split. A leaf has the default values."""

    column: int = 0
    threshold: float = 0
    missing_left: bool = False
    code: int = -1  # For a one-hot split, the category that goes right.


class _TreeReader:
    """Converts symmetric and non-symmetric trees to `SourceTree`."""

    def __init__(self, features: Any, transform_values: Callable[[Array], Array]) -> None:
        self._transform_values = transform_values
        self._numeric_features = features.get("float_features", [])
        self._categorical_features = features.get("categorical_features", [])

    def read_symmetric_tree(self, tree: Any) -> SourceTree:
        # The last split determines the highest bit of the leaf index, so it is the root.
        levels = [self._read_split(split) for split in reversed(tree["splits"] or ())]
        n_leaves = 2 ** len(levels)
        values = np.array(tree["leaf_values"], np.float64).reshape(n_leaves, -1)
        nodes = np.arange(2 * n_leaves - 1)
        return self._make_tree(
            np.where(nodes < n_leaves - 1, 2 * nodes + 1, -1),
            np.repeat(np.array([*levels, _Split()], float), 2 ** np.arange(len(levels) + 1), 0),
            np.concatenate([values[1:], values]),  # The first part is unused padding for splits.
            np.concatenate([np.zeros(n_leaves - 1), tree.get("leaf_weights") or [0] * n_leaves]),
        )

    def read_nested_tree(self, root: Any) -> SourceTree:
        nodes = [root]
        first_children = []
        for node in nodes:  # Breadth-first: the loop appends to `nodes`.
            first_children.append(len(nodes) if "split" in node else -1)
            nodes += (node["left"], node["right"]) if "split" in node else ()
        splits = [
            self._read_split(node["split"]) if "split" in node else _Split() for node in nodes
        ]
        values = [nodes[-1]["value"] if "split" in node else node["value"] for node in nodes]
        return self._make_tree(
            np.array(first_children),
            np.array(splits, float),
            np.array(values, np.float64).reshape(len(nodes), -1),
            [node.get("weight", 0) for node in nodes],
        )

    def _read_split(self, split: Any) -> _Split:
        if split["split_type"] == "OneHotFeature":
            column = self._categorical_features[split["cat_feature_index"]]["flat_feature_index"]
            return _Split(column, code=split["value"] % 2**32)
        feature = self._numeric_features[split["float_feature_index"]]
        missing_right = feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"
        return _Split(feature["flat_feature_index"], split["border"], not missing_right)

    def _make_tree(
        self, first_children: Array, splits: Array, values: Array, covers: Any
    ) -> SourceTree:
        """Each row of `splits` has the fields of `_Split`. A node's two children are adjacent."""
        columns, thresholds, missing_left, codes = splits.T
        is_one_hot = codes >= 0
        one_hot_nodes = np.flatnonzero(is_one_hot)
        # The builder sends listed categories left, so a one-hot split's children are swapped.
        return SourceTree(
            left=first_children + is_one_hot,
            right=first_children + (~is_one_hot & (first_children >= 0)),
            columns=columns,
            thresholds=thresholds.astype(np.float32),
            missing_left=missing_left,
            values=self._transform_values(values),
            covers=covers,
            category_sets=CategorySets(one_hot_nodes, one_hot_nodes, codes[one_hot_nodes]),
        )


def _read_class_labels(info: Any, link: Link, n_outputs: int) -> list[Any]:
    """Return the labels of a single-target classifier, in CatBoost's order."""
    params = info.get("class_params", {})
    labels = params.get("class_names") or params.get("class_to_label")
    n_classes = 2 if link == Link.sigmoid else n_outputs
    if max(len(labels or ()), params.get("classes_count", 0)) > n_classes:
        raise ValueError("it has classes that no training row had (classes_count or class_names)")
    if labels and len(labels) < n_classes:
        raise ValueError(f"it has {len(labels)} class labels for {n_classes} classes")
    if params.get("class_label_type") == "Float":
        return list(map(float, labels))
    return common.as_labels(labels or range(n_classes))


def _export_json(source: Any, **options: Any) -> Any:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.json")
        source.save_model(str(path), format="json", **options)
        return json.loads(path.read_bytes())


def _compute_category_hashes(columns: list[set[Any]]) -> list[Any]:
    """Hash the categories by exporting a dummy model, since CatBoost has no API for its hash."""
    from catboost import CatBoost, CatBoostError, Pool

    values = sorted({str(value) for column in columns for value in column} | {"0", "1"})
    params = {"iterations": 1, "depth": 1, "thread_count": 1, "allow_writing_files": False}
    try:
        stump = CatBoost(params).fit(Pool([["0"], ["1"]], [0, 1], [0]), verbose=False)
        exported = _export_json(stump, pool=Pool([[value] for value in values], cat_features=[0]))
    except CatBoostError as error:
        raise ValueError(f"CatBoost cannot read the categories of data: {error}") from None
    return list(exported["features_info"]["cat_features_hash"])


def _collect_categories(data: Any, feature: Any, has_names: bool) -> set[Any]:
    """Return the distinct values of a feature in `data`, with bytes decoded."""
    if has_names and (name := feature["feature_id"]) in map(str, getattr(data, "columns", ())):
        data, index = common.select_columns(data, [name])[0], 0
    elif np.ndim(data) != 2 or (index := feature["flat_feature_index"]) >= np.shape(data)[1]:
        raise ValueError("data must be the table that it was fitted on")
    # Converting a whole frame would turn the integers beside a float column into floats.
    values = data.iloc[:, index] if hasattr(data, "iloc") else np.asarray(data, object)[:, index]
    return {value.decode() if isinstance(value, bytes) else value for value in set(values)}


def _declare_categories(
    builder: _core.ModelBuilder, features: Any, data: Any, has_names: bool
) -> None:
    used_features = []
    for feature in features.get("categorical_features", ()):
        if feature.get("values"):
            used_features.append(feature)
        else:
            builder.ignore_column(feature["flat_feature_index"])
    data_categories = (
        []
        if data is None
        else [_collect_categories(data, feature, has_names) for feature in used_features]
    )
    hashes = (
        _compute_category_hashes(data_categories)
        if data_categories
        else features.get("cat_features_hash", ())
    )
    texts_by_hash = {entry["hash"]: entry["value"] for entry in hashes}
    for index, feature in enumerate(used_features):
        codes = sorted({code % 2**32 for code in feature["values"]})
        if not texts_by_hash.keys() >= set(codes):
            raise ValueError(
                "CatBoost records only hashes of categories; pass the table that it was fitted on "
                "as data, or save it as JSON with pool="
            )
        values = [texts_by_hash[code] for code in codes]
        # CatBoost hashes an integer as its decimal text, so such text may have been an integer.
        is_text = data_categories and any(
            isinstance(value, str) for value in data_categories[index]
        )
        if not is_text and all(re.fullmatch(r"0|-?[1-9]\d*", value) for value in values):
            values = list(map(int, values))
        common.set_categories(builder, feature["flat_feature_index"], values, codes)


def _find_loss(info: Any, n_outputs: int) -> str:
    """Return the name of the loss that determines the link.

    `sum_models` records no loss of its own. CatBoost then returns the raw scores of a regression
    model, and applies the members' link to those of a classifier.
    """
    if "loss_function" in info.get("params", {}):
        return str(info["params"]["loss_function"]["type"])
    if "class_params" not in info:
        return "unknown"
    member_params = (params for key, params in info.items() if key.endswith(":params"))
    member_losses = {
        params["loss_function"]["type"] for params in member_params if "loss_function" in params
    }
    sigmoid_losses = member_losses & {"MultiLogloss", "MultiCrossEntropy", "MultiClassOneVsAll"}
    if sigmoid_losses:
        return str(min(sigmoid_losses))
    return "Logloss" if n_outputs == 1 else "MultiClass"


def import_document(document: Any, data: Any, estimator_type: str | None = None) -> _core.Model:
    features, info = document["features_info"], document["model_info"]
    for key, description in _UNSUPPORTED_FEATURES.items():
        if features.get(key):
            raise ValueError(f"it has unsupported {description}")
    scale, bias = document["scale_and_bias"]
    bias = np.array(bias, np.float64, ndmin=1)
    loss = _find_loss(info, len(bias))
    if (link := _LINKS.get(loss, Link.identity)) is None:
        raise ValueError(f"the loss {loss} has an unsupported link function")
    if estimator_type == "regressor" and link != Link.exp:
        link = Link.identity  # A regressor returns raw scores even for a classification loss.
    common.check_estimator_type(estimator_type, link, loss)
    if float(info.get("binclass_probability_threshold", 0.5)) != 0.5:
        raise ValueError("it has a probability threshold other than 0.5")

    # Hornbeam sorts class labels, so the outputs may have to be permuted or negated.
    order = np.arange(common.count_outputs(len(bias)))
    sign = 1
    classes = common.make_default_classes(link, len(order))
    if len(classes) == 1:
        labels = _read_class_labels(info, link, len(order))
        classes = [sorted(labels)]
        if link == Link.softmax:
            order = np.array(sorted(order, key=labels.__getitem__))
        elif labels != classes[0]:
            sign = -1

    columns = [*features.get("float_features", ()), *features.get("categorical_features", ())]
    columns.sort(key=lambda feature: feature["flat_feature_index"])
    if [feature["flat_feature_index"] for feature in columns] != list(range(len(columns))):
        raise ValueError("some of its columns are missing, as after drop_unused_features")
    column_labels = [feature.get("feature_id", "") for feature in columns]
    names = common.get_feature_names(column_labels)
    header = ModelHeader(
        len(columns),
        names,
        list(sign * bias[order]),
        link,
        classes,
        rounds_to_float32=True,
        matches_by_position=common.is_positional(column_labels),
        prediction_type=common.infer_prediction_type(loss),
    )
    builder = _core.ModelBuilder(header)
    _declare_categories(builder, features, data, bool(names))

    def transform_values(values: Array) -> Any:
        if values.shape[1] != len(order):
            raise ValueError(f"a tree has {values.shape[1]} outputs, but the bias has {len(order)}")
        return sign * scale * values[:, order]

    reader = _TreeReader(features, transform_values)
    is_symmetric = "oblivious_trees" in document
    read_tree = reader.read_symmetric_tree if is_symmetric else reader.read_nested_tree
    for tree in document["oblivious_trees" if is_symmetric else "trees"]:
        builder.add_tree(read_tree(tree))
    return builder.build()


def import_object(source: Any, data: Any) -> _core.Model:
    from catboost import CatBoost, CatBoostClassifier, CatBoostError, CatBoostRegressor

    if not isinstance(source, CatBoost):
        raise TypeError(f"CatBoost's {type(source).__name__} is not a model")
    try:
        document = _export_json(source)
    except CatBoostError as error:
        raise ValueError(str(error)) from None
    estimator_type = None
    if isinstance(source, CatBoostClassifier | CatBoostRegressor):
        estimator_type = "classifier" if isinstance(source, CatBoostClassifier) else "regressor"
    return import_document(document, data, estimator_type)


def import_binary(content: bytes, data: Any) -> _core.Model:
    """Import a cbm file. A subprocess converts it, since corrupt files can crash CatBoost."""
    if find_spec("catboost") is None:
        raise ImportError("importing a cbm file needs the catboost package; a JSON file does not")
    if len(content) < 8 + int.from_bytes(content[4:8], "little"):
        raise ValueError("it is corrupt (it is truncated)")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.json")
        result = subprocess.run(
            [sys.executable, "-P", "-c", _CBM_TO_JSON, path],
            input=content,
            capture_output=True,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        if result.returncode == 0:
            return import_document(json.loads(path.read_bytes()), data)
    last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    cause = last_line or "it crashed, so the file is corrupt"
    raise ValueError(f"CatBoost cannot convert it ({cause})")
