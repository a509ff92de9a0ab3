"""Export of a model to ONNX.

The graph has three stages: `inputs` converts the input columns to a feature matrix, `scores`
computes raw scores from it, and `outputs` applies the link. The submodules need the optional `onnx`
package, so only `to_onnx` imports them.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from hornbeam import _core
from hornbeam._versions import check_version

if TYPE_CHECKING:
    import onnx


def to_onnx(model: _core.Model, missing_text: str) -> "onnx.ModelProto":
    if find_spec("onnx") is None:
        raise ImportError("to_onnx needs the onnx package: pip install 'hornbeam[onnx]'")
    check_version("onnx")
    if not isinstance(missing_text, str):
        raise TypeError(f"missing_text must be a string; got {missing_text!r}")
    from hornbeam._export.onnx.model import build_model

    return build_model(model, missing_text)
