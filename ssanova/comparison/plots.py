"""ROC curves and the bar chart of scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ssanova.support.figures import GREY, PALETTE, colour, ink, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CHANCE = 0.5
_DASHES = ("-", "--", ":", "-.")
_WITHOUT_PEDIGREE, _WITH_PEDIGREE = colour(1), colour(4)


def draw_roc(ax: Axes, curves: pd.DataFrame, aucs: pd.Series) -> None:
    """A curve for each column, over the diagonal of random classification."""
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=0.8)
    lines = []
    for position, rates in enumerate(curves.to_numpy().T):
        dash = _DASHES[position // len(PALETTE) % len(_DASHES)]
        lines += ax.plot(
            [0, *curves.index], [0, *rates], color=colour(position), linestyle=dash, linewidth=1.4
        )
    ranked = np.argsort(-aucs.to_numpy(), kind="stable")[: 2 * len(PALETTE)]
    labels = [f"{literal(aucs.index[position])} ({aucs.iloc[position]:.3f})" for position in ranked]
    ax.legend(
        [lines[position] for position in ranked],
        labels,
        title="Model (AUC)",
        loc="lower right",
        frameon=False,
        fontsize="small",
        title_fontsize="small",
    )
    ax.set(xlim=(0, 1), ylim=(0, 1.01), xlabel="False positive rate", ylabel="True positive rate")


def draw_scores(ax: Axes, table: pd.DataFrame, has_pedigree: Sequence[bool]) -> None:
    """A bar for each model: its AUC from chance, or its RMSE from zero."""
    score = "auc" if "auc" in table else "rmse"
    base, style = (_CHANCE, ".3f") if score == "auc" else (0.0, "#.4g")
    values, errors = table[score].to_numpy(), table[f"{score}_se"].to_numpy()
    places, familial = np.arange(len(table)), np.array(has_pedigree)
    kinds = [(~familial, _WITHOUT_PEDIGREE, "Without pedigree"), (familial, _WITH_PEDIGREE, "With pedigree")]
    for chosen, shade, label in kinds:
        ax.barh(places[chosen], values[chosen] - base, 0.7, base, color=shade, label=label)
    ax.errorbar(values, places, xerr=errors, fmt="none", ecolor=ink(), elinewidth=1, capsize=2.5)
    ends = np.maximum(values + errors, base)
    for place, value, end in zip(places, values, ends, strict=True):
        text = format(value, style)
        ax.annotate(text, (end, place), (4, 0), textcoords="offset points", va="center", fontsize="small")
    if score == "auc":
        ax.axvline(_CHANCE, color=GREY, linestyle="--", linewidth=0.8)
    low = min(base, (values - errors).min())
    span = max(ends.max() - low, 0.1 * base) or 1.0
    ax.set_xlim(low - 0.03 * span * (score == "auc"), low + 1.18 * span)
    ax.set_yticks(places, [literal(name) for name in table.index])
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel=f"Cross-validated {score.upper()} ± standard error")
    if familial.any() and not familial.all():
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small")
