"""The runtimes, one folder each with all that is its own. Only this package knows them by name."""

from reidrt.backends.interface import (
    Backend,
    Conversion,
    Device,
    ExportJob,
    Format,
    NotConvertibleError,
)
from reidrt.backends.registry import (
    BACKENDS,
    all_formats,
    backend_named,
    backends_for,
    best_reader,
    choose_backend,
    format_named,
    leading_engines,
    may_choose_gpu,
    needs_translation,
    place,
    readers_of,
)
