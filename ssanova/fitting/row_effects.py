"""Overdispersion beside relatives: an independent effect for each row, on the link scale.

Where people have one row each, a family effect can reach every count, so the residuals cannot show a scale.
As in an animal model, the rows get a residual variance, which is told from the family's only by how alike
relatives are. It belongs to no term, and predictions leave it out as they do any noise.
"""

from dataclasses import replace

import numpy as np

from ssanova.basis.groupings import Subjects
from ssanova.basis.tensor import Part, Product
from ssanova.solver.problem import Problem, Task
from ssanova.solver.propagation import ROW
from ssanova.solver.tuning import State, gain_from, ruled, tuned
from ssanova.structure.design import RESIDUAL, Design, Space
from ssanova.structure.random_terms import links_of

# Rises of −2 log-likelihood: for one standard error, and for a test of a variance at 5%.
_NOTICEABLE, _SIGNIFICANT = 1.0, 2.71


def hides_overdispersion(space: Space, task: Task) -> bool:
    """Whether relatives have fewer than two rows each."""
    return any(not own.unrelated and 2 * own.observed_count > task.row_count for own in space.groupings)


def with_row_effects(space: Space, task: Task) -> Space:
    rows = Subjects((ROW,), np.arange(task.row_count)[:, None])
    subspace = 1 + max(part.subspace for product in space.products for part in product.parts)
    products = *space.products, Product(RESIDUAL, (), (), (Part((), subspace),), rows, component=True)
    groupings = *space.groupings, rows
    return replace(space, products=products, groupings=groupings, links=links_of(groupings, task.sample))


def without_idle_row_effects(problem: Problem, design: Design, state: State) -> State:
    """The classical model, if the data show no residual variance, and show that relatives are alike.

    Without the second condition, mild overdispersion would often pass for a significant family effect.
    """
    own, rules = design.subspaces_of(RESIDUAL), state.rules
    if not (own & (state.limits.lower < state.limits.upper)).any():
        return state
    groupings = (tensor.product.grouping for tensor in design.owners)
    related = design.padded(np.array([g is not None and not g.unrelated for g in groupings]), False)
    if gain_from(problem, state, own) > _NOTICEABLE or gain_from(problem, state, related) < _SIGNIFICANT:
        return state
    return tuned(problem, ruled(problem, state, lowest=np.where(own, np.inf, rules.lowest)))
