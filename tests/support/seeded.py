"""Repeatable weights and input for the files in tests/fixtures/networks.

Each file there is gzipped JSON. It lists an architecture's tensor names and shapes, and the raw output of the
authors' own network for `seeded_input(input_size)` under `seeded_state_dict(shapes)`.
"""

import gzip
import json
import re
import zlib
from pathlib import Path

import numpy as np

_FIXED = {"pixel_mean": (123.675, 116.28, 103.53), "pixel_std": (58.395, 57.12, 57.375)}
_TOKENS = re.compile(
    r"(cls_token|pos_embed|class_embedding|positional_embedding|sie_embed|cv_embed|position_embeddings)$"
)
_SCALES = [
    # FastReID: small residual branches keep the non-local blocks (cubic in their input) and GeM's power finite.
    (re.compile(r"^backbone\.layer\d\.\d+\.bn3\.weight$"), 0.3),
    (re.compile(r"^backbone\.NL_\d\.\d+\.W\.1\.weight$"), 0.2),
    (re.compile(r"^backbone\.NL_\d\.\d+\.phi\."), 0.05),
    # Transformers: a small residual stream, so that a LayerNorm's eps (1e-5 or 1e-6) shows in the output.
    (re.compile(r"(patch_embed\.proj|attn\.proj|mlp\.fc2|attn\.out_proj|mlp\.c_proj|ln_pre)\.(weight|bias)$"), 0.03),
    (re.compile(r"^image_encoder\.conv1\.weight$"), 0.03),
    (re.compile(r"(w_msa\.proj|ffn\.layers\.1|patch_embed\.norm|downsample\.reduction)\.(weight|bias)$"), 0.03),
    (re.compile(r"sie_embed$"), 0.3),
    (re.compile(r"semantic_embed_b\."), 0.01),  # SOLIDER adds it to the stream, and would drown the image
    (re.compile(r"relative_position_bias_table$"), 2.0),
]


def reference(name):
    return json.loads(gzip.decompress((Path(__file__).parents[1] / f"fixtures/networks/{name}.json.gz").read_bytes()))


def seeded_state_dict(shapes: dict[str, list[int]]) -> dict[str, np.ndarray]:
    """Give every tensor values that depend on its name and shape alone."""
    return {name: _tensor(name, tuple(shape)) for name, shape in shapes.items()}


def seeded_input(size: tuple[int, int] = (256, 128)) -> np.ndarray:
    """Two unlike, already normalised NCHW images. Height and width are multiples of 32."""
    height, width = size
    blocks = np.random.RandomState(0).uniform(-2, 2, (2, 3, height // 32, width // 32))
    grain = np.random.RandomState(1).normal(0, 0.3, (2, 3, height, width))
    return (np.kron(blocks, np.ones((32, 32))) + grain).astype(np.float32)


def _tensor(name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name.endswith("num_batches_tracked"):
        return np.zeros(shape, np.int64)
    if name in _FIXED:
        return np.reshape(_FIXED[name], shape).astype(np.float32)
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if name.endswith("pool_layer.p"):
        values = random.uniform(1.5, 2.5, shape)  # not 3, so that a reader that assumes 3 fails
    elif _TOKENS.search(name):
        values = random.normal(0, 0.015, shape)
    elif len(shape) > 1:
        values = random.normal(0, np.sqrt(1.5 / np.prod(shape[1:])), shape)
    elif name.endswith(("weight", "running_var")):
        values = random.uniform(0.7, 1.3, shape)
    else:
        values = random.normal(0, 0.1, shape)
    for pattern, scale in _SCALES:
        if pattern.search(name):
            values = values * scale
    return values.astype(np.float32)
