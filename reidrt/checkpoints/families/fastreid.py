"""FastReID's baselines (He et al., 2020): BoT, AGW and SBS, on ResNet, IBN-Net or ResNeSt.

Its code changed twice in 2020 in ways that leave no tensor. A file with a `bnneck` is older than both changes.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from reidrt.checkpoints.builder import Features, Graph
from reidrt.checkpoints.families.resnet import BLOCKS, last_stride, residual_block, stage_strides
from reidrt.checkpoints.family import Architecture, Family, Shapes, Words, count_of, either, side
from reidrt.images import PRESETS

_RESNEST_BLOCKS = {50: BLOCKS[50], 101: BLOCKS[101], 200: (3, 24, 36, 3), 269: (3, 30, 48, 8)}
_LEARNED_POWER = "heads.pool_layer.p"
_VEHICLE_CLASSES = (575, 576, 13164, 30671)  # The training sets of VeRi-776, VehicleID and VERI-Wild.
_AGW_OR_SBS = (
    "holds FastReID's AGW, which takes 256 x 128, or its SBS, which takes 384 x 128. Their tensors are the same. "
    "Pass input_size=(256, 128) or (384, 128) (--input-size 256x128 or 384x128)."
)

_POOLS = {"avg": "average pooling", "gem": "GeM pooling with p = 3"}
_STEM_POOLS = {"padded": "a padded stem pool, as before November 2020", "ceil": "a stem pool that rounds up"}
_DILATIONS = {"undilated": "no dilation, as before December 2020", "dilated": "dilation in the last stage"}


class _Parts(NamedTuple):
    """What the tensors show, beside the backbone."""

    ibn: bool
    non_local_blocks: tuple[int, ...]
    has_wide_non_local: bool
    neck: str
    embedding: int  # The width of a 1x1 convolution before the neck, or 0.


def _architectures(shapes: Shapes) -> Iterator[Architecture]:
    has_embedding = len(shapes.get("heads.bottleneck.0.weight", ())) == 4
    parts = _Parts(
        ibn=any(".IN." in key for key in shapes),
        non_local_blocks=tuple(count_of(shapes, f"backbone.NL_{stage}.") for stage in (1, 2, 3, 4)),
        has_wide_non_local=any(key.endswith(".theta.bias") and shape != (1,) for key, shape in shapes.items()),
        neck="heads.bnneck" if "heads.bnneck.weight" in shapes else f"heads.bottleneck.{int(has_embedding)}",
        embedding=side(shapes, "heads.bottleneck.0.weight", 0, 0) if has_embedding else 0,
    )
    has_non_local = any(parts.non_local_blocks)
    is_old = any(key.startswith("heads.bnneck.") for key in shapes)
    is_for_vehicles = any(side(shapes, f"heads.{key}weight", 0, 0) in _VEHICLE_CLASSES for key in ("", "classifier."))
    choices = [last_stride(1)]
    if _LEARNED_POWER not in shapes:  # AGW and the vehicle configurations fix the power.
        choices.append(either("pool", "gem" if has_non_local or is_for_vehicles else "avg", _POOLS))
    size = (256, 256) if is_for_vehicles else (384, 128) if _LEARNED_POWER in shapes else (256, 128)
    # Release 0.1.1 learnt GeM's power for AGW too. Later code does not, and calls its classifier `heads.weight`.
    may_be_agw = has_non_local and _LEARNED_POWER in shapes and "heads.weight" not in shapes and not is_for_vehicles
    question = _AGW_OR_SBS if may_be_agw else None
    ending = "_ibn" * parts.ibn + "_nl" * has_non_local
    stem_pool = either("stem", "padded" if is_old else "ceil", _STEM_POOLS)
    for depth in BLOCKS:
        define = partial(_resnet, depth=depth, parts=parts)
        yield Architecture(f"fastreid_r{depth}{ending}", define, (*choices, stem_pool), size, True, question)
    dilation = either("dilation", "undilated" if is_old or has_non_local else "dilated", _DILATIONS)
    for depth in _RESNEST_BLOCKS:
        define = partial(_resnest, depth=depth, parts=parts)
        yield Architecture(f"fastreid_s{depth}{ending}", define, (*choices, dilation), size, True, question)


def _resnet(graph: Graph, words: Words, *, depth: int, parts: _Parts) -> Features:
    x = graph.relu(graph.conv(graph.input, "backbone.conv1", 64, 7, stride=2, norm="backbone.bn1"))
    x = graph.max_pool(x, padded=words["stem"] == "padded")
    for stage, (count, stride) in enumerate(zip(BLOCKS[depth], stage_strides(words), strict=True)):
        for position in range(count):
            name = f"backbone.layer{stage + 1}.{position}"
            ibn = parts.ibn and stage < 3
            x = residual_block(graph, x, name, 64 << stage, 1 if position else stride, bottleneck=depth >= 50, ibn=ibn)
            x = _non_local_if_due(graph, x, parts, stage, count - position)
    return _head(graph, x, words, parts)


def _resnest(graph: Graph, words: Words, *, depth: int, parts: _Parts) -> Features:
    stem = 32 if depth == 50 else 64
    x = graph.relu(graph.conv(graph.input, "backbone.conv1.0", stem, 3, stride=2, norm="backbone.conv1.1"))
    x = graph.relu(graph.conv(x, "backbone.conv1.3", stem, 3, norm="backbone.conv1.4"))
    x = graph.max_pool(graph.relu(graph.conv(x, "backbone.conv1.6", 2 * stem, 3, norm="backbone.bn1")))
    for stage, (count, stride) in enumerate(zip(_RESNEST_BLOCKS[depth], stage_strides(words), strict=True)):
        is_dilated = stage == 3 and stride == 1 and words["dilation"] == "dilated"
        for position in range(count):
            name = f"backbone.layer{stage + 1}.{position}"
            pool_stride = stride if stage and not position else None
            x = _split_attention_block(graph, x, name, 64 << stage, pool_stride, 2 if is_dilated and position else 1)
            x = _non_local_if_due(graph, x, parts, stage, count - position)
    return _head(graph, x, words, parts)


def _split_attention_block(
    graph: Graph, x: Features, name: str, width: int, pool_stride: int | None, dilation: int
) -> Features:
    """Add a ResNeSt block (Zhang et al., 2020) with two splits. It shrinks a map by pools, and not by strides."""
    y = graph.relu(graph.conv(x, f"{name}.conv1", width, norm=f"{name}.bn1"))
    y = graph.conv(y, f"{name}.conv2.conv", 2 * width, 3, groups=2, dilation=dilation, norm=f"{name}.conv2.bn0")
    first, second = _halves(graph, graph.relu(y))
    summary = graph.global_pool(graph.op("Add", first, second))
    hidden = graph.conv(summary, f"{name}.conv2.fc1", max(width // 2, 32), bias=True, norm=f"{name}.conv2.bn1")
    scores = _halves(graph, graph.conv(graph.relu(hidden), f"{name}.conv2.fc2", 2 * width, bias=True))
    # A softmax over two scores is the sigmoid of their difference.
    first = graph.op("Mul", first, graph.op("Sigmoid", graph.op("Sub", *scores)))
    second = graph.op("Mul", second, graph.op("Sigmoid", graph.op("Sub", *scores[::-1])))
    y = graph.op("Add", first, second)
    if pool_stride:
        y = graph.mean_pool(y, 3, pool_stride)
    y = graph.conv(y, f"{name}.conv3", 4 * width, norm=f"{name}.bn3")
    if x.channels != y.channels:
        x = graph.mean_pool(x, 2, 2, round_up=True) if pool_stride == 2 else x
        x = graph.conv(x, f"{name}.downsample.1", y.channels, norm=f"{name}.downsample.2")
    return graph.relu(graph.op("Add", y, x))


def _halves(graph: Graph, x: Features) -> tuple[Features, Features]:
    return graph.cut(x, 1, 0, x.channels // 2), graph.cut(x, 1, x.channels // 2, x.channels)


def _non_local_if_due(graph: Graph, x: Features, parts: _Parts, stage: int, blocks_left: int) -> Features:
    """Add the non-local block (Wang et al., 2018) that follows each of a stage's last blocks. It has no softmax."""
    number = parts.non_local_blocks[stage] - blocks_left
    if number < 0:
        return x
    name = f"backbone.NL_{stage + 1}.{number}"
    inner = x.channels // 2 if parts.has_wide_non_local else 1
    theta, phi, g = (graph.conv(x, f"{name}.{part}", inner, bias=True) for part in ("theta", "phi", "g"))
    if inner == 1:
        y = graph.op("Mul", theta, graph.global_pool(graph.op("Mul", phi, g)))
    else:
        pixels = x.size[0] * x.size[1]
        theta, phi, g = (graph.reshape(part, inner, pixels) for part in (theta, phi, g))
        g = graph.op("Mul", g, graph.constant(1 / pixels))
        affinity = graph.op("MatMul", g, graph.op("Transpose", phi, perm=[0, 2, 1]))
        y = graph.reshape(graph.op("MatMul", affinity, theta), inner, *x.size)
    return graph.op("Add", x, graph.conv(y, f"{name}.W.0", x.channels, bias=True, norm=f"{name}.W.1"))


def _head(graph: Graph, x: Features, words: Words, parts: _Parts) -> Features:
    if words.get("pool") == "avg":
        x = graph.global_pool(x)
    elif words.get("pool") == "gem":
        x = _generalised_mean(graph, x, graph.constant(3.0), graph.constant(1 / 3))
    else:
        root = graph.constant(lambda weights: 1 / weights[_LEARNED_POWER].astype(float))
        x = _generalised_mean(graph, x, graph.stored(_LEARNED_POWER, 1), root)
    if parts.embedding:
        return graph.flatten(graph.conv(x, "heads.bottleneck.0", parts.embedding, norm=parts.neck))
    return graph.flatten(graph.batch_norm(x, parts.neck))


def _generalised_mean(graph: Graph, x: Features, power: str, root: str) -> Features:
    powers = graph.op("Pow", graph.op("Clip", x, graph.constant(1e-6)), power)
    return graph.op("Pow", graph.global_pool(powers), root)


FASTREID = Family(
    "FastReID",
    r"backbone\.bn1\.weight",
    _architectures,
    ignored=r"heads\.(classifier\.|weight$)",
    preprocess=replace(PRESETS["torchreid"], resize="pillow-cubic"),
    pixel_tensors=("pixel_mean", "pixel_std"),
)
