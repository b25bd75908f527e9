"""References, partial residuals, observations and polar axes."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ssanova as ssa
from ssanova.report.marks import use_ratio_axis
from tests.answers.study import fitted, table


def dots(panel):
    return np.vstack([own.get_offsets() for own in panel.collections if own.get_gid() == "observations"])


def polar():
    return plt.figure().add_subplot(projection="polar")


def test_a_ratio_against_a_reference_is_the_effects_table():
    fit = fitted("ill ~ s(x) + g", family="bernoulli")
    curve, levels = fit.plot(reference={"x": 0.3, "g": "a"}, exponentiate=True).axes
    expected = fit.effect("s(x)", reference=0.3, exponentiate=True)["mean"]
    np.testing.assert_allclose(curve.lines[1].get_ydata(), expected)
    assert (curve.get_yscale(), curve.get_ylabel()) == ("log", "Odds ratio of ill")
    assert curve.texts[0].get_text() == "Against x = 0.3" and levels.lines[1].get_ydata()[0] == 1


def test_partial_residuals_are_the_term_plus_the_residual():
    fit = fitted("y ~ s(x) + g")
    curve, levels = fit.plot(residuals=True).axes
    partial = fit.components().add(fit.resid, axis=0)
    np.testing.assert_allclose(dots(curve), np.column_stack([table()["x"], partial["s(x)"]]))
    np.testing.assert_allclose(dots(levels)[:, 1], partial["g"])
    assert (dots(levels)[:, 0].round() == table()["g"].map("abc".index)).all()


def test_observations_are_those_at_the_levels_shown():
    fit, data = fitted("y ~ s(x)*g"), table()
    np.testing.assert_allclose(dots(fit.plot_prediction("x", data=True).axes[0]), data[["x", "y"]])
    shown = dots(fit.plot_prediction("x", at={"g": "c"}, data=True).axes[0])
    np.testing.assert_allclose(shown, data.query("g == 'c'")[["x", "y"]])
    assert (
        len(dots(fit.plot_prediction("g", at={"g": ["b", "c"]}, data=True).axes[0]))
        == (data["g"] != "a").sum()
    )


def test_one_turn_of_polar_axes_is_the_period():
    fit = ssa.fit("y ~ s(hour, period=24)*g", table().assign(hour=24 * table()["x"]))
    for draw in (
        lambda ax: fit.plot("s(hour)", ax),
        lambda ax: fit.plot_prediction("hour", ax=ax, data=True),
    ):
        draw(panel := polar())
        angles, radii = panel.lines[-1].get_data()
        assert np.ptp(angles) == pytest.approx(2 * np.pi) and radii[0] == pytest.approx(radii[-1])
        assert angles[radii.argmax()] == pytest.approx(np.pi / 2, abs=0.3)
        assert [label.get_text() for label in panel.get_xticklabels()][:3] == ["0", "3", "6"]
    assert fit.derivative("hour").plot(polar()).axes[0].get_xlim() == (0, 2 * np.pi)
    with pytest.raises(ssa.SSANOVAError, match="Polar axes"):
        fit.plot("g", polar())


def test_a_cycle_of_dates_is_labelled_by_them():
    panel = fitted("y ~ s(day, period='365.25D')").plot(ax=polar()).axes[0]
    assert [label.get_text()[-3:] for label in panel.get_xticklabels()][1::2] == ["Feb", "May", "Aug", "Nov"]


def test_slopes_and_differences_say_where_they_are():
    fit = fitted("y ~ x*g + z")
    assert fit.derivative("x", at={"g": "b"}).plot().axes[0].get_title() == "Slope along x at g = b"
    assert "a minus b at z = 0.5, along x" in repr(fit.difference("x", "g", "a", "b", at={"z": 0.5}))


@pytest.mark.parametrize("limits", [(0.95, 1.8), (0.98, 5.8), (0.3, 4), (0.005, 3.5), (1e-13, 1e9)])
def test_a_ratio_axis_has_a_tick_at_one_and_beyond(limits):
    panel = plt.figure().add_subplot(ylim=limits)
    use_ratio_axis(panel)
    ticks = [tick for tick in panel.get_yticks().round(20) if limits[0] <= tick <= limits[1]]
    assert np.isclose(ticks, 1).any() and max(ticks) > 1.1 and len(ticks) < 11
