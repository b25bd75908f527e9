"""The relationship graph: people on a circle, with the dissimilarity of each related pair."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ssanova.pedigree.coefficients import relationship_dissimilarities
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError
from ssanova.support.figures import colour, ink, panels, wrapped
from ssanova.support.ids import short_texts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PEOPLE = 20


def check_size(count: int) -> None:
    if count > MAX_PEOPLE:
        raise SSANOVAError(
            f"A relationship graph shows at most {MAX_PEOPLE} people, but there are {count:,}. Name one "
            "family, or choose people with .loc(ids)."
        )


def plot_graph(phi: pd.DataFrame, ax: Axes | None) -> Figure:
    """Closer relatives have heavier lines."""
    from matplotlib.collections import LineCollection

    count = len(phi)
    angles = np.pi / 2 - 2 * np.pi * np.arange(count) / count
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    pairs = np.transpose(np.triu_indices(count, 1))
    values = relationship_dissimilarities(phi.to_numpy()[pairs[:, 0], pairs[:, 1]], np.inf) + 0.0
    related, ends = np.isfinite(values), points[pairs]

    side = max(4.5, 0.5 * count)
    figure, (panel,) = panels(ax=ax, size=(side, side + 0.3))
    widths = 0.4 + 2.4 * 2 ** (-values[related] / 2)
    strangers = LineCollection(list(ends[~related]), colors=[ink(0.3)], linewidths=0.7, linestyles="dashed")
    panel.add_collection(strangers)
    panel.add_collection(LineCollection(list(ends[related]), colors=[colour(0)], linewidths=widths))
    paper = {"facecolor": ink(0), "edgecolor": "none", "boxstyle": "round,pad=0.15"}
    for (x, y), value in zip(_label_places(ends[related], ends), values[related], strict=True):
        panel.text(x, y, f"{round(value, 1):g}", ha="center", va="center", fontsize=8, bbox=paper)
    for (x, y), name in zip(points, short_texts(phi.index), strict=True):
        shape = "circle,pad=0.45" if len(name) <= 4 else "round,pad=0.45"
        node = paper | {"edgecolor": ink(), "boxstyle": shape}
        panel.text(x, y, wrapped(name, 12, 3), ha="center", va="center", fontsize=9, bbox=node)
    note = "Dissimilarity −2·log₂(2φ)" + "; dashed pairs are unrelated" * bool((~related).any())
    panel.text(0.5, 0, note, transform=panel.transAxes, ha="center", va="top", fontsize=8, color=ink(0.7))
    panel.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
    panel.set_axis_off()
    return figure


def _label_places(edges: Array, lines: Array) -> Array:
    """A point on each of the (count, 2, 2) `edges`, clear of earlier labels and of the other `lines`."""
    along = np.linspace(0.15, 0.85, 57)[:, None]
    normals = (lines[:, 1] - lines[:, 0]) @ [[0, 1], [-1, 0]]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    offsets = (normals * lines[:, 0]).sum(axis=1)
    places = np.full((len(edges), 2), np.inf)
    for edge in np.argsort(np.linalg.norm(edges[:, 1] - edges[:, 0], axis=1), kind="stable"):
        candidates = (1 - along) * edges[edge, 0] + along * edges[edge, 1]
        to_labels = np.linalg.norm(candidates[:, None] - places, axis=2).min(axis=1)
        to_lines = np.sort(np.abs(candidates @ normals.T - offsets))[:, 1:].min(axis=1, initial=1)
        room = to_labels.clip(max=0.2) + 2 * to_lines.clip(max=0.1) - 0.01 * np.abs(along[:, 0] - 0.5)
        places[edge] = candidates[room.argmax()]
    return places
