"""The README's model on a simulated cohort: prints its summary and writes mortality.png."""

import ssanova as ssa

data, pedigree = ssa.datasets.mortality()
kinship = ssa.Kinship.from_pedigree(pedigree, id="person", father="father", mother="mother")
fit = ssa.fit("deathage ~ s(baseage)*s(edu) + s(bmi) + smoke + ped(kinship)", data)
print(fit.summary())
fit.plot().savefig("mortality.png", dpi=150)
print("\nWrote mortality.png\n")

# The 2014 talk's death-age model has no family term. Its scores are tested against the pedigree instead.
fixed = "s(baseage)*s(edu) + gender"
full = ssa.fit(f"deathage ~ {fixed} + s(bmi) + smoke + inc + diabetes + cancer + heart + kidney", data)
groups = {
    "lifestyle": ["smoke", "s(bmi)", ["s(edu)", "s(baseage):s(edu)"], "inc"],
    "disease": ["diabetes", "cancer", "heart", "kidney"],
}
print(full.dcor(groups, pedigree=kinship, adjust=["s(baseage)", "gender"]))
