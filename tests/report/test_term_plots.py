import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import num2date

import ssanova as ssa
from tests.report.gallery import MODELS, fitted, table


def panel_of(fit, term, **options):
    return fit.plot(term, **options).axes[0]


def curves(panel):
    """The lines, without the one at zero."""
    return [line.get_xydata() for line in panel.lines[1:]]


@pytest.mark.parametrize("name", MODELS)
def test_every_term_gets_a_panel_that_renders(name):
    figure = fitted(name).plot()
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    assert [" ".join(panel.get_title().split()) for panel in figure.axes] == fitted(name).terms
    assert all(panel.get_xlabel() and panel.get_ylabel() for panel in figure.axes)


def test_curve_and_band_are_the_terms_prediction():
    panel = panel_of(fitted("curves"), "s(x)", alpha=0.2)
    x, y = curves(panel)[0].T
    expected = fitted("curves").get_prediction(pd.DataFrame({"x": x}), ["s(x)"]).summary_frame(0.2)
    np.testing.assert_allclose(y, expected["mean"], atol=1e-10)
    band = panel.collections[0].get_paths()[0].vertices[:, 1]
    assert [band.min(), band.max()] == pytest.approx(
        [expected["mean_ci_lower"].min(), expected["mean_ci_upper"].max()]
    )


def test_each_groups_curve_is_its_own_and_stops_with_its_data():
    fit = ssa.fit("y ~ s(x)*g", table().query("g != 'c' or x < 0.5"))
    panel = panel_of(fit, "s(x):g")
    for text, curve in zip(panel.get_legend().get_texts(), curves(panel), strict=True):
        new = pd.DataFrame({"x": curve[:, 0], "g": text.get_text()})
        np.testing.assert_allclose(curve[:, 1], fit.predict(new, "s(x):g"), atol=1e-10)
    assert [curve[-1, 0] < 0.51 for curve in curves(panel)] == [False, False, True]


def test_levels_are_drawn_over_their_own_labels():
    fit = fitted("factors")
    for term, column in {"grade": "grade", "s(site)": "site"}.items():
        panel = panel_of(fit, term)
        labels = [label.get_text().splitlines()[0] for label in panel.get_xticklabels()]
        x, y = curves(panel)[0].T
        np.testing.assert_allclose(y, fit.predict(pd.DataFrame({column: labels}), term).iloc[x.astype(int)])
    assert panel_of(fit, "grade").get_xticklabels()[0].get_text().startswith("poor")


def test_many_numbered_levels_are_not_taken_for_a_continuum():
    assert len(curves(panel_of(ssa.fit("y ~ C(subject)", table()), "C(subject)"))[0]) == 40


def test_varying_coefficient_and_random_slopes_are_per_unit():
    def slope(fit, term, new):
        return fit.predict(new.assign(z=1.0), term) - fit.predict(new.assign(z=0.0), term)

    w, y = curves(panel_of(fitted("curves"), "s(w):z"))[0].T
    np.testing.assert_allclose(y, slope(fitted("curves"), "s(w):z", pd.DataFrame({"w": w})), atol=1e-9)
    drawn = curves(panel_of(fitted("random"), "z:re(subject)"))[0][:, 1]
    expected = slope(fitted("random"), "z:re(subject)", pd.DataFrame({"subject": range(40)}))
    np.testing.assert_allclose(drawn, np.sort(expected), atol=1e-9)


def test_surface_has_the_right_way_up_and_fades_without_data():
    data = table().query("x < 0.6 or z > 0.4").assign(y=lambda d: 0.05 * d["y"] + d["x"] * d["z"] ** 2)
    panel = panel_of(ssa.fit("y ~ s(x)*s(z)", data), "s(x):s(z)")
    veil = panel.images[0].get_array()[..., 3]
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("x", "z")
    assert veil[2, -3] > 0.9 and veil[-10, 10] < 0.1 and veil[-10, -10] < 0.1
    filled = panel.collections[0]
    highest = next(path for path in reversed(filled.get_paths()) if len(path.vertices))
    assert np.prod(highest.vertices[0] - 0.5) > 0


def test_axes_suit_dates_durations_and_long_tails():
    day, wait, income, stray, _, ratio = fitted("axes").plot().axes
    first = num2date(curves(day)[0][0, 0])
    assert abs(first - table()["day"].min()) < pd.Timedelta("5min")
    assert day.xaxis.get_major_formatter().format_data_short(curves(day)[0][0, 0]).startswith("2021-03")
    assert wait.get_xlabel() == "wait (minutes)" and curves(wait)[0][-1, 0] == pytest.approx(150, abs=1)
    assert income.get_xscale() == "log"
    assert stray.get_xlim()[1] < 1.1 and "1 beyond" in stray.get_xlabel()
    assert ratio.get_xlabel() == "w / (1 + z)"


def test_many_subjects_are_sampled_and_say_so():
    data = table().assign(subject=np.arange(600) // 4)
    panel = panel_of(ssa.fit("y ~ s(x)*re(subject)", data), "s(x):re(subject)")
    assert len(curves(panel)) == 101
    assert "100 of 150" in panel.texts[0].get_text()


def test_users_text_is_not_read_as_mathematics():
    name = r"$\bad{$"
    data = table().assign(**{name: table()["x"], "g": table()["g"].map({"a": "_a", "b": name, "c": "c"})})
    fit = ssa.fit(f"y ~ s(`{name}`)*g", data)
    figures = fit.plot(), fit.plot_prediction(name, by="g"), fit.difference(name, "g", name, "_a").plot()
    for figure in figures:
        figure.draw_without_rendering()
    assert "_a" in [text.get_text() for text in figures[1].axes[0].get_legend().get_texts()]


def test_ax_takes_one_term_of_any_kind():
    figure, (left, right) = plt.subplots(1, 2)
    assert fitted("three_way").plot("s(x):s(z):s(w)", ax=right) is figure
    assert right.child_axes and not left.has_data()
    with pytest.raises(ssa.SSANOVAError, match="one panel"):
        fitted("curves").plot(ax=left)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": "s(xx)"}, "Did you mean"),
        ({"terms": []}, "nothing"),
        ({"terms": "1"}, "constant"),
        ({"alpha": 95}, "alpha"),
    ],
)
def test_bad_requests_are_refused_before_a_figure_opens(options, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        fitted("curves").plot(**options)
    assert plt.get_fignums() == []


@pytest.mark.parametrize(
    ("formula", "rows"),
    [
        ("flat ~ s(x)*s(z)", 60),
        ("y ~ s(x)", 5),
        ("y ~ s(three)*s(two) + offset(w)", 60),
        ("y ~ s(w / (1 + z))*z", 60),
    ],
)
def test_degenerate_fits_still_plot(formula, rows):
    data = table()[:rows].assign(flat=2.0, three=np.arange(rows) % 3, two=np.arange(rows) % 2)
    fit = ssa.fit(formula, data)
    terms, diagnostics = fit.plot(), fit.plot_diagnostics()
    assert [" ".join(panel.get_title().split()) for panel in terms.axes] == fit.terms
    for panel in (*terms.axes, *diagnostics.axes):
        assert panel.has_data() and all(np.isfinite(curve).all() for curve in curves(panel))
    fitted_values = diagnostics.axes[0].collections[0].get_offsets()[:, 0]
    np.testing.assert_allclose(np.sort(fitted_values), np.sort(fit.fittedvalues))


def test_figure_pickles():
    figure = pickle.loads(pickle.dumps(fitted("curves").plot("s(x)")))
    assert figure.axes[0].get_title() == "s(x)"
