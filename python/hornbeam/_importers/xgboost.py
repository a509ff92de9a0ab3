"""Import of XGBoost models. XGBoost rounds inputs to float32 and sends ties to the right child."""

import json
import math
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np

from hornbeam import _core
from hornbeam._core import CodeRounding, Link, UnknownCategoryPolicy
from hornbeam._data.arrays import Array
from hornbeam._importers import common, ubjson
from hornbeam._importers.builder import CategorySets, ModelHeader, SourceTree

# The first XGBoost version with each behavior.
_SORTED_QUANTILES_VERSION = [3, 4]
_UTF8_CATEGORIES_VERSION = [3, 4]
_CLAMPED_PROBABILITY_VERSION = [3, 2]
_CLAMPED_LOG_SCORE_VERSION = [3, 5]
_CLAMPED_LOG_OBJECTIVES = ("count:poisson", "reg:tweedie", "survival:cox")
_CLAMP_EPSILON = np.float32(1e-6)
_DELETED_NODE = 2**31 - 1  # The split index of a pruned node.
_UNSIGNED_TYPES = (12, 14, 16)  # XGBoost's type codes for uint16, uint32 and uint64.
_LINKS = {
    **dict.fromkeys(["binary:logistic", "reg:logistic"], Link.sigmoid),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], Link.softmax),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], Link.exp),
    **dict.fromkeys(["survival:aft", "survival:cox"], Link.exp),
    **dict.fromkeys(["rank:map", "rank:ndcg", "rank:pairwise", "binary:logitraw"], Link.identity),
    **dict.fromkeys(["reg:squarederror", "reg:squaredlogerror", "reg:linear"], Link.identity),
    **dict.fromkeys(["reg:absoluteerror", "reg:pseudohubererror"], Link.identity),
    **dict.fromkeys(["reg:quantileerror", "reg:expectileerror"], Link.identity),
}


class _WrapperSettings(NamedTuple):
    """The settings of the scikit-learn estimator that wraps a booster."""

    estimator_type: str | None
    missing: float | None
    labels: list[Any] | None = None


def _read_float32(items: Any) -> Array:
    """Round to float32, since JSON stores only enough digits to identify a float32."""
    return np.asarray(items, np.float32).astype(np.float64)


def _get_link(document: Any, n_outputs: int) -> Link:
    objective = document["learner"]["objective"]["name"]
    if objective not in _LINKS or (objective == "reg:expectileerror" and n_outputs > 1):
        raise ValueError(f"the objective {objective} has an unsupported link function")
    is_sorted = objective == "reg:quantileerror" and n_outputs > 1
    is_sorted &= list(document["version"]) >= _SORTED_QUANTILES_VERSION
    return Link.ascending if is_sorted else _LINKS[objective]


def _compute_base_margins(document: Any, link: Link, n_outputs: int) -> list[float]:
    """Invert the link on `base_score`, with the clamping of the version that wrote the model."""
    learner, version = document["learner"], list(document["version"])
    items = learner["learner_model_param"]["base_score"].strip("[]").split(",")
    scores = np.broadcast_to(np.asarray(items, np.float32), n_outputs)
    if link == Link.sigmoid:
        if version >= _CLAMPED_PROBABILITY_VERSION:
            scores = np.clip(scores, _CLAMP_EPSILON, np.float32(1) - _CLAMP_EPSILON)
        # XGBoost computes the odds in float32, which changes the margin by up to 0.06 near 1.
        return list(-np.log(np.float32(1) / scores - np.float32(1), dtype=np.float64))
    if link != Link.exp:
        return list(scores.astype(np.float64))
    is_clamped = learner["objective"]["name"] in _CLAMPED_LOG_OBJECTIVES
    # Without clamping, all-zero labels give a margin of -inf, which a Model cannot hold.
    lower_bound = _CLAMP_EPSILON if is_clamped and version >= _CLAMPED_LOG_SCORE_VERSION else 1e-300
    return list(np.log(np.maximum(scores.astype(np.float64), lower_bound)))


def _read_category_sets(tree: Any) -> CategorySets:
    nodes = np.asarray(tree.get("categories_nodes", ()), np.int64)
    sizes = np.asarray(tree.get("categories_sizes", ()), np.int64)
    codes = np.asarray(tree.get("categories", ()), np.int64)
    if sizes.max(initial=0) > len(codes) or sizes.sum() != len(codes):
        raise ValueError(f"a tree's categories_sizes do not match its {len(codes)} categories")
    return CategorySets(nodes, np.repeat(nodes, sizes), codes)


def _get_category_bytes(entry: Any) -> bytes:
    """Return a column's concatenated category text. Before 3.5, it is signed bytes in "values"."""
    items = entry["utf8_bytes"] if "utf8_bytes" in entry else entry["values"]
    return np.asarray(items, np.int64).astype(np.uint8).tobytes()


def _format_name(label: Any) -> str:
    """Return XGBoost's feature name for a column label. It joins the levels of a MultiIndex."""
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _read_categories(entry: Any) -> list[Any]:
    if "type" in entry:
        values = entry["values"]
        if isinstance(values, np.ndarray) and entry["type"] in _UNSIGNED_TYPES:
            values = values.view(f">u{values.itemsize}")  # UBJSON stores them as signed.
        return list(values)
    text = _get_category_bytes(entry)
    return [text[start:end].decode() for start, end in pairwise(entry["offsets"])]


def _get_data_categories(data: Any, learner: Any, columns: list[int]) -> dict[int, Any]:
    """Return the categories of a frame. An array holds codes, so it has no categories."""
    categories = common.get_frame_categories(
        data, int(learner["learner_model_param"]["num_feature"])
    )
    if hasattr(data, "columns") and set(categories) != set(columns):
        raise ValueError(
            f"exactly the columns {columns} of data must have pandas' category type, as in "
            "training; if they held the codes themselves, pass data as an array"
        )
    return categories


def _declare_categories(
    builder: _core.ModelBuilder, document: Any, model: Any, data: Any
) -> dict[int, Any]:
    """Declare all categorical columns, and return the categories of those that hold values."""
    learner = document["learner"]
    columns = [
        i for i, feature_type in enumerate(learner.get("feature_types", ())) if feature_type == "c"
    ]
    recorded = model.get("cats", {}).get("enc", ())
    texts = (_get_category_bytes(entry) for entry in recorded if "type" not in entry)
    # Older versions truncate non-ASCII text, because they use character offsets as byte offsets.
    is_old_version = list(document["version"]) < _UTF8_CATEGORIES_VERSION
    is_text_corrupt = is_old_version and not all(map(bytes.isascii, texts))
    categories = {}
    if not is_text_corrupt:
        categories = {
            column: values
            for column, entry in enumerate(recorded)
            if (values := _read_categories(entry))
        }
    # The version does not imply that categories are recorded: loading an old model updates it.
    if columns and not categories:
        if data is not None:
            categories = _get_data_categories(data, learner, columns)
        elif is_text_corrupt or learner.get("feature_names"):
            raise ValueError(
                "its category values are unknown, because XGBoost before 3.1 does not store them "
                "and before 3.4 corrupts non-ASCII ones; pass the training table as data"
            )
    for column, values in categories.items():
        common.set_categories(builder, column, values, unknown_policy=UnknownCategoryPolicy.error)

    # The remaining categorical columns hold codes, and XGBoost accepts any code at prediction.
    usage = common.SplitUsage()
    for tree in model["trees"]:
        split_columns = np.asarray(tree["split_indices"], np.int64)
        is_leaf = (np.asarray(tree["left_children"]) == -1) | (split_columns == _DELETED_NODE)
        thresholds = _read_float32(tree["split_conditions"])
        usage.add_tree(split_columns, thresholds, is_leaf, _read_category_sets(tree))
    usage.set_code_categories(
        builder,
        dict.fromkeys(columns, ()),
        categories,
        UnknownCategoryPolicy.rare,
        CodeRounding.floor_float32,
    )
    return categories


def _add_tree(
    builder: _core.ModelBuilder,
    tree: Any,
    output: int,
    scale: float,
    has_sentinel: bool,
    categories: dict[int, Any],
) -> None:
    left, right = (np.asarray(tree[f"{side}_children"], np.int64) for side in ("left", "right"))
    is_leaf = left == -1
    thresholds = values = _read_float32(tree["split_conditions"])
    if (n_outputs := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        # With "leaf_weights", the right child field of a leaf is its row in that matrix.
        rows = np.where(is_leaf, right, 0) if "leaf_weights" in tree else slice(None)
        weights = _read_float32(tree.get("leaf_weights", tree["base_weights"]))
        values = weights.reshape(-1, n_outputs)[rows]
        right = np.where(is_leaf, -1, right)
    missing_left = np.asarray(tree["default_left"], bool)
    sets = None
    if (is_categorical := np.asarray(tree.get("split_type", ()), bool)).any():
        # XGBoost lists the categories that go right, so the children are swapped.
        left, right = np.where(is_categorical, right, left), np.where(is_categorical, left, right)
        missing_left = missing_left ^ is_categorical
        sets = _read_category_sets(tree)
        if not np.isin(np.flatnonzero(is_categorical & ~is_leaf), sets.nodes).all():
            raise ValueError("a categorical split is absent from categories_nodes")
        if has_sentinel:
            raise ValueError("categorical splits with a numeric missing= value are not supported")
    source_tree = SourceTree(
        left=left,
        right=right,
        columns=tree["split_indices"],
        thresholds=thresholds,
        missing_left=missing_left,
        values=values * scale,
        covers=_read_float32(tree.get("sum_hessian", np.zeros(len(left)))),
        gains=_read_float32(tree["loss_changes"]) if "loss_changes" in tree else None,
        sentinels_are_missing=np.full(len(left), has_sentinel),
        category_sets=common.drop_unreachable_codes(
            sets, np.asarray(tree["split_indices"]), categories
        ),
        first_output=output,
        n_deleted=int(tree["tree_param"].get("num_deleted", 0)),
    )
    builder.add_tree(source_tree)


def _infer_trees_per_round(model: Any, attributes: Any, n_outputs: int) -> int:
    if n_parallel := model["gbtree_model_param"].get("num_parallel_tree"):
        return n_outputs * int(n_parallel)
    # Before 1.6, num_parallel_tree must be inferred from tree_info or from best_ntree_limit.
    if n_outputs > 1:
        return n_outputs * max(
            1, len(list(takewhile(lambda output: output == 0, model["tree_info"])))
        )
    metadata = json.loads(attributes.get("scikit_learn", "{}")) | attributes
    best_round_count = int(metadata.get("best_iteration", 0)) + 1
    return int(metadata.get("best_ntree_limit", 0)) // best_round_count or 1


def _find_round_starts(model: Any, attributes: Any, n_outputs: int) -> list[int]:
    """Return each round's first tree index, then the tree count. Rounds can differ in size."""
    if "iteration_indptr" in model:
        return list(map(int, model["iteration_indptr"]))
    tree_count = len(model["trees"])
    return [*range(0, tree_count, _infer_trees_per_round(model, attributes, n_outputs)), tree_count]


def _read_wrapper_settings(attributes: Any) -> _WrapperSettings:
    """Read the settings saved in a file. From XGBoost 2 on, only the estimator type is saved."""
    settings = json.loads(attributes.get("scikit_learn", "{}"))
    return _WrapperSettings(
        settings.get("_estimator_type"), settings.get("missing"), settings.get("classes_")
    )


def import_document(
    document: Any, data: Any, wrapper: _WrapperSettings | None = None
) -> _core.Model:
    """Import a parsed JSON or UBJSON model. `wrapper` overrides the settings saved in it."""
    learner = document["learner"]
    booster, model_params = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] not in ("gbtree", "dart"):
        raise ValueError(f"the booster {booster['name']} has no trees")
    model = booster.get("gbtree", booster)["model"]
    n_outputs = common.count_outputs(model_params["num_class"], model_params.get("num_target", 1))
    link, attributes = _get_link(document, n_outputs), learner["attributes"]
    estimator_type, missing, labels = wrapper or _read_wrapper_settings(attributes)
    classes = common.make_default_classes(link, n_outputs)
    if labels and len(classes) == 1:
        classes = [common.as_labels(labels)]
    common.check_estimator_type(estimator_type, link, learner["objective"]["name"])

    trees, tree_params = model["trees"], model["gbtree_model_param"]
    scales = list(_read_float32(booster.get("weight_drop", model.get("weight_drop", ()))))
    scales += [1] * (len(trees) - len(scales))
    if not len(trees) == len(scales) == len(model["tree_info"]) == int(tree_params["num_trees"]):
        raise ValueError(f"it has {len(trees)} trees, which does not match num_trees or tree_info")
    round_starts = _find_round_starts(model, attributes, n_outputs)
    # An estimator predicts up to best_iteration, but a Booster predicts with all its trees.
    if estimator_type and "best_iteration" in attributes:
        round_starts = round_starts[: int(attributes["best_iteration"]) + 2]
        trees = trees[: round_starts[-1]]
    round_sizes = set(np.diff(round_starts).tolist())
    data, names = common.select_columns(data, learner.get("feature_names", []), _format_name)

    has_sentinel = missing is not None and not math.isnan(missing)
    sentinel = float(np.float32(missing)) if has_sentinel else 0
    header = ModelHeader(
        int(model_params["num_feature"]),
        common.get_feature_names(names),
        _compute_base_margins(document, link, n_outputs),
        link,
        classes,
        trees_per_round=round_sizes.pop() if len(round_sizes) == 1 else 1,
        rounds_to_float32=True,
        ties_go_left=False,
        min_sentinel=sentinel,
        max_sentinel=sentinel,
        absent_is_missing=True,
        matches_by_position=common.is_positional(names),
        prediction_type=common.infer_prediction_type(learner["objective"]["name"]),
    )
    builder = _core.ModelBuilder(header)
    categories = _declare_categories(builder, document, model, data)
    for tree, output, scale in zip(trees, model["tree_info"], scales, strict=False):
        _add_tree(builder, tree, output, scale, has_sentinel, categories)
    return builder.build()


def import_object(source: Any, data: Any) -> _core.Model:
    wrapper = None
    if hasattr(source, "get_booster"):
        estimator_type = "classifier" if hasattr(source, "predict_proba") else "regressor"
        wrapper = _WrapperSettings(estimator_type, source.missing)
        source = source.get_booster()
    if not hasattr(source, "save_raw"):
        raise TypeError(f"XGBoost's {type(source).__name__} is not a Booster or an estimator")
    return import_document(ubjson.loads(bytes(source.save_raw("ubj"))), data, wrapper)
