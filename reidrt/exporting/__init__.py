"""From a source to a checked file in its place."""

from reidrt.exporting.api import export
from reidrt.exporting.report import ExportReport, Speed
