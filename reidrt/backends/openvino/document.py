"""Reading the XML of an OpenVINO IR, and checking it against its weights file. This needs no OpenVINO."""

import math
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from reidrt.backends.openvino.core import weights_file
from reidrt.errors import ModelError
from reidrt.specs import METADATA_KEY

MAX_ELEMENTS = 1 << 30  # The most values in one tensor.

_OLDEST_IR = 10
_MAX_RANK = 16

Shape = tuple[int | None, ...]  # An open side is None.


class Layer(NamedTuple):
    """One operator. `outputs` has the shape that the file declares for each port, and `names` what it calls them."""

    id: str
    name: str
    kind: str
    version: str
    attributes: dict[str, str]
    input_ports: tuple[str, ...]
    outputs: dict[str, Shape]
    names: dict[str, str]

    def __str__(self) -> str:
        return f"layer '{self.name}' ({self.kind})"


class Document(NamedTuple):
    """An IR's graph and notes."""

    layers: list[Layer]
    # For each (layer, input port), the (layer, output port) that feeds it.
    edges: dict[tuple[str, str], tuple[str, str]]
    record: dict[str, str]  # The parameters that it was converted with.
    metadata: str  # What `export` stored, still as text.


def read_document(path: Path, name: str) -> Document:
    """Parse an .xml file. Refuse one that is too old, declares entities or huge tensors, or lacks its weights."""
    try:
        root = ElementTree.parse(path, forbid_dtd=True).getroot()
    except DefusedXmlException:
        raise ModelError(f"{name} declares a document type or entities, as no IR does. Do not use this file.") from None
    if root.tag != "net":
        raise ValueError(f"its root element is <{root.tag}>, not the <net> of an OpenVINO model")
    version = int(root.get("version", "0"))
    if version < _OLDEST_IR:
        raise ModelError(
            f"{name} is in IR version {version}, which OpenVINO no longer reads (it needs {_OLDEST_IR} or later). "
            "Download a current build of the model, or convert its source again."
        )
    _check_weights(root, name, weights_file(path))
    ends = (edge.attrib for edge in root.iterfind("edges/edge"))
    edges = {(end["to-layer"], end["to-port"]): (end["from-layer"], end["from-port"]) for end in ends}
    parameters = (*root.iterfind("meta_data/cli_parameters/*"), *root.iterfind("rt_info/conversion_parameters/*"))
    notes = {note.get("name", note.tag): note.get("value", "") for note in root.iterfind("rt_info/*")}
    record = {entry.get("name", entry.tag): entry.get("value", "") for entry in parameters}
    return Document(list(map(_layer, root.iterfind("layers/layer"))), edges, record, notes.get(METADATA_KEY, ""))


def shape_of(sides: list[str]) -> Shape:
    """Read a shape, in which an open side is -1, ? or a range."""
    shape = tuple(int(side) if side.strip().isdecimal() else None for side in sides)
    if len(shape) > _MAX_RANK or math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise ValueError(f"it declares a tensor of shape {shape[:_MAX_RANK]}, which is too large")
    return shape


def listed(text: str) -> list[str]:
    return text.split(",") if text.strip() else []


def _layer(element: Element) -> Layer:
    data = element.find("data")
    attributes = {} if data is None else dict(data.attrib)
    shape_of(listed(attributes.get("shape", "")))
    ports = element.findall("output/port")
    inputs = tuple(port.attrib["id"] for port in element.iterfind("input/port"))
    shapes = {port.attrib["id"]: shape_of([side.text or "" for side in port.iterfind("dim")]) for port in ports}
    names = {port.attrib["id"]: min(listed(port.get("names", "")), default="") for port in ports}
    own = {"name": "", "version": ""} | element.attrib
    return Layer(own["id"], own["name"], own["type"], own["version"], attributes, inputs, shapes, names)


def _check_weights(root: Element, name: str, weights: Path) -> None:
    """Require that every constant lies inside the weights file, also in the body of a loop."""
    constants = root.iterfind(".//layer[@type='Const']/data")
    spans = [(int(data.get("offset", 0)), int(data.get("size", 0))) for data in constants]
    if any(min(span) < 0 for span in spans):
        raise ValueError("a constant has a negative offset or size")
    needed = max(map(sum, spans), default=0)
    if needed and not weights.is_file():
        raise ModelError(f"{name} keeps its weights in {weights.name}, which is missing. Put it in the same folder.")
    if needed and weights.stat().st_size < needed:
        raise ModelError(
            f"{weights.name} is truncated or belongs to another model: it has {weights.stat().st_size} bytes and "
            f"{name} needs {needed}. Copy or download it again."
        )
