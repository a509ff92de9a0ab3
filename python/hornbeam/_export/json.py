"""Export of a model to JSON, in the format that docs/reference/json-format.md describes."""

import json
import math
from itertools import pairwise
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._core import NodeType
from hornbeam._data.arrays import Array, FloatArray
from hornbeam._export.projections import ProjectionTable
from hornbeam._model.derived_features import list_derived_features

# The JSON value of "unseen" for each UnknownCategoryPolicy.
_UNSEEN_VALUES = {"missing": "missing", "error": "refused", "rare": "rare"}

_encode_json = json.JSONEncoder(allow_nan=False, check_circular=False, separators=(",", ":")).encode


def to_json(model: _core.Model) -> str:
    structure = model.structure
    writer = _JsonWriter(structure.schema)
    # Each tree is encoded immediately, because its text needs much less memory than its dicts.
    trees = [_encode_json(writer.write_tree(structure.get_tree(i))) for i in range(model.n_trees)]
    projections = writer.write_projections()
    # A reader of version 1 would ignore the bounds, and predict wrongly outside them.
    has_bounds = any("lower" in term for terms in projections for term in terms)
    derived_keys = writer.write_derived_features()
    header = {
        "format": "hornbeam",
        "version": 3 if derived_keys else 2 if has_bounds else 1,
        "columns": writer.columns,
        **derived_keys,
        "statistics": writer.write_encoded_features(),
        "sums": projections,
        "classes": [_to_json_values(labels) for labels in model.classes],
        "aggregation": structure.aggregation.name,
        "link": structure.link.name,
        "base_scores": structure.base_scores.tolist(),
        "purpose": structure.prediction_type.name,
        "absent_is_missing": structure.schema.absent_is_missing,
        "takes_offsets": structure.requires_offsets,
        "trees_per_round": structure.trees_per_round,
    }
    return f'{_encode_json(header)[:-1]},"trees":[{",".join(trees)}]}}'


def _to_json_numbers(numbers: FloatArray) -> list[Any]:
    """Write infinities, which JSON lacks, as strings that Python and JavaScript can parse."""
    items: list[Any] = numbers.tolist()
    for index in np.flatnonzero(np.isinf(numbers)):
        items[index] = "Infinity" if items[index] > 0 else "-Infinity"
    return items


def _to_json_values(values: list[Any]) -> list[Any]:
    return _to_json_numbers(np.array(values)) if values and isinstance(values[0], float) else values


def _write_column(
    name: str | int, column_type: _core.ColumnType, vocabulary: _core.Vocabulary | None
) -> dict[str, Any]:
    column: dict[str, Any] = {"name": name, "kind": column_type.name}
    if vocabulary is None:
        return column
    column["categories"] = _to_json_values(vocabulary.values)
    column["unseen"] = _UNSEEN_VALUES[vocabulary.unknown_policy.name]
    if vocabulary.rounding != _core.CodeRounding.none:
        column["rounding"] = vocabulary.rounding.name
    if vocabulary.unknown_policy == _core.UnknownCategoryPolicy.rare:
        # The name of the rare category must differ from every real category.
        categories = set(column["categories"])
        column["rare"] = "<rare>"
        while column["rare"] in categories:
            column["rare"] += "_"
    return column


def _write_ngram_model(model: _core.NgramModel, score_count: int) -> dict[str, Any]:
    return {
        "keys": model.keys.tolist(),
        "idfs": model.idfs.tolist(),
        "weights": model.weights.reshape(-1, score_count).tolist(),
    }


def _get_category_values(column: dict[str, Any]) -> Array:
    """Return the JSON value of each category index. Index 0 is the missing value."""
    rare = [column["rare"]] if "rare" in column else []
    return np.array([None, *column["categories"], *rare], dtype=object)


class _JsonWriter:
    """Converts the parts of a model to JSON-serializable dicts and lists."""

    def __init__(self, schema: _core.Schema) -> None:
        self._names: list[Any] = schema.names or list(range(schema.n_columns))
        self._derived_features = list_derived_features(schema)
        self._texts = schema.derived.texts
        self._encodings = schema.encodings
        self._projections = ProjectionTable()
        vocabularies = schema.vocabularies
        self.columns = [
            _write_column(name, schema.get_column_type(index), vocabularies.get(index))
            for index, name in enumerate(self._names)
        ]
        self._category_values = {i: _get_category_values(self.columns[i]) for i in vocabularies}
        for index, time_zone in schema.derived.time_zones.items():
            self.columns[index]["time_zone"] = {
                "transitions": time_zone.transitions.tolist(),
                "offsets": time_zone.offsets.tolist(),
            }

    def write_derived_features(self) -> dict[str, Any]:
        """Return the top-level keys of the calendar and text features, if there are any."""
        features = []
        for feature in self._derived_features:
            fields = {
                "function": feature.function,
                "columns": [self._names[i] for i in feature.columns],
                "text": feature.text_index,
                "score": feature.score_index,
                "token": feature.token,
            }
            features.append({key: value for key, value in fields.items() if value is not None})
        texts = [
            {
                "words": _write_ngram_model(text.words, text.n_scores),
                "characters": _write_ngram_model(text.characters, text.n_scores),
            }
            for text in self._texts
        ]
        return {"derived": features, "texts": texts} if features else {}

    def write_encoded_features(self) -> list[dict[str, Any]]:
        result = []
        for encoding in self._encodings:
            keys, entries = self._get_encoding_keys(encoding)
            for feature in encoding.encoded_features:
                values = feature.values
                is_count = feature.target_index == _core.COUNT_ENCODING
                result.append(
                    {
                        "columns": [self._names[i] for i in encoding.columns],
                        "subject": "count" if is_count else feature.target_index,
                        "keys": keys,
                        "values": values[entries].tolist(),
                        "default": float(values[0]),
                    }
                )
        return result

    def write_projections(self) -> list[list[dict[str, Any]]]:
        """Return the projections of the trees that `write_tree` has converted."""
        projections = self._projections.get_terms()
        return [[self._write_term(*term) for term in terms.tolist()] for terms in projections]

    def write_tree(self, tree: _core.Tree) -> dict[str, Any]:
        categorical_splits = tree.categorical_splits
        # Looking up an enum member for each node would slow down the loop.
        leaf_type, threshold_type = int(NodeType.leaf), int(NodeType.threshold)
        categorical_type = int(NodeType.categorical)
        nodes = []
        for node_type, operand, index, threshold, missing_left, gain, cover in zip(
            tree.node_types.tolist(),
            self._projections.get_operands(tree).tolist(),
            tree.indices.tolist(),
            _to_json_numbers(tree.thresholds),
            tree.missing_left.tolist(),
            _to_json_numbers(tree.gains),
            tree.covers.tolist(),
            strict=True,
        ):
            if node_type == leaf_type:
                nodes.append({"leaf": index, "row": operand, "cover": cover})
                continue
            if node_type == categorical_type:
                node = self._write_categorical_split(categorical_splits[operand], index)
            else:
                is_threshold = node_type == threshold_type
                node = self._write_feature(operand) if is_threshold else {"sum": operand}
                node["threshold"] = threshold
                node["children"] = [index, index + 1]
                node["default"] = index if missing_left else index + 1
            node["gain"] = gain
            node["cover"] = cover
            nodes.append(node)
        result = {
            "first_output": tree.first_output,
            "weight": tree.weight,
            "nodes": nodes,
            "values": tree.leaf_values.reshape(-1, tree.n_outputs).tolist(),
        }
        if ends := tree.leaf_sample_ends.tolist():
            samples = tree.leaf_samples.reshape(-1, tree.n_outputs).tolist()
            result["samples"] = [samples[start:end] for start, end in pairwise([0, *ends])]
        return result

    def _get_encoding_keys(
        self, encoding: _core.CategoricalEncoding
    ) -> tuple[list[list[Any]], Array]:
        """Return the categories and the index of each entry, except for entry 0, the default."""
        first_values = self._category_values[encoding.columns[0]]
        if len(encoding.columns) == 1:
            return first_values[1:, None].tolist(), np.arange(1, len(first_values))
        second_values = self._category_values[encoding.columns[1]]
        firsts, seconds = np.divmod(encoding.pairs, np.uint64(2**32))
        # A valid file may list pairs that no row can have.
        indices = np.flatnonzero((firsts < len(first_values)) & (seconds < len(second_values)))
        keys = np.column_stack([first_values[firsts[indices]], second_values[seconds[indices]]])
        return keys.tolist(), indices + 1

    def _write_feature(self, feature: int) -> dict[str, Any]:
        if feature < len(self._names):
            return {"column": self._names[feature]}
        index, derived_count = feature - len(self._names), len(self._derived_features)
        return {"derived": index} if index < derived_count else {"statistic": index - derived_count}

    def _write_term(
        self, feature: float, weight: float, imputed_value: float, *bounds: float
    ) -> dict[str, Any]:
        term = {**self._write_feature(int(feature)), "weight": weight}
        if np.isfinite(bounds).any():
            term["lower"], term["upper"] = _to_json_numbers(np.array(bounds))
        return term if math.isnan(imputed_value) else {**term, "stand_in": imputed_value}

    def _write_categorical_split(
        self, split: _core.CategoricalSplit, first_child: int
    ) -> dict[str, Any]:
        values = self._category_values[split.column][split.categories]
        branches = split.branches
        return {
            "column": self._names[split.column],
            "categories": [values[branches == i].tolist() for i in range(split.n_branches)],
            "children": list(range(first_child, first_child + split.n_branches)),
            "default": first_child + split.default_branch,
        }
