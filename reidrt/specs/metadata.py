"""The record that `export` stores inside a model. docs/export.md specifies the format."""

import json
from dataclasses import asdict, dataclass

from reidrt.errors import ModelError, reason
from reidrt.images import Preprocess
from reidrt.specs.description import MAX_SIDE

METADATA_KEY = "reidrt"
VERSION = 1


@dataclass(frozen=True)
class Metadata:
    preprocess: Preprocess
    input_size: tuple[int, int]
    architecture: str | None = None
    assumed: bool | None = False  # Whether the preprocessing was only assumed. None if the record does not say.

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)})


def parse_metadata(text: str, name: str) -> Metadata | None:
    """Read the stored record, if there is any text. Unknown fields are passed over, for later versions to add."""
    if not text:
        return None
    try:
        record = json.loads(text)
        if record["version"] > VERSION:
            raise ModelError(f"{name} holds reidrt metadata of version {record['version']}. Upgrade reidrt to read it.")
        preprocessing = {key: record["preprocess"][key] for key in ("color", "mean", "std", "resize", "letterbox")}
        height, width = record["input_size"]
        if not all(type(side) is int and 0 < side <= MAX_SIDE for side in (height, width)):
            raise ValueError("its input size is impossible")
        architecture = record.get("architecture")
        assumed = bool(record["assumed"]) if "assumed" in record else None
        architecture = str(architecture) if architecture else None
        return Metadata(Preprocess(**preprocessing), (height, width), architecture, assumed)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise ModelError(f"The reidrt metadata in {name} is damaged: {reason(error)}. Export it again.") from error
