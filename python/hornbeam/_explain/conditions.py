"""Formatting of split conditions as text, in terms of the user's columns and categories.

A *feature* is an input column, a derived (calendar or text) feature, or a target-encoded or
count-encoded feature, numbered in that order. Category 0 is the missing value, and category `i` is
vocabulary item `i - 1`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._core import ColumnType, NodeType
from hornbeam._data.arrays import Array
from hornbeam._explain.formatting import (
    TIME_TYPES,
    count_distinguishing_digits,
    escape_unprintable,
    format_number,
    format_value,
    round_threshold_down,
    round_time_down,
)
from hornbeam._model.base import ModelBase
from hornbeam._model.derived_features import DerivedFeature, list_derived_features

_MAX_SHOWN_CATEGORIES = 5
_MAX_SHOWN_CATEGORY_PAIRS = 3
_MAX_SHOWN_TERMS = 4


def _format_truncated(
    items: Sequence[Any], max_count: int, format_item: Callable[[Any], str]
) -> list[str]:
    """Format the first `max_count` items, and replace the rest with a count if they are several."""
    if len(items) <= max_count + 1:
        return list(map(format_item, items))
    return [*map(format_item, items[:max_count]), f"{len(items) - max_count:,} more"]


def _format_comparisons(
    operand: str, threshold: float, threshold_text: str, missing_left: bool | None
) -> list[str]:
    """Return the left and right conditions. `missing_left` is None if no value can be missing."""
    if threshold == np.inf and missing_left is False:
        return [f"{operand} is present", f"{operand} is missing"]
    conditions = [f"{operand} <= {threshold_text}", f"{operand} > {threshold_text}"]
    if missing_left is not None:
        conditions[0 if missing_left else 1] += " or missing"
    return conditions


class ConditionFormatter:
    """Formats a model's splits. Each `format_*_split` method returns a condition per branch."""

    def __init__(self, model: ModelBase, shorten_name: Callable[[str], str] = str) -> None:
        self._model = model
        self._shorten_name = shorten_name
        self.schema = model._schema
        self.output_names = model._get_output_names()
        # Both dicts are keyed by feature index.
        self._derived_features = dict(
            enumerate(list_derived_features(self.schema), self.schema.n_columns)
        )
        self.first_encoded_feature = self.schema.n_columns + len(self._derived_features)
        encoded_features = (
            (encoding, feature)
            for encoding in self.schema.encodings
            for feature in encoding.encoded_features
        )
        self._encoded_features = dict(enumerate(encoded_features, self.first_encoded_feature))
        self._categories = {
            column: vocabulary.values for column, vocabulary in self.schema.vocabularies.items()
        }

    def format_tree(self, index: int) -> "FormattedTree":
        core = self._model._core
        index = convert.to_integer_in_range("tree", index, 0, core.n_trees - 1)
        return FormattedTree(core.structure.get_tree(index), self)

    def get_source_columns(self, feature: int) -> list[int]:
        """Return the input columns that `feature` is computed from."""
        if feature in self._encoded_features:
            return self._encoded_features[feature][0].columns
        derived = self._derived_features.get(feature)
        return [feature] if derived is None else derived.columns

    def format_threshold_split(
        self, feature: int, threshold: float, digits: int, missing_left: bool
    ) -> list[str]:
        if feature in self._encoded_features:
            return self._format_encoded_split(feature, threshold)
        if derived := self._derived_features.get(feature):
            return self._format_derived_split(derived, threshold, digits, missing_left)
        column_type = self.schema.get_column_type(feature)
        if column_type in TIME_TYPES:
            text = format_value(column_type, round_time_down(threshold))
        else:
            text = format_value(column_type, *round_threshold_down(threshold, digits))
        return _format_comparisons(self._format_column(feature), threshold, text, missing_left)

    def _format_derived_split(
        self, feature: DerivedFeature, threshold: float, digits: int, missing_left: bool
    ) -> list[str]:
        if feature.token is not None and 0 <= threshold < 1:
            name = self._format_column(feature.columns[0])
            conditions = [
                f"{name} {verb} {feature.token!r}" for verb in ("does not contain", "contains")
            ]
            conditions[0 if missing_left else 1] += " or is missing"
            return conditions
        if feature.function == "difference":
            text = format_value(ColumnType.duration, round_time_down(threshold))
        elif feature.function == "score":
            text = format_number(*round_threshold_down(threshold, digits))
        else:  # The other features are integers.
            text = format_number(np.floor(threshold))
        return _format_comparisons(self._format_derived(feature), threshold, text, missing_left)

    def _format_derived(self, feature: DerivedFeature) -> str:
        name, *other_names = map(self._format_column, feature.columns)
        if feature.function == "difference":
            return f"({other_names[0]} - {name})"
        if feature.token is not None:
            return f"contains({name}, {feature.token!r})"
        index = feature.text_index if feature.function == "score" else None
        if index is not None and self.schema.derived.texts[index].n_scores > 1:
            return f"score({name})[{feature.score_index}]"
        return f"{feature.function}({name})"

    def _format_encoded_split(self, feature: int, threshold: float) -> list[str]:
        """Express a threshold on an encoded feature as a set of categories or category pairs."""
        encoding, encoded_feature = self._encoded_features[feature]
        branches = (encoded_feature.values.astype(float) > threshold).astype(int)
        # Entry 0 of an encoding is its default value.
        default_branch = int(branches[0])
        entries = np.flatnonzero(branches != default_branch)
        if len(encoding.columns) == 1:
            return self.format_categorical_split(
                encoding.columns[0], entries, branches[entries], default_branch, 2
            )

        def format_pair(pair: int) -> str:
            categories = map(self._format_category, encoding.columns, divmod(pair, 2**32))
            return f"({', '.join(categories)})"

        pairs = encoding.pairs[entries - 1].tolist()
        members = ", ".join(_format_truncated(pairs, _MAX_SHOWN_CATEGORY_PAIRS, format_pair))
        operand = f"({', '.join(map(self._format_column, encoding.columns))})"
        operators = ("not in", "in") if default_branch == 0 else ("in", "not in")
        return [f"{operand} {operator} {{{members}}}" for operator in operators]

    def format_categorical_split(
        self, column: int, categories: Array, branches: Array, default_branch: int, n_branches: int
    ) -> list[str]:
        """Format a split that sends `categories` to `branches`, and others to `default_branch`."""
        name = self._format_column(column)
        missing_branch = default_branch
        if len(categories) and categories[0] == 0:
            missing_branch = branches[0]
            categories, branches = categories[1:], branches[1:]

        def format_branch(branch: int) -> str:
            is_default = branch == default_branch
            members = categories[branches != branch if is_default else branches == branch].tolist()
            if not members and missing_branch != default_branch:
                return f"{name} is {'present' if is_default else 'missing'}"
            texts = _format_truncated(
                members, _MAX_SHOWN_CATEGORIES, lambda member: self._format_category(column, member)
            )
            operator = "not in" if is_default else "in"
            suffix = " or missing" if branch == missing_branch else ""
            return f"{name} {operator} {{{', '.join(texts)}}}{suffix}"

        return list(map(format_branch, range(n_branches)))

    def format_oblique_split(
        self, terms: list[_core.ProjectionTerm], threshold: float, missing_left: bool
    ) -> list[str]:
        texts = _format_truncated(terms, _MAX_SHOWN_TERMS, self._format_term)
        operand = " + ".join(texts).replace(" + -", " - ")
        can_be_missing = any(np.isnan(term.imputed_value) for term in terms)
        return _format_comparisons(
            operand, threshold, format_number(threshold), missing_left if can_be_missing else None
        )

    def _format_term(self, term: _core.ProjectionTerm) -> str:
        name = self._format_feature(term.feature)
        if np.isfinite([term.lower, term.upper]).any():
            name = f"clip({name}, {format_number(term.lower)}, {format_number(term.upper)})"
        return f"{term.weight:.4g} * {name}"

    def _format_column(self, column: int) -> str:
        return escape_unprintable(self._shorten_name(self._model._get_column_name(column)))

    def _format_feature(self, feature: int) -> str:
        if derived := self._derived_features.get(feature):
            return self._format_derived(derived)
        names = ", ".join(map(self._format_column, self.get_source_columns(feature)))
        if feature not in self._encoded_features:
            return names
        is_count = self._encoded_features[feature][1].target_index == _core.COUNT_ENCODING
        return f"{'count' if is_count else 'target mean'} by ({names})"

    def _format_category(self, column: int, category: int) -> str:
        values = self._categories[column]
        if category > len(values):
            return "any rare value"
        value = values[category - 1] if category else None
        return format_value(self.schema.get_column_type(column), value, 15)


class FormattedTree:
    """One tree's node arrays and their text. Nodes are numbered breadth-first from the root, 0."""

    def __init__(self, tree: _core.Tree, formatter: ConditionFormatter) -> None:
        self._formatter = formatter
        self.core = tree
        # Each of these properties returns a copy, so it is read only once.
        self.node_types = tree.node_types
        self.covers = tree.covers
        self.thresholds = tree.thresholds
        self.indices = tree.indices  # A split's first child, or a leaf's index among the leaves.
        self._operands = tree.operands
        self._missing_left = tree.missing_left
        self._categorical_splits = tree.categorical_splits
        self._projections = tree.projections
        self._leaf_values = tree.leaf_values.reshape(-1, tree.n_outputs)
        self._digits_by_feature: dict[int, int] = {}

        self.is_leaf: Array = self.node_types == NodeType.leaf
        self.n_children = np.where(self.is_leaf, 0, 2)
        is_categorical = self.node_types == NodeType.categorical
        self.n_children[is_categorical] = [
            self._categorical_splits[i].n_branches for i in self._operands[is_categorical]
        ]

    @cached_property
    def parents(self) -> Array:
        """The parent of each node, or -1 for the root."""
        return np.insert(np.repeat(np.arange(len(self.node_types)), self.n_children), 0, -1)

    @property
    def has_numeric_threshold(self) -> Array:
        """Whether each node's threshold is on a feature that is not encoded, or a projection."""
        is_numeric = self._operands < self._formatter.first_encoded_feature
        is_threshold = self.node_types == NodeType.threshold
        mask: Array = (is_threshold & is_numeric) | (self.node_types == NodeType.oblique)
        return mask

    def get_children(self, node: int) -> range:
        return range(self.indices[node], self.indices[node] + self.n_children[node])

    def get_path(self, leaf_index: int) -> list[int]:
        """Return the nodes from the root to a leaf."""
        nodes = [int(np.flatnonzero(self.is_leaf)[leaf_index])]
        while nodes[-1] != 0:
            nodes.append(int(self.parents[nodes[-1]]))
        return nodes[::-1]

    def get_leaf_values(self, node: int) -> list[float]:
        values: list[float] = self._leaf_values[self._operands[node]].tolist()
        return values

    def get_outputs(self, node: int) -> dict[str, float]:
        """Return a leaf's values by output name."""
        names = self._formatter.output_names[self.core.first_output :]
        return dict(zip(names, self.get_leaf_values(node), strict=False))

    def get_split_columns(self, node: int) -> list[int]:
        """Return the input columns that a split reads."""
        node_type, operand = int(self.node_types[node]), int(self._operands[node])
        if node_type == NodeType.categorical:
            return [self._categorical_splits[operand].column]
        features = [operand]
        if node_type == NodeType.oblique:
            features = [term.feature for term in self._projections[operand]]
        column_lists = map(self._formatter.get_source_columns, features)
        return list(dict.fromkeys(column for columns in column_lists for column in columns))

    def format_branches(self, node: int, min_digits: int = 0) -> list[str]:
        """Return the condition that leads to each child of a split."""
        node_type, operand = int(self.node_types[node]), int(self._operands[node])
        threshold, missing_left = float(self.thresholds[node]), bool(self._missing_left[node])
        if node_type == NodeType.threshold:
            digits = max(min_digits, self._get_threshold_digits(operand))
            return self._formatter.format_threshold_split(operand, threshold, digits, missing_left)
        if node_type == NodeType.oblique:
            terms = self._projections[operand]
            return self._formatter.format_oblique_split(terms, threshold, missing_left)
        split = self._categorical_splits[operand]
        return self._formatter.format_categorical_split(
            split.column, split.categories, split.branches, split.default_branch, split.n_branches
        )

    def _get_threshold_digits(self, feature: int) -> int:
        """Return the significant digits that distinguish this tree's thresholds on `feature`."""
        if feature not in self._digits_by_feature:
            uses_feature = (self.node_types == NodeType.threshold) & (self._operands == feature)
            thresholds = self.thresholds[uses_feature].tolist()
            self._digits_by_feature[feature] = count_distinguishing_digits(thresholds)
        return self._digits_by_feature[feature]
