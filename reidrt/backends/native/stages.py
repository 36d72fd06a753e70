"""Grouping layers into stages, and ordering a stage's work in bands of rows.

A stage is a chain of layers that runs band by band, so that what passes between them stays in the cache. Threads split
a stage by rows, and wait for each other only at its end.
"""

from typing import NamedTuple

from reidrt.backends.native.layers import Layer, in_running_order, readers_of

_BAND_PIXELS = 128  # Measured: 32 is 2% slower, and 256 no faster.


class Task(NamedTuple):
    """One thread's share of a stage: its calls in order, and how many rows each layer must hold at once."""

    calls: list[tuple[Layer, range]]
    live_rows: dict[Layer, int]


def stages_of(results: list[Layer]) -> list[list[Layer]]:
    """Group the layers that lead to the results, in running order."""
    layers = in_running_order(results)
    readers = readers_of(layers)
    # A map's row sums come straight after it, while each band is still in the cache.
    row_sums = {layer: [n for n in readers[layer] if n.kernel.sums_rows(n.window, n.width)] for layer in layers}
    layers = list(dict.fromkeys(n for layer in layers for n in (layer, *row_sums[layer])))
    stages: list[list[Layer]] = []
    for layer in layers:
        if stages and _continues(stages[-1], layer, readers):
            stages[-1].append(layer)
        else:
            stages.append([layer])
    return stages


def is_serial(layer: Layer) -> bool:
    """Tell whether a layer is too small to split or to band."""
    return layer.height == 1


def task_of(stage: list[Layer], part: int, parts: int) -> Task:
    """Order one thread's share of a stage. In each round, every layer goes as far as its inputs allow."""
    if is_serial(stage[0]):
        return Task([(layer, range(1)) for layer in stage] if part == 0 else [], dict.fromkeys(stage, 1))
    wanted = _rows_wanted(stage, part, parts)
    done = {layer: rows.start for layer, rows in wanted.items()}
    task = Task([], dict.fromkeys(stage, 1))
    while any(done[layer] < rows.stop for layer, rows in wanted.items()):
        for layer in stage:
            rows = range(done[layer], _reachable_row(layer, layer is stage[0], wanted, done))
            if not rows:
                continue
            done[layer] = rows.stop
            unfinished = (reader for reader in stage if _reads(reader, layer) and done[reader] < wanted[reader].stop)
            still_read = [_rows_read(one, range(done[one], wanted[one].stop), layer).start for one in unfinished]
            task.live_rows[layer] = max(task.live_rows[layer], rows.stop - min([rows.start, *still_read]))
            if task.calls and task.calls[-1][0] is layer:
                rows = range(task.calls.pop()[1].start, rows.stop)
            task.calls.append((layer, rows))
    return task


def _reads(reader: Layer, layer: Layer) -> bool:
    return any(view.layer is layer for view in reader.inputs.values())


def _has_halo(layer: Layer) -> bool:
    """Tell whether two threads' output rows may need the same input rows, or leave some out."""
    return not is_serial(layer) and bool(layer.window.height != layer.window.stride_height or layer.window.padding)


def _continues(stage: list[Layer], layer: Layer, readers: dict[Layer, list[Layer]]) -> bool:
    """Tell whether a layer can join a stage."""
    if is_serial(layer) or is_serial(stage[-1]):
        return is_serial(layer) and is_serial(stage[-1])
    reads_a_slice = any(view.layer in stage and not view.is_whole for view in layer.inputs.values())
    if reads_a_slice or not _reads(layer, stage[-1]):
        return False
    feeds_a_halo = len(readers[layer]) == 1 and _has_halo(readers[layer][0])
    if not _has_halo(layer) and not feeds_a_halo:
        return True
    # Each thread computes the rows of a halo for itself, so no map before it may be one that they share.
    return all(len(readers[earlier]) == 1 for earlier in stage)


def _rows_read(reader: Layer, rows: range, source: Layer) -> range:
    """Find the rows of `source` under some rows of its reader."""
    window = reader.window
    tile = reader.kernel.tile_rows
    first = rows.start // tile * tile
    last = (rows.stop - 1) // tile * tile + tile - 1
    start = first * window.stride_height - window.padding
    stop = last * window.stride_height - window.padding + window.height
    return range(max(start, 0), min(stop, source.height))


def _rows_wanted(stage: list[Layer], part: int, parts: int) -> dict[Layer, range]:
    """Give a thread an even share of the last layer's rows, and of each other layer all that those need."""
    height = stage[-1].height
    share = range(height * part // parts, height * (part + 1) // parts)
    if not share:
        return {}
    wanted = {stage[-1]: share}
    for layer in reversed(stage[:-1]):
        needs = [_rows_read(reader, rows, layer) for reader, rows in wanted.items() if _reads(reader, layer)]
        # A pool may leave an odd last row unread, which a later stage needs.
        stop = layer.height if share.stop == height else max(rows.stop for rows in needs)
        wanted[layer] = range(min(rows.start for rows in needs), stop)
    return wanted


def _reachable_row(layer: Layer, is_first: bool, wanted: dict[Layer, range], done: dict[Layer, int]) -> int:
    """Find how far a layer goes in this round. The first of a stage sets the pace, with one band."""
    tile = layer.kernel.tile_rows
    band = max(1, _BAND_PIXELS // layer.width // tile) * tile
    end = wanted[layer].stop
    if is_first:
        return min(end, (done[layer] // band + 1) * band)
    sources = [view.layer for view in layer.inputs.values() if view.layer in done]
    row = done[layer]
    while row < end and all(_rows_read(layer, range(row, row + 1), n).stop <= done[n] for n in sources):
        row += 1
    return max(done[layer], row // band * band) if layer.kernel.wants_whole_bands and row < end else row
