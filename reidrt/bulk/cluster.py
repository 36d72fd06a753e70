"""Workers on Ray, with one model per actor. They read the model and the input by path, and send back rows."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from reidrt.arrays import Array
from reidrt.backends import backend_named, backends_for
from reidrt.bulk.plan import Part, Reader
from reidrt.errors import BackendUnavailableError, InputError, ModelError, ReIDError, ReIDWarning, reason, warn
from reidrt.loading import Options, locate
from reidrt.model import ReIDModel
from reidrt.parity import Fingerprint
from reidrt.retrieval import Embedded
from reidrt.zoo import remote_model

_MAX_RETRIES = 3


class Cluster:
    """An actor takes a GPU for an engine or a CUDA device, and `threads` cores, by default one."""

    def __init__(self, ray: Any, model: str, settings: dict[str, Any]) -> None:
        options = Options(**settings)
        if options.device.startswith("cuda:"):
            raise InputError("Ray gives each worker its own GPU. Pass --device cuda, without a number.")
        located = None if remote_model(model) else locate(model)
        backend_needs_gpu = options.backend and "cpu" not in backend_named(options.backend).devices
        file_needs_gpu = located and not backends_for(located.format.name, "cpu")
        on_gpu = bool(options.device == "cuda" or backend_needs_gpu or file_needs_gpu)
        self._ray = ray
        self._source = str(located.address) if located else model
        self._settings = settings | {"threads": options.threads or 1}
        if options.device == "auto" and not on_gpu:
            self._settings["device"] = "cpu"
        self._needs = {"num_cpus": options.threads or 1, "num_gpus": int(on_gpu)}
        offered = ray.cluster_resources()
        sizes = [
            (node["Resources"].get("CPU", 0), node["Resources"].get("GPU", 0)) for node in ray.nodes() if node["Alive"]
        ]
        self._actors = sum(int(min(cpus // self._needs["num_cpus"], gpus if on_gpu else cpus)) for cpus, gpus in sizes)
        if not self._actors:
            raise BackendUnavailableError(
                f"A worker needs {self._needs['num_cpus']} CPU(s) and {int(on_gpu)} GPU(s) on one node, and the "
                f"cluster has {offered.get('CPU', 0):g} and {offered.get('GPU', 0):g}. Change --threads or --device."
            )
        # Also a trial: Ray would start an actor that cannot load its model again and again.
        with _as_our_errors():
            self.fingerprint, notices = _unwrapped(
                ray.get(ray.remote(**self._needs)(_trial).remote(self._source, self._settings))
            )
        for notice in notices:
            warn(notice)

    def embed(self, reader: Reader, parts: Iterable[Part]) -> Iterator[tuple[int, Array, Embedded]]:
        """Run the parts on a pool of actors, and yield their rows as they come."""
        unfinished = {part.number: part for part in parts}
        actor = self._ray.remote(**self._needs, max_restarts=-1, max_task_retries=_MAX_RETRIES)(_Actor)
        count = min(self._actors, len(unfinished))
        with _as_our_errors(unfinished):
            actors = [actor.remote(self._source, self._settings, reader, self.fingerprint) for _ in range(count)]
            pool = self._ray.util.ActorPool(actors)
            for outcome in pool.map_unordered(lambda one, part: one.embed.remote(part), list(unfinished.values())):
                result = _unwrapped(outcome)
                unfinished.pop(result[0], None)
                yield result


class _Actor:
    """Our errors travel as results, because Ray would bury them in its own or try again."""

    def __init__(self, source: str, settings: dict[str, Any], reader: Reader, expected: Fingerprint) -> None:
        self._source = source
        self._settings = settings
        self._reader = reader
        self._expected = expected
        self._model: ReIDModel | None = None

    def embed(self, part: Part) -> tuple[int, Array, Embedded] | ReIDError:
        try:
            return part.number, part.places, self._reader.embed(self._loaded(), part.items)
        except ReIDError as error:
            return error

    def _loaded(self) -> ReIDModel:
        if not self._model:
            if not self._reader.root.exists():
                raise InputError(f"A worker cannot see {self._reader.root}. Put it on storage that all nodes share.")
            model = ReIDModel(self._source, **self._settings)
            if model.fingerprint().likeness(self._expected) < self._expected.min_likeness(self._expected):
                raise ModelError(f"{self._source} is not the same model on every node. Put it on shared storage.")
            self._model = model
        return self._model


def _trial(source: str, settings: dict[str, Any]) -> tuple[Fingerprint, list[str]] | ReIDError:
    """Load the model on a worker, and return its fingerprint and warnings. That process is ours, not a host's."""
    try:
        with warnings.catch_warnings(record=True) as caught, ReIDModel(source, **settings) as model:
            return model.fingerprint(), [str(found.message) for found in caught if found.category is ReIDWarning]
    except ReIDError as error:
        return type(error)(f"On a Ray worker: {error}")


def _unwrapped(result: Any) -> Any:
    if isinstance(result, ReIDError):
        raise result
    return result


@contextmanager
def _as_our_errors(unfinished: dict[int, Part] | None = None) -> Iterator[None]:
    try:
        yield
    except ReIDError:
        raise
    except Exception as error:
        places = next(iter(unfinished.values())).places if unfinished else None
        where = "" if places is None else f" with the part that holds rows {places.min()} to {places.max()} undone"
        raise BackendUnavailableError(
            f"The Ray job failed{where}: {reason(error)}. Check that every node has this version of reidrt and a "
            "runtime, and run the command again to resume."
        ) from error
