"""Assembly of the ModelProto from the graph's stages and the metadata."""

import json

import onnx
from onnx import helper

from hornbeam import _core
from hornbeam._export.onnx.graph import ML_DOMAIN, Graph, check_size
from hornbeam._export.onnx.inputs import add_features
from hornbeam._export.onnx.outputs import add_outputs
from hornbeam._export.onnx.scores import add_scores

# The first versions in which TreeEnsemble outputs float64.
_IR_VERSION = 10
_OPSETS = {"": 21, ML_DOMAIN: 5}
_MIN_BYTES_PER_NODE = 14


def build_model(model: _core.Model, missing_text: str) -> onnx.ModelProto:
    structure = model.structure
    check_size(
        _MIN_BYTES_PER_NODE * sum(structure.get_tree(i).n_nodes for i in range(model.n_trees))
    )
    proto = onnx.ModelProto(
        ir_version=_IR_VERSION,
        opset_import=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="hornbeam",
        producer_version=_core.get_build_info()["version"],
        graph=onnx.GraphProto(name="hornbeam"),
    )
    graph = Graph(proto.graph)
    features = add_features(graph, structure.schema, missing_text)
    add_outputs(graph, model, add_scores(graph, model, features))
    metadata = {"missing_text": missing_text, "classes": json.dumps(model.classes)}
    graph.count_text(metadata.values())
    helper.set_model_props(proto, metadata)
    return proto
