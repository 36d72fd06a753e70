"""What was loaded, and what was assumed on the way."""

from dataclasses import dataclass

from reidrt.images import Layout, Preprocess
from reidrt.specs import Precision


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What is really in use, as opposed to what was asked for.

    Attributes:
        source: The path, zoo name or hub address.
        architecture: What a checkpoint was built as, also once exported. None for anyone else's graph.
        backend: "native", "onnxruntime", "openvino", "tflite", "tensorrt" or "opencv".
        device: "cpu", "cuda:N", "intel-gpu" or "npu".
        precision: What the runtime computes in: "fp32", "fp16", "bf16", or "int8" for a quantised model.
            "int16" is FP32 with the native engine's 16-bit integer products, proved to a cosine of 0.99999.
            "unknown" is for someone else's TensorRT engine that does not tell.
        stored_precision: How the graph stores its weights. Most CPUs run an FP16 file in FP32.
        preprocess_source: "argument", "metadata" (stored by `export`), "file" (evidence in it) or "default".
        preprocess_reason: The same in words.
        preprocess_assumed: Whether nothing confirms the preprocessing.
        input_shape: (height, width).
        layout: "nchw" or "nhwc".
        output: The name of the output that holds the features.
        batch_range: The smallest and largest batch that the file accepts. None means no limit.
        max_batch: The largest batch that the runtime is given.
        threads: How many cores it uses.
        optimizations: What was done to the file to give the form that serves. Empty if it runs as it is.
        passed_over: The faster ways to run it that were tried first, each with the reason why it does not serve.
        assumptions: What a checkpoint could not tell, each with the argument that settles it.
    """

    source: str
    architecture: str | None
    backend: str
    backend_version: str
    device: str
    precision: Precision
    stored_precision: Precision
    preprocess: Preprocess
    preprocess_source: str
    preprocess_reason: str
    input_shape: tuple[int, int]
    layout: Layout
    input_dtype: str
    output: str
    embedding_dim: int
    batch_range: tuple[int, int | None]
    max_batch: int
    threads: int
    optimizations: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    preprocess_assumed: bool = False
    passed_over: tuple[str, ...] = ()
