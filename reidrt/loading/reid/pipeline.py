"""The path of a model file, from its name to a running, checked model."""

import os
from contextlib import ExitStack

from reidrt.loading.candidates import first_that_works, prepare
from reidrt.loading.network import LoadedNetwork
from reidrt.loading.options import Options
from reidrt.loading.reid.checking import check
from reidrt.loading.reid.loaded import LoadedModel
from reidrt.loading.reid.task import REID
from reidrt.loading.sources import describe, locate
from reidrt.loading.starting import serving_batch, start


def load(source: str | os.PathLike[str], options: Options) -> LoadedModel:
    """Locate and describe a file, start the first candidate that works, and check it."""
    located = locate(source)
    file = describe(located, options)
    running = first_that_works(file, options, REID, lambda form: start(form, serving_batch(form)), optimize=True)
    with ExitStack() as on_failure:
        on_failure.callback(running.scheduler.close)
        check(running)
        on_failure.pop_all()
    return LoadedModel(located.address, running)


def open_network(source: str | os.PathLike[str], options: Options) -> LoadedNetwork:
    """Go as far as `load` does before it starts anything."""
    return prepare(describe(locate(source), options), options, REID, optimize=True)
