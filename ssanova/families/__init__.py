"""Response distributions and links. A new one joins its table here, and nowhere else."""

from ssanova.families.binomial import Bernoulli, Binomial, QuasiBinomial
from ssanova.families.counts import NegativeBinomial, Poisson, QuasiPoisson
from ssanova.families.distribution import Distribution
from ssanova.families.family import Family
from ssanova.families.gamma import Gamma
from ssanova.families.gaussian import Gaussian
from ssanova.families.links import CLogLog, Identity, Inverse, Link, Log, Logit, Probit, Sqrt

DISTRIBUTIONS: dict[str, Distribution] = {
    distribution.name: distribution
    for distribution in [
        Gaussian(),
        Bernoulli(),
        Binomial(),
        QuasiBinomial(),
        Poisson(),
        QuasiPoisson(),
        Gamma(),
        NegativeBinomial(),
    ]
}
LINKS: dict[str, Link] = {
    link.name: link
    for link in [
        Identity(),
        Log(),
        Logit(),
        Probit(),
        CLogLog(),
        Inverse(),
        Sqrt(),
    ]
}
# For whatever is reported on the scale of the linear predictor.
LINK_SCALE = Family(Gaussian(), Identity())

__all__ = ["DISTRIBUTIONS", "LINKS", "LINK_SCALE", "Distribution", "Family", "Link"]
