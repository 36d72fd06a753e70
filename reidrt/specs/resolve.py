"""Resolving what a file leaves open: layout, input size and output."""

from reidrt.errors import InputError, ModelError, listing, warn
from reidrt.files import HashedFiles
from reidrt.images import MAX_PIXELS, Layout
from reidrt.specs.description import MAX_SIDE, Description, FormatName, Network

DEFAULT_SIZE = (256, 128)

_FLOATS = ("float32", "float16", "float64")
_INTEGERS = ("uint8", "int8", "uint16", "int16", "int32")


def resolve_network(
    files: HashedFiles,
    file_format: FormatName,
    description: Description,
    size: tuple[int, int] | None,
    recorded: tuple[int, int] | None,
    output: str | int | None,
    flatten: bool = False,
) -> Network:
    """Combine a file's description with the user's choices, or say why that is no embedding network.

    `size` is the input size that the user asked for, and `recorded` the one in the file's metadata.
    """
    name = files.name
    layout = input_layout(name, description)
    source = description.inputs[0]
    index = _output_index(name, description, output)
    result = description.outputs[index]
    if source.dtype not in _FLOATS + _INTEGERS:
        raise ModelError(f"{name} takes {source.dtype} input. Export it with a float32, float16 or 8-bit input.")
    if result.dtype not in _FLOATS and not result.quantisation:
        raise ModelError(
            f"Output '{result.name}' of {name} is {result.dtype} with no scale, so it holds no usable features. "
            "Choose another `output`, or export the model with a float output."
        )
    if output is None:
        _warn_of_class_scores(name, result.name, description)
    stored = source.shape[2:] if layout == "nchw" else source.shape[1:3]
    size = _size(name, stored, size, recorded or description.recorded_size)
    if max(size) > MAX_SIDE or description.batch.minimum * size[0] * size[1] > MAX_PIXELS:
        raise ModelError(
            f"{name} takes {description.batch.minimum} crop(s) of {size[0]} x {size[1]} at once, above the limits of "
            f"{MAX_SIDE} per side and {MAX_PIXELS:,} pixels per batch. Export it with a smaller input."
        )
    batch = description.batch
    return Network(files, file_format, source, (result,), (index,), layout, size, batch, description.precision, flatten)


def _warn_of_class_scores(name: str, output: str, description: Description) -> None:
    before = description.classifiers.get(output)
    if before or "logit" in output.lower():
        cut = f"Its features are the tensor '{before}' before it" if before else "Its features come before that"
        warn(
            f"The output '{output}' of {name} seems to be a classifier's scores. {cut}: export the ONNX file with "
            f"output='{before or 'TENSOR'}' to end it there, or pass output='{output}' to use it as it is."
        )


def input_layout(name: str, description: Description) -> Layout:
    """Tell where the channels of a network's one image input lie. Refuse any other input."""
    if len(description.inputs) == 1 and len(shape := description.inputs[0].shape) == 4:
        if shape[1] == 3:
            return "nchw"
        if shape[3] == 3:
            return "nhwc"
        if shape[1] is None and shape[3] != 1:
            return "nchw"
    found = listing(description.inputs) or "no input"
    raise ModelError(f"{name} takes {found}. reidrt needs a model with one image input, (N, 3, H, W) or (N, H, W, 3).")


def _output_index(name: str, description: Description, wanted: str | int | None) -> int:
    names = [port.name for port in description.outputs]
    if wanted is None and len(names) == 1:
        return 0
    if isinstance(wanted, str) and wanted in names:
        return names.index(wanted)
    if isinstance(wanted, int) and 0 <= wanted < len(names):
        return wanted
    found = listing(description.outputs)
    # Class scores beside the features would pass every check, so this is never guessed.
    problem = f"has {len(names)} outputs" if wanted is None else f"has no output {wanted!r}"
    raise ModelError(f"{name} {problem}. Set `output` to the one that holds the features: {found}.")


def _size(
    name: str, stored: tuple[int | None, ...], wanted: tuple[int, int] | None, recorded: tuple[int, int] | None
) -> tuple[int, int]:
    height, width = (side or default for side, default in zip(stored, wanted or recorded or DEFAULT_SIZE, strict=True))
    if wanted and wanted != (height, width):
        raise InputError(
            f"input_size={wanted} does not fit {name}, whose input is fixed at {stored} (height, width). Leave it out."
        )
    if not wanted and not recorded and None in stored:
        warn(
            f"{name} leaves its input size open, so {height} x {width} is assumed. "
            "Set `input_size` to the (height, width) that it was trained at."
        )
    return height, width
