"""Telling whether stored embeddings came from the model at hand."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from reidrt.arrays import Rows
from reidrt.images import figures
from reidrt.model import ReIDModel
from reidrt.runtime.rows import cosines, usable

# Two checkpoints of one architecture reach about 0.5. A poor INT8 copy can fall to 0.7 on single figures.
_LEAST_FLOAT, _LEAST_QUANTISED = 0.95, 0.75


@dataclass(frozen=True)
class Fingerprint:
    """A model's embeddings of the drawn figures. They hold across runtimes and differ across weights and recipes."""

    model: str
    quantised: bool
    rows: Rows

    @classmethod
    def of(cls, model: ReIDModel) -> Fingerprint:
        rows = model.embed([figure.pixels for figure in figures.figures()], color="rgb")
        return cls(PurePath(model.info.source).name, model.info.precision in ("int8", "unknown"), rows)

    def likeness(self, other: Fingerprint) -> float:
        """The mean cosine, figure for figure."""
        return float(cosines(self.rows, other.rows).mean()) if self.rows.shape == other.rows.shape else 0.0

    def least(self, other: Fingerprint) -> float:
        """The likeness that the same weights reach."""
        return _LEAST_QUANTISED if self.quantised or other.quantised else _LEAST_FLOAT

    def to_json(self) -> dict[str, Any]:
        return {
            "figures": figures.VERSION,
            "model": self.model,
            "quantised": self.quantised,
            "rows": self.rows.tolist(),
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Fingerprint:
        rows = np.array(fields["rows"], np.float32)
        if fields["figures"] != figures.VERSION or rows.shape[:-1] != (len(figures.NAMES),) or not usable(rows):
            raise ValueError("its fingerprint is unusable")
        return cls(str(fields["model"]), bool(fields["quantised"]), rows)
