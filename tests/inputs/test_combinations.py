"""Calls that join two features, checked against plain predictions."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ssanova as ssa
from tests.inputs.study import DATA, changed, fit, study

DAYS = pd.Timestamp("2020") + pd.to_timedelta((100 * DATA["x"]).round(), "D")


def averaged_over_z(found, x, g):
    new = pd.DataFrame({"x": x, "g": g, "z": DATA["z"]})
    return found.predict(new, which="linear").mean()


def test_a_difference_averages_over_the_other_variable_of_a_thin_plate():
    data = DATA.assign(y=DATA["y"] + 8 * (DATA["g"] == "a") * DATA["x"] * DATA["z"] ** 2)
    found = fit("y ~ s(x, z)*g", data)
    for row in found.difference("x", "g", "a", "b").table.iloc[::40].itertuples():
        expected = averaged_over_z(found, row.x, "a") - averaged_over_z(found, row.x, "b")
        assert row.mean == pytest.approx(expected, abs=0.1 * row.mean_se)


def test_a_plotted_prediction_averages_a_thin_plate_over_the_data():
    found = fit("y ~ s(x, z) + g", study(family="bernoulli"), family="bernoulli")
    panel = Figure().subplots()
    found.plot_prediction("x", at={"g": "a"}, ax=panel)
    curve = max(panel.lines, key=lambda line: len(line.get_xdata()))
    for x, chance in curve.get_xydata()[10::40]:
        assert chance == pytest.approx(found.predict(study(family="bernoulli").assign(x=x, g="a")).mean())


@pytest.mark.parametrize(("term", "x"), [("flag", "flag"), ("s(flag)", "flag"), ("C(w)", "w")])
def test_a_difference_runs_along_a_few_numbered_occasions(term, x):
    found = fit(f"y ~ {term}*h", DATA.assign(y=DATA["y"] + 3 * (DATA["h"] == "u")).astype({x: int}))
    difference = found.difference(x, "h", "u", "v")
    new = difference.table[[x]]
    assert new[x].tolist() == sorted(DATA[x].unique())
    expected = found.predict(new.assign(h="u")) - found.predict(new.assign(h="v"))
    np.testing.assert_allclose(difference.table["mean"], expected)
    assert "u is higher" in repr(difference)


@pytest.mark.parametrize("term", ["s(x)", "s(x, z)", "s(x, z, kind='matern', nu=0.5, length=0.3)"])
def test_the_difference_of_two_groups_is_twice_the_deviation_of_one(term):
    data = DATA.assign(y=DATA["y"] + (DATA["h"] == "u") * np.cos(9 * DATA["x"]))
    found, at = fit(f"y ~ {term}*h + z" if term == "s(x)" else f"y ~ {term}*h", data), {"z": 0.5}
    table = found.difference("x", "h", "u", "v", at).table
    own = found.predict(table.assign(h="u", **at), ["h", f"{term}:h"], interval=True)
    np.testing.assert_allclose(table[["mean", "mean_se"]], 2 * own[["mean", "mean_se"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("term", "column", "value"),
    [("h", "h", "u"), ("flag", "flag", 1), ("C(w)", "w", 2), ("z", "z", 0.1), ("day", "day", "2020-01-11")],
)
def test_a_difference_stays_where_both_groups_have_data_at_the_fixed_values(term, column, value):
    data = study(900).assign(day=lambda d: pd.Timestamp("2020") + pd.to_timedelta(100 * d["z"], "D"))
    there = data["z"] < 0.45 if column in ("z", "day") else data[column] == value
    data = data[~(there & (data["g"] == "b") & (data["x"] < 1.5))]
    along = fit(f"y ~ s(x)*g*{term}", data).difference("x", "g", "a", "b", {column: value}).table["x"]
    assert 1.5 <= along.min() < 1.6 and along.max() > 1.9
    additive = fit(f"y ~ s(x)*g + {term}", data)
    pd.testing.assert_frame_equal(
        additive.difference("x", "g", "a", "b", {column: value}).table,
        additive.difference("x", "g", "a", "b").table,
    )


def test_a_difference_is_not_for_one_subject():
    with pytest.raises(ssa.SSANOVAError, match=r"population.*'subject'"):
        fit("y ~ s(x)*h + re(subject)").difference("x", "h", "u", "v", {"subject": 1})


def test_new_dates_may_be_text_with_gaps():
    found = fit("y ~ s(day) + z", DATA.assign(day=DAYS.mask(DATA.index < 5)), missing="qple")
    new = pd.DataFrame({"day": ["2020-05-01", None, "2020-06-01"], "z": [0.3, 0.4, None]})
    dates = new.assign(day=pd.to_datetime(new["day"]))
    pd.testing.assert_series_equal(found.predict(new), found.predict(dates))
    with pytest.raises(ssa.SSANOVAError, match="time zone"):
        found.predict(dates.assign(day=dates["day"].dt.tz_localize("Asia/Tokyo")))


def test_missing_values_stay_inside_a_basis_that_cannot_extrapolate():
    found = fit("y ~ bs(x, df=6) + z", changed("x", np.nan, range(6)), missing="qple")
    complete = fit("y ~ bs(x, df=6) + z", DATA[6:])
    expected = complete.get_prediction().summary_frame()
    assert found.nobs == len(DATA)
    assert ((found.fittedvalues[6:] - expected["mean"]).abs() < expected["mean_se"]).all()


def test_the_summary_gives_the_correlation_of_closely_spaced_errors():
    steps = DATA.assign(step=DATA.index, time=pd.Timestamp("2020") + pd.to_timedelta(DATA.index, "s"))
    expected = fit("y ~ s(x)", steps, ar1="step").ar1
    assert f"00:00:01, it is {expected:.4f}" in fit("y ~ s(x)", steps, ar1="time").summary().as_text()


def test_dcor_takes_ids_for_the_pedigree_of_the_model():
    found, groups = fit("y ~ s(x) + ped(kinship)"), {"score": ["s(x)"]}
    pd.testing.assert_frame_equal(
        found.dcor(groups, id="person", permutations=9).table, found.dcor(groups, permutations=9).table
    )


def test_dcor_within_one_family_names_its_own_remedy():
    family = ssa.Kinship.from_pedigree(DATA.assign(father=999, mother=998), "person", "father", "mother")
    with pytest.raises(ssa.SSANOVAError, match="swap_families=False"):
        fit().dcor({"score": ["s(z)"]}, family)
    table = fit().dcor({"score": ["s(z)"]}, family, permutations=9, swap_families=False).table
    assert table["permuted"].str.startswith("rows").all()
