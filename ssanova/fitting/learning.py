"""Learning each spline's smoothness, from a fit under the marginals' own priors.

The first subspace of a variable, usually its main effect, leads: it chooses among all the priors of
`basis.smoothness`. The variable's interactions choose only whether to follow it. Costs are in units of
−2 log-probability, and keep the classical spline unless the data speak against it.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ssanova.basis.smoothness import FlexibleSpline, Smoothness
from ssanova.solver.evidence import Evidence
from ssanova.solver.likelihood import Derivatives
from ssanova.solver.search import ACCEPTABLE, NEAR
from ssanova.solver.tuning import State
from ssanova.structure.design import Design
from ssanova.structure.smoothness import Choice, Choices, FlexibleSubspace, flexible_subspaces
from ssanova.support.arrays import Array

_CORRELATIONS = np.array([0.8, 0.25, 0.1, 0.04, 0.016, 0.006])
_UNEVEN_COST, _SMOOTH_COST, _OWN_WAY_COST = 4.5, 1.0, 1.0
# Where a probability or a rate is near its limit, the likelihood does not mind how far a curve runs off.
_LOOSENESS_COST = 3.0
_PACES_PURSUED, _MOST_AVERAGED = 4, 16
_TEMPERING = 2.0  # No prior is the true one, so the evidence among them is weaker than it seems.
_ROWS_OF_TRUST = 6  # A cell's noise counts as if it had so many more rows of average noise.
FOLLOWING = {"as in the main effects": None, "even, may turn sharply": 0.0, "even, smooth": 0.25}


class Rivals(NamedTuple):
    """A subspace's choice and the next most probable, with their probabilities."""

    choices: list[Choice]
    weights: Array


@dataclass(frozen=True)
class Learnt:
    """By subspace. `rho` is where each choice fits best, given the other terms as they were."""

    choices: Choices = field(default_factory=dict)
    rivals: Mapping[int, Rivals] = field(default_factory=dict)
    rho: Mapping[int, float] = field(default_factory=dict)


class NoiseProfiles:
    """How the noise varies along each flexible factor. A prior that bent toward noise would seem to fit."""

    def __init__(self, design: Design) -> None:
        self._domains: dict[Hashable, FlexibleSpline] = {
            key: marginal.domain
            for subspace in flexible_subspaces(design)
            for key, marginal in zip(subspace.keys, subspace.marginals, strict=True)
        }

    def __len__(self) -> int:
        return len(self._domains)

    def sums(self, chunk: Any, found: Derivatives) -> list[Array]:
        """For each factor, the squared residuals in each cell, and what the likelihood expects of them."""
        if not self._domains:
            return []
        counts = chunk.for_values(chunk.counts)
        expected = found.weights if found.mixing is None else counts * (found.noise != 0)
        terms = found.noise**2 / counts, expected
        return [domain.sums_by_cell(chunk.values[key], terms) for key, domain in self._domains.items()]

    def ratios(self, sums: Iterable[Array], count: float) -> dict[Hashable, Array]:
        """Each cell's noise as a multiple of the average."""
        ratios = {}
        for key, own in zip(self._domains, sums, strict=True):
            own = np.maximum(own, np.finfo(float).tiny)
            seen, expected = own / own.sum(axis=1, keepdims=True) + _ROWS_OF_TRUST / count
            ratios[key] = seen / expected
        return ratios


def leaders(subspaces: Iterable[FlexibleSubspace]) -> dict[Hashable, int]:
    """The subspace that leads each flexible factor."""
    found: dict[Hashable, int] = {}
    for subspace in subspaces:
        if len(subspace.keys) == 1:
            found.setdefault(subspace.keys[0], subspace.number)
    return found


def following(subspace: FlexibleSubspace, led: Mapping[Hashable, Smoothness]) -> dict[str, Choice]:
    """What an interaction may choose, by name."""
    return {
        name: tuple(
            led.get(key, Smoothness()) if correlation is None else Smoothness(correlation=correlation)
            for key in subspace.keys
        )
        for name, correlation in FOLLOWING.items()
    }


def learnt(design: Design, state: State, ratios: Mapping[Hashable, Array], given: Choices) -> Learnt:
    """The most probable choices, except where they are `given`."""
    subspaces, led = flexible_subspaces(design), dict[Hashable, Smoothness]()
    leading, choices, rivals, rho = set(leaders(subspaces).values()), {}, {}, {}
    for subspace in subspaces:
        j = subspace.number
        trials = _Trials(subspace, state, ratios)
        if j in leading:
            trials.lead(state.system.subspace_edf[j])
        else:
            first, *others = following(subspace, led).values()
            trials.add(dict.fromkeys(others, _OWN_WAY_COST) | {first: 0.0})
        choices[j] = given.get(j, trials.ranked()[0])
        trials.add({choices[j]: _UNEVEN_COST})
        rivals[j], rho[j] = trials.rivals(choices[j]), trials.rho[choices[j]]
        if j in leading:
            led[subspace.keys[0]] = choices[j][0]
    return Learnt(choices, rivals, rho)


def widening(design: Design, state: State, found: Learnt, lowest: Array) -> Array:
    """What the doubt about each choice adds to the covariance. Not where a bound holds ρ against the data."""
    system = state.system
    added = np.zeros_like(system.inverse)
    for j, (choices, weights) in found.rivals.items():
        if len(choices) > 1 and system.rho[j] > lowest[j] + NEAR:
            subspace = FlexibleSubspace(design, j)
            if len(evidence := Evidence(system, subspace.columns, state.scale)):
                added += evidence.widening(subspace.covariances(choices), weights)
    return added


class _Trials:
    """The choices that have been tried for one subspace."""

    def __init__(self, subspace: FlexibleSubspace, state: State, ratios: Mapping[Hashable, Array]) -> None:
        self._subspace, self._may_saturate = subspace, not state.likelihood.quadratic
        self._evidence = Evidence(state.system, subspace.columns, state.scale, subspace.noise(ratios))
        self._values: dict[Choice, float] = {}
        self.rho: dict[Choice, float] = {}

    def add(self, costs: Mapping[Choice, float]) -> None:
        if not (new := [choice for choice in costs if choice not in self._values]):
            return
        values, rho = np.zeros(len(new)), np.full(len(new), np.inf)
        if len(self._evidence):
            covariances = self._subspace.covariances(new)
            values, rho = self._evidence.criteria(covariances)
            if self._may_saturate:
                values += _LOOSENESS_COST * np.log(self._evidence.looseness(covariances, rho))
        self._values |= {choice: value + costs[choice] for choice, value in zip(new, values, strict=True)}
        self.rho |= zip(new, rho, strict=True)

    def ranked(self) -> list[Choice]:
        """The best first. Near ties go to the one tried first, so that rounding cannot decide them."""
        ranked = sorted(self._values, key=self._values.__getitem__)
        best = next(
            choice for choice, value in self._values.items() if value < self._values[ranked[0]] + ACCEPTABLE
        )
        return list(dict.fromkeys([best, *ranked]))

    def lead(self, edf: float) -> None:
        """Every pace is tried with white noise, and only the best few with correlations."""
        # A shorter correlation than the fit can resolve is white noise again.
        lengths = _CORRELATIONS[: max(3, (_CORRELATIONS * edf > 0.7).sum())].tolist()
        paces = self._subspace.marginals[0].domain.paces
        even = {(Smoothness(correlation=length),): _SMOOTH_COST * (length > 0) for length in (0.0, *lengths)}
        self.add(even | {(pace,): _UNEVEN_COST for pace in paces})
        best = [pace for (pace,) in self.ranked() if pace.taper][:_PACES_PURSUED]
        smooth = [(pace._replace(correlation=length),) for pace in best for length in lengths]
        self.add(dict.fromkeys(smooth, _UNEVEN_COST + _SMOOTH_COST))

    def rivals(self, chosen: Choice) -> Rivals:
        choices = list(dict.fromkeys([chosen, *self.ranked()]))[:_MOST_AVERAGED]
        values = np.array([self._values[choice] for choice in choices])
        weights = np.exp((values.min() - values) / (2 * _TEMPERING))
        kept = weights > ACCEPTABLE * weights.sum()
        kept[0] = True
        return Rivals(
            [choice for choice, keep in zip(choices, kept, strict=True) if keep],
            weights[kept] / weights[kept].sum(),
        )
