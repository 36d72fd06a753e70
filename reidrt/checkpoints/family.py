"""What a family of checkpoints states about itself. Each file in families/ makes one or two of these records."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from reidrt.checkpoints.builder import Features, Graph
from reidrt.images import Preprocess
from reidrt.specs import DEFAULT_SIZE

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]  # A checkpoint's tensors, by name.

Words: TypeAlias = Mapping[str, str]  # How each choice was made, by its name.


class Choice(NamedTuple):
    """What the tensors cannot tell. A word at the end of `architecture` settles it, as in resnet50_stride1."""

    name: str
    pattern: str  # Matches each word that can.
    default: str  # The word that is assumed.
    assumption: str | None  # What the default means. None if it is too safe to mention.
    other: str  # A word to suggest in its place.


def either(name: str, default: str, meanings: Mapping[str, str]) -> Choice:
    """Make a choice between two words, given what each means."""
    (other,) = set(meanings) - {default}
    return Choice(name, "|".join(meanings), default, meanings[default], other)


class Architecture(NamedTuple):
    """One network that a checkpoint may hold. `define` writes it down, and returns its features.

    Where its authors published weights for two input sizes or scalings that no tensor tells apart, a question asks
    for the right one. It is the rest of a sentence that begins with the file's name.
    """

    name: str
    define: Callable[[Graph, Words], Features]
    choices: tuple[Choice, ...] = ()
    input_size: tuple[int, int] = DEFAULT_SIZE
    size_is_a_guess: bool = False
    size_question: str | None = None
    scaling_question: str | None = None


class Family(NamedTuple):
    """Networks that share their tensor names and their preprocessing."""

    title: str
    landmark: str  # Matches a tensor that each member has. Whatever stands before it in a name is a trainer's prefix.
    architectures: Callable[[Shapes], Iterable[Architecture]]  # Lists the members that these tensors could be.
    ignored: str = r"classifier\."  # Matches the start of the names that take no part in the features.
    # What the authors tested with. None for torchreid's, which is reidrt's default.
    preprocess: Preprocess | None = None
    # The names under which a file may store the mean and the deviation that replace those.
    pixel_tensors: tuple[str, ...] = ()


def side(shapes: Shapes, key: str, axis: int, default: int) -> int:
    """Return one side of a tensor, or the default where the checkpoint has no such thing."""
    shape = shapes.get(key, ())
    return (shape[axis] if -len(shape) <= axis < len(shape) else 0) or default


def count_of(shapes: Shapes, prefix: str) -> int:
    """Count the numbered layers under a prefix."""
    return len({key.removeprefix(prefix).partition(".")[0] for key in shapes if key.startswith(prefix)})
