"""Redraw the manual's figures: python docs/images/make.py"""

from pathlib import Path

import ssanova as ssa

HERE = Path(__file__).parent

data, pedigree = ssa.datasets.mortality()
kinship = ssa.Kinship.from_pedigree(pedigree, id="person", father="father", mother="mother")
fit = ssa.fit("deathage ~ s(baseage)*s(edu) + s(bmi) + smoke + ped(kinship)", data)
fit.plot().savefig(HERE / "mortality.png", dpi=120)

fit = ssa.fit("sysbp ~ s(age)*sex + s(bmi) + smoke", ssa.datasets.nhanes())
fit.difference("age", "sex", "M", "F").plot().savefig(HERE / "difference.png")
