"""Each query beside its matches."""

import textwrap
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reidrt.cli.console import print_message
from reidrt.cli.pictures.canvas import SAME, save, shortened
from reidrt.images import read_image

_MAX_QUERIES = 12
_MAX_MATCHES = 10


def save_matches(path: Path, results: list[dict[str, Any]], query_root: Path, gallery_root: Path | None) -> None:
    """Draw each query beside its matches. A saved gallery has no root, and no pictures."""
    shown = results[:_MAX_QUERIES]
    columns = 1 + min(_MAX_MATCHES, len(results[0]["matches"]))
    if len(shown) < len(results) or columns <= len(results[0]["matches"]):
        print_message(f"The picture shows the first {len(shown)} queries with {columns - 1} matches each.")
    figure = Figure(figsize=(max(5.0, 1.55 * columns), 2.45 * len(shown) + 0.5), layout="constrained")
    for row, result in zip(figure.subplots(len(shown), columns, squeeze=False), shown, strict=True):
        _tile(row[0], query_root, result["query"], "query")
        for edge in row[0].spines.values():
            edge.set(color=SAME, linewidth=3)
        for axes, found in zip(row[1:], result["matches"], strict=False):
            _tile(axes, gallery_root, str(found["label"]), f"{found['rank']}: {found['distance']:.3f}")
    figure.suptitle("Matches by cosine distance (lower is more alike)")
    save(figure, path)


def _tile(axes: Axes, root: Path | None, name: str, title: str) -> None:
    if root:
        axes.imshow(read_image(root / name)[:, :, ::-1])
    else:
        axes.text(0.5, 0.5, "no\npicture", ha="center", va="center", color="grey", transform=axes.transAxes)
        axes.set_box_aspect(2)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=11)
    axes.set_xlabel("\n".join(textwrap.wrap(shortened(name, 48), 24)), fontsize=7, parse_math=False)
