"""From what the user named to a running, checked network."""

from reidrt.loading.candidates import first_that_works, prepare
from reidrt.loading.identify import FileKind, identify, kind_of
from reidrt.loading.info import ModelInfo
from reidrt.loading.network import LoadedNetwork
from reidrt.loading.options import Options, positive
from reidrt.loading.pipeline import load, open_network
from reidrt.loading.preprocessing import choose_preprocessing, own_preprocessing
from reidrt.loading.sources import Located, ModelFile, describe, locate
from reidrt.loading.starting import start

__all__ = [
    "FileKind",
    "LoadedNetwork",
    "Located",
    "ModelFile",
    "ModelInfo",
    "Options",
    "choose_preprocessing",
    "describe",
    "first_that_works",
    "identify",
    "kind_of",
    "load",
    "locate",
    "open_network",
    "own_preprocessing",
    "positive",
    "prepare",
    "start",
]
