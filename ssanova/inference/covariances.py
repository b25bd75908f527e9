"""The covariance of a subject's level and slopes, in the variables' own units and origin."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ssanova.basis.tensor import Tensor
from ssanova.formula.coders import LevelCoder
from ssanova.formula.terms import Factor
from ssanova.inference.fitted import Fitted
from ssanova.passes.dense import DenseRows
from ssanova.solver.propagation import ROW
from ssanova.support.errors import SSANOVAError, listing, unknown_name


def random_covariance(fitted: Fitted, name: Any) -> pd.DataFrame:
    """The level is that where every number is 0 and every factor has its first level, as in lme4."""
    design, named = fitted.design, dict[str, set[int]]()
    groupings = [own for own in design.space.groupings if own.keys != (ROW,)]
    labels = [":".join(factor.label for factor in own.keys) for own in groupings]  # type: ignore[attr-defined]
    for place, grouping in enumerate(groupings):
        for own in (labels[place], ":".join(fitted.reader.columns(grouping.keys))):  # type: ignore[arg-type]
            named.setdefault(own, set()).add(place)
    if str(name) not in named:
        raise unknown_name("grouping", name, named)
    place, *others = sorted(named[str(name)])
    if others:
        choices = listing([labels[k] for k in (place, *others)])
        raise SSANOVAError(f"The grouping {name!r} is ambiguous. Choose from: {choices}.")
    tensors, effects = design.tensors_of(groupings[place]), design.effects[place]
    linear = np.concatenate([([m.free for m in t.marginals] > t.index.T).all(axis=1) for t in tensors])
    rows = dict(contrast for tensor in tensors for contrast in _contrasts(fitted, tensor, tensors))
    loading = np.array(list(rows.values()))[:, linear] @ effects.loading(fitted.system.rho)[linear]
    names = pd.Index(list(rows), name=None if linear.all() else "line through each curve")
    return pd.DataFrame(fitted.prior_scale * loading @ loading.T, list(rows), names)


def _contrasts(fitted: Fitted, tensor: Tensor, tensors: list[Tensor]) -> Iterator[tuple[str, Any]]:
    """Each coefficient of a term, as a mixed difference of all the grouping's functions."""
    if all(any(part.smooth) for part in tensor.product.parts):
        return
    keys: Any = tensor.product.keys
    origin = {key: _steps(fitted, key)[0] for other in tensors for key in other.product.keys}  # type: ignore[arg-type]
    for steps in itertools.product(*(_steps(fitted, key)[1].items() for key in keys)):
        corners = np.array(list(itertools.product((0, 1), repeat=len(keys))), int)
        values = {key: np.repeat([start], len(corners), axis=0) for key, start in origin.items()}
        for key, (_, step), taken in zip(keys, steps, corners.T, strict=True):
            values[key][taken == 1] = step
        signs = (-1.0) ** (len(keys) - corners.sum(axis=1))
        yield (
            ":".join(name for name, _ in steps) or "Intercept",
            signs @ DenseRows(tensors).rows(values, len(corners)),
        )


def _steps(fitted: Fitted, factor: Factor) -> tuple[Any, dict[str, Any]]:
    """A factor's origin, and its named steps from there."""
    coder: Any = fitted.reader.coders[factor]
    if isinstance(coder, LevelCoder):
        return 0, {f"{factor.label}[T.{level}]": k for k, level in enumerate(coder.levels) if k}
    steps = np.eye(len(coder.names)) if len(coder.names) > 1 else np.ones(1)
    return 0 * steps[0], dict(zip(coder.names, steps, strict=True))
