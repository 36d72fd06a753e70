"""From what the user named to a running network, for any task. `loading.reid` adds what only a ReID model needs."""

from reidrt.loading.candidates import first_that_works, prepare
from reidrt.loading.identify import FileKind, identify, kind_of
from reidrt.loading.network import ChosenPreprocessing, LoadedNetwork, Running, Task, serving_batch, start
from reidrt.loading.options import Options, positive
from reidrt.loading.sources import Located, ModelFile, describe, locate
