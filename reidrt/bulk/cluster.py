"""Workers on Ray, with one model per actor. They read the model and the input by path, and send back rows."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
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
        self.settings = settings | {"threads": options.threads or 1}
        if options.device == "auto" and not on_gpu:
            self.settings["device"] = "cpu"
        self._needs = {"num_cpus": options.threads or 1, "num_gpus": int(on_gpu)}
        offered = ray.cluster_resources()
        resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        sizes = [(own.get("CPU", 0), own.get("GPU", 0)) for own in resources]
        self._actors = sum(int(min(cpus // self._needs["num_cpus"], gpus if on_gpu else cpus)) for cpus, gpus in sizes)
        if not self._actors:
            raise BackendUnavailableError(
                f"A worker needs {self._needs['num_cpus']} CPU(s) and {int(on_gpu)} GPU(s) on one node, and the "
                f"cluster has {offered.get('CPU', 0):g} and {offered.get('GPU', 0):g}. Change --threads or --device."
            )
        # Also a trial: Ray would start an actor that cannot load its model again and again.
        with _as_our_errors():
            trial = ray.remote(**self._needs)(_trial).remote(self._source, self.settings)
            self.fingerprint, notices = _unwrapped(ray.get(trial))
        for notice in notices:
            warn(notice)

    def embed(self, reader: Reader, parts: Iterable[Part]) -> Iterator[tuple[int, Array, Embedded]]:
        """Run the parts on a pool of actors, and yield their rows as they come."""
        return (result for _, result in self.map(partial(_embed_part, reader), list(parts)))

    def map(self, work: Callable[[ReIDModel, Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Call a function with a model and each item, on a pool of actors. Yield each item's index and result."""
        actor = self._ray.remote(**self._needs, max_restarts=-1, max_task_retries=_MAX_RETRIES)(_Actor)
        unfinished = dict(enumerate(items))
        with _as_our_errors(unfinished):
            settings = self._source, self.settings, pickle.dumps(work), self.fingerprint
            pool = self._ray.util.ActorPool([actor.remote(*settings) for _ in range(min(self._actors, len(items)))])
            for outcome in pool.map_unordered(lambda one, job: one.run.remote(*job), list(unfinished.items())):
                index, result = _unwrapped(outcome)
                del unfinished[index]
                yield index, result


class _Actor:
    """Our errors travel as results, because Ray would bury them in its own or try again."""

    def __init__(self, source: str, settings: dict[str, Any], work: bytes, expected: Fingerprint) -> None:
        self._source = source
        self._settings = settings
        self._work = work
        self._expected = expected

    def run(self, index: int, item: Any) -> tuple[int, Any] | ReIDError:
        try:
            return index, self._loaded(item)
        except ReIDError as error:
            return error

    @cached_property
    def _loaded(self) -> Callable[[Any], Any]:
        model = ReIDModel(self._source, **self._settings)
        if model.fingerprint().likeness(self._expected) < self._expected.min_likeness(self._expected):
            raise ModelError(f"{self._source} is not the same model on every node. Put it on shared storage.")
        return partial(pickle.loads(self._work), model)  # It may load a detector, which can fail too.


def _embed_part(reader: Reader, model: ReIDModel, part: Part) -> tuple[int, Array, Embedded]:
    if not reader.root.exists():
        raise InputError(f"A worker cannot see {reader.root}. Put it on storage that all nodes share.")
    return part.number, part.places, reader.embed(model, part.items)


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
def _as_our_errors(unfinished: dict[int, Any] | None = None) -> Iterator[None]:
    try:
        yield
    except ReIDError:
        raise
    except Exception as error:
        where = f" with {next(iter(unfinished.values()))} undone" if unfinished else ""
        raise BackendUnavailableError(
            f"The Ray job failed{where}: {reason(error)}. Check that every node has this version of reidrt and a "
            "runtime, and run the command again to resume."
        ) from error
