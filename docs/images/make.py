"""Redraw the manual's figures: python docs/images/make.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import ssanova as ssa

HERE = Path(__file__).parent

data, pedigree = ssa.datasets.mortality()
kinship = ssa.Kinship.from_pedigree(pedigree, id="person", father="father", mother="mother")
fit = ssa.fit("deathage ~ s(baseage)*s(edu) + s(bmi) + smoke + ped(kinship)", data)
fit.plot().savefig(HERE / "mortality.png", dpi=120)

fit = ssa.fit("sysbp ~ s(age)*sex + s(bmi) + smoke", ssa.datasets.nhanes())
fit.difference("age", "sex", "M", "F").plot().savefig(HERE / "difference.png")

rows = [(3, 1, 2), (5, 1, 2), (26, 3, 4), (35, 3, 4), (40, 6, 5), (8, 11, 12), (9, 11, 12), (10, 9, 13)]
columns = ["person", "father", "mother"]
relatives = ssa.Kinship.from_pedigree(pd.DataFrame(rows, columns=columns), *columns)
affected = pd.Series({26: "yes", 35: "no", 40: "yes", 8: "no", 10: "yes"}, name="affected")
figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), width_ratios=[4, 3, 3], layout="constrained")
relatives.plot(by=affected, sex={26: "F", 35: "M", 40: "F", 8: "F", 10: "F"}, ax=axes[0])
relatives.loc(affected.index).plot_graph(ax=axes[1])
ssa.rke(relatives.loc(affected.index)).plot(ax=axes[2])
figure.savefig(HERE / "pedigree.png", dpi=90)
