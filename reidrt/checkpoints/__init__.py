"""PyTorch checkpoints without PyTorch: reading them safely, and building their networks as ONNX."""

from reidrt.checkpoints.conversion import BuiltCheckpoint, checkpoint_as_onnx
