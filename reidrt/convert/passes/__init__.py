"""Rewrites of ONNX graphs. Each keeps what the network computes."""
