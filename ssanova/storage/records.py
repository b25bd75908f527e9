"""The kinds of record in a saved fit, with their fields. This table is the format: see docs/saved-fits.md.

A record holds only what prediction needs of its object, which is restored without being built again. A field
is the attribute of that name, less any underscore. If a class changes, keep its record as it is, and give the
new attributes their values in `restore`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from ssanova.basis.groupings import Lineage, Relatives, Subjects
from ssanova.basis.kernels import KERNELS
from ssanova.basis.kernels.kernel import Shape, Tabulated
from ssanova.basis.kernels.nystrom import KernelMarginal
from ssanova.basis.levelled import LevelledMarginal
from ssanova.basis.marginal import Levels, Numbers
from ssanova.basis.smoothness import FlexibleMarginal
from ssanova.basis.splines import Axis, SplineMarginal
from ssanova.basis.tensor import Part, Product, Tensor
from ssanova.families import DISTRIBUTIONS, LINKS, Family
from ssanova.formula.coders import CycleCoder, LevelCoder, NumberCoder, PartitionCoder, SubjectCoder
from ssanova.formula.columns import from_numbers
from ssanova.formula.expressions import Expression
from ssanova.formula.kernel_functions import FunctionCoder
from ssanova.formula.losses import Loss
from ssanova.formula.objects import EmbeddingCoder, ObjectCoder, RowIds
from ssanova.formula.reader import Reader
from ssanova.formula.spelling import Spelling
from ssanova.formula.terms import Factor, Formula, Term
from ssanova.formula.weights import Weighting
from ssanova.inference.uncertainty import Doubt
from ssanova.missing.covariates import CovariateModel
from ssanova.missing.expansion import Covariates
from ssanova.missing.quadrature import Placement
from ssanova.missing.variables import Continuous, Discrete
from ssanova.pedigree.descent import Descent
from ssanova.solver.layout import Effects
from ssanova.storage.code import restored_variables, supplied, variables_of
from ssanova.storage.posteriors import StoredSystem
from ssanova.storage.sketch import Sketch
from ssanova.storage.values import Decoder, Encoder
from ssanova.structure.aliasing import Gap
from ssanova.support.arrays import Array

Context = Mapping[str, Any]


@dataclass(frozen=True)
class Kind:
    """`computed` has the fields that are not plain attributes, from the object and the number of rows."""

    type: type
    attributes: str
    computed: Mapping[str, Callable[[Any, int], Any]] = field(default_factory=dict)
    restore: Callable[[Any, Context], Mapping[str, Any]] = lambda *_: {}

    def fields(self, value: Any, rows: int) -> dict[str, Any]:
        plain = {name.lstrip("_"): getattr(value, name) for name in self.attributes.split()}
        return plain | {name: compute(value, rows) for name, compute in self.computed.items()}

    def restored(self, fields: Mapping[str, Any], context: Context) -> Any:
        attributes = {name: fields[name.lstrip("_")] for name in [*self.attributes.split(), *self.computed]}
        if issubclass(self.type, tuple):
            return self.type(*attributes.values())
        value = object.__new__(self.type)
        vars(value).update(attributes)
        vars(value).update(self.restore(value, context))
        return value


def _family(stored: Any, _: Context) -> dict[str, Any]:
    distribution = DISTRIBUTIONS[stored.distribution]
    own = replace(distribution, **stored.parameters) if stored.parameters else distribution  # type: ignore[type-var]
    return {"distribution": own, "link": LINKS[stored.link]}


def _laid(marginal: SplineMarginal, _: Context) -> dict[str, Any]:
    marginal.lay_knots()
    return {}


def _function(coder: Any, context: Context) -> dict[str, Any]:
    function = supplied([coder.name], context, coder.ids.what)[coder.name]
    return {"function": function, "objects": FunctionCoder.keyed(coder.objects), "source": None}


_MARGINAL, _NUMBERS = "free variances transform width means", "expressions columns names meanings"
_SPLINE, _LEVELS = "free variances transform axis knots degree", "expression columns levels ordered"

KINDS = {
    # The formula.
    "spelling": Kind(Spelling, "columns _written"),
    "factor": Kind(Factor, "call arguments options label period by id correlated"),
    "term": Kind(Term, "factors multiplier"),
    "formula": Kind(Formula, "text spelling response intercept terms offsets factors"),
    "family": Kind(
        Family,
        "",
        {
            "distribution": lambda family, _: family.name,
            "link": lambda family, _: family.link.name,
            "parameters": lambda family, _: {
                name: getattr(family.distribution, name) for name in family.distribution.hyperparameters
            },
        },
        _family,
    ),
    "weighting": Kind(Weighting, "columns sampled has_precisions count"),
    # From a table's columns to each factor's values.
    "expression": Kind(
        Expression,
        "code label aliases columns is_column _states _zones _categorised",
        {"variables": variables_of},
        lambda own, context: {"variables": restored_variables(own, own.variables, context), "loss": Loss()},
    ),
    "numbers": Kind(NumberCoder, _NUMBERS),
    "cycle": Kind(CycleCoder, f"{_NUMBERS} period zone"),
    "partition": Kind(PartitionCoder, _NUMBERS),
    "levels": Kind(LevelCoder, _LEVELS),
    "subject ids": Kind(SubjectCoder, _LEVELS),
    "ids": Kind(RowIds, "labels what stated positional_index column columns"),
    "object ids": Kind(ObjectCoder, "ids columns _remedy"),
    "embedding": Kind(EmbeddingCoder, "ids columns source _remedy"),
    "function": Kind(
        FunctionCoder, "ids columns name", {"objects": lambda coder, _: [*coder.objects.values()]}, _function
    ),
    # From values to functions.
    "lines": Kind(Numbers, f"{_MARGINAL} origin spread"),
    "level functions": Kind(Levels, _MARGINAL),
    "axis": Kind(Axis, "period fences bulk ends start length"),
    "spline": Kind(SplineMarginal, _SPLINE, restore=_laid),
    "damped spline": Kind(FlexibleMarginal, f"{_SPLINE} reached fades", restore=_laid),
    "with constant": Kind(LevelledMarginal, f"{_MARGINAL} centred"),
    "shape": Kind(Shape, "nu length"),
    **{f"{name} kernel": Kind(kernel, "shape") for name, kernel in KERNELS.items()},
    "matrix kernel": Kind(Tabulated, "shape matrix"),
    "kernel functions": Kind(
        KernelMarginal, f"{_MARGINAL} kernel landmarks centre radius _removed _removed_covariance"
    ),
    "part": Kind(Part, "smooth subspace lone"),
    "product": Kind(Product, "term keys parts grouping combinations centred"),
    "columns": Kind(Tensor, "product marginals index used size means", restore=lambda *_: {"spans": []}),
    "empty cells": Kind(Gap, "tensors combinations"),
    # Random terms.
    "subjects": Kind(Subjects, "keys shape known observed_count"),
    "relatives": Kind(
        Relatives, "keys covariance observed observed_count own_variance places precision _standing"
    ),
    "descent": Kind(Descent, "genomes parents generations"),
    "lineage": Kind(Lineage, "keys descent held places own_variance _novelty"),
    "covariance": Kind(Effects, "subspace variance precision correlated angles"),
    "doubt": Kind(Doubt, "changes root"),
    # Missing covariates.
    "continuous": Kind(
        Continuous,
        "name logged centre spread limits bounds seen",
        {"like": lambda own, _: pd.Series(from_numbers(own.limits[:1], own.like))},
    ),
    "discrete": Kind(Discrete, "name levels numeric width"),
    "regressions": Kind(CovariateModel, "variables starts slopes variances"),
    "nodes": Kind(Placement, "model fine moments"),
    "covariates": Kind(Covariates, "reader model names placement first_gapped"),
    # The rest.
    "reader": Kind(
        Reader,
        "family formula coders _columns",
        {
            "expressions": lambda own, _: {
                f: own.expressions[f] for f in own.predictors if f in own.expressions
            },
            "response": lambda own, _: {"name": own.response.name, "event": own.response.event},
        },
        lambda own, _: {"response": SimpleNamespace(**own.response), "losses": {}},
    ),
    "system": Kind(StoredSystem, "rho loading precision slopes"),
    "sketch": Kind(Sketch, "cells counts"),
}
_NAMES = {kind.type: name for name, kind in KINDS.items()}


class RecordEncoder(Encoder):
    """Gathers the `records` too. Each comes after those that it refers to, and is stored once."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.records: list[dict[str, Any]] = []
        self._rows, self._seen = rows, dict[int, tuple[Any, Any]]()

    def __call__(self, value: Any) -> Any:
        if (name := _NAMES.get(type(value))) is None and not isinstance(value, np.ndarray):
            return super().__call__(value)
        if id(value) not in self._seen:  # The value is kept too, so that its id stays its own.
            self._seen[id(value)] = (
                value,
                super().__call__(value) if name is None else self._record(name, value),
            )
        return self._seen[id(value)][1]

    def _record(self, name: str, value: Any) -> dict[str, int]:
        fields = {key: self(own) for key, own in KINDS[name].fields(value, self._rows).items()}
        self.records.append({"kind": name, "fields": fields})
        return {"record": len(self.records) - 1}


class RecordDecoder(Decoder):
    def __init__(self, arrays: list[Array], records: list[dict[str, Any]], context: Context) -> None:
        super().__init__(arrays)
        self._objects: list[Any] = []
        for record in records:
            fields = {name: self(own) for name, own in record["fields"].items()}
            self._objects.append(KINDS[record["kind"]].restored(fields, context))

    def __call__(self, stored: Any) -> Any:
        if isinstance(stored, dict) and "record" in stored:
            return self._objects[stored["record"]]
        return super().__call__(stored)
