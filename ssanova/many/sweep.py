"""Asking every feature's fit one question, on all cores. Only the answers are kept."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssanova.inference.fitted import Fitted
from ssanova.many.responses import as_matrix
from ssanova.many.shared import SharedModel
from ssanova.many.stacked.search import Finished
from ssanova.results import SSANOVAResults
from ssanova.support.arrays import Array, chunks, keep_freed_memory
from ssanova.support.errors import SSANOVAError, collected_warnings
from ssanova.support.progress import progress_bar
from ssanova.support.threads import core_count, single_threaded_blas

_BLOCK = 12  # Features in one piece of work, where each has a fit of its own.
_WORTH_A_STACK = 32  # Fewer that need the same larger ranks wait for those of the other stacks.
WORTH_PROCESSES = 3.0  # Seconds of work. A process takes about one to start.


class Question(NamedTuple):
    """What is wanted of one fit, and perhaps of a stack: a row for each fit, with NaN where in doubt."""

    of_fit: Callable[[SSANOVAResults], Any]
    of_stack: Callable[[Fitted, Finished], Array] | None = None


class Outcome(NamedTuple):
    """A feature's answer, or why there is none, and what its fit warned of."""

    answer: Any = None
    failure: str | None = None
    warning: str | None = None


Work = Callable[[pd.DataFrame], dict[int, Outcome]]


def outcomes(model: SharedModel, responses: pd.DataFrame, question: Question) -> list[Outcome]:
    """One for each column of the responses. Stacks go first, and the rest get a fit of their own."""
    found: dict[int, Outcome] = {}
    stages: list[tuple[int, Callable[..., dict[int, Outcome]]]] = []
    if model.search and question.of_stack:
        turns = (_WORTH_A_STACK, 1) if responses.shape[1] > model.search.capacity else (1,)
        stages = [(model.search.capacity, partial(_stacked, fewest=fewest)) for fewest in turns]
    with progress_bar("Fitting", responses.shape[1], "feature") as bar:
        for size, work in [*stages, (_BLOCK, _singly)]:
            left = np.setdiff1d(np.arange(responses.shape[1]), np.fromiter(found, int))
            blocks = [left[some] for some in chunks(len(left), size)]
            answered = _spread(partial(work, model, question), responses, blocks)
            for places, own in zip(blocks, answered, strict=True):
                found.update({places[k]: outcome for k, outcome in own.items()})
                bar.update(len(own))
    return [found[k] for k in range(responses.shape[1])]


def _spread(work: Work, responses: pd.DataFrame, blocks: list[Array]) -> Iterator[dict[int, Outcome]]:
    """Work starts here, and moves to other processes once its pace shows that they will repay their start."""
    start, cores = time.perf_counter(), core_count()
    for done, block in enumerate(blocks, 1):
        yield work(responses.iloc[:, block])
        left = blocks[done:]
        if min(cores, len(left)) > 1 and (time.perf_counter() - start) / done * len(left) > WORTH_PROCESSES:
            from joblib import Parallel, delayed, parallel_config

            # Unlike multiprocessing's, these workers do not import the user's script.
            with parallel_config("loky", inner_max_num_threads=1):
                pool = Parallel(cores, return_as="generator", batch_size=1, max_nbytes=None)
                rest = pool(delayed(work)(responses.iloc[:, own]) for own in left)
            yield from rest
            return


@single_threaded_blas()
def _stacked(
    model: SharedModel, question: Question, responses: pd.DataFrame, fewest: int
) -> dict[int, Outcome]:
    """The outcomes that a stack vouches for, by their place."""
    assert model.search is not None and question.of_stack is not None
    keep_freed_memory()
    values, found = as_matrix(responses)[:, model.used], dict[int, Outcome]()
    # Whatever overflows ends as NaN or in this error, and is left to a fit of its own.
    with np.errstate(all="ignore"), collected_warnings(), suppress(np.linalg.LinAlgError):
        shared = np.flatnonzero(model.shares_structure(values))
        undefined = np.isnan(np.ravel(question.of_fit(model.trial)))
        for finished in model.search.run(values[shared], fewest) if len(shared) else ():
            answers = question.of_stack(model.trial._fitted, finished)
            known = (np.isfinite(answers) | undefined).all(axis=1)
            found.update(zip(shared[finished.places[known]], map(Outcome, answers[known]), strict=True))
    return found


@single_threaded_blas()
def _singly(model: SharedModel, question: Question, responses: pd.DataFrame) -> dict[int, Outcome]:
    return {k: _one(model, feature, question) for k, (_, feature) in enumerate(responses.items())}


def _one(model: SharedModel, feature: pd.Series, question: Question) -> Outcome:
    with np.errstate(all="ignore"), collected_warnings() as messages:
        try:
            if not np.isfinite((fit := model.fit(feature)).scale):
                raise SSANOVAError("The squares of the response overflow. Divide it by a constant.")
            answer = question.of_fit(fit)
        except Exception as error:  # Whatever it is, it must not cost the other features their answers.
            return Outcome(failure=str(error) if isinstance(error, SSANOVAError) else repr(error))
    return Outcome(answer, warning=" ".join(dict.fromkeys(messages)) or None)
