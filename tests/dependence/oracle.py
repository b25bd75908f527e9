"""The definition of distance correlation on dense matrices, and small families to try it on."""

import numpy as np
import pandas as pd
import scipy.linalg

from ssanova.dependence import Distances
from ssanova.pedigree import Kinship


def dense_distances(block):
    if isinstance(block, Kinship):
        return block.distances().to_numpy()
    if isinstance(block, Distances):
        return block.matrix
    rows = np.asarray(block, dtype=float).reshape(len(block), -1)
    return np.linalg.norm(rows[:, None] - rows, axis=2)


def centred(block):
    distances = dense_distances(block)
    return distances - distances.mean(axis=0) - distances.mean(axis=1)[:, None] + distances.mean()


def dense_squares(x, y, orders):
    """R² with y's rows in each order."""
    first, second = centred(x), centred(y)
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return np.array([np.sum(first * second[np.ix_(order, order)]) for order in orders]) / scale


def dense_dcor(x, y):
    return np.sqrt(max(dense_squares(x, y, [np.arange(len(x))])[0], 0))


def sibships(sizes, ids=None):
    matrix = scipy.linalg.block_diag(*[(np.eye(size) + 1) / 4 for size in sizes])
    return Kinship(matrix if ids is None else pd.DataFrame(matrix, ids, ids))
