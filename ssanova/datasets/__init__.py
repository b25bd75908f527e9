"""Example data: two simulated family cohorts with a known truth, and a real health survey."""

from ssanova.datasets.eye_cohort import eye_study
from ssanova.datasets.mortality_cohort import mortality
from ssanova.datasets.survey import nhanes

__all__ = ["eye_study", "mortality", "nhanes"]
