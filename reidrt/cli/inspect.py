"""`reidrt inspect`."""

from dataclasses import asdict
from typing import Any

from reidrt.cli import options
from reidrt.cli.console import show, show_fields, show_json
from reidrt.verification import Inspection, inspect_model


@options.with_model_options
def inspect(
    settings: dict[str, Any],
    model: options.Model,
    as_json: options.Json = False,
) -> None:
    """Show a model's inputs, outputs, batch rule, precision, size, preprocessing and batch hazards."""
    found = inspect_model(model, **settings)
    if as_json:
        show_json(asdict(found))
    else:
        _show(found)


def _show(found: Inspection) -> None:
    show(found.model)
    fields = {
        "format": ", ".join(filter(None, (found.format, found.architecture, found.precision))),
        "inputs": "\n".join(map(str, found.inputs)),
        "outputs": "\n".join(map(str, found.outputs)),
        "batch": found.batch,
        "preprocessing": f"{found.preprocess}\nfrom: {found.preprocess_source} ({found.preprocess_reason})",
    }
    if found.input_size:
        fields["input size"] = f"{found.input_size[0]} x {found.input_size[1]}"
    if found.assumptions:
        fields["assumed"] = "\n".join(found.assumptions)
    if found.operators:
        fields |= {
            "parameters": f"{found.parameters:,}",
            "multiply-adds": f"{found.multiply_adds:,} per crop",
            "operators": ", ".join(f"{count} {kind}" for kind, count in found.operators.items()),
            "batch hazards": "\n".join(found.hazards) or "none found",
        }
    if found.obstacle:
        fields["cannot run"] = found.obstacle
    show_fields(fields)
    if found.obstacle:
        show("It cannot run here as it is. The reason is above.")
    elif found.hazards:
        show("Parts of it look tied to one batch size. `reidrt verify` tries that, and `reidrt export` repairs it.")
    else:
        show("Nothing in the file keeps it from running. `reidrt verify` checks what it computes.")
