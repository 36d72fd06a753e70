"""One lane: crops into a batch, the batch through a runner, the outputs into fresh arrays."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np

from reidrt.arrays import Array, Embeddings
from reidrt.errors import ModelError, as_model_error
from reidrt.images import Boxes, Crop, Preprocess, Preprocessor
from reidrt.scheduling.protocol import BoxRunner, DeviceRunner, MakeRunners, Placement, Runner, RunnerRequest
from reidrt.specs import BatchRule, Network, TensorSpec

Fetch: TypeAlias = Callable[[int], Crop]
"""Gives crop i. Lanes call it from their own threads, so files are decoded only when their turn comes."""


class Lane:
    """A runner for each range of batch sizes, smallest first, with its input buffer. It serves one thread at a time."""

    def __init__(
        self, network: Network, preprocess: Preprocess, runners: dict[BatchRule, Runner], threads: int
    ) -> None:
        self._threads = threads
        self._color = preprocess.color
        self._network = network
        port = network.input
        self._preprocessor = Preprocessor(preprocess, network.size, network.layout, port.dtype, port.quantisation)
        self._slots = [(batch.minimum, runner, self._buffer(runner, batch)) for batch, runner in runners.items()]
        self.preparing_seconds = 0.0
        self.running_seconds = 0.0

    def _buffer(self, runner: Runner, batch: BatchRule) -> Array:
        if isinstance(runner, DeviceRunner):
            return runner.buffer
        return np.empty(self._network.input_shape(batch.maximum or batch.minimum), self._network.input.dtype)

    def close(self) -> None:
        self._slots = []

    def run(self, fetch: Fetch, chunk: range) -> list[Array]:
        """Return each output for the images in `chunk`, as a fresh float32 array."""
        start = time.perf_counter()
        minimum, runner, buffer = next(slot for slot in self._slots if len(slot[2]) >= len(chunk))
        images = buffer[: max(len(chunk), minimum)]
        for position, index in enumerate(chunk):
            self._preprocessor.write(fetch(index), images[position])
        if len(chunk) < len(images):
            images[len(chunk) :] = images[0]  # Pad with this call's own data, never with an earlier call's.
        prepared = time.perf_counter()
        try:
            outputs = runner(images)
            if self._network.gives_vectors:
                outputs = [self._as_vectors(outputs[0], len(images))]
            ports = self._network.outputs
            results = [_as_floats(output[: len(chunk)], port) for output, port in zip(outputs, ports, strict=True)]
        except Exception:  # The message is put together only now, since this runs for every chunk.
            remedy = "Check `input_size`, try another backend, or export the model again."
            with as_model_error(f"{self._network.name} failed on a batch of shape {images.shape}", remedy):
                raise
        self.preparing_seconds += prepared - start
        self.running_seconds += (time.perf_counter() - prepared) * self._threads
        return results

    def run_boxes(self, boxes: Boxes) -> Array:
        """Return a fresh row per box, from a lane whose runner is a BoxRunner."""
        start = time.perf_counter()
        runner = cast("BoxRunner", self._slots[0][1])
        rows, resizing = runner.run_boxes(boxes.frame, boxes.corners, boxes.color != self._color)
        seconds = (time.perf_counter() - start) * self._threads
        self.preparing_seconds += seconds * resizing
        self.running_seconds += seconds * (1 - resizing)
        return rows

    def _as_vectors(self, output: Array, count: int) -> Embeddings:
        shape = output.shape if output.ndim > 1 else (1, *output.shape)  # A squeezed batch of one.
        long_axes = sum(side != 1 for side in shape[1:])
        if shape[0] != count or not output.size or not (long_axes == 1 or (long_axes and self._network.flatten)):
            joining = " If these are part features, flatten=True (--flatten) joins them." if long_axes > 1 else ""
            raise ModelError(
                f"{self._network.name} gives shape {output.shape} from output '{self._network.outputs[0].name}' for "
                f"{count} crop(s), not one vector per crop. Use a re-identification model, or choose another `output`."
                + joining
            )
        return output.reshape(count, -1)


def _as_floats(output: Array, port: TensorSpec) -> Array:
    values = np.array(output, np.float32)
    if port.quantisation:
        scale, zero_point = port.quantisation
        values -= zero_point
        values *= scale
    return values


def batch_rules(placement: Placement, batch: BatchRule) -> list[BatchRule]:
    """Choose the batch sizes of a lane's runners.

    Static shapes get three sizes. Each costs a runner's memory, and fewer would pad a small crowd too much.
    """
    if not placement.static_shapes:
        return [batch]
    largest = batch.maximum or batch.minimum
    return [BatchRule(size, size) for size in sorted({batch.minimum, batch.limit(largest // 4), largest})]


def open_lanes(make_runners: MakeRunners, placement: Placement, request: RunnerRequest, owned: ExitStack) -> list[Lane]:
    """Make the lanes that a request asks for. `owned` closes them."""
    network = placement.network
    runners = {}
    for rule in batch_rules(placement, request.batch):
        with as_model_error(f"Cannot load {network.name}", "Try another backend, or export the model again."):
            runners[rule] = make_runners(placement, replace(request, batch=rule))
        for runner in runners[rule]:
            if isinstance(runner, DeviceRunner):
                owned.callback(runner.close)
    preprocess = request.preprocess
    if placement.scales_pixels:
        preprocess = replace(preprocess, mean=(0, 0, 0), std=(1, 1, 1))
    per_lane = ({rule: own[n] for rule, own in runners.items()} for n in range(request.count))
    lanes = [Lane(network, preprocess, own, request.threads) for own in per_lane]
    for lane in lanes:
        owned.callback(lane.close)
    return lanes


class SingleLane:
    """Runs images as a Scheduler does, in whole batches, one after the other."""

    def __init__(self, make_runners: MakeRunners, placement: Placement, request: RunnerRequest) -> None:
        self.sizes = [rule.maximum or rule.minimum for rule in batch_rules(placement, request.batch)]
        with ExitStack() as owned:
            (self._lane,) = open_lanes(make_runners, placement, request, owned)
            # A run may select a GPU for its thread, which must not be the host's.
            self._map = owned.enter_context(ThreadPoolExecutor(1)).map if placement.accelerated else map
            self.close = owned.pop_all().close

    def run(self, fetch: Fetch, count: int) -> list[Array]:
        """Return each output for images 0 to `count` - 1."""
        size = self.sizes[-1]
        chunks = [range(start, min(start + size, count)) for start in range(0, count, size)]
        results = self._map(lambda chunk: self._lane.run(fetch, chunk), chunks)
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]
