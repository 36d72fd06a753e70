"""LightMBN (Herzog et al., 2021): the start of OSNet x1.0, and three copies of its end."""

from collections.abc import Iterator
from functools import partial

from reidrt.checkpoints.builder import Features, Graph
from reidrt.checkpoints.families.osnet import omni_scale_block, pointwise
from reidrt.checkpoints.family import Architecture, Family, Shapes, Words, side


def _lmbn(graph: Graph, _: Words, *, trunk: str, features: int) -> Features:
    """Write down LMBN_n. Its features are seven vectors, interleaved value by value."""
    x = graph.max_pool(graph.relu(graph.conv(graph.input, f"{trunk}.0.conv", 64, 7, stride=2, norm=f"{trunk}.0.bn")))
    for position in (0, 1):
        x = omni_scale_block(graph, x, f"{trunk}.2.{position}", 256)
    x = graph.mean_pool(pointwise(graph, x, f"{trunk}.2.2.0", 256), 2, 2)
    x = omni_scale_block(graph, x, f"{trunk}.3", 384)
    whole, striped, halved = (_branch(graph, x, f"{name}_branch") for name in ("global", "partial", "channel"))
    whole = omni_scale_block(graph, whole, "batch_drop_block.drop_batch_bottleneck", 512)
    height = striped.size[0]
    pooled = {
        0: graph.global_pool(whole),
        4: graph.global_pool(whole, "Max"),
        1: graph.global_pool(striped, "Max"),
        2: graph.global_pool(graph.cut(striped, 2, 0, (height + 1) // 2)),
        3: graph.global_pool(graph.cut(striped, 2, height // 2, height)),
    }
    parts = [graph.conv(y, f"reduction_{n}.reduction", features, norm=f"reduction_{n}.bn") for n, y in pooled.items()]
    halved = graph.global_pool(halved)
    for half in (0, 1):
        y = graph.conv(graph.cut(halved, 1, 256 * half, 256 * (half + 1)), "shared.0", features, norm="shared.1")
        parts.append(graph.batch_norm(graph.relu(y), f"reduction_ch_{half}.bn"))
    return graph.flatten(graph.op("Concat", *parts, axis=2))._replace(channels=len(parts) * features)


def _branch(graph: Graph, x: Features, name: str) -> Features:
    x = omni_scale_block(graph, x, f"{name}.0.1", 384)
    x = graph.mean_pool(pointwise(graph, x, f"{name}.0.2.0", 384), 2, 2)
    for position in (0, 1):
        x = omni_scale_block(graph, x, f"{name}.1.{position}", 512)
    return pointwise(graph, x, f"{name}.2", 512)


def _architectures(shapes: Shapes) -> Iterator[Architecture]:
    trunk = "backone" if any(key.startswith("backone.") for key in shapes) else "backbone"  # The authors', or boxmot's.
    features = side(shapes, "shared.0.weight", 0, 512)
    yield Architecture("lmbn_n", partial(_lmbn, trunk=trunk, features=features), (), (384, 128))


LMBN = Family("LMBN", r"global_branch\.2\.conv\.weight", _architectures, ignored=r"reduction_\w+\.classifier\.")
