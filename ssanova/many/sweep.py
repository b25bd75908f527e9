"""Asking every feature's fit one question, on all cores. Only the answers are kept."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from ssanova.many.shared import SharedModel
from ssanova.results import SSANOVAResults
from ssanova.support.arrays import chunks
from ssanova.support.errors import SSANOVAError, collected_warnings
from ssanova.support.progress import progress_bar
from ssanova.support.threads import core_count, single_threaded_blas

_BLOCK = 16
WORTH_PROCESSES = 3.0  # Seconds of work. A process takes about one to start.


class Question(NamedTuple):
    """What is wanted of one fit."""

    of_fit: Callable[[SSANOVAResults], Any]


class Outcome(NamedTuple):
    """A feature's answer, or why there is none, and what its fit warned of."""

    answer: Any = None
    failure: str | None = None
    warning: str | None = None


def outcomes(model: SharedModel, responses: pd.DataFrame, question: Question) -> list[Outcome]:
    """One for each column of the responses."""
    found: list[Outcome] = []
    with progress_bar("Fitting", responses.shape[1], "feature") as bar:
        for block in _by_block(model, responses, question):
            found += block
            bar.update(len(block))
    return found


def _by_block(model: SharedModel, responses: pd.DataFrame, question: Question) -> Iterator[list[Outcome]]:
    """Work starts here, and moves to other processes once its pace shows that they will repay their start."""
    blocks, start = list(chunks(responses.shape[1], _BLOCK)), time.perf_counter()
    for done, block in enumerate(blocks, 1):
        yield _answered(model, responses.iloc[:, block], question)
        left, cores = blocks[done:], core_count()
        if min(cores, len(left)) > 1 and (time.perf_counter() - start) / done * len(left) > WORTH_PROCESSES:
            from joblib import Parallel, delayed, parallel_config

            # Unlike multiprocessing's, these workers do not import the user's script.
            with parallel_config("loky", inner_max_num_threads=1):
                pool = Parallel(cores, return_as="generator", batch_size=1, max_nbytes=None)
                rest = pool(delayed(_answered)(model, responses.iloc[:, own], question) for own in left)
            yield from rest
            return


@single_threaded_blas()
def _answered(model: SharedModel, responses: pd.DataFrame, question: Question) -> list[Outcome]:
    return [_one(model, feature, question) for _, feature in responses.items()]


def _one(model: SharedModel, feature: pd.Series, question: Question) -> Outcome:
    with collected_warnings() as messages:
        try:
            answer = question.of_fit(model.fit(feature))
        except Exception as error:  # Whatever it is, it must not cost the other features their answers.
            return Outcome(failure=str(error) if isinstance(error, SSANOVAError) else repr(error))
    return Outcome(answer, warning=" ".join(dict.fromkeys(messages)) or None)
