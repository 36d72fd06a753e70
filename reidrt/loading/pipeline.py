"""The path of a model file, from its name to a running, checked model."""

from __future__ import annotations

import os
from contextlib import ExitStack

from reidrt.backends import choose_backend
from reidrt.loading.checking import check
from reidrt.loading.conversion import convert
from reidrt.loading.loaded import LoadedModel
from reidrt.loading.network import LoadedNetwork, open_backend
from reidrt.loading.options import Options
from reidrt.loading.recipe import choose_recipe
from reidrt.loading.sources import ModelFile, describe, locate
from reidrt.loading.starting import serving_batch, start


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
    """Choose the back end, the network in the file and its recipe, and convert the network if the back end needs it."""
    backend = choose_backend(file.name, file.format.name, options.backend, options.device)
    network = file.network(options.input_size, options.output)
    recipe = choose_recipe(file, options.preprocess)
    opened = LoadedNetwork(file, options, recipe, open_backend(backend, network, options.for_backend()))
    conversion = opened.backend.conversion()
    return convert(opened, conversion) if conversion else opened


def open_network(source: str | os.PathLike[str], options: Options) -> LoadedNetwork:
    """Go as far as `load` does before it starts anything."""
    return prepare(describe(locate(source), options), options)
