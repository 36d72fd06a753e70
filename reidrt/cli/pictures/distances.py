"""The demo's heat map."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from reidrt.arrays import Embeddings, Pixels
from reidrt.cli.pictures.canvas import SAME, save, shortened


def save_distances(
    path: Path,
    matrix: Embeddings,
    crops: Sequence[Pixels],
    people: Sequence[str | None],
    title: str,
    notes: Sequence[str],
    caveat: str = "",
) -> None:
    """Draw a heat map with the RGB crops along two edges. One person's crops must be next to each other."""
    count = len(crops)
    side = max(7.0, 0.75 * count + 2)
    figure = Figure(figsize=(side + 0.6, side + 1.2), layout="constrained")
    axes = figure.subplots()
    farthest = max(float(matrix.max()), 0.1)
    heat = axes.imshow(matrix, cmap="Blues_r", vmin=0, vmax=farthest)
    for (row, column), value in np.ndenumerate(matrix):
        shade = "white" if value < 0.45 * farthest else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=shade)
    for index, crop in enumerate(crops):
        half_width, half_height = 0.47 * np.array(crop.shape[1::-1]) / max(crop.shape[:2])
        for x, y in ((index, -1.05), (-0.95, index)):
            axes.imshow(crop, extent=(x - half_width, x + half_width, y + half_height, y - half_height))
        for x, y in ((index, -1.7), (-1.6, index)):
            axes.text(x, y, str(index + 1), ha="center", va="center")
    start = -0.5
    framed = False
    for person, group in groupby(people):
        size = len(list(group))
        if person and size > 1:
            axes.add_patch(Rectangle((start, start), size, size, fill=False, color=SAME, lw=3, clip_on=False))
            framed = True
        start += size
    axes.set(xlim=(-1.8, count - 0.5), ylim=(count - 0.5, -1.9))
    axes.set_axis_off()
    figure.colorbar(heat, ax=axes, shrink=0.6, label="cosine distance (lower is more alike)")
    lines = [*notes, "Orange frames hold pairs of the same person."] if framed else notes
    axes.set_title(caveat, fontsize=11, color="firebrick")
    figure.suptitle(shortened(title), fontsize=13, parse_math=False)
    figure.supxlabel("\n".join(map(shortened, lines)), fontsize=10, parse_math=False)
    save(figure, path)
