"""Where a chart's symbols stand in their rows: an order with few crossing lines, and then the spacing."""

from itertools import pairwise

import numpy as np

from ssanova.pedigree.chart import Chart
from ssanova.support.arrays import Array

_STARTS, _POLISHED, _SWEEPS = 24, 3, 3
_BETWEEN_SIBSHIPS = 1.3  # Siblings and mates are at least 1 apart.

Order = list[list[list[int]]]  # The chains of each row, from left to right.


def horizontal_places(chart: Chart) -> Array:
    """Each symbol's place along its row."""
    lines, rng = _Lines(chart), np.random.default_rng(0)
    order = [[c for c in chart.chains if chart.rows[c[0]] == row] for row in range(max(chart.rows) + 1)]
    starts = [order] + [
        [[row[k][:: rng.choice([1, -1])] for k in rng.permutation(len(row))] for row in order]
        for _ in range(_STARTS - 1)
    ]
    swept = sorted((_swept(start, lines) for start in starts), key=lines.cost)
    return _spaced(min((_sifted(start, lines) for start in swept[:_POLISHED]), key=lines.cost), chart)


class _Lines:
    """The lines from the middle of two parents to each child, and the other ties between symbols."""

    def __init__(self, chart: Chart) -> None:
        self.size = len(chart.people)
        descents = [(s.parents[0], s.parents[-1], c) for s in chart.sibships if s.parents for c in s.children]
        self.left, self.right, self.child = np.array(descents, np.intp).reshape(-1, 3).T
        rows = np.array(chart.rows)[self.child]
        self.rivals = np.nonzero(np.triu(rows[:, None] == rows, 1))
        births = [birth for sibship in chart.sibships for birth in sibship.births if len(birth) > 1]
        self.twins = (
            np.array([pair for birth in births for pair in pairwise(birth)], np.intp).reshape(-1, 2).T
        )
        people = np.array(chart.people)
        self.repeats = np.nonzero(np.triu(people[:, None] == people, 1))

    def places(self, order: Order) -> Array:
        """With even steps, and each row centred."""
        x = np.empty(self.size)
        for row in order:
            symbols = [symbol for chain in row for symbol in chain]
            x[symbols] = np.arange(len(symbols)) - len(symbols) / 2
        return x

    def cost(self, order: Order) -> float:
        """Twins must be together; then crossings count, and then the lengths of lines."""
        x, (one, other) = self.places(order), self.rivals
        top, bottom = (x[self.left] + x[self.right]) / 2, x[self.child]
        crossings = ((top[one] - top[other]) * (bottom[one] - bottom[other]) < 0).sum()
        parted = (np.abs(x[self.twins[0]] - x[self.twins[1]]) - 1).sum()
        length = np.abs(top - bottom).sum() + 3 * np.abs(x[self.repeats[0]] - x[self.repeats[1]]).sum()
        return float(10 * parted + crossings + 0.002 * length)

    def wishes(self, x: Array, downward: bool) -> Array:
        """The mean place of each symbol's parents, or of its children; NaN if it has none."""
        if downward:
            symbols, targets = self.child, (x[self.left] + x[self.right]) / 2
        else:
            symbols, targets = np.append(self.left, self.right), np.tile(x[self.child], 2)
        counts = np.bincount(symbols, minlength=self.size)
        return np.bincount(symbols, targets, self.size) / np.where(counts, counts, np.nan)


def _swept(order: Order, lines: _Lines) -> Order:
    """The best order seen while sorting rows by the places of parents and of children in turn."""
    seen, order = [order], list(order)
    for downward in [True, False] * _SWEEPS + [True]:
        for row in range(len(order))[:: 1 if downward else -1]:
            x = lines.places(order)
            wishes, keyed = lines.wishes(x, downward).tolist(), []
            for chain in order[row]:
                wanted = [wishes[symbol] for symbol in chain if wishes[symbol] == wishes[symbol]] or [
                    x[chain[0]]
                ]
                keyed.append((sum(wanted) / len(wanted), chain[::-1] if wanted[0] > wanted[-1] else chain))
            order[row] = [chain for _, chain in sorted(keyed, key=lambda pair: pair[0])]
        seen.append(list(order))
    return min(seen, key=lines.cost)


def _sifted(order: Order, lines: _Lines) -> Order:
    """Move each chain to its best place nearby, facing either way, until none gains."""
    best, last = lines.cost(order), np.inf
    while best < last:
        last = best
        for row in range(len(order)):
            for chain in order[row]:
                now = order[row].index(chain)
                rest = order[row][:now] + order[row][now + 1 :]
                for place in range(max(0, now - 5), min(len(rest), now + 5) + 1):
                    for facing in [chain, chain[::-1]][: len(chain)]:
                        trial = [*order[:row], [*rest[:place], facing, *rest[place:]], *order[row + 1 :]]
                        if (cost := lines.cost(trial)) < best - 1e-9:
                            order, best = trial, cost
    return order


def _spaced(order: Order, chart: Chart) -> Array:
    """Parents over the middle of their children, by least squares in each gap's excess over its least."""
    from scipy.optimize import nnls

    size = len(chart.people)
    sibship = {child: number for number, each in enumerate(chart.sibships) for child in each.children}
    sums, least, stiffness = np.zeros((size, size)), np.zeros(size), np.full(size, 1e-3)
    for row in order:
        symbols = [symbol for chain in row for symbol in chain]
        sums[np.ix_(symbols, symbols)] = np.tri(len(symbols))
        firsts = {chain[0] for chain in row}
        for left, right in pairwise(symbols):
            close = right not in firsts or sibship.get(left, -1) == sibship.get(right, -2)
            least[right] = 1 if close else _BETWEEN_SIBSHIPS
            stiffness[right] = 0.4 if right not in firsts else 0.2 if close else 0.1
    offsets = np.zeros((len(chart.sibships), size))
    for offset, each in zip(offsets, chart.sibships, strict=True):
        if each.parents:
            offset[each.parents], offset[each.children] = 1 / len(each.parents), -1 / len(each.children)
            offset *= 2 if len(each.births) == 1 else 1  # An only child has no bar to hide a small miss.
    design, target = offsets @ sums, -offsets @ sums @ least
    excess = nnls(
        np.vstack([design, np.diag(stiffness)]), np.append(target, np.zeros(size)), maxiter=50 * size
    )[0]
    x = sums @ (least + excess)
    return x - x.min()
