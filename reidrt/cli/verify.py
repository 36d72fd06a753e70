"""`reidrt verify`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.cli import options
from reidrt.cli.console import show, show_fields, show_json
from reidrt.parity import Parity
from reidrt.verification import VerifyReport
from reidrt.verification import verify as verify_model


@options.with_model_options
def verify(
    settings: dict[str, Any],
    model: options.Model,
    against: Annotated[str | None, typer.Option(metavar="REFERENCE", help="A model that it should agree with.")] = None,
    images: Annotated[Path | None, typer.Option(metavar="DIR", help="Person crops. Default: drawn figures.")] = None,
    as_json: options.Json = False,
) -> None:
    """Check a model for batch dependence, collapse and non-finite output, and against a reference."""
    report = verify_model(model, against=against, images=images, **settings)
    if as_json:
        show_json(asdict(report))
    else:
        _show(report, "drawn figures" if images is None else "crops")
    raise typer.Exit(0 if report.ok else 1)


def parity_fields(parity: Parity) -> dict[str, str]:
    return {
        "cosine": f"mean {parity.mean_cosine:.6f}, worst {parity.worst_cosine:.6f}",
        "error": f"at most {parity.relative_error:.1e} of an embedding's length",
        "distances": f"changed by {parity.distance_error:.2%}; {parity.neighbours_kept:.0%} of nearest neighbours kept",
    }


def _show(report: VerifyReport, images: str) -> None:
    show(report.model + (f" against {report.against}" if report.against else ""))
    preprocessing = report.preprocess + " (assumed)" * report.preprocess_assumed
    fields = {"run on": f"{report.backend}, preprocessing {preprocessing}, {report.crops} {images}"}
    if report.optimizations:
        fields["optimised"] = ", ".join(report.optimizations)
    if report.batch_sizes:
        fields["batches"] = ", ".join(map(str, report.batch_sizes))
    if report.likeness is not None:
        fields["likeness"] = f"{report.likeness:.3f} mean cosine between unlike figures"
    if report.parity:
        fields |= parity_fields(report.parity)
    if report.differences:
        fields["graphs"] = "\n".join(report.differences)
    if report.first_divergence:
        fields["values part"] = f"at {report.first_divergence}"
    show_fields(fields)
    for problem in report.problems:
        show(f"FAILED: {problem.partition(' Likely cause: ')[0]}")
    if report.cause:
        show(f"Likely cause: {report.cause}.")
    if report.ok:
        show(f"It passes every check{', and agrees with the reference' if report.against else ''}.")
        show("OK")
    else:
        show("It fails the check. Do not rely on it as it is.")
