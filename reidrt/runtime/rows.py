"""From raw output to embeddings, and the rows that stand in for invalid boxes."""

from __future__ import annotations

import hashlib
from collections.abc import Callable

import numpy as np

from reidrt.arrays import Array, Pixels, Rows
from reidrt.errors import ModelError, listing

# How close two runs of one network must come, crop for crop, at each precision. An engine that does not tell
# its own is held to FP16's limits, since that is what most are built in.
LEAST_COSINE = {"fp32": 0.9999, "fp16": 0.999, "unknown": 0.999, "bf16": 0.99, "int8": 0.9}


def finish(rows: Rows, *, normalize: bool, model: str, label: Callable[[int], str]) -> Rows:
    """Refuse rows that are no embedding, and scale the rest to unit length in place."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    for faulty, fault in ((~np.isfinite(lengths), "non-finite"), (lengths == 0, "all-zero")):
        if faulty.any():
            raise ModelError(
                f"{model} gives {fault} output for {listing(map(label, np.flatnonzero(faulty).tolist()))}. "
                "The usual causes are wrong preprocessing, damaged weights and overflow in half precision: "
                "check `preprocess`, or use an FP32 model."
            )
    if normalize:
        np.divide(rows, lengths[:, None], out=rows, casting="same_kind")
    return rows


def usable(rows: Rows) -> bool:
    return bool(np.isfinite(rows).all() and rows.any(axis=1).all())


def unit(rows: Array) -> Array:
    """Rows at length 1, in float64. A zero row stays zero."""
    wide = rows.astype(np.float64)
    return np.asarray(wide / np.linalg.norm(wide, axis=1, keepdims=True).clip(1e-300))


def cosines(a: Array, b: Array) -> Array:
    """The cosine between row i of `a` and row i of `b`."""
    return np.asarray((unit(a) * unit(b)).sum(axis=1))


def relative_errors(rows: Array, expected: Array) -> Array:
    """How far each row is from the expected one, over that one's length."""
    wide = expected.astype(np.float64)
    return np.asarray(np.linalg.norm(rows - wide, axis=1) / np.linalg.norm(wide, axis=1).clip(1e-30))


def mean_cosine(rows: Array) -> float:
    """Over all pairs of different rows."""
    return float((unit(rows) @ unit(rows).T)[np.triu_indices(len(rows), 1)].mean())


def filler(frame: Pixels, box: Array, index: int, width: int) -> Array:
    """A repeatable pseudo-random unit vector for an invalid box.

    Zero rows crash trackers, and one shared vector would make all such boxes one person. A random
    direction is far from both real people and other fillers. The frame is in the seed so that a box
    stuck off screen does not build up an identity.
    """
    sample = frame[:: max(1, frame.shape[0] // 32), :: max(1, frame.shape[1] // 32)]
    coordinates = np.where(np.isnan(box), np.nan, box)  # NaN has many bit patterns.
    return seeded_row(index.to_bytes(8, "little") + coordinates.tobytes() + sample.tobytes(), width)


def seeded_row(seed: bytes, width: int) -> Array:
    values = np.frombuffer(hashlib.shake_128(seed).digest(2 * width), "<i2") + 0.5
    return np.asarray(values / np.linalg.norm(values))
