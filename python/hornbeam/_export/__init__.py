"""Export of a fitted model to JSON and ONNX."""
