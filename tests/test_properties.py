"""Any formula on any frame gives a finite, self-consistent fit, or a refusal that the input explains."""

import ctypes
import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from formulaic import model_matrix
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ssanova as ssa
from tests.inputs.study import FAMILIES, relatives, responses

SHAPES = {
    "uniform": lambda rng, n: rng.uniform(size=n),
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 2.5, n),
    "ties": lambda rng, n: rng.integers(0, 6, n).astype(float),
    "three values": lambda rng, n: rng.integers(0, 3, n).astype(float),
    "two values": lambda rng, n: rng.integers(0, 2, n).astype(float),
    "mostly zero": lambda rng, n: rng.uniform(size=n) * (rng.uniform(size=n) < 0.15),
    "outlier": lambda rng, n: np.append(rng.uniform(size=n - 1), 1e5),
    "clusters": lambda rng, n: rng.integers(0, 3, n) + 1e-7 * rng.normal(size=n),
    "far from zero": lambda rng, n: 1e9 + rng.uniform(size=n),
    "tiny": lambda rng, n: 1e-12 * rng.normal(size=n),
    "sorted": lambda rng, n: np.arange(float(n)),
    "constant": lambda rng, n: np.full(n, 2.0),
}
X_TERMS = ["s(x)", "s(x)", "x", "s(x, kind='linear')", "s(x, period=2.5)", "s(x, kind='matern', nu=1.5)"]
Z_TERMS = ["s(z)", "z", "g", "s(g)", "s(grade)", "re(subject)", "kernel(K)", "s(z, w)", "np.tanh(z)"]
EXTRA_TERMS = [
    "s(w)",
    "h",
    "re(h)",
    "w:re(h)",
    "ped(kinship)",
    "ped(kinship, kind='matern', nu=0.5, length=3)",
    "offset(np.sin(w))",
    "s(lat, lon, kind='sphere')",
]

# What a call leaves unpenalised. Calls that are not listed leave only the constant.
UNPENALISED = {"s(x)": "x", "s(z)": "z", "s(w)": "w", "s(z, w)": "(z + w)"}
CALL = re.compile(r"\b(?:s|re|ped|kernel|offset)\((?:[^()]|\(w\))*\)")


class Case(NamedTuple):
    terms: str
    family: str = "gaussian"
    n: int = 60
    shapes: tuple[str, str] = ("uniform", "uniform")
    response: str = "noisy"
    options: tuple[str, ...] = ()
    seed: int = 0


@st.composite
def right_hand_sides(draw):
    first, second = draw(st.sampled_from(X_TERMS)), draw(st.sampled_from(Z_TERMS))
    core = draw(st.sampled_from([f"{first}*{second}", f"{first} + {second}", first, second]))
    core = draw(st.sampled_from([core] * 8 + [f"({first} + {second} + h)**3", f"0 + {core}"]))
    extras = st.lists(st.sampled_from(EXTRA_TERMS), max_size=2, unique_by=lambda term: term[:4])
    return " + ".join([core, *draw(extras)])


def without_refused_options(case):
    """The pairs of features that are refused have their own test."""
    refused = {
        "ar1": case.family != "gaussian"
        or "qple" in case.options
        or bool(re.search(r"ped|re\(h", case.terms)),
        "qple": case.family not in ("gaussian", "bernoulli"),
    }
    return case._replace(options=tuple(option for option in case.options if not refused.get(option)))


cases = st.builds(
    Case,
    right_hand_sides(),
    st.sampled_from(FAMILIES),
    st.sampled_from([60, 150, 30, 15, 8, 5, 3]),
    st.tuples(*[st.sampled_from(list(SHAPES))] * 2),
    st.sampled_from(["noisy", "noisy", "noisy", "exact", "step", "rare", "outlier", "constant"]),
    st.lists(
        st.sampled_from(["weights", "gaps", "select", "uniform", "cv", "ar1", "qple"]),
        max_size=3,
        unique=True,
    ).map(tuple),
    st.integers(0, 99),
).map(without_refused_options)


def frame_of(case):
    rng, n = np.random.default_rng(case.seed), case.n
    data = pd.DataFrame({name: SHAPES[shape](rng, n) for name, shape in zip("xz", case.shapes, strict=True)})
    data = data.assign(
        w=rng.uniform(size=n),
        lat=rng.uniform(-80, 80, n),
        lon=rng.uniform(-180, 180, n),
        g=rng.choice(list("abc"), n, p=[0.6, 0.35, 0.05]),
        h=rng.choice(list("uv"), n),
        grade=pd.Categorical(rng.integers(0, 4, n), ordered=True),
        subject=rng.integers(0, max(2, n // 5), n),
        person=np.arange(n) + 1,
        weight=rng.integers(0, 6, n),
    )
    if case.family == "bernoulli":
        data["weight"] = data["weight"].clip(upper=1)
    rank = data["x"].rank(pct=True).to_numpy()
    noisy = responses(np.sin(5 * rank), case.family, rng)
    low, high = (0.5, 3) if case.family == "gamma" else (0, 1)
    data["y"] = {
        "noisy": noisy,
        "exact": rank.round() if case.family == "bernoulli" else rank,
        "step": np.where(rank > 0.5, high, low),
        "rare": np.where(np.arange(n) == 1, high, low),
        "outlier": noisy if case.family in ("bernoulli", "binomial") else np.append(1e6, noisy[1:]),
        "constant": high,
    }[case.response]
    if {"gaps", "qple"} & set(case.options):
        data[["x", "g"]] = data[["x", "g"]].mask(rng.uniform(size=(n, 2)) < 0.15)
    return data


def fit_of(case):
    data, ids = frame_of(case), pd.RangeIndex(1, case.n + 1, name="person")
    choices = {
        "weights": {"weights": "weight"},
        "gaps": {},
        "select": {"select": True},
        "uniform": {"measure": "uniform"},
        "cv": {"method": "gcv" if case.family == "gaussian" else "gacv"},
        "ar1": {"ar1": ("subject", "person")},
        "qple": {"missing": "qple"},
    }
    options = {name: value for option in case.options for name, value in choices[option].items()}
    kernel = pd.DataFrame(np.exp(-np.abs(np.subtract.outer(*[data["w"].to_numpy()] * 2))), ids, ids)
    context = {"K": kernel, "kinship": relatives(case.n) if "ped" in case.terms else None}
    return ssa.fit(f"y ~ {case.terms}", data, family=case.family, context=context, **options)


def unpenalised_columns(terms, data):
    plain = CALL.sub(lambda call: UNPENALISED.get(call[0], "penalised"), terms).replace("np.tanh(z)", "bent")
    numbers = data[["x", "z", "w"]].assign(bent=np.tanh(data["z"]))
    standardised = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    columns = model_matrix(plain, data.assign(**standardised, penalised=1.0))
    return columns.loc[:, ["penalised" not in name for name in columns]].to_numpy()


def may_be_refused(case):
    terms, data = case.terms, frame_of(case)
    named = [name for name in data if re.search(rf"\b{name}\b", f"y ~ {terms}")]
    data = data[(data["weight"] > 0) | ("weights" not in case.options)].dropna(subset=named)
    if (data[named].nunique() < 2).any():
        return True
    columns = unpenalised_columns(terms, data)
    count = columns.shape[1]
    reasons = {
        "no constant": terms.startswith("0 + ") and (count == 0 or re.search(r"\b(s|kernel)\(", terms)),
        "too few rows": len(data) <= count + 1,
        "collinear": count > 0 and np.linalg.matrix_rank(columns, rtol=1e-6) < count,
        "w is smoothed twice": "s(z, w)" in terms and "s(w)" in terms,
        "a surface on two scales": "s(z, w)" in terms and not 1e-3 < data["z"].std() < 1e3,
        "one point of a cycle": "period" in terms and np.ptp(data["x"]) < 1e-6,
    }
    return any(reasons.values())


def check(case):
    """Whether there is a fit."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ssa.SSANOVAWarning)
        try:
            fit = fit_of(case)
        except ssa.SSANOVAError as error:
            assert "_column" not in str(error)
            assert may_be_refused(case), error
            return False
        linear = fit.predict(which="linear", interval=True)
        assert np.isfinite(linear.to_numpy()).all()
        assert np.isfinite([fit.edf, fit.scale, fit.deviance, fit.llf, *fit.params, *fit.bse]).all()
        assert 0 < fit.edf <= fit.nobs + 1e-3
        assert np.isfinite(fit.resid_deviance).all()
        # QPLE averages the mean over what is missing, and that does not commute with a link.
        if "qple" not in case.options or case.family == "gaussian":
            components = fit.components()
            slack = 1e-7 * (1 + components.abs().max(axis=None))
            np.testing.assert_allclose(components.sum(axis=1), linear["mean"], rtol=0, atol=slack)
    return True


def test_a_finite_fit_or_an_explained_refusal(capfd):
    fitted = []

    @settings(
        max_examples=100,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(cases)
    def check_each(case):
        fitted.append(check(case))
        ctypes.CDLL(None).fflush(None)  # LAPACK complains through C's buffered output.
        assert capfd.readouterr().out == ""

    check_each()
    assert np.mean(fitted) > 0.5
