"""From raw output to embeddings, and the embeddings that stand in for invalid boxes."""

import hashlib
import math
from collections.abc import Callable

import numpy as np

from reidrt.arrays import Array, Embeddings, Pixels
from reidrt.errors import ModelError, listing


def check_embeddings(embeddings: Embeddings, model: str, label: Callable[[int], str]) -> Array:
    """Refuse vectors that are no embedding, and return the lengths. `label` names one for the message."""
    lengths: Array = np.sqrt(np.einsum("ij,ij->i", embeddings, embeddings, dtype=np.float64))
    if not all(0 < length < math.inf for length in lengths.tolist()):
        non_finite = ~np.isfinite(lengths)
        faulty, fault = (non_finite, "non-finite") if non_finite.any() else (lengths == 0, "all-zero")
        raise ModelError(
            f"{model} gives {fault} output for {listing(map(label, np.flatnonzero(faulty).tolist()))}. "
            "The usual causes are wrong preprocessing, damaged weights and overflow in half precision: "
            "check `preprocess`, or use an FP32 model."
        )
    return lengths


def l2_normalize(embeddings: Embeddings, lengths: Array) -> None:
    """Scale embeddings to unit length in place."""
    np.divide(embeddings, lengths[:, None], out=embeddings, casting="same_kind")


def filler(frame: Pixels, box: Array, index: int, width: int) -> Array:
    """Return a repeatable pseudo-random unit vector for an invalid box.

    Zero rows crash trackers, and one shared vector would make all such boxes one person. A random
    direction is far from both real people and other fillers. The frame is in the seed so that a box
    stuck off screen does not build up an identity.
    """
    sample = frame[:: max(1, frame.shape[0] // 32), :: max(1, frame.shape[1] // 32)]
    coordinates = np.where(np.isnan(box), np.nan, box)  # NaN has many bit patterns.
    return seeded_embedding(index.to_bytes(8, "little") + coordinates.tobytes() + sample.tobytes(), width)


def seeded_embedding(seed: bytes, width: int) -> Array:
    values = np.frombuffer(hashlib.shake_128(seed).digest(2 * width), "<i2") + 0.5
    return np.asarray(values / np.linalg.norm(values))
