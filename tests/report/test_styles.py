"""Plots under the user's own matplotlib settings."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.text import Text

import ssanova as ssa
from ssanova.support.figures import PALETTE, colour, colour_ramp, ink
from tests.report.gallery import fitted, table

PLOTS = {
    "terms": lambda: fitted("curves").plot(),
    "ordered curves": lambda: fitted("curves").plot_prediction("x", by="w"),
    "difference": lambda: fitted("curves").difference("x", "g", "b", "c").plot(),
    "diagnostics": lambda: fitted("curves").plot_diagnostics(),
    "graph": lambda: ssa.dcor_table({name: table()[name][:50] for name in "xzw"}, 9).plot(),
    "comparison": lambda: ssa.compare({"x": "flag ~ x"}, table(), 2, family="bernoulli").plot(),
}


def contrast(first, second):
    """About WCAG's ratio."""
    low, high = sorted(np.power(to_rgb(shade), 2.2) @ [0.2126, 0.7152, 0.0722] for shade in (first, second))
    return (high + 0.05) / (low + 0.05)


@pytest.fixture(params=["default", "dark_background"])
def paper(request):
    with plt.style.context(request.param):
        yield plt.rcParams["axes.facecolor"]


@pytest.mark.parametrize("name", PLOTS)
def test_text_and_lines_stand_out_from_what_is_behind_them(paper, name):
    figure = PLOTS[name]()
    texts = [
        contrast(text.get_color(), box.get_facecolor() if (box := text.get_bbox_patch()) else paper)
        for text in figure.findobj(Text)
        if text.get_text()
    ]
    assert min(texts) > 4
    assert min(contrast(line.get_color(), paper) for line in figure.findobj(Line2D)) > 1.6


def test_every_series_colour_shows(paper):
    shades = [*map(colour, range(len(PALETTE))), *colour_ramp()([0.0, 1.0])]
    assert min(contrast(shade, paper) for shade in shades) > 1.6


def test_a_surface_fades_into_the_background(paper):
    (veil,) = ssa.fit("y ~ s(x, near)", table()[:100]).plot().axes[0].images
    assert tuple(veil.get_array()[0, 0, :3]) == to_rgb(paper)


def test_a_transparent_background_is_taken_to_contrast_with_the_text(paper):
    with plt.rc_context({"axes.facecolor": "none"}):
        assert ink(0) == to_rgb(paper)


@pytest.mark.parametrize("epoch", ["0000-12-31T00:00:00", "2000-01-01T12:00:00"])
def test_dates_are_right_under_any_epoch(monkeypatch, epoch):
    monkeypatch.setattr(dates, "_epoch", epoch)  # matplotlib reads `date.epoch` once in a process.
    fit, days = ssa.fit("y ~ s(day)*h", table()), table()["day"]
    curve = fit.plot("s(day)").axes[0].lines[1]
    others = fit.plot_prediction("day"), fit.difference("day", "h", "low", "high").plot()
    for line in (curve, *(figure.axes[0].lines[-1] for figure in others)):
        assert abs(dates.num2date(line.get_xdata()[0]) - days.min()) < pd.Timedelta(days=14)
    new = pd.DataFrame({"day": dates.num2date(curve.get_xdata())})
    np.testing.assert_allclose(curve.get_ydata(), fit.predict(new, "s(day)"), atol=1e-8)


def test_naive_times_do_not_move_to_the_styles_zone():
    data = table().assign(when=pd.date_range("2021-01-01 03:00", periods=600, freq="min"))
    with plt.rc_context({"timezone": "Asia/Tokyo"}):
        panel = ssa.fit("y ~ s(when)", data).plot().axes[0]
        assert panel.format_xdata(panel.lines[1].get_xdata()[0]).startswith("2021-01-01 03:00")
