"""The graph's outputs: raw scores, and the predictions, probabilities or labels from them."""

from typing import Any

import numpy as np
from onnx import helper

from hornbeam import _core
from hornbeam._data.arrays import Array
from hornbeam._export.onnx.forest import compute_offsets
from hornbeam._export.onnx.graph import DOUBLE, INT64, Graph
from hornbeam._export.onnx.inputs import ROWS

_MAX_EXPONENT = 700.0


def add_outputs(graph: Graph, model: _core.Model, raw: str) -> None:
    n_outputs, link, classes = model.n_outputs, model.structure.link, model.classes
    if model.structure.requires_offsets:
        offsets = graph.add_input(graph.reserve_name("offset"), DOUBLE, _make_shape(n_outputs))
        offsets = graph.add_op("Unsqueeze", offsets, [1]) if n_outputs == 1 else offsets
        raw = graph.add_op("Add", raw, offsets)

    def add_output(name: str, matrix: str, element_type: int, width: int) -> None:
        value = graph.add_op("Squeeze", matrix, [1]) if width == 1 else matrix
        graph.add_output(name, value, element_type, _make_shape(width))

    response = _apply_link(graph, raw, link, n_outputs)
    if classes:
        labels = _concatenate_labels(classes)
        class_counts = list(map(len, classes))
        label_indices = graph.add_op(
            "Add", _add_class_indices(graph, raw, link, class_counts), compute_offsets(class_counts)
        )
        element_type = helper.np_dtype_to_tensor_dtype(labels.dtype)
        add_output(
            "label", graph.add_op("Gather", labels, label_indices), element_type, len(classes)
        )
        graph.add_output("probabilities", response, DOUBLE, [ROWS, len(labels)])
    elif link == _core.Link.normal:
        add_output("prediction", graph.add_op("Gather", raw, [0], axis=1), DOUBLE, 1)
        add_output("std", graph.add_op("Gather", response, [1], axis=1), DOUBLE, 1)
    else:
        add_output("prediction", response, DOUBLE, n_outputs)
    add_output("raw", raw, DOUBLE, n_outputs)


def _make_shape(width: int) -> list[Any]:
    return [ROWS] if width == 1 else [ROWS, width]


def _apply_link(graph: Graph, raw: str, link: _core.Link, n_outputs: int) -> str:
    def add_exp(x: str) -> str:
        return graph.add_op("Exp", graph.add_op("Clip", x, -_MAX_EXPONENT, _MAX_EXPONENT))

    match link:
        case _core.Link.identity:
            return raw
        case _core.Link.sigmoid:
            # onnxruntime's Sigmoid rounds small probabilities to 0.
            signed_scores = graph.add_op("Mul", graph.add_op("Unsqueeze", raw, [2]), [1.0, -1.0])
            return graph.add_op(
                "Flatten",
                graph.add_op("Reciprocal", graph.add_op("Add", add_exp(signed_scores), 1.0)),
            )
        case _core.Link.softmax:
            return graph.add_op("Softmax", raw, axis=1)
        case _core.Link.logistic:
            odds_against = add_exp(graph.add_op("Neg", raw))
            return graph.add_op("Reciprocal", graph.add_op("Add", odds_against, 1.0))
        case _core.Link.exp | _core.Link.normal:
            return add_exp(raw)
        case _core.Link.ascending:
            return graph.add_op("TopK", raw, [n_outputs], largest=0, n_outputs=2)


def _concatenate_labels(classes: list[Any]) -> Array:
    """Concatenate the labels of all targets, in the dtype that `predict` returns."""
    is_text = {isinstance(labels[0], str) for labels in classes}
    if len(is_text) > 1:
        raise ValueError("ONNX cannot hold class labels that are text for only some targets")
    return np.concatenate(
        [np.array(labels, object if True in is_text else None) for labels in classes]
    )


def _add_class_indices(graph: Graph, raw: str, link: _core.Link, class_counts: list[int]) -> str:
    """Return the index of each target's most probable class. Ties go to the first class."""
    if link == _core.Link.sigmoid:
        return graph.add_op("Cast", graph.add_op("Greater", raw, 0.0), to=INT64)
    if len(class_counts) == 1:
        return graph.add_op("ArgMax", raw, axis=1)
    # Targets with fewer classes are padded by repeating their last score.
    class_indices = np.minimum(np.arange(max(class_counts)), np.array(class_counts)[:, None] - 1)
    scores_by_target = graph.add_op(
        "Gather", raw, compute_offsets(class_counts)[:, None] + class_indices, axis=1
    )
    return graph.add_op("ArgMax", scores_by_target, axis=2, keepdims=0)
