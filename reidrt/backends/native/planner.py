"""From an ONNX file to a plan: packing its layers' weights, and giving each map a place in the arena."""

import itertools
from dataclasses import replace

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.interface import Converted, NotConvertibleError
from reidrt.backends.native.bounds import MAX_ARENA_VECTORS
from reidrt.backends.native.build import InstructionSet
from reidrt.backends.native.catalog import KERNELS
from reidrt.backends.native.fusion import fuse
from reidrt.backends.native.int16 import use_int16
from reidrt.backends.native.layers import Layer, Layers, View, in_running_order
from reidrt.backends.native.lowering import lower
from reidrt.backends.native.packing import as_vectors
from reidrt.backends.native.plan import MAX_PARTS, MAX_TERMS, STEP, WHOLE, Map, Plan, Schedule, Step, blocks
from reidrt.backends.native.stages import is_serial, stages_of, task_of
from reidrt.onnx_graphs import load_onnx, with_only_outputs
from reidrt.specs import BatchRule, Network, TensorSpec

_CACHE_LINE_FLOATS = 16


def convert_to_plan(network: Network, instruction_set: InstructionSet, *, int16: bool) -> Converted:
    if network.precision == "int8":
        raise NotConvertibleError("it is quantised, and the kernels compute in FP32")
    model = load_onnx(network.path)
    if len(model.graph.output) > len(network.outputs):
        model = with_only_outputs(model, model.graph.output[network.output_indices[0]])
    layers = lower(model, network, instruction_set.lanes)
    shapes = [(len(layers.features),)] if network.gives_vectors else [layer.output.shape for layer in layers.results]
    outputs = [TensorSpec(port.name, (None, *shapes[n]), "float32") for n, port in enumerate(network.outputs)]
    planned = replace(
        network,
        format="plan",
        input=TensorSpec(network.input.name, (None, *network.size, 3), "uint8"),
        outputs=tuple(outputs),
        output_indices=tuple(range(len(outputs))),
        layout="nhwc",
        batch=BatchRule(),
        precision="int16" if int16 else network.precision,
    )
    content = make_plan(layers, instruction_set.lanes, int16=int16).to_bytes()
    return Converted(content, planned, (f"fused into {instruction_set.name} kernels",))


def make_plan(network: Layers, lanes: int, *, int16: bool = False) -> Plan:
    """Plan a network, whose layers it changes. With `int16`, those that gain from it use integer products."""
    results = network.results
    fuse(results)
    for layer in in_running_order(results):
        if layer.weights is not None and not (np.abs(layer.weights) <= np.finfo(np.float32).max).all():
            raise NotConvertibleError("its weights are not all finite")
    if int16:
        use_int16(results, lanes)
    stages = stages_of(results)
    packed = {layer: _packed_weights(layer, lanes) for stage in stages for layer in stage}
    weights = np.concatenate(list(packed.values()))
    first_weights = dict(zip(packed, itertools.accumulate(map(len, packed.values()), initial=0), strict=False))
    maps = _whole_maps(stages, results, lanes)
    features = np.concatenate([_floats_of(maps[layer], channel, lanes) for layer, channel in network.features])
    schedules = [_schedule(stages, maps, first_weights, features, lanes, n) for n in range(1, MAX_PARTS + 1)]
    return Plan(weights, network.scaling, network.unit_length, schedules)


def _packed_weights(layer: Layer, lanes: int) -> Array:
    if layer.weights is None:
        return np.empty((0, lanes), np.int32)
    return as_vectors(layer.kernel.pack(layer.weights), lanes, layer.kernel.padding_weights)


def _floats_of(found: Map, channel: int, lanes: int) -> Array:
    """Return where a channel's pixels lie among the arena's floats."""
    pixels = np.arange(found.height * found.width, dtype=np.int64)
    return (found.offset + channel // lanes * found.plane + pixels) * lanes + channel % lanes


def _new_map(layer: Layer, offset: int, lanes: int, ring_rows: int | None = None) -> Map:
    """Lay a map out. Its planes are an odd number of cache lines apart, or they would compete for the same sets."""
    line = _CACHE_LINE_FLOATS // lanes
    plane = (blocks((ring_rows or layer.height) * layer.width, line) | 1) * line
    return Map(offset, plane, ring_rows - 1 if ring_rows else WHOLE, layer.channels, layer.height, layer.width)


def _end(found: Map, lanes: int) -> int:
    return found.offset + blocks(found.channels, lanes) * found.plane


def _whole_maps(stages: list[list[Layer]], results: list[Layer], lanes: int) -> dict[Layer, Map]:
    """Place the maps that outlive their stage, each in the lowest gap that is free for as long as it is needed."""
    last_reads = {v.layer: n for n, stage in enumerate(stages) for layer in stage for v in layer.inputs.values()}
    last_reads |= dict.fromkeys(results, len(stages))
    maps: dict[Layer, Map] = {}
    for number, stage in enumerate(stages):
        for layer in stage:
            if last_reads[layer] == number and not is_serial(layer):
                continue
            candidate = _new_map(layer, 0, lanes)
            for taken in sorted(found for other, found in maps.items() if last_reads[other] >= number):
                if _end(candidate, lanes) > taken.offset:
                    candidate = candidate._replace(offset=_end(taken, lanes))
            maps[layer] = candidate
    return maps


def _viewed(found: Map, view: View, lanes: int) -> Map:
    offset = found.offset + view.channels.start // lanes * found.plane + view.rows.start * found.width
    return found._replace(offset=offset, channels=len(view.channels), height=len(view.rows))


def _schedule(
    stages: list[list[Layer]],
    whole_maps: dict[Layer, Map],
    first_weights: dict[Layer, int],
    features: Array,
    lanes: int,
    parts: int,
) -> Schedule:
    """Write down each thread's steps and calls. Each has memory of its own for rings, which every stage uses anew."""
    steps: list[Step] = []
    calls: list[list[list[tuple[int, int, int]]]] = [[] for _ in stages]
    arena_end = max(_end(found, lanes) for found in whole_maps.values())
    for part in range(parts):
        rings_start = arena_end
        for stage, stage_calls in zip(stages, calls, strict=True):
            task = task_of(stage, part, parts)
            maps = dict(whole_maps)
            offset = rings_start
            for layer in (layer for layer in stage if layer not in whole_maps):
                maps[layer] = _new_map(layer, offset, lanes, 1 << (task.live_rows[layer] - 1).bit_length())
                offset = _end(maps[layer], lanes)
            arena_end = max(arena_end, offset)
            stage_calls.append([(len(steps) + stage.index(layer), rows.start, rows.stop) for layer, rows in task.calls])
            for layer in stage:
                views = (layer.inputs.get(position) for position in range(2 * MAX_TERMS))
                inputs = tuple(_viewed(maps[view.layer], view, lanes) if view else Map() for view in views)
                kernel = KERNELS.index(layer.kernel)
                steps.append(Step(kernel, layer.activation, first_weights[layer], layer.window, maps[layer], inputs))
    if arena_end > MAX_ARENA_VECTORS:
        raise NotConvertibleError("its maps are too large")
    tasks = [task for stage_calls in calls for task in stage_calls]
    task_starts = np.cumsum([0, *map(len, tasks)], dtype=np.int32)
    all_calls = np.array([call for task in tasks for call in task], np.int32)
    return Schedule(np.array(steps, STEP), all_calls, task_starts, arena_end, features)
