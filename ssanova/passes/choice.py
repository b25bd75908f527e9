"""The choice of design rows: dense, or sparse in the local functions, whichever costs less."""

from collections.abc import Sequence

from ssanova.basis.tensor import Tensor
from ssanova.passes.dense import CompiledRows, DenseRows
from ssanova.passes.local import LocalRows
from ssanova.passes.packing import RUN

_MOST_LOCAL_FUNCTIONS = 20_000


def row_builder(tensors: Sequence[Tensor], length: int, compiled: bool) -> DenseRows | LocalRows:
    """The cheapest way to build `length` rows. If they may be `compiled`, they may not be an array."""
    too_wide = any(marginal.width > RUN for tensor in tensors for marginal in tensor.marginals)
    if not compiled or too_wide or any(tensor.product.combinations is not None for tensor in tensors):
        return DenseRows(tensors)
    dense = CompiledRows(tensors)
    if sum(tensor.local_size for tensor in tensors) > _MOST_LOCAL_FUNCTIONS:
        return dense
    local = LocalRows(tensors, length)
    return local if local.cost(length) < dense.cost(length) else dense
