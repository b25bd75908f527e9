"""The worst disagreements with the dense oracle, and with gss when every row is a knot.

Run as `python -m benchmarks.exactness`, with `Rscript` and gss on the PATH. The simulated models use the
numbers that tests/reference/gss.py stored. gss's own data sets are loaded from R and fitted on each run.

Gaps in means are in standard errors, and those in standard errors are percentages: the worst over the rows
and the components, at equal smoothing parameters. "criterion" is our optimum less gss's, by the oracle's
−2 log-likelihood: below zero, ours is the better.
"""

import json
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.peers import markdown_table, run_r
from ssanova.support.progress import progress_bar
from tests.numerics.agreement import disagreement
from tests.numerics.cases import CASES, Case
from tests.reference.gss import SCRIPT, STORED, STRIDE, lambdas, posteriors, run_gss

_MARGINALS = ("linear", "periodic", "nominal", "ordinal", "thin plate", "sphere")


def real_cases() -> dict[str, Case]:
    """Three of gss's data sets, with the response renamed to y."""
    nox, wesdr, lakes = (
        pd.DataFrame(run_r(SCRIPT, {}, dataset=name)) for name in ("nox", "wesdr", "LakeAcidity")
    )
    engine = Case("s(comp)*s(equi)", "comp*equi", given=nox.assign(y=np.log10(nox["nox"])))
    eyes = wesdr.rename(columns={"ret": "y"})
    # Degrees of longitude are shorter than those of latitude.
    east = lakes["lon"] * np.cos(np.radians(lakes["lat"].mean()))
    lakes = pd.DataFrame({"y": lakes["ph"], "cal": np.log(lakes["cal"]), "east": east, "north": lakes["lat"]})
    plate = {"measure": "data", "method": "gcv", "types": {"east_north": '"tp"'}}
    return {
        "nox, REML": engine,
        "nox, GCV": replace(engine, method="gcv"),
        "wesdr, GACV": Case(
            "s(dur) + s(gly) + s(bmi)", "dur + gly + bmi", family="bernoulli", method="gacv", given=eyes
        ),
        "LakeAcidity, GCV": Case("s(cal) + s(east, north)", "cal + east_north", given=lakes, **plate),
    }


def gaps(case: Case, peer: dict, stride: int) -> dict[str, float]:
    tuned, theirs = case.tuned, lambdas(case, peer)
    exact = case.oracle.fit(tuned.smoothing()["lambda"], tuned.dispersion)
    oracle = disagreement(tuned, case.new, exact.posterior(case.new)).max()
    fit = case.at(theirs)
    gss, table = disagreement(fit, case.data[::stride], posteriors(case, peer)), fit.anova()
    loss = np.nan
    if case.family in ("gaussian", "bernoulli", "binomial"):
        ours, peers = (s.criterion(case.method, case.alpha) for s in (exact, case.oracle.fit(theirs)))
        loss = ours - peers
    return {
        "oracle: mean": oracle["mean"],
        "oracle: se %": 100 * oracle["se"],
        "gss: mean": gss["mean"].max(),
        "gss: total's se %": 100 * gss.loc["total", "se"],
        "gss: any se %": 100 * gss["se"].max(),
        "share": abs(table["share"] - peer["share"]).max(),
        "kappa": abs(table["kappa"] - peer["kappa"]).max(),
        "criterion": loss,
    }


def group(name: str, case: Case) -> str:
    if case.family != "gaussian":
        return case.family
    return next((kind for kind in _MARGINALS if name.startswith(kind)), f"cubic, {case.measure} measure")


def main() -> None:
    stored, real = json.loads(STORED.read_text()), real_cases()
    rows = [{"models": group(name, case)} | gaps(case, stored[name], STRIDE) for name, case in CASES.items()]
    with progress_bar("Running gss", len(real), "fit") as bar:
        for name, case in real.items():
            rows.append({"models": name} | gaps(case, run_gss(case, stride=1), 1))
            bar.update()
    print(markdown_table(pd.DataFrame(rows).groupby("models", sort=False).max().round(3)))


if __name__ == "__main__":
    main()
