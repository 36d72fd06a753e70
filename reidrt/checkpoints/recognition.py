"""Recognising a network from its tensors' names and shapes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reidrt.checkpoints.builder import Features, Graph
from reidrt.checkpoints.families import FAMILIES
from reidrt.checkpoints.family import Architecture, Choice, Family, Shapes
from reidrt.errors import InputError, listing

HOW_TO_EXPORT = (
    "To run any other network, make its module in PyTorch, load the weights into it, and call "
    "reidrt.export(module, 'model.onnx', input_size=(height, width), preprocess=...). Then load that file."
)

# What trainers keep beside a network, outside its prefix.
_TRAINING_STATE = re.compile(r"(.*\.)?(classifier\.|\w*(criterion|loss|metric)\w*\.)")
_MAX_PREFIXES = 8


class Fit(NamedTuple):
    """How well some tensors suit one architecture. The lists hold their faults."""

    family: Family
    prefix: str
    architecture: Architecture
    spoken: tuple[str, ...]  # The words that the user put after its name.
    graph: Graph
    output: Features
    missing: list[str]
    extra: list[str]
    misshapen: list[str]

    @property
    def faults(self) -> int:
        return len(self.missing) + len(self.extra) + len(self.misshapen)

    @property
    def is_near(self) -> bool:
        return len(self.missing) + len(self.misshapen) <= len(self.graph.expected) / 2

    @property
    def name(self) -> str:
        return "_".join([self.architecture.name, *self.spoken])

    def explained(self, file: str, shapes: Shapes, *, was_named: bool) -> str:
        """Say why these tensors cannot be built."""
        if not was_named and not self.is_near:
            return (
                f"{file} matches no architecture that reidrt builds. Its tensors are {listing(shapes, 4)}. "
                f"Known: {', '.join(family.title for family in FAMILIES)}. {HOW_TO_EXPORT}"
            )
        groups = (("Missing", self.missing), ("Unexpected", self.extra), ("Misshapen", self.misshapen))
        details = " ".join(f"{title}: {listing(keys, 6)}." for title, keys in groups if keys)
        remedy = "Check `architecture`" if was_named else "Use the complete checkpoint"
        return f"{file} does not fit {self.architecture.name}. {details} {remedy}. {HOW_TO_EXPORT}"


def has_landmark(shapes: Shapes) -> bool:
    return any(_prefixes(family, shapes) for family in FAMILIES)


def best_fits(shapes: Shapes, wanted: str | None, size: tuple[int, int] | None) -> list[Fit]:
    """Fit the nearest architecture to each network among these tensors, which may lie under several prefixes."""
    fits = sorted(_fits(shapes, wanted, size), key=lambda fit: (len(fit.missing) + len(fit.misshapen), fit.faults))
    if not fits:
        names = [architecture.name for family in FAMILIES for architecture in family.architectures(shapes)]
        raise InputError(
            f"Unknown architecture {wanted!r}. Use one of: {', '.join(names)}. Words may follow: resnet50_stride1."
        )
    best = min(fits, key=lambda fit: fit.faults)
    if not best.is_near and fits[0].is_near:  # With a second network beside it, the right one has many extras.
        best = fits[0]
    twins = [fit for fit in fits if fit.name == best.name and fit.is_near] or [best]
    prefixes = tuple(fit.prefix for fit in twins if len(twins) > 1 and fit.prefix)

    def without_twins(fit: Fit) -> Fit:
        others = tuple(prefix for prefix in prefixes if prefix != fit.prefix)
        return fit._replace(extra=[key for key in fit.extra if not key.startswith(others)])

    return sorted(map(without_twins, twins), key=lambda fit: bool(re.search("ema|swa|teacher", fit.prefix)))


def _prefixes(family: Family, shapes: Shapes) -> list[str]:
    landmark = re.compile(rf"(.*\.)?(?:{family.landmark})")
    return [found[1] or "" for key in shapes if (found := landmark.fullmatch(key))][:_MAX_PREFIXES]


def _fits(shapes: Shapes, wanted: str | None, size: tuple[int, int] | None) -> Iterator[Fit]:
    """Try each family where its landmark is, or else with no prefix: the landmark may be the tensor that is lost."""
    for family in FAMILIES:
        for prefix in _prefixes(family, shapes) or [""]:
            inside = {key.removeprefix(prefix): shape for key, shape in shapes.items() if key.startswith(prefix)}
            for architecture in family.architectures(inside):
                spoken = _spoken(architecture, wanted or architecture.name)
                if spoken is not None:
                    yield _fit(family, prefix, architecture, spoken, shapes, size)


def _spoken(architecture: Architecture, wanted: str) -> dict[Choice, str] | None:
    """Read the words after an architecture's name. None unless each of them makes another of its choices."""
    if not f"{wanted}_".startswith(f"{architecture.name}_"):
        return None
    words = wanted.removeprefix(architecture.name).split("_")[1:]
    spoken = {choice: word for word in words for choice in architecture.choices if re.fullmatch(choice.pattern, word)}
    return spoken if len(spoken) == len(words) else None


def _fit(
    family: Family,
    prefix: str,
    architecture: Architecture,
    spoken: dict[Choice, str],
    shapes: Shapes,
    size: tuple[int, int] | None,
) -> Fit:
    """Hold the tensors against those that one architecture expects."""
    graph = Graph(size or architecture.input_size)
    words = {choice.name: spoken.get(choice, choice.default) for choice in architecture.choices}
    output = architecture.define(graph, words)
    expected = {prefix + key: shape for key, shape in graph.expected.items()}
    unused = "|".join([family.ignored, *map(re.escape, (*family.pixel_tensors, *graph.unused))])
    is_unused = re.compile(rf"{re.escape(prefix)}({unused})|(.*\.)?(num_batches_tracked|n_averaged)$").match

    def is_training_state(key: str) -> bool:
        return not key.startswith(prefix) and bool(_TRAINING_STATE.match(key))

    missing = [key for key in expected if key not in shapes]
    extra = [key for key in shapes if key not in expected and not is_unused(key) and not is_training_state(key)]
    misshapen = [f"{key} is {shapes[key]}, not {own}" for key, own in expected.items() if shapes.get(key, own) != own]
    return Fit(family, prefix, architecture, tuple(spoken.values()), graph, output, missing, extra, misshapen)
