"""One lane: crops into a batch, the batch through a runner, the output into rows."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from reidrt.arrays import Array, Rows
from reidrt.errors import ModelError, as_model_error
from reidrt.images import Crop, Preprocess, Preprocessor
from reidrt.network import BatchRule, Network
from reidrt.runtime.protocol import DeviceRunner, Runner

Fetch: TypeAlias = Callable[[int], Crop]
"""Gives crop i. Lanes call it from their own threads, so files are decoded only when their turn comes."""


class Lane:
    """A runner for each range of batch sizes, smallest first, with its input buffer. It serves one thread at a time."""

    def __init__(self, network: Network, preprocessing: Preprocess, runners: dict[BatchRule, Runner]) -> None:
        self._network = network
        self._preprocessor = Preprocessor(
            preprocessing, network.size, network.layout, network.input.dtype, network.input.quantisation
        )
        self._slots = [(batch.minimum, runner, self._buffer(runner, batch)) for batch, runner in runners.items()]
        self.preparing_seconds = 0.0
        self.running_seconds = 0.0

    def _buffer(self, runner: Runner, batch: BatchRule) -> Array:
        if isinstance(runner, DeviceRunner):
            return runner.buffer
        return np.empty(self._network.input_shape(batch.maximum or batch.minimum), self._network.input.dtype)

    def close(self) -> None:
        self._slots = []

    def run(self, fetch: Fetch, chunk: range) -> Rows:
        """Return the raw rows of the crops in `chunk`, in a fresh array."""
        start = time.perf_counter()
        minimum, runner, buffer = next(slot for slot in self._slots if len(slot[2]) >= len(chunk))
        images = buffer[: max(len(chunk), minimum)]
        for position, index in enumerate(chunk):
            self._preprocessor.write(fetch(index), images[position])
        if len(chunk) < len(images):
            images[len(chunk) :] = images[0]  # Pad with this call's own data, never with an earlier call's.
        prepared = time.perf_counter()
        try:
            rows = self._as_rows(np.asarray(runner(images)), len(images))
        except Exception:  # The message is put together only now, since this runs for every chunk.
            with as_model_error(
                f"{self._network.name} failed on a batch of shape {images.shape}",
                "Check `input_size`, try another backend, or export the model again.",
            ):
                raise
        self.preparing_seconds += prepared - start
        self.running_seconds += time.perf_counter() - prepared
        return rows[: len(chunk)]

    def _as_rows(self, output: Array, count: int) -> Rows:
        shape = output.shape if output.ndim > 1 else (1, *output.shape)  # A squeezed batch of one.
        long_axes = sum(side != 1 for side in shape[1:])
        if shape[0] != count or not output.size or not (long_axes == 1 or (long_axes and self._network.flatten)):
            joining = " If these are part features, flatten=True (--flatten) joins them." if long_axes > 1 else ""
            raise ModelError(
                f"{self._network.name} gives shape {output.shape} from output '{self._network.output.name}' for "
                f"{count} crop(s), not one vector per crop. Use a re-identification model, or choose another `output`."
                + joining
            )
        rows = output.reshape(count, -1).astype(np.float32)
        if self._network.output.quantisation:
            scale, zero_point = self._network.output.quantisation
            rows -= zero_point
            rows *= scale
        return rows
