"""An order of elimination that limits fill: minimum degree, with an upper bound in place of each degree.

Eliminating a variable, the pivot, joins all its neighbours. That clique is kept as a list of members under
the pivot's number, and never as edges, so the graph does not grow. A variable's links name both variables and
cliques. Twins, which are variables with the same links, are merged into one whose weight is their number.
They are recognised by a 62-bit signature, the exclusive or of a random key for each link.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssanova.support.arrays import Array
from ssanova.support.compilation import compiler

_compiled = compiler()


class _Graph(NamedTuple):
    """`weight` is positive for a variable, minus the members' weight for a clique, and zero once gone."""

    weight: Array
    start: Array  # A variable's links, or a clique's members, are lists[start:stop].
    stop: Array
    lists: Array
    leader: Array  # The variable that took this one in, or itself.
    visit: Array  # The last pivot whose clique held this variable, or overlapped this clique.
    outside: Array  # The weight of its neighbours or members outside the newest clique.
    key: Array
    signature: Array
    by_signature: Array
    hub_degree: Array  # A bound on the weight of a variable's neighbours among the hubs, which are left out.
    hub_weight: int


def minimum_degree(indptr: Array, indices: Array, max_fill: int) -> Array:
    """The columns in order of elimination. Once the fill passes `max_fill`, the rest stay unsorted."""
    size = len(indptr) - 1
    keys = np.random.default_rng(0).integers(2**62, size=size)
    signatures = np.bitwise_xor.reduceat(keys[indices], indptr[:-1])
    _, firsts, twins, weight = np.unique(
        signatures, return_index=True, return_inverse=True, return_counts=True
    )
    distinct = np.argsort(firsts)  # The caller's order is kinder to the cache than that of the signatures.
    links = csr_array((np.ones(len(indices), bool), indices, indptr), shape=(size, size))
    if len(firsts) < size:
        links = links[firsts[distinct]][:, firsts[distinct]]
    hubs, weight = _hubs(np.diff(links.indptr)), weight[distinct]
    hub_degree, hub_weight = (links @ (weight * hubs))[~hubs], int(weight[hubs].sum())
    if hub_weight:
        links = links[~hubs][:, ~hubs]
    turns = np.full(len(firsts), size)
    turns[distinct[~hubs]] = _turns(links, weight[~hubs], hub_degree, hub_weight, keys, max_fill)
    return np.argsort(turns[twins], kind="stable")


def _hubs(degrees: Array) -> Array:
    """Which variables, such as sires, simply go last, since updating one takes the square of its degree."""
    total = degrees.sum()
    # So few that their triangle, even if it fills, has at most twice the entries of the matrix.
    most = int(2 * np.sqrt(total))
    if most >= len(degrees):
        return np.zeros(len(degrees), bool)
    return degrees > max(10 * total / len(degrees), np.sort(degrees)[-most - 1])


def _turns(
    links: csr_array, weight: Array, hub_degree: Array, hub_weight: int, keys: Array, max_fill: int
) -> Array:
    """When each variable is eliminated. Twins share a turn."""
    count, degree = len(weight), links @ weight - weight
    graph = _Graph(
        weight=weight.astype(np.int32),
        start=links.indptr[:-1].astype(np.intp),
        stop=links.indptr[1:].astype(np.intp),
        # Living cliques never need more room than the links did, nor a new one more than `count`.
        lists=np.concatenate([links.indices, np.empty(links.nnz + count, np.int32)], dtype=np.int32),
        leader=np.arange(count),
        visit=np.full(count, -1, np.int32),
        outside=np.zeros(count, np.int32),
        key=keys,
        signature=np.zeros(count, np.int64),
        by_signature=np.zeros(2 * count, np.int32),
        hub_degree=hub_degree,
        hub_weight=hub_weight,
    )
    pivots, rings = np.empty(count, np.intp), np.arange(count + weight.sum() + hub_weight)
    done = _eliminate(graph, degree, rings, rings.copy(), pivots, links.nnz, max_fill)
    turns, leader = np.full(count, done), graph.leader
    turns[pivots[:done]] = np.arange(done)
    while (leader != leader[leader]).any():
        leader = leader[leader]
    return turns[leader]


@_compiled
def _eliminate(
    graph: _Graph, degree: Array, after: Array, before: Array, pivots: Array, first_free: int, max_fill: int
) -> int:
    """Write the pivots, and count them. `after` and `before` link the variables of each degree in a ring."""
    weight, lists, hub_degree, count = graph.weight, graph.lists, graph.hub_degree, len(degree)
    remaining, free, lowest, fill = len(after) - count - graph.hub_weight, first_free, 0, 0
    done = np.intp(0)  # With a literal, numba would compile `_compact` twice.
    for variable in range(count):
        _join_ring(after, before, variable, count + degree[variable] + hub_degree[variable])
    while remaining:
        while after[count + lowest] >= count:
            lowest += 1
        pivot = pivots[done] = after[count + lowest]
        after[before[pivot]], before[after[pivot]] = after[pivot], before[pivot]
        if free + count > len(lists):
            free = _compact(graph, pivots, done, first_free)
        width = np.intp(weight[pivot])
        reach = width + _form_clique(graph, pivot, free)
        done, free = done + 1, graph.stop[pivot]
        if fill + reach * (reach + 1) // 2 > max_fill:
            break
        _measure_overlaps(graph, pivot)
        _update_links(graph, pivot)
        below = -np.intp(weight[pivot])
        remaining -= reach - below
        fill += (reach * (reach + 1) - below * (below + 1)) // 2
        for at in range(graph.start[pivot], free):
            member = lists[at]
            after[before[member]], before[after[member]] = after[member], before[member]
            if weight[member]:
                bound = below + min(degree[member], np.intp(graph.outside[member]))
                degree[member] = min(bound, remaining) - weight[member]
                hub_degree[member] = min(hub_degree[member] + hub_degree[pivot], graph.hub_weight)
                lowest = min(lowest, degree[member] + hub_degree[member])
                _join_ring(after, before, np.intp(member), count + degree[member] + hub_degree[member])
    return int(done)


@_compiled
def _join_ring(after: Array, before: Array, variable: int, head: int) -> None:
    after[variable], before[variable] = after[head], head
    before[after[head]] = variable
    after[head] = variable


@_compiled
def _compact(graph: _Graph, pivots: Array, done: int, free: int) -> int:
    """Move the living cliques together, and return the first free place."""
    for turn in range(done):
        clique = pivots[turn]
        if graph.weight[clique]:
            start, graph.start[clique] = graph.start[clique], free
            for at in range(start, graph.stop[clique]):
                graph.lists[free] = graph.lists[at]
                free += 1
            graph.stop[clique] = free
    return free


@_compiled
def _form_clique(graph: _Graph, pivot: int, free: int) -> int:
    """Replace the pivot and its cliques by one clique of all its neighbours, and return their weight."""
    weight, lists, visit = graph.weight, graph.lists, graph.visit
    stop, total, weight[pivot] = free, 0, 0
    for at in range(graph.start[pivot], graph.stop[pivot]):
        link, first, last = lists[at], at, at + 1
        if weight[link] < 0:
            first, last, weight[link] = graph.start[link], graph.stop[link], 0
        for source in range(first, last):
            member = lists[source]
            if weight[member] > 0 and visit[member] != pivot:
                visit[member], lists[stop] = pivot, member
                stop, total = stop + 1, total + weight[member]
    graph.start[pivot], graph.stop[pivot] = free, stop
    return total


@_compiled
def _measure_overlaps(graph: _Graph, pivot: int) -> None:
    """Find `outside` for each clique that overlaps the pivot's."""
    weight, lists, visit, outside = graph.weight, graph.lists, graph.visit, graph.outside
    for place in range(graph.start[pivot], graph.stop[pivot]):
        member = lists[place]
        for at in range(graph.start[member], graph.stop[member]):
            link = np.uintp(lists[np.uintp(at)])
            if weight[link] < 0:
                if visit[link] != pivot:
                    visit[link], outside[link] = pivot, -weight[link]
                outside[link] -= weight[member]


@_compiled
def _update_links(graph: _Graph, pivot: int) -> None:
    """Link the members to the new clique in place of all that it covers, and merge those that are twins."""
    weight, lists, visit, outside = graph.weight, graph.lists, graph.visit, graph.outside
    total = 0
    for place in range(graph.start[pivot], graph.stop[pivot]):
        member = lists[place]
        # The pivot's key is shifted, so that no signature from another turn can match.
        stop, beyond, signature = graph.start[member], np.intp(0), graph.key[pivot] >> 1
        for at in range(stop, graph.stop[member]):
            link = np.uintp(lists[np.uintp(at)])
            if weight[link] < 0:
                gain = outside[link]
                if not gain:
                    weight[link] = 0
            else:
                gain = weight[link] if visit[link] != pivot else np.int32(0)
            if gain:
                lists[np.uintp(stop)] = link
                stop, beyond, signature = stop + 1, beyond + gain, signature ^ graph.key[link]
        if not beyond:  # It can be eliminated with the pivot at no cost.
            graph.leader[member], weight[member] = pivot, 0
            continue
        total += weight[member]
        slot = signature % len(graph.by_signature)
        twin = graph.by_signature[slot]
        if graph.signature[twin] == signature:
            weight[twin] += weight[member]
            graph.leader[member], weight[member] = twin, 0
        else:
            # There is room: the link that made it a member has been dropped.
            lists[stop], graph.stop[member], outside[member] = pivot, stop + 1, min(beyond, 2**31 - 1)
            graph.by_signature[slot], graph.signature[member] = member, signature
    weight[pivot] = -total
