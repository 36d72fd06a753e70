"""From an ONNX graph to a deployable file. Importing any module here imports `onnx`, which is slow."""
