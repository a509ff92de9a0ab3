"""Functions that the importers share, mainly for class labels, feature names and categories.

A *code* is the source library's integer for a category. A categorical input column holds either
the categories' values or, if the user encoded it beforehand, the codes themselves.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._core import CodeRounding, Link, PredictionType, UnknownCategoryPolicy
from hornbeam._data.arrays import Array
from hornbeam._data.values import convert_value
from hornbeam._importers.builder import CategorySets

_MAX_OUTPUTS = 10_000
_MAX_ENUMERATED_CODE = 1 << 20


def count_outputs(*counts: Any) -> int:
    """Return the largest of a file's class and target counts, and at least 1."""
    count = max(1, *map(int, counts))
    if count > _MAX_OUTPUTS:
        raise ValueError(f"it has {count} outputs, and the limit is {_MAX_OUTPUTS}")
    return count


def make_default_classes(link: Link, n_outputs: int) -> list[Any]:
    """Return each target's labels as 0, 1, 2 and so on, or [] if `link` is for regression."""
    if link == Link.sigmoid:
        return [[0, 1]] * n_outputs
    return [list(range(n_outputs))] if link == Link.softmax else []


def as_labels(labels: Iterable[Any]) -> list[Any]:
    """Convert class labels to Python scalars of one type."""
    scalars = [label.item() if isinstance(label, np.generic) else label for label in labels]
    label_types = set(map(type, scalars))
    if len(label_types) != 1 or not label_types <= {bool, int, float, str}:
        raise ValueError(
            f"its class labels must be all text, all numbers or all booleans; got {scalars!r:.60}"
        )
    return scalars


def uses_library_predict(library: str, source: Any) -> bool:
    """Return whether `library` defines all prediction methods. An override may change results."""
    names = "predict", "predict_proba", "decision_function"
    methods = (getattr(source, name) for name in names if hasattr(source, name))
    return all(str(method.__module__).partition(".")[0] == library for method in methods)


def check_estimator_type(estimator_type: str | None, link: Link, objective: str) -> None:
    """Raise if importing would turn a classifier into a regressor, or the reverse.

    `estimator_type` is that of the scikit-learn wrapper, or None for a native booster.
    """
    has_classes = link in (Link.sigmoid, Link.softmax)
    if estimator_type == "classifier" and not has_classes:
        raise ValueError(
            f"it is a classifier whose objective, {objective}, has no known probabilities"
        )
    if estimator_type not in (None, "classifier") and has_classes:
        raise ValueError(
            f"it is a {estimator_type} with the objective {objective}, which Hornbeam supports "
            "only for classifiers; import its Booster, and use predict_proba"
        )


def get_feature_names(names: Iterable[Any], prefix: str = "") -> list[str]:
    """Return `names` as strings, or [] if they are just `prefix` and the column index."""
    names = list(map(str, names))
    return [] if all(name in ("", f"{prefix}{i}") for i, name in enumerate(names)) else names


def is_positional(labels: Iterable[Any]) -> bool:
    """Return whether a source that recorded these column `labels` ignores a table's labels."""
    return not any(map(str, labels))


def set_categories(
    builder: _core.ModelBuilder,
    column: int,
    values: Iterable[Any],
    codes: Sequence[int] | None = None,
    unknown_policy: UnknownCategoryPolicy = UnknownCategoryPolicy.missing,
    rounding: CodeRounding = CodeRounding.none,
) -> None:
    """Declare a categorical column. By default, the code of each value is its index."""
    categories = [x if isinstance(x, str | None) else convert_value(x) for x in values]
    are_exact_numbers = all(isinstance(x, float) and abs(x) <= 2**53 for x in categories)
    if not (are_exact_numbers or all(isinstance(x, str) for x in categories)):
        raise ValueError(
            f"the categories of column {column} must be all text, or all numbers up to 2^53; "
            "None and times are not supported as categories"
        )
    if categories:
        codes = range(len(categories)) if codes is None else codes
        builder.set_categories(column, categories, codes, unknown_policy, rounding)
    else:
        # All training values were missing, but a vocabulary must not be empty.
        builder.set_categories(column, [0.0], [0], unknown_policy, CodeRounding.none)


class SplitUsage:
    """The category codes and thresholds that a model's splits use, by column.

    After continued training or a refit, a source's column metadata describes only the last batch.
    """

    def __init__(self) -> None:
        self.codes: defaultdict[int, set[int]] = defaultdict(set)
        self._threshold_columns: list[Array] = [np.empty(0, np.int64)]
        self._thresholds: list[Array] = [np.empty(0)]

    def add_tree(
        self, columns: Array, thresholds: Array, is_leaf: Array, sets: CategorySets | None
    ) -> None:
        has_threshold = ~is_leaf
        if sets is not None:
            has_threshold[sets.nodes] = False
            for column in np.unique(columns[sets.nodes[~is_leaf[sets.nodes]]]).tolist():
                self.codes[column].update(sets.codes[columns[sets.code_nodes] == column].tolist())
        self._threshold_columns.append(columns[has_threshold])
        self._thresholds.append(thresholds[has_threshold])

    def set_code_categories(
        self,
        builder: _core.ModelBuilder,
        recorded_codes: Mapping[int, Iterable[int]],
        value_columns: Iterable[int],
        unknown_policy: UnknownCategoryPolicy,
        rounding: CodeRounding,
    ) -> None:
        """Declare the categorical columns that hold codes, which are all but `value_columns`."""
        threshold_columns = np.concatenate(self._threshold_columns)
        thresholds = np.concatenate(self._thresholds)
        for column in (self.codes.keys() | recorded_codes.keys()) - set(value_columns):
            codes = sorted({*self.codes.get(column, ()), *recorded_codes.get(column, ())})
            column_thresholds = thresholds[threshold_columns == column]
            if not len(column_thresholds):
                set_categories(builder, column, codes, codes, unknown_policy, rounding)
            elif column in self.codes:
                _set_mixed_column(builder, column, codes, column_thresholds)


def _set_mixed_column(
    builder: _core.ModelBuilder, column: int, codes: list[int], thresholds: Array
) -> None:
    """Declare a column that has both categorical and threshold splits.

    The builder turns each threshold into a set of listed integers, so any other value must raise.
    """
    # A threshold beyond float32 only separates missing values from all others.
    max_value = int(max([1, *codes, *thresholds[thresholds < np.finfo(np.float32).max]]))
    if max_value > _MAX_ENUMERATED_CODE:
        raise ValueError(
            f"column {column} has both categorical and threshold splits, with values up to "
            f"{max_value}; continue training with the same categorical features"
        )
    all_codes = range(max(2 * max_value + 1, 256))
    set_categories(builder, column, all_codes, all_codes, UnknownCategoryPolicy.error)


def drop_unreachable_codes(
    sets: CategorySets | None, columns: Array, categories: Mapping[int, Sized]
) -> CategorySets | None:
    """Remove codes beyond a column's `categories`, which trees of an earlier batch can have."""
    if sets is None:
        return None
    nodes, code_nodes, codes = sets
    is_reachable = np.ones(len(codes), bool)
    for column in categories.keys() & set(columns[nodes].tolist()):
        is_reachable &= (columns[code_nodes] != column) | (codes < len(categories[column]))
    return CategorySets(nodes, code_nodes[is_reachable], codes[is_reachable])


def select_columns(
    data: Any, names: list[str], format_name: Callable[[Any], str] = str
) -> tuple[Any, list[str]]:
    """Return the frame's columns that the source names, and their names in the frame.

    `format_name` converts a column label as the source does. If `data` lacks any of `names`, both
    are returned unchanged.
    """
    all_labels = getattr(data, "column_names", getattr(data, "columns", ()))
    labels_by_name = {format_name(label): label for label in all_labels}
    if not names or not labels_by_name.keys() >= set(names):
        return data, names
    labels = [labels_by_name[name] for name in names]
    selected = data.loc[:, labels] if hasattr(data, "loc") else data.select(labels)
    return selected, list(map(str, labels))


def get_frame_categories(data: Any, n_columns: int) -> dict[int, Any]:
    """Return the categories of each pandas categorical column of `data`, in code order."""
    shape = np.shape(data)
    if len(shape) != 2 or shape[1] != n_columns:
        raise ValueError(
            f"data must be the table of {n_columns} columns that it was fitted on; "
            f"got shape {shape}"
        )
    dtypes = enumerate(getattr(data, "dtypes", ()))
    return {column: dtype.categories for column, dtype in dtypes if hasattr(dtype, "ordered")}


def unpack_bits(words: Array) -> Array:
    """Unpack 32-bit words along the last axis, least significant bit first."""
    return np.unpackbits(np.ascontiguousarray(words, "<u4").view(np.uint8), -1, bitorder="little")


def infer_prediction_type(objective: str) -> PredictionType:
    """Infer the prediction type from any source library's name for its objective."""
    name = objective.lower()
    if any(word in name for word in ("rank", "lambdamart", "pairlogit", "query", "stochastic")):
        return PredictionType.ranking
    if "cox" in name:
        return PredictionType.hazard
    return PredictionType.survival_time if "aft" in name else PredictionType.targets
