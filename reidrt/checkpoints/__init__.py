"""PyTorch checkpoints without PyTorch: fetching, reading, and turning them into ONNX."""
