"""Whether intervals and tests use the sandwich, and by which units."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ssanova.fitting.dataset import Dataset
from ssanova.formula.columns import is_missing, required_column
from ssanova.formula.reader import row_vector
from ssanova.solver.problem import Predictor, Task
from ssanova.solver.sample import InMemory
from ssanova.solver.sandwich import CLUSTER, cluster_excess, row_excess
from ssanova.solver.system import System
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, check_choice


@dataclass(frozen=True)
class Sandwich:
    """By row, unless there are `clusters`, which `name` describes."""

    sampled: bool
    clusters: int = 0
    name: str = ""

    def excess(self, predictor: Predictor, system: System, scale: float) -> Array:
        """What the scores' variance has beyond the information, at unit scale."""
        if self.clusters:
            return cluster_excess(predictor, system, scale, self.clusters)
        return row_excess(predictor, system, scale, self.sampled)


def with_sandwich(dataset: Dataset, task: Task, cov_type: Any, cluster: Any) -> tuple[Task, Sandwich | None]:
    """The task with any clusters among its values, and any sandwich that the options or weights need."""
    check_choice("cov_type", cov_type or "robust", ("nonrobust", "robust", "cluster"))
    if cov_type == "cluster" and cluster is None:
        raise SSANOVAError('cov_type="cluster" needs cluster=, the column of the clusters.')
    sampled = dataset.weighting.sampled
    reasons = {
        "cluster=": cluster is not None,
        "cov_type=": cov_type == "robust",
        "Sampling weights": sampled,
    }
    reason = next((name for name, holds in reasons.items() if holds), None)
    if reason is None:
        return task, None
    if cov_type == "nonrobust":
        raise SSANOVAError(f'{reason} cannot be combined with cov_type="nonrobust".')
    if dataset.series or task.row_count > dataset.counts.used:
        raise SSANOVAError(
            f"{reason} cannot be combined with " + ("ar1=." if dataset.series else 'missing="qple".')
        )
    if cluster is None:
        return task, Sandwich(sampled)
    for term in (term for term in dataset.reader.formula.terms if term.random):
        raise SSANOVAError(f"cluster= cannot be combined with {term.label}. Either allows for the groups.")
    codes, name = _cluster_codes(dataset, cluster), repr(cluster) if isinstance(cluster, str) else "cluster="
    if not codes.any():
        raise SSANOVAError(f"All rows lie in one cluster of {name}. Intervals need several.")
    (rows,) = task.sample.each(lambda rows: replace(rows, values={**rows.values, CLUSTER: codes}))
    return replace(task, sample=InMemory([rows])), Sandwich(sampled, int(codes.max()) + 1, name)


def _cluster_codes(dataset: Dataset, cluster: Any) -> Array:
    dataset.require_all_rows("cluster=")
    table, used = dataset.source
    labels = (
        required_column(table, cluster)
        if isinstance(cluster, str)
        else row_vector(cluster, table, "cluster=")
    )
    labels = pd.Series(labels)[used]
    if gaps := is_missing(labels).sum():
        raise SSANOVAError(f"cluster= is missing in {gaps:,} of the rows used. Each row needs its cluster.")
    return pd.factorize(labels)[0]
