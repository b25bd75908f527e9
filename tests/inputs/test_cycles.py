"""Periodic terms: the local clock, and a trend beside a season."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ssanova as ssa
from tests.inputs.study import DATA, fit

WHEN = pd.Series(pd.date_range("2022-02-01", "2022-12-01", freq="431min", tz="America/New_York"))
HOUR = WHEN.dt.hour + WHEN.dt.minute / 60
DAY = (WHEN - WHEN[0]).dt.total_seconds() / 86_400
NOISE = np.random.default_rng(0).normal(0, 0.2, len(WHEN))
DAILY, TREND = 2 * np.exp(-((HOUR - 17) ** 2) / 2), np.sin(DAY / 60)
WEEKLY = np.cos(2 * np.pi * (WHEN.dt.day_of_week + HOUR / 24) / 7)
LOG = pd.DataFrame({"when": WHEN, "hour": HOUR, "day": DAY, "g": np.resize(["a", "b"], len(WHEN))})
LOG["y"] = DAILY + NOISE
ZONED = {
    "pandas": lambda d: d,
    "Arrow": lambda d: d.astype({"when": "timestamp[us, tz=America/New_York][pyarrow]"}),
    "objects": lambda d: d.astype({"when": object}),
    "polars": pl.from_pandas,
}
CYCLE = "s(when, period='24h')"


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize("storage", ZONED)
@pytest.mark.parametrize(
    ("term", "by_hand"), [(CYCLE, "s(hour, period=24)"), ("C(when.dt.hour)", "C(hour // 1)")]
)
def test_the_fitted_zone_gives_the_clock(storage, term, by_hand):
    found, expected = fit(f"y ~ {term}", ZONED[storage](LOG)), fit(f"y ~ {by_hand}", LOG).predict()
    assert_allclose(found.predict(), expected, atol=5e-3)
    assert_allclose(found.predict(LOG.assign(when=WHEN.dt.tz_convert("Asia/Kolkata"))), found.predict())


def test_a_trend_stays_in_absolute_time():
    data = LOG.assign(y=TREND + NOISE)
    assert_allclose(fit("y ~ s(when)", data).predict(), fit("y ~ s(day)", data).predict(), atol=1e-4)


def test_a_periodic_term_is_shown_over_one_cycle():
    found, panel = fit(f"y ~ s(when) + {CYCLE}", LOG), Figure().subplots()
    table = found.effect(CYCLE)
    assert table["when"].max() - table["when"].min() < pd.Timedelta("24h")
    assert table["when"][table["mean"].idxmax()].round("h").hour == 17
    assert_allclose(found.predict(table, CYCLE), table["mean"])
    found.plot(CYCLE, ax=panel)
    days, heights = max(panel.lines, key=lambda line: len(line.get_xdata())).get_xydata().T
    assert np.ptp(days) < 1
    assert days[heights.argmax()] % 1 * 24 == pytest.approx(17 + 5, abs=0.2)  # In UTC, in winter.


@pytest.mark.parametrize(
    ("terms", "truth"),
    [
        (f"s(when) + {CYCLE}", TREND + DAILY),
        (f"{CYCLE} + s(when, kind='linear')", TREND + DAILY),
        (f"s(when)*{CYCLE}", TREND + DAILY * (1 + DAY / 300)),
        (f"(s(when) + {CYCLE})*g", TREND + DAILY * (1 + (LOG["g"] == "a"))),
        (f"s(when) + {CYCLE} + s(when, period='7D')", TREND + DAILY + WEEKLY),
        ("s(day) + s(day, period=10)", TREND + np.sin(np.pi * DAY / 5)),
    ],
)
def test_trend_and_season_of_one_column(terms, truth):
    found = fit(f"y ~ {terms}", LOG.assign(y=truth + NOISE))
    assert rms(found.predict(LOG) - truth) < 0.07
    assert "hardly tell" not in found.summary().as_text()


def test_trend_and_season_are_told_apart_and_found_by_label():
    found = fit(f"y ~ {CYCLE} + s(when, kind='cubic')", LOG.assign(y=TREND + DAILY + NOISE))
    assert rms(found.predict(terms="s( when )") - (TREND - TREND.mean())) < 0.03
    assert rms(found.predict(terms='s(when,period="24h")') - (DAILY - DAILY.mean())) < 0.05


def test_a_label_that_fits_two_periods_is_ambiguous():
    with pytest.raises(ssa.SSANOVAError, match=r"ambiguous.*24h.*7D"):
        fit(f"y ~ {CYCLE} + s(when, period='7D')", LOG).effect("s(when)")


def test_one_period_in_two_spellings_is_refused():
    with pytest.raises(ssa.SSANOVAError, match=r"24h.*1D.*same period"):
        fit(f"y ~ {CYCLE} + s(when, period='1D')", LOG)


def test_calendar_periods_may_be_levels():
    data = DATA.assign(month=pd.period_range("2020-01", periods=4, freq="M")[DATA.index % 4])
    found, means = fit("y ~ C(month)", data), data.groupby("month")["y"].mean()
    assert_allclose(found.effect("C(month)")["mean"], means - means.mean())
    (panel,) = found.plot_prediction("month").axes
    assert_allclose(
        next(line for line in panel.lines if line.get_marker() == "o").get_ydata().astype(float), means
    )


def test_dates_on_an_index_of_floats():
    data = LOG.set_axis(np.random.default_rng(0).permutation(len(LOG)) + 2.5)
    found, expected = fit(f"y ~ s(when) + {CYCLE}", data), fit(f"y ~ s(when) + {CYCLE}", LOG)
    assert_allclose(found.predict(data), expected.predict())
    pd.testing.assert_frame_equal(found.effect("s(when)"), expected.effect("s(when)"))
    assert found.plot().axes[0].get_xlim() == expected.plot().axes[0].get_xlim()
