"""Learning each response's smoothness, by the rules of `fitting.learning`."""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from ssanova.fitting.learning import Ledger, NoiseRatios, following_costs, leaders, weighed
from ssanova.many.stacked.passes import Passes
from ssanova.many.stacked.tuning import Fits, Tuner, eliminated
from ssanova.solver.evidence import Observation, whitened
from ssanova.solver.likelihood import Likelihood
from ssanova.structure.smoothness import Choice, FlexibleSubspace, flexible_subspaces, prior_under
from ssanova.support.arrays import Array, chunks

_PRIORS_AT_ONCE = 64  # Few enough for the processor's cache.


class Learner:
    """The priors are the same for every response, so each one's covariance and root are found once."""

    def __init__(self, passes: Passes) -> None:
        self._passes, self.subspaces = passes, flexible_subspaces(passes.design)
        self._covariances: dict[int, dict[Choice, Array]] = {own.number: {} for own in self.subspaces}
        self._roots: dict[tuple[int, Choice], tuple[slice, Array]] = {}

    def roots(self, choices: Array) -> Array:
        """For each response's choices, a root of the prior covariance at λ = 1."""
        design = self._passes.design
        roots = np.tile(np.diag(design.prior.deviations(np.zeros(len(design.ranks)))), (len(choices), 1, 1))
        for root, own in zip(roots, choices, strict=True):
            for key in own.items():
                if key not in self._roots:
                    prior = prior_under(design, dict([key]))
                    ((columns, vectors),) = prior.rotations
                    self._roots[key] = columns, vectors * np.sqrt(prior.variance[columns])
                columns, block = self._roots[key]
                root[columns, columns] = block
        return roots

    def learnt(self, pilots: Fits, ratios: NoiseRatios, scale: Array) -> tuple[Array, Array]:
        """Each response's most probable choices, and the ρ at which they fit best."""
        rho, leading = pilots.systems.rho.copy(), leaders(self.subspaces)
        choices = np.array([{} for _ in scale])
        for subspace in self.subspaces:
            j, evidence = subspace.number, self._evidence(pilots, subspace, ratios, scale)
            ledgers = [Ledger(subspace, evidence[1].shape[1]) for _ in scale]
            if j in leading.values():
                self._try(subspace, evidence, ledgers, [ledgers[0].opening()] * len(scale))
                self._try(subspace, evidence, ledgers, [ledger.pursuit() for ledger in ledgers])
            else:
                self._try(
                    subspace, evidence, ledgers, [following_costs(subspace, leading, own) for own in choices]
                )
            for k, ledger in enumerate(ledgers):
                choices[k][j] = best = ledger.ranked()[0]
                rho[k, j] = ledger.rho[best]
        return choices, rho

    def _evidence(
        self, pilots: Fits, subspace: FlexibleSubspace, ratios: NoiseRatios, scale: Array
    ) -> tuple[Array, ...]:
        """What an `Observation` takes."""
        others = Tuner(self._passes, self._passes.design.prior.subspace != subspace.number)
        null = others.begun(pilots.responses, pilots.expansions, pilots.root, pilots.systems.rho, np.inf)
        score, products, explained = eliminated(null, subspace.columns)
        information, score = products - explained @ explained.mT, score / np.sqrt(scale)[:, None]
        found = whitened(information, score, np.linalg.diagonal(products), subspace.noise(ratios))
        mean_square = np.square(pilots.coefficients[:, subspace.columns]).sum(axis=1) / scale
        return *found, pilots.expansions.information, mean_square

    def _try(
        self,
        subspace: FlexibleSubspace,
        evidence: tuple[Array, ...],
        ledgers: list[Ledger],
        costs: list[Mapping[Choice, float]],
    ) -> None:
        """Enter each response's trials in its ledger."""
        owners = np.repeat(np.arange(len(costs)), [len(own) for own in costs])
        known = self._covariances[subspace.number]
        if new := [*set().union(*costs).difference(known)]:
            known.update(zip(new, subspace.covariances(new), strict=True))
        covariances = [known[choice] for own in costs for choice in own]
        found, likelihood = np.empty((2, len(owners))), Likelihood(self._passes.family)
        for some in chunks(len(owners), _PRIORS_AT_ONCE):
            observations = Observation(*(array[owners[some]] for array in evidence))
            found[:, some] = weighed(observations, np.array(covariances[some]), likelihood)
        values, rho = map(iter, np.nan_to_num(found).tolist())
        for ledger, own in zip(ledgers, costs, strict=True):
            ledger.record(own, islice(values, len(own)), islice(rho, len(own)))
