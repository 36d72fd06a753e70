"""Workers on Ray Data: one model an actor. They read the model and the input by path, and send back rows."""

from __future__ import annotations

import logging
import os
import pickle
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any
from unittest import mock

from reidrt.arrays import Array
from reidrt.bulk.plan import Part, Reader
from reidrt.checkpoints.zoo import hub_file
from reidrt.errors import BackendUnavailableError, InputError, ModelError, ReIDError, ReIDWarning, reason, warn
from reidrt.loading.options import Options
from reidrt.loading.sources import locate
from reidrt.model import ReIDModel
from reidrt.retrieval.fingerprint import Fingerprint
from reidrt.retrieval.footage import Embedded
from reidrt.runtime.cores import usable_cores
from reidrt.runtime.libraries import library

_ROWS_IN_FLIGHT = 256 << 20  # Bytes. Left alone, a private instance reserves 30% of the memory.


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Ray, connected to a cluster or, for "local", to an instance of its own. Only the command line calls this."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        # Despite its name, this is what keeps Ray on the loopback address on any system. It is read on import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray = library("ray")
    library("ray-data")
    # Ray tells of lost workers on standard output, and repeats itself as late as in `shutdown`.
    with redirect_stdout(sys.stderr):
        _connect(ray, address)
        try:
            yield ray
        finally:
            ray.shutdown()


def _connect(ray: Any, address: str) -> None:
    settings: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        with ExitStack() as stack:
            if address == "local":
                settings |= {
                    "include_dashboard": False,
                    "num_cpus": usable_cores(),
                    "object_store_memory": _ROWS_IN_FLIGHT,
                }
                # Even with the dashboard and usage reports off, this process would start and ask the cloud's
                # metadata addresses where it runs. No setting stops that, and a job has no use for it.
                stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
            ray.init(address, **settings)
    except Exception as error:  # Its errors share no narrower base class.
        raise BackendUnavailableError(
            f"Cannot use Ray at {address!r}: {reason(error)}. Pass a running cluster's address, or 'local'."
        ) from error


class Cluster:
    """An actor takes a GPU for an engine or a CUDA device, and `threads` cores, by default one."""

    def __init__(self, ray: Any, model: str, settings: dict[str, Any]) -> None:
        options = Options(**settings)
        if options.device.startswith("cuda:"):
            raise InputError("Ray gives each worker its own GPU. Pass --device cuda, without a number.")
        path, file_format = (None, None) if hub_file(model) else locate(model)
        on_gpu = options.device == "cuda" or "tensorrt" in (options.backend, file_format)
        self._ray, self._source = ray, str(path.absolute()) if path else model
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
        data = self._ray.data
        context = data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        items = [{"part": pickle.dumps(part)} for part in parts]
        results = data.from_items(items, override_num_blocks=len(items)).map(
            _Actor,
            fn_constructor_args=(self._source, self._settings, reader, self.fingerprint),
            compute=data.ActorPoolStrategy(size=min(self._actors, len(items))),
            **self._needs,
        )
        with _as_our_errors():
            for row in results.iter_rows():
                yield _unwrapped(pickle.loads(bytes(row["result"])))


class _Actor:
    """Our errors travel as results, because Ray would bury them in its own or try again."""

    def __init__(self, source: str, settings: dict[str, Any], reader: Reader, expected: Fingerprint) -> None:
        self._source, self._settings, self._reader, self._expected = source, settings, reader, expected
        self._model: ReIDModel | None = None

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        part: Part = pickle.loads(row["part"])
        try:
            return {"result": pickle.dumps((part.number, part.places, self._reader.embed(self._loaded(), part.items)))}
        except ReIDError as error:
            return {"result": pickle.dumps(error)}

    def _loaded(self) -> ReIDModel:
        if not self._model:
            if not self._reader.root.exists():
                raise InputError(f"A worker cannot see {self._reader.root}. Put it on storage that all nodes share.")
            model = ReIDModel(self._source, **self._settings)
            if Fingerprint.of(model).likeness(self._expected) < self._expected.least(self._expected):
                raise ModelError(f"{self._source} is not the same model on every node. Put it on shared storage.")
            self._model = model
        return self._model


def _trial(source: str, settings: dict[str, Any]) -> tuple[Fingerprint, list[str]] | ReIDError:
    try:
        with warnings.catch_warnings(record=True) as caught, ReIDModel(source, **settings) as model:
            return Fingerprint.of(model), [str(found.message) for found in caught if found.category is ReIDWarning]
    except ReIDError as error:
        return type(error)(f"On a Ray worker: {error}")


def _unwrapped(result: Any) -> Any:
    if isinstance(result, ReIDError):
        raise result
    return result


@contextmanager
def _as_our_errors() -> Iterator[None]:
    try:
        yield
    except ReIDError:
        raise
    except Exception as error:
        raise BackendUnavailableError(
            f"The Ray job failed: {reason(error)}. Check that every node has this version of reidrt and a runtime, "
            "and run the command again to resume."
        ) from error
