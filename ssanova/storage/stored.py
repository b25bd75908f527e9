"""A fit without its rows: what `save` takes from a `Fitted`, and the stand-in that `load` makes of that."""

from copy import copy
from math import prod
from types import SimpleNamespace
from typing import Any, NoReturn

from ssanova.basis.levelled import LevelledMarginal
from ssanova.basis.marginal import Marginal
from ssanova.basis.tensor import Tensor
from ssanova.inference.fitted import Fitted
from ssanova.storage.posteriors import StoredSystem, packed, posterior_fields, restored_posterior, unpacked
from ssanova.storage.probes import check_probes, probes_of
from ssanova.storage.sketch import grids_of, sketches_of, stand_ins
from ssanova.structure.design import RESIDUAL, Design, Space
from ssanova.support.errors import SSANOVAError

# Every file of version 1 has these. A name that is added later needs a value for the files that lack it.
_AS_THEY_ARE = """
    reader family weighting covariates scale prior_scale edf error_freedom doubt
    variance_weights row_weights propagated has_distribution widens_for_scale
""".split()  # noqa: SIM905


def fit_fields(fitted: Fitted) -> dict[str, Any]:
    design, domains, (dense, random) = fitted.design, fitted.structure.domains, fitted.coefficients
    # Effects for single rows would be their residuals, and no prediction uses them.
    random_tensors = [tensor for tensor in design.random_tensors if tensor.product.term != RESIDUAL]
    groupings = list(dict.fromkeys(tensor.product.grouping for tensor in random_tensors))
    effects = design.effects[: len(groupings)]
    kept = sum(prod(own.shape) for own in effects)
    sketches = sketches_of(fitted)
    return {name: getattr(fitted, name) for name in _AS_THEY_ARE} | {
        "kinds": domains.kinds,
        "ranges": {f: [data.edges[[0, -1]] for data in own] for f, own in domains.distributions.items()},
        "sketches": sketches,
        "probes": probes_of(fitted, stand_ins(sketches)),
        "grids": grids_of(fitted),
        "gaps": fitted.structure.aliasing.gaps,
        "columns": _trimmed(design.tensors + random_tensors),
        "groupings": groupings,
        "covariances": effects,
        "coefficients": (dense, random[:kept]),
        "system": StoredSystem.of(fitted.posterior.system, kept, True),
        "posterior": posterior_fields(fitted.posterior, kept),
        "averaged_posterior": posterior_fields(fitted.averaged_posterior, kept),
        "given_variances": None if fitted.doubt is None else packed(fitted.given_variances),
    }


def _trimmed(tensors: list[Tensor]) -> list[Tensor]:
    """Copies whose marginals have only the eigenfunctions that some column uses."""
    ranks: dict[Marginal, int] = {}
    for tensor in tensors:
        for marginal, used in zip(tensor.marginals, tensor.used, strict=True):
            ranks[marginal] = max(used, ranks.get(marginal, 0))
    marginals, copies = {m: _truncated(m, rank) for m, rank in ranks.items()}, list(map(copy, tensors))
    for tensor in copies:
        tensor.marginals = [marginals[marginal] for marginal in tensor.marginals]
    return copies


def _truncated(marginal: Marginal, rank: int) -> Marginal:
    own = copy(marginal)
    own.transform, own.variances = own.transform[:, : own.free + rank], own.variances[:rank]
    if isinstance(own, LevelledMarginal):
        own.centred = _truncated(own.centred, rank)
    return own


class StoredFit(Fitted):
    """It has what prediction reads of a fit. Whatever needs the rows is refused."""

    has_all_rows = False
    may_compile = False  # Compiled loops check no bounds, so they must not run on what a file says.

    def __init__(self, fields: dict[str, Any]) -> None:
        system, extent = fields["system"], stand_ins(fields["sketches"])
        ranges = {f: [SimpleNamespace(edges=ends) for ends in own] for f, own in fields["ranges"].items()}
        domains = SimpleNamespace(kinds=fields["kinds"], distributions=ranges)
        given = fields["given_variances"]
        known = {name: fields[name] for name in _AS_THEY_ARE} | {
            "structure": SimpleNamespace(domains=domains, aliasing=SimpleNamespace(gaps=fields["gaps"])),
            "design": _design(fields),
            "grids": fields["grids"],
            "extent": extent,
            "column_kinds": extent.bfill().iloc[:1],
            "coefficients": fields["coefficients"],
            "system": system,
            "posterior": restored_posterior(system, fields["posterior"]),
            "averaged_posterior": restored_posterior(system, fields["averaged_posterior"]),
            "given_variances": None if given is None else unpacked(given),
        }
        vars(self).update(known)
        check_probes(self, fields["probes"])

    def _refuse(self) -> NoReturn:
        raise SSANOVAError(
            "That needs the fitted rows, which a saved fit does not hold. It predicts at new rows, and shows "
            "its tables and terms. For a contrast, name every variable that interacts with those compared."
        )

    dataset = task = estimate = options = sandwich = property(_refuse)  # type: ignore[assignment]


def _design(fields: dict[str, Any]) -> Design:
    design = object.__new__(Design)
    design.space = Space((), tuple(fields["groupings"]), None)
    design.take_columns(fields["columns"])
    design.effects = fields["covariances"]
    return design
