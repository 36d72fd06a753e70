"""A network in its back end, with no check yet of what it computes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from reidrt.arrays import Rows
from reidrt.backends import Backend, open_backend
from reidrt.images import Crop
from reidrt.loading.options import Options
from reidrt.loading.preprocessing import ChosenPreprocessing
from reidrt.loading.sources import ModelFile
from reidrt.network import BatchRule, Network, Precision
from reidrt.runtime import Scheduler


@dataclass(frozen=True)
class LoadedNetwork:
    """One form of a model file, open in a back end.

    Attributes:
        optimizations: What was done to the file to give this form.
        source_rows: For a converted form, what the file itself gave for the drawn figures.
        max_error: How closely it must give those rows, if that is closer than its precision demands.
        source: The form that it stands in for, if it has such a bound.
        passed_over: The faster candidates, each with the reason why it does not serve.
    """

    file: ModelFile
    options: Options
    preprocessing: ChosenPreprocessing
    backend: Backend
    optimizations: tuple[str, ...] = ()
    source_rows: Rows | None = None
    max_error: float | None = None
    source: LoadedNetwork | None = None
    passed_over: tuple[str, ...] = ()

    @property
    def network(self) -> Network:
        return self.backend.network

    @property
    def precision(self) -> Precision:
        """What the runtime computes in. It is known once there has been a scheduler."""
        return self.network.precision if self.network.precision in ("int8", "int16") else self.backend.precision

    @property
    def effective_precision(self) -> Precision:
        """The precision that limits the results. An FP16 graph is rounded even where it is computed in FP32."""
        if self.precision == "int16":
            return "fp32"
        return self.network.precision if self.precision == "fp32" else self.precision

    def holding(self, network: Network) -> LoadedNetwork:
        """Open another form of the file in the same back end, on the device that has been settled."""
        options = replace(self.backend.options, device=self.backend.device)
        return replace(self, backend=open_backend(type(self.backend), network, options))

    def scheduler(self, max_batch: int, lanes: int = 1) -> Scheduler:
        """Start lanes that run the network. The caller closes them."""
        batch = BatchRule(self.network.batch.minimum, max_batch)
        with closing(self.backend):
            return Scheduler(self.backend, self.network, self.preprocessing.preprocess, batch, lanes)

    def raw_rows(self, crops: Sequence[Crop]) -> Rows:
        """Run crops from raw pixels to the network's output, at its smallest batch."""
        with closing(self.scheduler(self.network.batch.minimum)) as scheduler:
            return scheduler.run(crops.__getitem__, len(crops))
