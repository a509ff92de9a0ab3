"""Import of LightGBM models. LightGBM compares in float64 and sends ties to the left child."""

import json
import re
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._core import CodeRounding, Link, UnknownCategoryPolicy
from hornbeam._data.arrays import Array
from hornbeam._importers import common
from hornbeam._importers.builder import CategorySets, ModelHeader, SourceTree

_LINKS = {
    **dict.fromkeys(["binary", "cross_entropy"], Link.sigmoid),
    "multiclass": Link.softmax,
    **dict.fromkeys(["poisson", "gamma", "tweedie"], Link.exp),
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile"], Link.identity),
    **dict.fromkeys(["mape", "lambdarank", "rank_xendcg", "custom"], Link.identity),
}
# LightGBM treats any value of at most this magnitude as 0.
_ZERO_THRESHOLD = float(np.float32(1e-35))
# Values of a split's MissingType. With neither, NaN is treated as 0.
_MISSING_ZERO_AND_NAN = 1
_MISSING_NAN = 2
_CATEGORIES_KEY = "pandas_categorical:"


def _parse_fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _format_name(label: Any) -> str:
    """Return LightGBM's feature name for a column label."""
    return str(label).replace(" ", "_")


def _get_link_and_scale(objective: str) -> tuple[Link, float]:
    """Return the link, and the factor that LightGBM multiplies raw scores by before applying it."""
    name, *options = objective.split()
    if name not in _LINKS or "sqrt" in options:
        raise ValueError(f"the objective {objective} has an unsupported link function")
    return _LINKS[name], float(dict(pair.split(":") for pair in options).get("sigmoid", 1))


def _may_hold_codes(value_range: str, categories: list[Any], last_code: int) -> bool:
    """Return whether a numeric feature may be an ordered Categorical with these `categories`.

    `last_code` is the largest code of the categorical feature that they would otherwise belong to.
    """
    match = re.fullmatch(r"\[\d+:(\d+)\]", value_range)
    if not match or (code_count := int(match[1]) + 1) > len(categories):
        return False
    if last_code < len(categories) - 1 or code_count == len(categories):
        return True
    # The categorical feature has exactly as many codes as there are categories. It is then a more
    # likely match than a numeric feature with a small range, such as a binary flag or a count.
    return code_count > 2 and 3 * code_count >= 2 * len(categories)


def _find_category_columns(
    category_lists: list[list[Any]], recorded_codes: dict[int, set[int]], value_ranges: list[str]
) -> list[int]:
    """Infer the column index of each list in `pandas_categorical`, which LightGBM does not record.

    They are usually the categorical features. But LightGBM treats an ordered Categorical as
    numeric, and `categorical_feature` can name an integer column.
    """
    values_equal_codes = all(
        isinstance(category, str) or category == code
        for categories in category_lists
        for code, category in enumerate(categories)
    )

    def is_unambiguous(categories: list[Any], codes: set[int]) -> bool:
        last_code = max(codes, default=-1)
        if last_code >= len(categories):
            return False
        # Text assigned to the wrong column raises in predict, but numbers would be mapped silently.
        if any(isinstance(category, str) for category in categories) or values_equal_codes:
            return True
        return not any(_may_hold_codes(text, categories, last_code) for text in value_ranges)

    columns = sorted(recorded_codes)
    if len(category_lists) != len(columns) or not all(
        map(is_unambiguous, category_lists, map(recorded_codes.__getitem__, columns))
    ):
        raise ValueError(
            "it does not record which columns had pandas' category type; pass the table that it "
            "was fitted on as data: import_model(source, data=frame)"
        )
    return columns


def _declare_categories(
    builder: _core.ModelBuilder, value_ranges: list[str], footer: str, trees: list[Any], data: Any
) -> dict[int, Any]:
    """Declare all categorical columns, and return the categories of those that hold values."""
    usage = common.SplitUsage()
    for tree in trees:
        usage.add_tree(tree["columns"], tree["thresholds"], tree["left"] < 0, tree["category_sets"])
    declaration = re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE)
    declared = {*map(int, declaration[1].split(",") if declaration else ()), *usage.codes}
    recorded_codes = {
        column: {int(code) for code in text.split(":") if code.isdigit()}
        for column, text in enumerate(value_ranges)
        if not text.startswith("[") and (text != "none" or column in declared)
    }
    categories = {}
    last_line = footer.rstrip().rpartition("\n")[2]
    if last_line.startswith(_CATEGORIES_KEY) and (
        category_lists := json.loads(last_line.removeprefix(_CATEGORIES_KEY))
    ):
        if data is None:
            columns = _find_category_columns(category_lists, recorded_codes, value_ranges)
        elif len(columns := list(common.get_frame_categories(data, len(value_ranges)))) != len(
            category_lists
        ):
            raise ValueError(
                f"data must have {len(category_lists)} columns of pandas' category type"
            )
        categories = dict(zip(columns, category_lists, strict=True))
    for column, values in categories.items():
        common.set_categories(builder, column, values)
    usage.set_code_categories(
        builder, recorded_codes, categories, UnknownCategoryPolicy.missing, CodeRounding.truncate
    )
    return categories


def _parse_category_sets(fields: dict[str, str], nodes: Array, set_indices: Array) -> CategorySets:
    """Parse the set of each of `nodes`. Each is a range of 32-bit words in one shared bitset."""
    word_offsets = np.array(fields["cat_boundaries"].split(), np.int64)
    bits = np.flatnonzero(common.unpack_bits(np.array(fields["cat_threshold"].split(), np.uint32)))
    if not np.array_equal(np.sort(set_indices), np.arange(len(word_offsets) - 1)):
        raise ValueError(
            f"a tree's cat_boundaries do not match its {len(nodes)} categorical splits"
        )
    bit_sets = np.searchsorted(word_offsets, bits // 32, "right") - 1
    code_nodes = nodes[np.argsort(set_indices)][bit_sets]
    return CategorySets(nodes, code_nodes, bits - 32 * word_offsets[bit_sets])


def _parse_tree(fields: dict[str, str], scale: float) -> dict[str, Any]:
    """Return the fields of a `SourceTree` whose nodes are the splits followed by the leaves."""
    if fields.get("is_linear", "0") != "0":
        raise ValueError("linear models in leaves (linear_tree) are not supported")
    leaf_values = np.array(fields["leaf_value"].split(), np.float64)
    n_splits = int(fields["num_leaves"]) - 1
    if len(leaf_values) != n_splits + 1:
        raise ValueError(f"a tree has {len(leaf_values)} leaf values but {n_splits + 1} leaves")

    def parse_split_field(name: str, dtype: Any) -> Array:
        result = np.zeros(2 * n_splits + 1, dtype)
        if len(tokens := fields[name].split()) != n_splits:
            raise ValueError(f"a tree's {name} has {len(tokens)} values for {n_splits} splits")
        result[:n_splits] = tokens
        return result

    def parse_children(name: str) -> Array:
        # Leaf i is stored as ~i. An out-of-range split becomes the root, which the builder rejects.
        stored = parse_split_field(name, np.int64)
        children = np.where(stored < 0, n_splits + ~stored, np.where(stored < n_splits, stored, 0))
        children[n_splits:] = -1
        return children

    thresholds = parse_split_field("threshold", float)
    decision_types = parse_split_field("decision_type", int)
    is_categorical = decision_types & 1 == 1
    default_left = decision_types & 2 == 2
    missing_types = decision_types >> 2 & 3
    nodes = np.flatnonzero(is_categorical)
    sets = _parse_category_sets(fields, nodes, thresholds[nodes]) if len(nodes) else None
    # Thresholds are moved out of the interval that LightGBM treats as 0.
    outside_zero = np.where(thresholds < 0, np.nextafter(-_ZERO_THRESHOLD, -1), _ZERO_THRESHOLD)
    thresholds = np.where(abs(thresholds) <= _ZERO_THRESHOLD, outside_zero, thresholds)
    has_default = np.isin(missing_types, (_MISSING_ZERO_AND_NAN, _MISSING_NAN))
    leaf_counts = np.array(fields["leaf_count"].split() or ["0"], np.float64)
    return dict(
        left=parse_children("left_child"),
        right=parse_children("right_child"),
        columns=parse_split_field("split_feature", np.int64),
        thresholds=thresholds,
        missing_left=np.where(has_default, default_left, thresholds >= 0) & ~is_categorical,
        values=np.concatenate([np.zeros(n_splits), leaf_values * scale]),
        covers=np.concatenate([np.zeros(n_splits), leaf_counts]),
        gains=parse_split_field("split_gain", float),
        sentinels_are_missing=(missing_types == _MISSING_ZERO_AND_NAN) & ~is_categorical,
        category_sets=sets,
    )


def _has_float32_bounds(value_range: str, thresholds: Array) -> bool:
    """Return whether a range and its thresholds can result from integers rounded to float32."""
    low, high = endpoints = np.array(value_range.strip("[]").split(":"), np.float64)
    thresholds = np.unique(thresholds[abs(thresholds) > 2 * _ZERO_THRESHOLD])
    # A threshold is the float64 after the midpoint of two values. Those lie between the adjacent
    # thresholds, so their sum is a multiple of the smallest float32 spacing in that interval.
    bounds = np.r_[low, thresholds, high]
    min_magnitudes = abs(np.clip(0, bounds[:-2], bounds[2:])).astype(np.float32)
    remainders = 2 * np.nextafter(thresholds, -np.inf) % np.maximum(np.spacing(min_magnitudes), 1)
    return np.array_equal(endpoints, endpoints.astype(np.float32).round()) and not remainders.any()


def _is_fitted_on_integer_array(
    value_ranges: list[str], footer: str, trees: list[Any], data: Any
) -> bool:
    """Return whether the training table was an integer array, which LightGBM casts to float32.

    Without an array as `data`, this is inferred only if it matters: for values beyond 2**24.
    """
    if hasattr(data, "dtype"):
        return data.dtype.kind in "iu"
    numeric = {column: text for column, text in enumerate(value_ranges) if text.startswith("[")}
    endpoints = (float(end) for text in numeric.values() for end in text.strip("[]").split(":"))
    if not trees or f"{_CATEGORIES_KEY}[" in footer or all(abs(end) < 2**24 for end in endpoints):
        return False
    columns, thresholds = (
        np.concatenate([tree[key][tree["left"] >= 0] for tree in trees])
        for key in ("columns", "thresholds")
    )
    return all(
        _has_float32_bounds(text, thresholds[columns == column]) for column, text in numeric.items()
    )


def _is_footer_complete(footer: str) -> bool:
    """Check that every section that starts also ends. All sections after the trees are optional."""
    lines = footer.strip().split("\n")
    for section in "parameters", "parser":
        if f"{section}:" in lines and f"end of {section}" not in lines:
            return False
    last_line_pattern = rf"|feature.importances:|.*=\d+|end of \w+|{_CATEGORIES_KEY}.+"
    return re.fullmatch(last_line_pattern, lines[-1]) is not None


def import_text(
    text: str, data: Any, estimator_type: str | None = None, labels: Any = None
) -> _core.Model:
    """Import a text model. `estimator_type` and `labels` come from a scikit-learn wrapper."""
    body, end_marker, footer = text.replace("\r\n", "\n").partition("\nend of trees")
    header_block, *blocks = body.split("\nTree=")
    fields = _parse_fields(header_block)
    sizes = [len("\nTree=") + len(block) for block in blocks]
    expected_sizes = (
        list(map(int, fields["tree_sizes"].split())) if "tree_sizes" in fields else sizes
    )
    if not end_marker or sizes != expected_sizes or not _is_footer_complete(footer):
        raise ValueError("it is corrupt (it is truncated, or its trees do not match tree_sizes)")

    objective = fields.get("objective", "custom")
    link, scale = _get_link_and_scale(objective)
    common.check_estimator_type(estimator_type, link, objective)
    n_outputs = common.count_outputs(fields["num_tree_per_iteration"])
    if "average_output" in fields:
        scale /= len(blocks) // n_outputs
    names, value_ranges = fields["feature_names"].split(" "), fields["feature_infos"].split()
    if not len(names) == len(value_ranges) == int(fields["max_feature_idx"]) + 1:
        raise ValueError("its feature_names and feature_infos do not match max_feature_idx")
    data, names = common.select_columns(data, names, _format_name)
    column_labels = common.get_feature_names(names, "Column_")
    names = common.get_feature_names(column_labels)

    trees = [_parse_tree(_parse_fields(block), scale) for block in blocks]
    classes = common.make_default_classes(link, n_outputs)
    if labels is not None:
        classes = [common.as_labels(labels)]
    header = ModelHeader(
        len(value_ranges),
        names,
        [0.0] * n_outputs,
        link,
        classes,
        trees_per_round=n_outputs,
        rounds_to_float32=_is_fitted_on_integer_array(value_ranges, footer, trees, data),
        min_sentinel=-_ZERO_THRESHOLD,
        max_sentinel=_ZERO_THRESHOLD,
        spaces_as_underscores="_" in "".join(names),
        matches_by_position=common.is_positional(column_labels),
        prediction_type=common.infer_prediction_type(objective),
    )
    builder = _core.ModelBuilder(header)
    categories = _declare_categories(builder, value_ranges, footer, trees, data)
    for index, tree in enumerate(trees):
        sets = common.drop_unreachable_codes(tree.pop("category_sets"), tree["columns"], categories)
        builder.add_tree(SourceTree(**tree, category_sets=sets, first_output=index % n_outputs))
    return builder.build()


def import_object(source: Any, data: Any) -> _core.Model:
    estimator_type = labels = None
    if hasattr(source, "fit"):
        estimator_type = "classifier" if hasattr(source, "predict_proba") else "regressor"
        if estimator_type == "classifier" and source.get_params().get("pred_early_stop"):
            raise ValueError("pred_early_stop, which skips trees in prediction, is not supported")
        estimator, source = source, source.booster_
        labels = getattr(estimator, "classes_", None)
    if not isinstance(text := getattr(source, "model_to_string", lambda: None)(), str):
        raise TypeError(f"LightGBM's {type(source).__name__} is not a Booster or an estimator")
    return import_text(text, data, estimator_type, labels)
