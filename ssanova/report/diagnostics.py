"""Residual plots, chosen for the family."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from ssanova.formula.weights import weights_of
from ssanova.inference.residuals import Residuals
from ssanova.inference.standardised import whitened
from ssanova.report.marks import MOST_DOTS, add_title, draw_zero, thinned
from ssanova.report.scales import Scale
from ssanova.support.arrays import Array
from ssanova.support.figures import GREY, colour, panels, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LAGS = 20
_TWO_SIDED_95 = 1.96


def plot_diagnostics(residuals: Residuals, seed: int) -> Figure:
    checks = _Checks(residuals, seed)
    if residuals.family.distribution.binary:
        drawings = [checks.calibration, checks.binned, checks.separation]
    else:
        drawings = [checks.against_fitted, checks.normal_quantiles, checks.spread, checks.observed]
    if residuals.fitted.dataset.series:
        drawings += [checks.over_time, checks.autocorrelation]
    figure, axes = panels(len(drawings), columns=2 if len(drawings) == 4 else 3)
    for panel, draw in zip(axes, drawings, strict=True):
        draw(panel)
    if (shown := len(residuals.index)) < (used := residuals.fitted.dataset.counts.used):
        figure.suptitle(f"{shown:,} representative rows of {used:,}", color=GREY, fontsize="medium")
    return figure


def normal_scores(residuals: Residuals, seed: int) -> Array:
    """Quantile residuals (Dunn and Smyth, 1996), which are standard normal if the model is right."""
    fitted, distribution, scale = residuals.fitted, residuals.family.distribution, residuals.fitted.scale
    if distribution.quadratic:  # Its quantile residuals are these, which do not run out of digits.
        return residuals.pearson.to_numpy() / (
            np.sqrt(scale * max(fitted.df_resid, 1e-3) / fitted.weighting.count) or 1
        )
    below, above = distribution.cumulative(
        residuals.response, residuals.mean.to_numpy(), residuals.weights, scale
    )
    # A count owns a step of the distribution function, and takes a random place on it.
    chance = below + np.random.default_rng(seed).random(len(below)) * (above - below)
    return ndtri(np.clip(chance, 1e-15, 1 - 1e-15))


class _Checks:
    """Each method draws one panel."""

    def __init__(self, residuals: Residuals, seed: int) -> None:
        self.residuals, self.fitted = residuals, residuals.fitted
        self.name, self.mean = self.fitted.reader.response.name, residuals.mean.to_numpy()
        self.probability = "Fitted probability"
        if residuals.family.distribution.binary and self.fitted.propagated:
            self.mean, self.probability = residuals.population_mean, "Probability in the population"
        self.scale = Scale(residuals.mean, f"Fitted {self.name}", may_cut=False)
        self.scores = normal_scores(residuals, seed)
        self.label = (
            "Standardised residual" if residuals.family.distribution.quadratic else "Quantile residual"
        )
        if self.fitted.dataset.series:
            scores, self.order, gaps = whitened(self.fitted, self.scores)
            self.series, self.correlated = np.cumsum(np.isinf(gaps)), self.scores[self.order]
            self.scores, self.label = scores, "Whitened residual"

    def _scatter(self, panel: Axes, x: Array, y: Array) -> None:
        """A sample of the points, with the most extreme ones."""
        extreme = np.argpartition(-np.abs(self.scores), min(20, len(x) - 1))[:20]
        shown = np.union1d(thinned(len(x), MOST_DOTS), extreme)
        size, opacity = (14, 0.6) if len(shown) < 400 else (6, 0.3)
        panel.scatter(x[shown], y[shown], s=size, color=colour(0), alpha=opacity, linewidths=0)

    def _bin_sums(self, most: int, *columns: Array) -> list[Array]:
        """The count, then each column's sum, in bins of equal size along the fitted mean."""
        edges = np.quantile(self.mean, np.linspace(0, 1, int(np.clip(len(self.mean) // 30, 2, most)) + 1))
        bins = np.searchsorted(edges[1:-1], self.mean)
        counts = np.bincount(bins)
        return [counts[counts > 0], *(np.bincount(bins, column)[counts > 0] for column in columns)]

    def _trend(self, panel: Axes, y: Array) -> None:
        self._scatter(panel, self.mean, y)
        counts, x, sums = self._bin_sums(15, self.mean, y)
        panel.plot(x / counts, sums / counts, "o-", color=colour(1), markersize=3, linewidth=1.3)
        self.scale.dress(panel)

    def against_fitted(self, panel: Axes) -> None:
        draw_zero(panel)
        self._trend(panel, self.scores)
        panel.set_ylabel(self.label)
        add_title(panel, "Residuals", "The binned means should stay near zero")

    def spread(self, panel: Axes) -> None:
        panel.axhline(np.sqrt(2 / np.pi), color=GREY, linewidth=0.7, linestyle="dashed")
        self._trend(panel, np.abs(self.scores))
        panel.set_ylabel(f"Absolute {self.label.lower()}")
        add_title(panel, "Spread", "The binned means should stay near the dashed line")

    def normal_quantiles(self, panel: Axes) -> None:
        count = len(self.scores)
        ends = np.arange(min(count, 200))
        ranks = np.unique([*ends, *(count - 1 - ends), *np.linspace(0, count - 1, 600).astype(int)])
        panel.axline((0, 0), slope=1, color=GREY, linewidth=0.7, linestyle="dashed")
        expected = ndtri((ranks + 0.5) / count)
        panel.scatter(expected, np.sort(self.scores)[ranks], s=9, color=colour(0), linewidths=0)
        panel.set(xlabel="Normal quantile", ylabel=self.label)
        add_title(panel, "Distribution", "The points should follow the line")

    def observed(self, panel: Axes) -> None:
        self._scatter(panel, self.mean, self.residuals.response)
        x = self.scale.steps(100)
        panel.plot(x, x, color=GREY, linewidth=0.9, linestyle="dashed")
        self.scale.dress(panel)
        panel.set_ylabel(wrapped(self.name, 36))
        add_title(panel, "Response", "The points should scatter about the line of equality")

    def _binned_events(self, most: int) -> tuple[Array, Array, Array]:
        """In each bin, the mean fitted probability, the share of events, and how far chance may part them."""
        weights, mean = weights_of(self.fitted.dataset.frame), self.mean
        spread = weights ** (1 + self.fitted.weighting.sampled) * mean * (1 - mean)
        columns = weights, weights * mean, weights * self.residuals.response, spread
        _, total, expected, events, variance = self._bin_sums(most, *columns)
        return expected / total, events / total, _TWO_SIDED_95 * np.sqrt(variance) / total

    def calibration(self, panel: Axes) -> None:
        expected, observed, reach = self._binned_events(10)
        panel.axline((0, 0), slope=1, color=GREY, linewidth=0.7, linestyle="dashed")
        panel.vlines(expected, (observed - reach).clip(0), (observed + reach).clip(max=1), color=colour(0))
        panel.plot(expected, observed, "o", color=colour(0), markersize=4)
        panel.set(xlabel=self.probability, ylabel="Observed share of events")
        add_title(panel, "Calibration", "The 95% bars should cross the line of equality")

    def binned(self, panel: Axes) -> None:
        expected, observed, reach = self._binned_events(40)
        draw_zero(panel)
        panel.fill_between(expected, -reach, reach, color=GREY, alpha=0.18, linewidth=0)
        panel.plot(expected, observed - expected, "o", color=colour(0), markersize=4)
        panel.set(xlabel=self.probability, ylabel="Mean residual")
        add_title(panel, "Binned residuals", "About 95% of the points should lie in the band")

    def separation(self, panel: Axes) -> None:
        edges, event = np.linspace(0, self.mean.max(), 31), self.fitted.reader.response.event
        labels = ["0", "1"] if event is None else ["no event", f"event: {event}"]
        for outcome, label in enumerate(labels):
            own = self.mean[self.residuals.response == outcome]
            look: dict[str, Any] = {
                "facecolor": (colour(outcome), 0.3),
                "edgecolor": colour(outcome),
                "linewidth": 1,
            }
            shares = np.histogram(own, edges)[0] / len(own)
            panel.stairs(shares, edges, fill=True, label=wrapped(label, 24), **look)
        panel.legend(title=wrapped(self.name, 24), fontsize=8, title_fontsize=8, edgecolor="none")
        panel.set(xlabel=self.probability, ylabel="Share of the outcome's rows")
        add_title(panel, "Discrimination", "The less the outcomes overlap, the better")

    def over_time(self, panel: Axes) -> None:
        name = self.fitted.dataset.series[-1]
        scale = Scale(self.fitted.dataset.frame[name], name, may_cut=False)
        draw_zero(panel)
        self._scatter(panel, scale.observed, self.scores)
        scale.dress(panel)
        panel.set_ylabel(self.label)
        add_title(panel, "Residuals in time", "No pattern should be left")

    def autocorrelation(self, panel: Axes) -> None:
        from matplotlib.ticker import MaxNLocator

        lags = np.arange(1, min(_MOST_LAGS, max(np.bincount(self.series).max() // 2, 1)) + 1)
        pairs = [self.series[lag:] == self.series[:-lag] for lag in lags]
        reach = _TWO_SIDED_95 / np.sqrt([same.sum() for same in pairs])
        panel.fill_between(lags, -reach, reach, color=GREY, alpha=0.18, linewidth=0)
        draw_zero(panel)
        for k, (label, values) in enumerate(
            {"whitened": self.scores[self.order], "raw": self.correlated}.items()
        ):
            products = [
                (values[lag:] * values[:-lag])[same].mean() for lag, same in zip(lags, pairs, strict=True)
            ]
            panel.plot(
                lags,
                np.divide(products, np.mean(values**2) or 1),
                "o-",
                color=colour(k),
                markersize=4,
                label=label,
            )
        panel.legend(fontsize=8, edgecolor="none")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.set(xlabel="Lag, in rows of a series", ylabel="Autocorrelation")
        add_title(panel, "Autocorrelation", "That of the whitened residuals should lie in the band")
