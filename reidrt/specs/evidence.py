"""From what a graph does, to the preprocessing that it expects."""

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import reason
from reidrt.images import IMAGENET_MEAN, IMAGENET_STD, PRESETS, Preprocess
from reidrt.specs.description import Description, Evidence, TensorSpec
from reidrt.specs.front import InputScaling, probe_front, probe_shape, quantised_range
from reidrt.specs.structure import Node, before_classifier, cuts_of_front, is_osnet

ULTRALYTICS = Evidence(PRESETS["unit"], "Ultralytics made it, and their models take RGB in 0..1")

# The usual inputs, by what they are called, as a mean and a deviation in 0..255.
_SCALES = {"0..255": (0.0, 1.0), "0..1": (0.0, 255.0), "-1..1": (127.5, 127.5)}

_MAX_CUTS = 6

_log = logging.getLogger(__name__)


def with_graph_evidence(
    description: Description,
    nodes: Sequence[Node],
    source: Hashable,
    outputs: Mapping[Hashable, str],
    front_runner: Callable[[Hashable, int], Callable[[Array], Array]],
    tensor_name: Callable[[Hashable], str] = str,
    stated: Callable[[InputScaling | None], Evidence | None] = lambda _: None,
) -> Description:
    """Add what a graph with one input shows of its preprocessing, and which of its outputs are class scores.

    Args:
        front_runner: Makes a function that runs the first so many nodes, and returns one tensor's real values.
        stated: Returns what the file's own notes say, given what its front does.
    """
    port = description.inputs[0]
    if probe_shape(port) is None:
        return description
    scaling = _measured(port, cuts_of_front(nodes, source, next(iter(outputs))), front_runner)
    evidence = stated(scaling) or (scaling_evidence(scaling, port) if scaling else None)
    is_plain = scaling is not None and not scaling.rescales and scaling.order == (0, 1, 2)
    if evidence is None and is_plain and is_osnet(nodes):
        why = "its layers are those of torchreid's OSNet"
        evidence = Evidence(PRESETS["torchreid"], why, "default", assumes_scaling=True)
    befores = {name: before_classifier(nodes, key, name) for key, name in outputs.items()}
    return replace(
        description,
        evidence=evidence,
        input_range=scaling.input_range if scaling else quantised_range(port),
        has_unexplained_front=evidence is None and not is_plain,
        classifiers={name: tensor_name(key) for name, key in befores.items() if key is not None},
    )


def _measured(
    port: TensorSpec,
    cuts: list[tuple[Hashable, int]],
    front_runner: Callable[[Hashable, int], Callable[[Array], Array]],
) -> InputScaling | None:
    """Measure the whole front. If it ends in something else, such as an instance norm, a start that scales will do."""
    if len(cuts) == 1:
        return InputScaling(input_range=quantised_range(port))
    for cut in cuts[:0:-1][:_MAX_CUTS]:
        try:
            scaling = probe_front(port, front_runner(*cut))
        except MemoryError:
            raise
        except Exception as error:  # The runtimes share no narrower base class. Loading will say what is wrong.
            _log.debug("The front of the graph does not run: %s", reason(error))
            continue
        if scaling is not None:
            return scaling if cut == cuts[-1] or scaling.rescales else None
    return None


def scaling_evidence(scaling: InputScaling, port: TensorSpec) -> Evidence | None:
    """Return the preprocessing that a front implies, if it implies one."""
    if scaling.order not in ((0, 1, 2), (2, 1, 0)) or scaling.gains.min() <= 0:
        return None
    name, why = _scale_by_arithmetic(scaling) if scaling.rescales else _scale_by_range(scaling, port)
    if name:
        mean, std = _SCALES[name]
        color, color_why = _color(-scaling.offsets / scaling.gains * std + mean, scaling.reverses)
        return Evidence(Preprocess(color=color, mean=(mean,) * 3, std=(std,) * 3), f"{why}; {color_why}")
    if scaling.rescales:
        return None
    if scaling.reverses:
        preprocessing = Preprocess(color="bgr", mean=IMAGENET_MEAN[::-1], std=IMAGENET_STD[::-1])
        why = "the graph reverses the channels itself; ImageNet values are assumed"
        return Evidence(preprocessing, why, assumes_scaling=True)
    if scaling.input_range and np.allclose(scaling.input_range, (-2.12, 2.64), atol=0.1):
        return Evidence(PRESETS["torchreid"], "the input is quantised for ImageNet's normalisation; RGB is assumed")
    return None


def _scale_by_arithmetic(scaling: InputScaling) -> tuple[str | None, str]:
    """Find the usual input that a front's gains and offsets make sense for."""
    centres = -scaling.offsets / scaling.gains  # What the graph subtracts from each input channel.
    if ((centres > 20) & (centres < 235)).all() or (scaling.gains < 1 / 40).all():
        name = "0..255"
    elif ((centres > 0.2) & (centres < 0.8) & (scaling.gains > 0.99)).all() or (scaling.gains > 200).all():
        name = "0..1"
    elif np.allclose(centres, -1, atol=0.02) or np.allclose(sorted(127.5 / scaling.gains), sorted(IMAGENET_STD), 0.01):
        name = "-1..1"
    else:
        return None, ""
    return name, f"the graph scales {name} pixels itself"


def _scale_by_range(scaling: InputScaling, port: TensorSpec) -> tuple[str | None, str]:
    """Find the usual input that fills the range to which a quantiser or a clip holds it."""
    if port.dtype == "uint8" and not port.quantisation:
        return "0..255", "the input is 8-bit pixels"
    low, high = scaling.input_range or (np.nan, np.nan)
    fills = {
        "0..255": 200 < high < 300,
        "0..1": abs(low) < 0.02 and abs(high - 1) < 0.1,
        "-1..1": abs(low + 1) < 0.1 and abs(high - 1) < 0.1,
    }
    name = next((name for name in fills if fills[name]), None)
    return name, f"the input is quantised or clipped for {name}"


def _color(means: Array, reverses: bool) -> tuple[str, str]:
    for color, expected in (("rgb", IMAGENET_MEAN), ("bgr", IMAGENET_MEAN[::-1])):
        if np.allclose(means, expected, atol=3):
            return color, f"its means are in {color.upper()} order"
    return ("bgr", "it reverses the channels") if reverses else ("rgb", "RGB is assumed")
