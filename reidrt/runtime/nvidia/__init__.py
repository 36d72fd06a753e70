"""What the NVIDIA back ends stand on: CUDA itself, and TensorRT's objects."""
