"""The options that `link` and `Linker` share."""

from dataclasses import dataclass

from reidrt.errors import InputError
from reidrt.model import ReIDModel
from reidrt.parity import mean_cosine
from reidrt.retrieval.gallery.tags import as_number

DEFAULT_MIN_SECONDS = 1.0


@dataclass
class LinkOptions:
    """Checked options. `link` says what each means."""

    min_seconds: float = DEFAULT_MIN_SECONDS
    strictness: float = 1.0
    frame_rate: float | None = None

    def __post_init__(self) -> None:
        self.min_seconds = as_number("min_seconds", self.min_seconds)
        self.strictness = as_number("strictness", self.strictness)
        self.frame_rate = None if self.frame_rate is None else as_number("frame_rate", self.frame_rate)
        if self.min_seconds < 0:
            raise InputError(f"min_seconds must be 0 or more, not {self.min_seconds:g}.")
        if self.strictness <= 0:
            raise InputError(f"strictness must be above 0, not {self.strictness:g}. The default is 1.")
        if self.frame_rate is not None and not 1e-6 <= self.frame_rate <= 1e5:
            raise InputError(f"frame_rate is in frames per second, such as 25. {self.frame_rate:g} is no such rate.")

    def is_long_enough(self, seconds: float) -> bool:
        return seconds >= self.min_seconds - 1e-6


def figure_distance(model: ReIDModel) -> float:
    """Return the model's mean cosine distance between the drawn figures."""
    return 1 - mean_cosine(model.fingerprint().embeddings)
