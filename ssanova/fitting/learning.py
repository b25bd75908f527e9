"""Learning each spline's smoothness, from a fit under the marginals' own priors.

The first subspace of a variable, usually its main effect, leads: it chooses among all the priors of
`basis.smoothness`. The variable's interactions choose only whether to follow it. Costs are in units of
−2 log-probability, and keep the classical spline unless the data speak against it.
"""

import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping

import numpy as np

from ssanova.basis.smoothness import Smoothness
from ssanova.solver.evidence import Evidence, Observation
from ssanova.solver.likelihood import Likelihood
from ssanova.solver.search import ACCEPTABLE, NEAR
from ssanova.solver.tuning import State
from ssanova.structure.design import Design
from ssanova.structure.smoothness import Choice, Choices, FlexibleSubspace, flexible_subspaces
from ssanova.support.arrays import Array

NoiseRatios = Mapping[Hashable, Array]

_CORRELATIONS = np.array([0.8, 0.25, 0.1, 0.04, 0.016, 0.006])
_UNEVEN_COST, _SMOOTH_COST, _OWN_WAY_COST = 4.5, 1.0, 1.0
# Where a probability or a rate is near its limit, the likelihood does not mind how far a curve runs off.
_LOOSENESS_OF_RATES, _LOOSENESS_OF_PROBABILITIES = 3.0, 8.0
_HOPELESS = 1e12
_EXTRAVAGANCE_COST, _FREE_EXTRAVAGANCE = 3.0, 30.0
_PACES_PURSUED, _BEHIND, _MOST_AVERAGED = 3, 8.0, 16
_TEMPERING = 2.0  # No prior is the true one, so the evidence among them is weaker than it seems.
FOLLOWING = {"as in the main effects": None, "even, may turn sharply": 0.0, "even, smooth": 0.25}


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


def following_costs(
    subspace: FlexibleSubspace, leading: Mapping[Hashable, int], choices: Choices
) -> dict[Choice, float]:
    """What an interaction pays for each choice, once the leaders have made theirs."""
    led = {key: choices[leader][0] for key, leader in leading.items() if leader in choices}
    first, *others = following(subspace, led).values()
    return dict.fromkeys(others, _OWN_WAY_COST) | {first: 0.0}


def weighed(evidence: Observation, covariances: Array, likelihood: Likelihood) -> tuple[Array, Array]:
    """Each prior's criterion before its own cost, and the ρ at which it fits best."""
    if not len(evidence):
        return np.zeros(len(covariances)), np.full(len(covariances), np.inf)
    values, rho = evidence.criteria(covariances)
    if not likelihood.quadratic:
        is_probability = likelihood.family.is_probability
        cost = _LOOSENESS_OF_PROBABILITIES if is_probability else _LOOSENESS_OF_RATES
        values += cost * np.log(evidence.looseness(covariances, rho))
        if is_probability:
            excess = evidence.extravagance(covariances, rho) / _FREE_EXTRAVAGANCE
            values += _EXTRAVAGANCE_COST * np.log1p(excess)
    # Under separation, a prior may be so wide that rounding leaves it no criterion.
    return np.nan_to_num(values, nan=_HOPELESS), rho


def learnt(design: Design, state: State, ratios: NoiseRatios, scale: float) -> tuple[Choices, Array]:
    """The most probable choices, and the ρ at which each fits best beside the other terms as they were."""
    choices: dict[int, Choice] = {}
    rho = state.system.rho.copy()
    for j, trials in _trials(design, state, ratios, scale, choices):
        choices[j] = trials.ranked()[0]
        rho[j] = trials.rho[choices[j]]
    return choices, rho


def doubt_of_smoothness(
    design: Design, state: State, ratios: NoiseRatios, choices: Choices, lowest: Array
) -> Array:
    """What the doubt about each choice adds to the covariance. Not where a bound holds ρ against the data."""
    added = np.zeros_like(state.system.inverse)
    for j, trials in _trials(design, state, ratios, state.scale, choices):
        if state.system.rho[j] > lowest[j] + NEAR:
            added += trials.widening(choices[j])
    return added


def _trials(
    design: Design, state: State, ratios: NoiseRatios, scale: float, choices: Choices
) -> Iterator[tuple[int, "_Trials"]]:
    """Each subspace's, leaders first. `choices` must hold a leader's by the time that its followers come."""
    subspaces = flexible_subspaces(design)
    leading = leaders(subspaces)
    for subspace in subspaces:
        j, trials = subspace.number, _Trials(subspace, state, ratios, scale)
        if j in leading.values():
            trials.add(trials.opening())
            trials.add(trials.pursuit())
        else:
            trials.add(following_costs(subspace, leading, choices))
        yield j, trials


class Ledger:
    """The choices that have been tried for one subspace, of which the data see so many `directions`."""

    def __init__(self, subspace: FlexibleSubspace, directions: int) -> None:
        self._subspace, self._directions = subspace, directions
        self._values: dict[Choice, float] = {}
        self.rho: dict[Choice, float] = {}

    def record(self, costs: Mapping[Choice, float], values: Iterable[float], rho: Iterable[float]) -> None:
        self._values.update(zip(costs, map(operator.add, values, costs.values()), strict=True))
        self.rho.update(zip(costs, rho, strict=True))

    def ranked(self) -> list[Choice]:
        """The best first. Near ties go to the one tried first, so that rounding cannot decide them."""
        ranked = sorted(self._values, key=self._values.__getitem__)
        best = next(
            choice for choice, value in self._values.items() if value <= self._values[ranked[0]] + ACCEPTABLE
        )
        return list(dict.fromkeys([best, *ranked]))

    @property
    def _lengths(self) -> list[float]:
        """A shorter correlation than the columns can resolve is white noise again."""
        return _CORRELATIONS[: max(3, (_CORRELATIONS * self._directions > 1.5).sum())].tolist()

    def opening(self) -> dict[Choice, float]:
        """A leader's first trials, with their costs. Every pace is tried with white noise."""
        even = {(Smoothness(correlation=own),): _SMOOTH_COST * (own > 0) for own in (0.0, *self._lengths)}
        return even | {(pace,): _UNEVEN_COST for pace in self._subspace.marginals[0].domain.paces}

    def pursuit(self) -> dict[Choice, float]:
        """Its next trials. Only the best few paces are tried with correlations."""
        paces = self._subspace.marginals[0].domain.paces
        bar = min(
            self._values[(Smoothness(),)] + _UNEVEN_COST - 1,
            min((self._values[(pace,)] for pace in paces), default=0) + _BEHIND,
        )
        best = [pace for (pace,) in self.ranked() if pace.taper and self._values[(pace,)] < bar][
            :_PACES_PURSUED
        ]
        smooth = [(pace._replace(correlation=length),) for pace in best for length in self._lengths]
        return dict.fromkeys(smooth, _UNEVEN_COST + _SMOOTH_COST)


class _Trials(Ledger):
    """A ledger with the evidence of one fit."""

    def __init__(self, subspace: FlexibleSubspace, state: State, ratios: NoiseRatios, scale: float) -> None:
        self._likelihood = state.likelihood
        self._evidence = Evidence(state.system, subspace.columns, scale, subspace.noise(ratios))
        super().__init__(subspace, len(self._evidence))

    def add(self, costs: Mapping[Choice, float]) -> None:
        if new := {choice: cost for choice, cost in costs.items() if choice not in self._values}:
            self.record(new, *weighed(self._evidence, self._subspace.covariances([*new]), self._likelihood))

    def widening(self, chosen: Choice) -> Array | float:
        """From the chosen prior to an average over the most probable."""
        self.add({chosen: _UNEVEN_COST})
        choices = list(dict.fromkeys([chosen, *self.ranked()]))
        if len(choices) == 1 or not len(self._evidence):
            return 0.0
        values = np.array([self._values[choice] for choice in choices])
        weights = np.exp((values.min() - values) / (2 * _TEMPERING))
        if len(choices) > _MOST_AVERAGED:  # Weights fade at the cut, so that ties there decide nothing.
            weights[1:] *= np.clip((values[_MOST_AVERAGED] - values[1:]) / NEAR, 0, 1)
        choices, weights = choices[:_MOST_AVERAGED], weights[:_MOST_AVERAGED]
        rho = np.array([self.rho[choice] for choice in choices])
        return self._evidence.widening(self._subspace.covariances(choices), rho, weights / weights.sum())
