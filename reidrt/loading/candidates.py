"""The ways to run a model file, fastest first, and the one loop that takes the first which works."""

import functools
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

from reidrt.backends import Backend, NotConvertibleError, choose_backend, leading_engines, may_choose_gpu, place
from reidrt.errors import BackendUnavailableError, FileChangedError, ModelError, ParityError, without_remedy
from reidrt.loading.conversion import convert
from reidrt.loading.network import LoadedNetwork, Task
from reidrt.loading.options import Options
from reidrt.loading.sources import ModelFile

_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


class _Candidate(NamedTuple):
    """One form of a network in one back end. The last has no other to fall back on, so its errors are the user's."""

    title: str
    open: Callable[[], LoadedNetwork]
    is_last: bool = False


def first_that_works(
    file: ModelFile, options: Options, task: Task, use: Callable[[LoadedNetwork], _Result], *, optimize: bool
) -> _Result:
    """Open each candidate and `use` it, until that succeeds. The form that is used says why the others were not.

    Without `optimize`, the back ends' optional forms are left out.
    """
    passed_over: dict[str, str] = {}
    for candidate in _candidates(file, options, task, optimize):
        try:
            reasons = tuple(f"{title}: {why}" for why, title in passed_over.items())
            return use(replace(candidate.open(), passed_over=reasons))
        except FileChangedError:
            raise
        except NotConvertibleError as error:
            why = str(error)
            if candidate.is_last:
                raise ModelError(
                    f"backend='{candidate.title}' cannot run {file.name}: {why}. Leave `backend` out."
                ) from None
        except (BackendUnavailableError, ModelError, ParityError) as error:
            if candidate.is_last:
                raise
            why = without_remedy(error)
        _log.debug("%s does not run on %s: %s", file.name, candidate.title, why)
        passed_over[why] = candidate.title  # Two forms that fail for one reason are named once.
    raise AssertionError("the last candidate returns or raises")


def prepare(file: ModelFile, options: Options, task: Task, *, optimize: bool = False) -> LoadedNetwork:
    """Open a file in the first back end that can run it, converted if that one needs it. Nothing is started."""
    return first_that_works(file, options, task, lambda form: form, optimize=optimize)


def _candidates(file: ModelFile, options: Options, task: Task, optimize: bool) -> Iterator[_Candidate]:
    """Yield them one by one, so that a runtime is imported only when its turn comes."""
    network = task.network(file, options)
    # It may warn, so it waits until there is a back end: a file that cannot run gets one message.
    preprocessing = functools.cache(lambda: task.preprocessing(file, options, network))

    @functools.cache
    def opened(backend: Backend) -> LoadedNetwork:
        placement = place(backend, network, options.for_backend())
        return LoadedNetwork(file, options, task, preprocessing(), backend, placement)

    @functools.cache
    def by_format() -> LoadedNetwork:
        return opened(choose_backend(file.name, file.format.name, options.backend, options.device))

    def forms(source: LoadedNetwork, *, is_last: bool) -> Iterator[_Candidate]:
        name = source.backend.name
        if optimize and (optimization := source.backend.optimization(source.placement)):
            yield _Candidate(f"{name} {optimization.purpose}", lambda: convert(source, optimization, optional=True))
        yield _Candidate(name, lambda: _as_required(source), is_last)

    # A file that names no runtime gets a GPU if one is usable, and else the fastest engine that can run it.
    tries_engines = not (file.names_runtime or options.backend or network.is_large)
    for engine in leading_engines(options.device) if tries_engines else ():
        if may_choose_gpu(file.format.name, options.device) and by_format().placement.accelerated:
            break
        try:
            engine.require(options.device)
        except BackendUnavailableError as error:
            yield _Candidate(engine.name, functools.partial(_fail, error))
        else:
            yield from forms(opened(engine), is_last=False)
    yield from forms(by_format(), is_last=True)


def _fail(error: Exception) -> LoadedNetwork:
    raise error


def _as_required(source: LoadedNetwork) -> LoadedNetwork:
    conversion = source.backend.conversion(source.placement)
    return convert(source, conversion) if conversion else source
