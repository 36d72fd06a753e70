"""The errors and the warning that reidrt raises."""

import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

ADDRESS = re.compile(r"([a-z][a-z0-9+]{2,15}):[/\\]+", re.IGNORECASE)
"""The start of an address such as rtsp://, also once pathlib has made one slash of its two."""

_PASSWORD = re.compile(rf"({ADDRESS.pattern})([^/\\:\s]*:.*@|\S*(pass\w*|pwd|token)=\S*)", re.IGNORECASE)


class ReIDError(Exception):
    """Base of every error that reidrt raises."""


class ModelError(ReIDError):
    """A model cannot be found, read or trusted."""


class FileChangedError(ModelError):
    """A model's file was replaced while it was being loaded."""


class UnsupportedError(Exception):
    """Says what about one node of a graph cannot be converted. Whoever walks the graph adds the node's name."""


class InputError(ReIDError, ValueError):
    """An image, box or option cannot be used as given."""


class BackendUnavailableError(ReIDError):
    """The runtime or device that a model needs is not there."""


class ParityError(ReIDError):
    """Two forms of one model give different embeddings."""


class ReIDWarning(UserWarning):
    """A result is available, but may not be what was meant."""


def warn(message: str) -> None:
    """Raise a ReIDWarning that points at the first caller outside this package."""
    level = 1
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("reidrt", "contextlib"):
        level = level + 1
        frame = frame.f_back
    warnings.warn(message, ReIDWarning, stacklevel=level)


@contextmanager
def as_model_error(what: str, remedy: str) -> Iterator[None]:
    """Turn whatever a runtime or parser raises into a ModelError that keeps its reason."""
    try:
        yield
    except (ReIDError, ReIDWarning):  # A warning arrives here where the user has made warnings errors.
        raise
    except Exception as error:  # The runtimes share no narrower base class.
        raise ModelError(f"{what}: {reason(error)}. {remedy}") from error


def reason(error: BaseException) -> str:
    """Return a foreign exception's text on one line, without OpenVINO's trail of source files."""
    lines = [line for line in str(error).splitlines() if not line.startswith("Exception from ")]
    text = hide_passwords(" ".join(" ".join(lines).split())).rstrip(".") or type(error).__name__
    return text if len(text) <= 400 else f"{text[:200]} ... {text[-200:]}"


def hide_passwords(text: str) -> str:
    """Blank the user name and password in any address, before the host or in the query."""
    return _PASSWORD.sub(r"\1***", text)


def address_error(text: str) -> InputError:
    """Return the refusal of an address where a file is needed. All but its scheme may be secret, and is left out."""
    found = ADDRESS.search(text)
    return InputError(
        f"An address ({found[1].lower() if found else ''}://...) was given where a file is needed. "
        "Save it as a file first. For a live stream, give its frames to reidrt.Linker as they come."
    )


def without_remedy(error: ReIDError) -> str:
    """Return one of our errors without its remedy, for quoting inside another message."""
    return str(error).rpartition(". ")[0] or str(error)


def require(condition: object, fault: str) -> None:
    """Raise UnsupportedError unless a node meets a condition."""
    if not condition:
        raise UnsupportedError(fault)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse an option that is not one of its choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}. Use one of: {', '.join(choices)}.")


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Return the first few items, and how many more there are."""
    rest = iter(items)
    text = ", ".join(str(item) for item in islice(rest, limit))
    more = sum(1 for _ in rest)
    return f"{text} and {more} more" if more else text
