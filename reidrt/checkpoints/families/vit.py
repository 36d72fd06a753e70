"""CLIP-ReID (Li et al., 2023) and TransReID (He et al., 2021): two heads on one vision transformer."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.checkpoints.builder import Features, Graph, Weights
from reidrt.checkpoints.family import Architecture, Choice, Family, Shapes, Words, count_of, either, side
from reidrt.checkpoints.transformer import Style, block, gelu, layer_norm, pick, quick_gelu, tokens
from reidrt.errors import InputError
from reidrt.images import Preprocess

_CLIP = Style("ln_1", "attn.in_proj_", "attn.out_proj.", "ln_2", "mlp.c_fc.", "mlp.c_proj.", 1e-5, quick_gelu)
_TIMM = Style("norm1", "attn.qkv.", "attn.proj.", "norm2", "mlp.fc1.", "mlp.fc2.", 1e-6, gelu)

_PREPROCESS = Preprocess(mean=(127.5,) * 3, std=(127.5,) * 3, resize="pillow-linear")
_VIT_OR_DEIT = (
    "holds a TransReID for vehicles. Its authors' ViT weights take pixels in -1..1, and their DeiT weights ImageNet's "
    "scaling, and no tensor tells which it is. Pass preprocess='signed' or 'torchreid' (--preprocess)."
)
# With patches of 16, no two of these sizes and strides give the same number of patches.
_USUAL_SIZES = ((256, 128), (256, 256), (384, 128), (384, 192), (384, 384), (224, 224))
_USUAL_OVERLAPS = (0, 4, 2)
_JIGSAW_PARTS = 4
_MAX_POSITIONS = 1 << 16
_NECKS = {"beforeneck": "the features from before the batch-norm neck", "afterneck": "those from after the neck"}


class _Shape(NamedTuple):
    """What the tensors show. `positions` counts the patches and the class token."""

    width: int
    patch: int
    positions: int
    depth: int
    cameras: int

    def stride_for(self, size: tuple[int, int], overlaps: tuple[int, ...]) -> int | None:
        """Find the stride at which a crop of this size gives each position a patch."""
        for stride in (self.patch - overlap for overlap in overlaps if overlap < self.patch):
            rows, columns = (max(0, (length - self.patch) // stride + 1) for length in size)
            if rows * columns + 1 == self.positions:
                return stride
        return None

    def usual_size(self) -> tuple[int, int]:
        return next((size for size in _USUAL_SIZES if self.stride_for(size, _USUAL_OVERLAPS)), _USUAL_SIZES[0])

    def name(self, family: str) -> str:
        letter = {384: "s", 768: "b", 1024: "l"}.get(self.width, f"{self.width}x")
        return f"{family}_vit_{letter}{self.patch}"

    def choices(self, coefficient: int) -> list[Choice]:
        choices = [either("neck", "beforeneck", _NECKS)]
        if self.cameras:
            left_out = "that the camera is unknown, so its embedding is left out"
            choices.append(Choice("camera", r"nocamera|camera\d{1,4}", "nocamera", left_out, "camera0"))
            choices.append(Choice("coefficient", r"coefficient\d{1,3}(\.\d+)?", f"coefficient{coefficient}", None, ""))
        return choices


def _shape(shapes: Shapes, patches: str, positions: str, blocks: str, cameras: str) -> _Shape:
    return _Shape(
        width=side(shapes, patches, 0, 768),
        patch=side(shapes, patches, -1, 16),
        positions=min(side(shapes, positions, -2, 129), _MAX_POSITIONS),
        depth=count_of(shapes, blocks) or 12,
        cameras=side(shapes, cameras, 0, 0),
    )


def _patches(graph: Graph, name: str, shape: _Shape, *, bias: bool) -> Features:
    stride = shape.stride_for(graph.input.size, tuple(range(shape.patch // 2 + 1)))
    if stride is None:
        graph.size_fault = (
            f"it has positions for {shape.positions - 1} patches, which no stride gives on a crop of "
            f"{graph.input.size[0]} x {graph.input.size[1]}. Set `input_size` to the size that it was trained at."
        )
    return graph.conv(graph.input, name, shape.width, shape.patch, stride=stride or 1, padded=False, bias=bias)


def _camera_vector(weights: Weights, key: str, words: Words) -> Array | float:
    if words.get("camera", "nocamera") == "nocamera":
        return 0.0
    table = weights[key]
    camera = int(words["camera"].removeprefix("camera"))
    if camera >= len(table):
        raise InputError(f"The checkpoint knows camera0 to camera{len(table) - 1}. Name one in `architecture`.")
    return np.asarray(table[camera].ravel().astype(float) * float(words["coefficient"].removeprefix("coefficient")))


def _necked(graph: Graph, x: Features, name: str, words: Words) -> Features:
    if words["neck"] == "afterneck":
        return graph.batch_norm(x, name, is_map=False)
    graph.norm_terms(name, x.channels)
    return x


def _clip_reid(graph: Graph, words: Words, *, shape: _Shape, projected: int) -> Features:
    """Write down CLIP-ReID's image encoder. Its features are the class token and then its projection."""
    class_token = "image_encoder.class_embedding"
    positions = "image_encoder.positional_embedding"
    graph.expected |= {class_token: (shape.width,), positions: (shape.positions, shape.width)}
    if shape.cameras:
        graph.expected["cv_embed"] = (shape.cameras, shape.width)

    def additions(weights: Weights) -> Array:
        values = weights[positions].astype(float)
        values[0] += weights[class_token] + _camera_vector(weights, "cv_embed", words)
        return values

    x = tokens(graph, _patches(graph, "image_encoder.conv1", shape, bias=False), additions)
    x = layer_norm(graph, x, "image_encoder.ln_pre", _CLIP.epsilon)
    for number in range(shape.depth):
        x = block(graph, x, f"image_encoder.transformer.resblocks.{number}", _CLIP, is_last=number == shape.depth - 1)
    x = graph.flatten(layer_norm(graph, x, "image_encoder.ln_post", _CLIP.epsilon))
    projection = graph.op("MatMul", x, graph.stored("image_encoder.proj", shape.width, projected))
    projection = projection._replace(channels=projected)
    return graph.join(_necked(graph, x, "bottleneck", words), _necked(graph, projection, "bottleneck_proj", words))


def _transreid(graph: Graph, words: Words, *, shape: _Shape) -> Features:
    """Write down TransReID. With the jigsaw branch, four local class tokens follow the global one."""
    graph.expected |= {"base.cls_token": (1, 1, shape.width), "base.pos_embed": (1, shape.positions, shape.width)}
    if shape.cameras:
        graph.expected["base.sie_embed"] = (shape.cameras, 1, shape.width)

    def additions(weights: Weights) -> Array:
        values: Array = weights["base.pos_embed"][0].astype(float) + _camera_vector(weights, "base.sie_embed", words)
        values[0] += weights["base.cls_token"].ravel()
        return values

    def ending(x: Features, last_block: str, norm: str, neck: str) -> Features:
        x = layer_norm(graph, block(graph, x, last_block, _TIMM, is_last=True), norm, _TIMM.epsilon)
        return _necked(graph, graph.flatten(x), neck, words)

    x = tokens(graph, _patches(graph, "base.patch_embed.proj", shape, bias=True), additions)
    for number in range(shape.depth - 1):
        x = block(graph, x, f"base.blocks.{number}", _TIMM)
    if "shift" not in words:
        return ending(x, f"base.blocks.{shape.depth - 1}", "base.norm", "bottleneck")
    graph.unused += [f"base.blocks.{shape.depth - 1}.", "base.norm."]  # Each branch has its own copy of these.
    parts = [ending(x, "b1.0", "b1.1", "bottleneck")]
    for number, patches in enumerate(_jigsaw(shape.positions - 1, int(words["shift"].removeprefix("shift"))), 1):
        local = ending(pick(graph, x, [0, *patches]), "b2.0", "b2.1", f"bottleneck_{number}")
        parts.append(graph.op("Mul", local, graph.constant(1 / _JIGSAW_PARTS)))
    return graph.join(*parts)


def _jigsaw(count: int, shift: int) -> list[list[int]]:
    """Rotate the patches' positions, interleave the two halves, and deal the result into equal runs."""
    rotated = np.roll(np.arange(1, count + 1), 1 - shift).tolist()
    if count % 2:
        rotated += rotated[-2:][:1]
    shuffled = np.reshape(rotated, (2, -1)).T.ravel().tolist()
    length = count // _JIGSAW_PARTS
    return [shuffled[part * length : (part + 1) * length] for part in range(_JIGSAW_PARTS)]


def _clip_architectures(shapes: Shapes) -> Iterator[Architecture]:
    names = ("conv1.weight", "positional_embedding", "transformer.resblocks.")
    patches, positions, blocks = (f"image_encoder.{name}" for name in names)
    shape = _shape(shapes, patches, positions, blocks, "cv_embed")
    define = partial(_clip_reid, shape=shape, projected=side(shapes, "image_encoder.proj", 1, 512))
    yield Architecture(shape.name("clipreid"), define, tuple(shape.choices(1)), shape.usual_size())


def _transreid_architectures(shapes: Shapes) -> Iterator[Architecture]:
    shape = _shape(shapes, "base.patch_embed.proj.weight", "base.pos_embed", "base.blocks.", "base.sie_embed")
    name = shape.name("transreid")
    choices = shape.choices(3)
    size = shape.usual_size()
    if any(key.startswith("b1.") for key in shapes):
        name += "_jpm"
        if "base.norm.weight" not in shapes:  # Its dead last block has been stripped too.
            shape = shape._replace(depth=shape.depth + 1)
        usual, other = (8, 5) if size[0] == size[1] else (5, 8)  # For vehicles, and for people.
        choices.append(Choice("shift", r"shift\d{1,3}", f"shift{usual}", f"a jigsaw shift of {usual}", f"shift{other}"))
    question = _VIT_OR_DEIT if size[0] == size[1] else None
    yield Architecture(name, partial(_transreid, shape=shape), tuple(choices), size, scaling_question=question)


_CLIP_UNUSED = r"(classifier(_proj)?|text_encoder|prompt_learner)\."
CLIP_REID = Family("CLIP-ReID", r"image_encoder\.class_embedding", _clip_architectures, _CLIP_UNUSED, _PREPROCESS)
_TRANSREID_UNUSED = r"(classifier(_\d)?|base\.fc)\."
TRANSREID = Family("TransReID", r"base\.cls_token", _transreid_architectures, _TRANSREID_UNUSED, _PREPROCESS)
