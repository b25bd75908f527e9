"""Sweeps over the supernodes. LAPACK and BLAS take each large one, and compiled loops the runs between.

A panel of L is a triangle T above a block B, and Z = (L·L′)⁻¹. Panels are row-major, so BLAS works in place
on their transposes T′ and B′.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import dgemm, dsymm, dsyrk, dtrsm
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.sparse import csr_array

from ssanova.solver.sparse import loops
from ssanova.solver.sparse.symbolic import Layout, Supernodes
from ssanova.support.arrays import Array

_NOT_DEFINITE = "The matrix is not positive definite."


def factorise(layout: Layout, values: Array) -> Array:
    """The panels of L."""
    if not np.isfinite(values).all():
        raise np.linalg.LinAlgError(_NOT_DEFINITE)
    supernodes, offsets = layout.supernodes, np.empty_like(layout.order)
    panels = np.zeros(supernodes.first_entry[-1])
    panels[layout.places] = values
    for start, node in _runs(layout.large):
        if not loops.factorise(supernodes, start, node, panels, offsets):
            raise np.linalg.LinAlgError(_NOT_DEFINITE)
        if node < len(layout.large):
            triangle, block = _transposes(supernodes, node, panels)
            # OpenBLAS lets a NaN pass, which an overflow can make.
            if dpotrf(triangle, overwrite_a=1, clean=0)[1] or np.isnan(triangle[-1, -1]):
                raise np.linalg.LinAlgError(_NOT_DEFINITE)
            if block.size:
                dtrsm(1, triangle, block, trans_a=1, overwrite_b=1)
                loops.exchange(supernodes, node, panels, dsyrk(1, block, trans=1).T, offsets, False)
    return panels


def inverse_panels(layout: Layout, panels: Array) -> Array:
    """Z in the places of L. With M = B·T⁻¹ and Z₂₂ on B's rows, Z₂₁ = −Z₂₂·M and Z₁₁ = (T·T′)⁻¹ − M′·Z₂₁."""
    supernodes, offsets, inverse = layout.supernodes, np.empty_like(layout.order), np.zeros(len(panels))
    for start, node in reversed(list(_runs(layout.large))):
        if node < len(layout.large):
            triangle, block = _transposes(supernodes, node, panels)
            square, below = _transposes(supernodes, node, inverse)
            square[:] = triangle
            dpotri(square, overwrite_c=1)
            if block.size:
                known, multipliers = np.empty((block.shape[1],) * 2), dtrsm(1, triangle, block)
                loops.exchange(supernodes, node, inverse, known, offsets, True)
                dsymm(-1, known.T, multipliers, c=below, side=1, overwrite_c=1)
                dgemm(-1, multipliers, below, 1, square, trans_b=1, overwrite_c=1)
        loops.invert(supernodes, start, node, panels, inverse, offsets)
    return inverse


def solve_in_place(layout: Layout, panels: Array, work: Array) -> None:
    """Replace `work` by C⁻¹·work. Its rows stay in C's order, which saves two permuted copies."""
    supernodes = layout.supernodes
    _forward(layout, np.arange(len(layout.large)), panels, layout.order, work)
    for start, node in reversed(list(_runs(layout.large))):
        if node < len(layout.large):
            triangle, block = _transposes(supernodes, node, panels)
            own, below = _slots(supernodes, node, layout.order)
            part = work[own].T
            if block.size:
                part = dgemm(-1, work[below].T, block, 1, part, trans_b=1, overwrite_c=1)
            work[own] = dtrsm(1, triangle, part, side=1, trans_a=1, overwrite_b=1).T
        loops.backward(supernodes, start, node, panels, layout.order, work)


def forward_sparse(layout: Layout, panels: Array, rows: csr_array) -> tuple[Array, Array]:
    """Which rows of L⁻¹·P·rows′ can be other than zero, and those rows."""
    owner, columns = layout.supernodes.owner, layout.position[rows.indices]
    marked = np.zeros(len(layout.large), bool)
    loops.mark_ancestors(layout.parents, owner[columns], marked)
    reached, slots = np.flatnonzero(marked[owner]), np.empty_like(layout.order)
    slots[reached] = np.arange(len(reached))
    compact = csr_array((rows.data.astype(float), slots[columns], rows.indptr), (rows.shape[0], len(reached)))
    work = compact.T.toarray(order="C")
    _forward(layout, np.flatnonzero(marked), panels, slots, work)
    return reached, work


def _forward(layout: Layout, nodes: Array, panels: Array, slots: Array, work: Array) -> None:
    supernodes = layout.supernodes
    for start, stop in _runs(layout.large[nodes]):
        loops.forward(supernodes, nodes[start:stop], panels, slots, work)
        if stop < len(nodes):
            triangle, block = _transposes(supernodes, nodes[stop], panels)
            own, below = _slots(supernodes, nodes[stop], slots)
            part = dtrsm(1, triangle, work[own].T, side=1, overwrite_b=1)
            work[own] = part.T
            if block.size:
                work[below] = dgemm(-1, part, block, 1, work[below].T, overwrite_c=1).T


def _runs(large: Array) -> Iterator[tuple[int, int]]:
    """The start and stop of each run of small supernodes. Every stop but the last is a large one."""
    stops = [*np.flatnonzero(large).tolist(), len(large)]
    return zip([0, *(stop + 1 for stop in stops[:-1])], stops, strict=True)


def _transposes(supernodes: Supernodes, node: int, panels: Array) -> tuple[Array, Array]:
    """Views of T′ and B′."""
    width = supernodes.first_column[node + 1] - supernodes.first_column[node]
    panel = panels[supernodes.first_entry[node] : supernodes.first_entry[node + 1]].reshape(-1, width)
    return panel[:width].T, panel[width:].T


def _slots(supernodes: Supernodes, node: int, slots: Array) -> tuple[Array, Array]:
    """The slots of T's rows, and of B's."""
    width = supernodes.first_column[node + 1] - supernodes.first_column[node]
    found = slots[supernodes.rows[supernodes.first_row[node] : supernodes.first_row[node + 1]]]
    return found[:width], found[width:]
