"""The runtimes, one folder each with all that is its own. Only this package knows them by name."""

from reidrt.backends.interface import Backend, Conversion, Device, ExportJob, Format, NotConvertibleError
from reidrt.backends.registry import BACKENDS, all_formats, backend_named, backends_for, format_named, readers_of
from reidrt.backends.registry import best_reader, choose_backend, leading_engines, may_choose_gpu, needs_translation
from reidrt.backends.registry import place
