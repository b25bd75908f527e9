import numpy as np
import pandas as pd
import pytest

import ssanova as ssa
from tests.report.gallery import fitted, table


@pytest.fixture(scope="module")
def risk():
    data = table().assign(ill=np.where(table()["y"] > 4, "yes", "no"))
    return ssa.fit("ill ~ s(x)*s(z) + w + g + h", data, family="bernoulli")


def test_each_panel_and_curve_is_the_prediction_at_its_labels(risk):
    figure = risk.plot_prediction("x", by="z", row="h", col="w", at={"w": [0.2, 0.5, 0.8], "g": "b"})
    by = [float(text.get_text()) for text in figure.legends[0].get_texts()]
    assert len(figure.axes) == 6 and len(by) == 4
    for panel in figure.axes:
        h, w = (part.split(" = ")[1] for part in panel.get_title().split(", "))
        for z, line in zip(by, panel.lines, strict=True):
            new = pd.DataFrame({"x": line.get_xdata(), "z": z, "w": float(w), "g": "b", "h": h})
            np.testing.assert_allclose(line.get_ydata(), risk.predict(new), atol=1e-10)
    assert figure.axes[0].get_ylabel() == "Probability of ill = yes"


def test_variables_left_out_are_averaged_and_named():
    fit = ssa.fit("y ~ s(x)*g + offset(w)", table())
    panel = fit.plot_prediction("x").axes[0]
    x, y = panel.lines[0].get_data()
    np.testing.assert_allclose(y[::50], [fit.predict(table().assign(x=at)).mean() for at in x[::50]])
    assert "averaged over g, w" in panel.texts[0].get_text()


def test_a_list_in_at_gives_curves_and_a_factor_gives_points(risk):
    assert len(risk.plot_prediction("x", at={"z": [0.2, 0.4, 0.6]}).axes[0].lines) == 3
    panel = risk.plot_prediction("g", by="h").axes[0]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["a", "b", "c"]


def test_dates_and_durations_take_any_role():
    figure = fitted("axes").plot_prediction("day", by="wait", col="income")
    assert len(figure.axes) == 3 and len(figure.axes[0].lines) == 4
    panel = fitted("axes").plot_prediction("wait", by="day").axes[0]
    days = pd.to_datetime([text.get_text() for text in panel.get_legend().get_texts()])
    assert days.year.tolist() == [2021, 2021, 2022, 2022]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": "xx"}, "Did you mean 'x'"),
        ({"x": "x", "by": "x"}, "must differ"),
        ({"x": "x", "at": {"z": []}}, "one or more values"),
        ({"x": "x", "at": {"g": "d"}}, "level 'd'"),
        ({"x": "x", "by": "z", "at": {"z": np.linspace(0.1, 0.9, 13)}}, "limit is 12"),
        ({"x": "x", "by": "z", "row": "g", "col": "h", "at": {"w": [0.1, 0.2]}}, "all taken"),
    ],
)
def test_bad_layouts_name_the_cause(risk, arguments, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        risk.plot_prediction(**arguments)


def test_difference_shades_and_lists_its_regions():
    difference = fitted("curves").difference("x", "g", "b", "c")
    regions, panel = difference.regions, difference.plot().axes[0]
    assert regions["sign"].tolist() == [1, -1]
    shaded = [shape.get_paths()[0].get_extents().intervalx for shape in panel.collections[1:]]
    np.testing.assert_allclose(shaded, regions[["start", "end"]])
    np.testing.assert_allclose(panel.lines[1].get_ydata(), difference.table["mean"])
    text = repr(difference)
    assert text.index("b is higher") < text.index("c is higher") and "95% simultaneous" in text


def test_difference_along_dates_and_without_regions():
    fit = ssa.fit("y ~ s(day)*h", table())
    difference = fit.difference("day", "h", "low", "high", alpha=0.001)
    assert difference.regions.empty and difference.plot().axes[0].get_legend() is None
    assert "from 2021-03" in repr(difference) and "includes zero throughout" in difference._repr_html_()
