"""One record per kernel: all that the planner, the bounds check and the tests know of it.

The C function of the same name says what the kernel computes. docs/development.md shows how to add one.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from reidrt.arrays import Array
from reidrt.backends.native import packing
from reidrt.backends.native.build import InstructionSet
from reidrt.backends.native.plan import MAX_TERMS, STEM_POINTS, STEM_SIDE, STEM_WINDOW, WHOLE, Map, Step, Window, blocks

MAX_EXTENT = 1 << 14  # The largest side of a map or a window. It keeps the kernels' 32-bit arithmetic from overflowing.
SHORTCUT = 2  # The input that a pointwise layer adds to its result.
PIXEL_FACTORS_SHAPE = (3, 1, 6)
DEPTHWISE_WINDOWS = (Window(3, 3, 1, 1, 1), Window(3, 3, 2, 2, 1))

_STEM_CHUNK = 16
_SMALL_STEM_TAPS = 3 * 3 * 3


class Geometry(NamedTuple):
    """What a plan runs on: the floats in one vector, and the size of a crop."""

    lanes: int
    height: int
    width: int


@dataclass(frozen=True, eq=False)
class Kernel:
    """What Python knows of one C kernel."""

    name: str
    inputs: Collection[int]  # The positions of the maps that it may read.
    # Tells whether a step's maps and window are as the kernel takes for granted, so that it stays inside them.
    fits: Callable[[Step, Geometry], bool]
    # Counts the vectors of weights that it reads for each block of output channels.
    weights_per_block: Callable[[Step], int] = lambda step: 0
    # Turns a layer's weights into the words that it reads, with one row per output channel.
    pack: Callable[[Array], Array] = packing.as_floats
    padding_weights: float = 0  # What stands in the weights of a last block's unused lanes.
    # It reads the input rows under a whole tile of this many output rows, whichever of them are wanted.
    tile_rows: int = 1
    wants_whole_bands: bool = False  # Whether it is worth waiting until a whole band of its input is ready.
    # Tells from a window and an output width whether it reduces each row, and so belongs right after the layer that
    # makes those rows.
    sums_rows: Callable[[Window, int], bool] = lambda window, width: False
    has_epilogue: bool = False  # Whether a gain, a bias and an activation can be folded into it.
    needs_int16: bool = False  # Whether only the instruction sets with integer products have it.


def unpacked_width(crop_width: int, lanes: int) -> int:
    """Count the vectors of an unpacked row: the crop's values, and margins up to the end of the stem's last chunk."""
    columns = blocks(STEM_WINDOW.output_size(1, crop_width)[1], _STEM_CHUNK) * _STEM_CHUNK
    return blocks(3 * (2 * (columns - 1) + STEM_SIDE), lanes)


def quantized_width(width: int) -> int:
    """Count the vectors of a quantised row: one per two pixels, and one for its step."""
    return blocks(width, 2) + 1


def _is_unpacked(image: Map, on: Geometry) -> bool:
    return image.shape == (on.lanes, on.height, unpacked_width(on.width, on.lanes))


def _unpack_fits(step: Step, on: Geometry) -> bool:
    has_factors = step.inputs[0].shape == PIXEL_FACTORS_SHAPE
    return has_factors and step.window.width == on.width and _is_unpacked(step.output, on)


def _stem_fits(step: Step, on: Geometry) -> bool:
    has_size = step.output.size == STEM_WINDOW.output_size(on.height, on.width)
    return has_size and _is_unpacked(step.inputs[0], on)


def _shortcut_fits(step: Step) -> bool:
    return step.inputs[SHORTCUT].shape in (step.output.shape, (0, 0, 0))


def _pointwise_fits(step: Step, _: Geometry) -> bool:
    first, second = step.inputs[:2]
    return first.size == step.output.size and second.size in (first.size, (0, 0)) and _shortcut_fits(step)


def _quantize_fits(step: Step, on: Geometry) -> bool:
    first, second = step.inputs[:2]
    source_blocks = blocks(first.channels, on.lanes) + blocks(second.channels, on.lanes)
    has_blocks = blocks(step.output.channels, on.lanes) == source_blocks
    has_size = step.output.size == (first.height, quantized_width(first.width))
    return has_blocks and has_size and second.size in (first.size, (0, 0))


def _pointwise_int16_fits(step: Step, _: Geometry) -> bool:
    return step.inputs[0].size == (step.output.height, quantized_width(step.output.width)) and _shortcut_fits(step)


def _window_fits(step: Step, _: Geometry) -> bool:
    window = step.window
    source = step.inputs[0]
    sides = window.height, window.width, window.stride_height, window.stride_width
    if not all(0 < side <= MAX_EXTENT for side in sides) or not 0 <= window.padding < min(window.height, window.width):
        return False
    return step.output.shape == (source.channels, *window.output_size(*source.size))


def _blend_fits(step: Step, _: Geometry) -> bool:
    terms = max((position + 1 for position in range(MAX_TERMS) if step.inputs[position].channels), default=1)
    has_terms = all(term.shape == step.output.shape for term in step.inputs[:terms])
    return has_terms and all(factors.channels in (0, step.output.channels) for factors in step.inputs[MAX_TERMS:])


def _norm_factors_fit(step: Step, _: Geometry) -> bool:
    moments = step.inputs[0]
    return step.output.shape == (moments.channels, 1, 2) and moments.width == 2 and moments.row_mask == WHOLE


def _group_norm_fits(step: Step, _: Geometry) -> bool:
    channels = step.output.channels
    has_whole_groups = step.window.width > 0 and channels % step.window.width == 0
    return has_whole_groups and step.output.shape == step.inputs[0].shape == (channels, 1, 1)


def _pools_rows(window: Window, output_width: int) -> bool:
    return window.height == 1 and window.width > 1 and output_width == 1


PIXEL_FACTORS = Kernel("pixel_factors", inputs=(), fits=lambda step, _: step.output.shape == PIXEL_FACTORS_SHAPE)
UNPACK = Kernel("unpack", inputs=(0,), fits=_unpack_fits)
STEM = Kernel(
    "stem",
    inputs=(0,),
    fits=_stem_fits,
    weights_per_block=lambda step: STEM_POINTS * (1 + 2 * 3 * STEM_SIDE),
    pack=packing.stem_at_winograd_points,
    tile_rows=4,
    wants_whole_bands=True,
    has_epilogue=True,
)
SMALL_STEM = Kernel(
    "small_stem",
    inputs=(0,),
    fits=_stem_fits,
    weights_per_block=lambda step: 1 + _SMALL_STEM_TAPS,
    has_epilogue=True,
)
POINTWISE = Kernel(
    "pointwise",
    inputs=(0, 1, SHORTCUT),
    fits=_pointwise_fits,
    weights_per_block=lambda step: 1 + step.inputs[0].channels + step.inputs[1].channels,
    wants_whole_bands=True,
    has_epilogue=True,
)
DEPTHWISE = Kernel(
    "depthwise",
    inputs=(0,),
    fits=lambda step, on: step.window in DEPTHWISE_WINDOWS and _window_fits(step, on),
    weights_per_block=lambda step: 10,
    has_epilogue=True,
)
BLEND = Kernel("blend", range(2 * MAX_TERMS), _blend_fits, weights_per_block=lambda step: 2, has_epilogue=True)
MAX_POOL = Kernel("max_pool", inputs=(0,), fits=_window_fits, sums_rows=_pools_rows)
MEAN_POOL = Kernel("mean_pool", inputs=(0,), fits=_window_fits, sums_rows=_pools_rows)
ROW_MOMENTS = Kernel(
    "row_moments",
    inputs=(0,),
    fits=lambda step, _: step.output.shape == (step.inputs[0].channels, step.inputs[0].height, 2),
    sums_rows=lambda window, width: True,
)
NORM_FACTORS = Kernel(
    "norm_factors",
    inputs=(0,),
    fits=_norm_factors_fit,
    weights_per_block=lambda step: 3,
    padding_weights=1,  # An epsilon for the unused lanes, which would divide zero by zero.
)
SIGMOID = Kernel("sigmoid", inputs=(0,), fits=lambda step, _: step.output.shape == step.inputs[0].shape)
PIXEL_NORM_FACTORS = Kernel(
    "pixel_norm_factors",
    inputs=(),
    fits=lambda step, on: step.output.shape == PIXEL_FACTORS_SHAPE and step.window == Window(on.height, on.width),
    weights_per_block=lambda step: 3,
)
GROUP_NORM = Kernel("group_norm", inputs=(0,), fits=_group_norm_fits, weights_per_block=lambda step: 3)
GLOBAL_DEPTHWISE = Kernel(
    "global_depthwise",
    inputs=(0,),
    fits=lambda step, on: step.window == Window(*step.inputs[0].size) and _window_fits(step, on),
    weights_per_block=lambda step: 1 + step.window.height * step.window.width,
    has_epilogue=True,
)
QUANTIZE = Kernel("quantize", inputs=(0, 1), fits=_quantize_fits, needs_int16=True)
POINTWISE_INT16 = Kernel(
    "pointwise_int16",
    inputs=(0, SHORTCUT),
    fits=_pointwise_int16_fits,
    weights_per_block=lambda step: 2 + blocks(step.inputs[0].channels, packing.OCTET) * packing.OCTET // 2,
    pack=packing.as_int16,
    wants_whole_bands=True,
    needs_int16=True,
)

KERNELS = (
    *(PIXEL_FACTORS, UNPACK, STEM, POINTWISE, DEPTHWISE, BLEND, MAX_POOL),
    *(MEAN_POOL, ROW_MOMENTS, NORM_FACTORS, SIGMOID, PIXEL_NORM_FACTORS, GROUP_NORM, GLOBAL_DEPTHWISE),
    *(SMALL_STEM, QUANTIZE, POINTWISE_INT16),
)
"""In the order of kernels/step.h. Those that need integer products come last, since some libraries leave them out."""


def kernels_of(instruction_set: InstructionSet) -> list[Kernel]:
    return [kernel for kernel in KERNELS if instruction_set.has_int16 or not kernel.needs_int16]
