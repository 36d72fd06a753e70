"""The path of a model file, from its name to a running, checked model."""

from __future__ import annotations

import functools
import logging
import os
from contextlib import ExitStack

from reidrt.backends import (
    Backend,
    NotConvertibleError,
    checkpoint_engines,
    choose_backend,
    may_choose_gpu,
    open_backend,
)
from reidrt.errors import FileChangedError, ModelError, ParityError
from reidrt.loading.checking import check
from reidrt.loading.conversion import convert
from reidrt.loading.loaded import LoadedModel
from reidrt.loading.network import LoadedNetwork
from reidrt.loading.options import Options
from reidrt.loading.recipe import choose_recipe
from reidrt.loading.sources import ModelFile, describe, locate
from reidrt.loading.starting import serving_batch, start

_log = logging.getLogger(__name__)


def load(source: str | os.PathLike[str], options: Options) -> LoadedModel:
    """Locate, describe, choose, prepare, start and check."""
    located = locate(source)
    file = describe(located, options)
    plain = prepare(file, options)
    max_batch = serving_batch(plain)
    running = start(plain, max_batch)
    with ExitStack() as on_failure:
        on_failure.callback(running.scheduler.close)
        check(plain, running, max_batch)
        on_failure.pop_all()
    return LoadedModel(located.address, plain, running)


def prepare(file: ModelFile, options: Options) -> LoadedNetwork:
    """Open a file in the first of its back ends that can run it, converted if that one needs it."""
    network = file.network(options)
    # It may warn, so it waits until there is a back end: a file that cannot run gets one message.
    recipe = functools.cache(lambda: choose_recipe(file, options, network))

    def opened(backend: type[Backend]) -> LoadedNetwork:
        instance = open_backend(backend, network, options.for_backend())
        return LoadedNetwork(file, options, recipe(), instance)

    @functools.cache
    def by_format() -> LoadedNetwork:
        return opened(choose_backend(file.name, file.format.name, options.backend, options.device))

    # A checkpoint names no runtime, so it gets a GPU if one is usable, and else the fastest engine that can run it.
    tries_engines = file.kind == "checkpoint" and not network.is_large
    for engine in checkpoint_engines(options.backend, options.device) if tries_engines else ():
        if may_choose_gpu(file.format.name, options.device) and by_format().backend.accelerated:
            break
        try:
            return _converted(opened(engine))
        except FileChangedError:
            raise
        except (NotConvertibleError, ModelError, ParityError) as error:  # A fault of the file itself shows below.
            _log.debug("%s does not run on %s: %s", file.name, engine.name, error)
    try:
        return _converted(by_format())
    except NotConvertibleError as error:
        name = by_format().backend.name
        raise ModelError(f"backend='{name}' cannot run {file.name}: {error}. Leave `backend` out.") from None


def _converted(source: LoadedNetwork) -> LoadedNetwork:
    conversion = source.backend.conversion()
    return convert(source, conversion) if conversion else source


def open_network(source: str | os.PathLike[str], options: Options) -> LoadedNetwork:
    """Go as far as `load` does before it starts anything."""
    return prepare(describe(locate(source), options), options)
