"""Telling whether stored embeddings came from the model at hand."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from reidrt.arrays import Embeddings
from reidrt.images import figures
from reidrt.parity.comparison import are_usable, cosines
from reidrt.parity.tolerances import MIN_FINGERPRINT_COSINE, MIN_QUANTISED_FINGERPRINT_COSINE


@dataclass(frozen=True)
class Fingerprint:
    """A model's embeddings of the drawn figures. They hold across runtimes and differ across weights and preprocessing.

    The figures have the usual input size, so they hide how crops are resized. `resizing` says that, where it is known.
    """

    model: str
    quantised: bool
    embeddings: Embeddings
    resizing: str | None = None

    def resizes_like(self, other: Fingerprint) -> bool:
        return self.resizing == other.resizing or None in (self.resizing, other.resizing)

    def likeness(self, other: Fingerprint) -> float:
        """Return the mean cosine, figure for figure. Zero if the two cannot give the same rows."""
        can_agree = self.embeddings.shape == other.embeddings.shape and self.resizes_like(other)
        return float(cosines(self.embeddings, other.embeddings).mean()) if can_agree else 0.0

    def min_likeness(self, other: Fingerprint) -> float:
        """Return the likeness that the same weights reach."""
        return MIN_QUANTISED_FINGERPRINT_COSINE if self.quantised or other.quantised else MIN_FINGERPRINT_COSINE

    def to_json(self) -> dict[str, Any]:
        model = {"model": self.model, "quantised": self.quantised}
        return {"figures": figures.VERSION, **model, "rows": self.embeddings.tolist(), "resizing": self.resizing}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Fingerprint:
        embeddings = np.array(fields["rows"], np.float32)
        is_of_figures = fields["figures"] == figures.VERSION and embeddings.shape[:-1] == (len(figures.NAMES),)
        if not (is_of_figures and are_usable(embeddings)):
            raise ValueError("its fingerprint is unusable")
        return cls(str(fields["model"]), bool(fields["quantised"]), embeddings, fields.get("resizing"))
