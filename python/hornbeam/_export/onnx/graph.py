"""A builder for ONNX graphs, which also enforces protobuf's size limit."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hornbeam._data.arrays import Array

DOUBLE, INT64, BOOL = onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64, onnx.TensorProto.BOOL
ML_DOMAIN = "ai.onnx.ml"
MAX_BYTES = 2**31 - 1

_ML_OPERATORS = {"LabelEncoder", "TreeEnsemble"}
_FRAMING_BYTES = 64  # An upper bound on the tags, lengths and short names of one message.


def check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(
            "the model is too large for ONNX, whose files hold at most 2 GiB; "
            "fit fewer or smaller trees"
        )


@dataclass
class _SharedState:
    """The names and the size estimate of a graph and its subgraphs."""

    names: set[str] = field(default_factory=set)
    n_bytes: int = 0


class Graph:
    """Builds a GraphProto. A string operand names a value, and any other becomes a constant."""

    def __init__(self, proto: onnx.GraphProto, state: _SharedState | None = None) -> None:
        self.proto = proto
        self._state = state or _SharedState()

    def make_subgraph(self, name: str) -> "Graph":
        """Return an empty loop body, which can read the values of this graph."""
        return Graph(onnx.GraphProto(name=name), self._state)

    def reserve_name(self, name: str) -> str:
        """Append underscores to `name` until it is unique, and reserve the result."""
        while name in self._state.names:
            name += "_"
        self._state.names.add(name)
        self.count_text([name] * 2)
        return name

    def count_text(self, texts: Iterable[str]) -> None:
        """Add strings to the size estimate."""
        self._count_bytes(sum(len(text.encode()) + 6 for text in texts))

    def add_input(self, name: str, element_type: int, shape: list[Any], doc: str = "") -> str:
        """Declare an input. `name` must come from `reserve_name`."""
        self.count_text([name, doc])
        self.proto.input.append(helper.make_tensor_value_info(name, element_type, shape, doc))
        return name

    def add_output(self, name: str, value: str, element_type: int, shape: list[Any]) -> None:
        name = self.reserve_name(name)
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, element_type, shape))

    def add_op(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add an operator, and return the name of its first output."""
        return str(self.add_node(operator, *operands, **attributes).output[0])

    def add_node(
        self,
        operator: str,
        *operands: Any,
        n_outputs: int = 1,
        integer_lists: dict[str, Array] | None = None,
        **attributes: Any,
    ) -> onnx.NodeProto:
        """Add an operator. Array attributes become tensors, and `integer_lists` become INTS."""
        inputs = [x if isinstance(x, str) else self._add_constant(x) for x in operands]
        outputs = [self._make_unique_name() for _ in range(n_outputs)]
        domain = ML_DOMAIN if operator in _ML_OPERATORS else ""
        node: onnx.NodeProto = self.proto.node.add(
            op_type=operator, input=inputs, output=outputs, domain=domain
        )
        self.count_text([*inputs, *outputs, operator, domain])
        for name, value in attributes.items():
            self._count_bytes(0)
            attribute_value = self._make_tensor(value) if isinstance(value, np.ndarray) else value
            node.attribute.append(helper.make_attribute(name, attribute_value))
        for name, integers in (integer_lists or {}).items():
            # Each integer is a one-byte tag and a varint, which has 7 bits per byte.
            n_extra_bytes = sum(int(np.count_nonzero(integers >= 128**n)) for n in range(1, 5))
            self._count_bytes(2 * len(integers) + n_extra_bytes)
            attribute = node.attribute.add(name=name, type=onnx.AttributeProto.INTS)
            attribute.ints.extend(integers.astype(np.int64).tolist())
        return node

    def add_lookup(self, keys: str, known_keys: Array, values: Array, default: int) -> str:
        """Map `keys` to int64 `values`, or to `default` if they are not in `known_keys`."""
        if len(known_keys) == 0:  # LabelEncoder requires at least one key.
            known_keys, values = np.zeros(1, known_keys.dtype), np.array([default])
        return self.add_op(
            "LabelEncoder",
            keys,
            keys_tensor=known_keys,
            values_tensor=values.astype(np.int64),
            default_tensor=np.array([default], np.int64),
        )

    def add_ordered_sum(self, terms: str, axis: int) -> str:
        """Sum along `axis` from first to last. ReduceSum's order, and so its rounding, varies."""
        return self.add_op("Gather", self.add_op("CumSum", terms, axis), -1, axis=axis)

    def concatenate_columns(self, matrices: list[str]) -> str:
        return self.add_op("Concat", *matrices, axis=1) if len(matrices) > 1 else matrices[0]

    def broadcast_row(self, row: Array, matrix: str) -> str:
        """Repeat `row` once for each row of `matrix`."""
        shape = self.add_op("Concat", self.add_op("Shape", matrix, end=1), [len(row)], axis=0)
        return self.add_op("Expand", row[None], shape)

    def _add_constant(self, value: Any) -> str:
        tensor = self._make_tensor(np.asarray(value))
        tensor.name = self._make_unique_name()
        self.proto.initializer.append(tensor)
        return tensor.name

    def _make_tensor(self, values: Array) -> onnx.TensorProto:
        if values.dtype == object:
            self.count_text(values)
        else:
            self._count_bytes(values.nbytes)
        return numpy_helper.from_array(values)

    def _make_unique_name(self) -> str:
        return self.reserve_name(f"_{len(self._state.names)}")

    def _count_bytes(self, n_bytes: int) -> None:
        self._state.n_bytes += n_bytes + _FRAMING_BYTES
        check_size(self._state.n_bytes)
