"""Writing and reading a saved fit: the fit itself, and the tables and summary that were made from it."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from ssanova.inference.fitted import Fitted
from ssanova.storage.archive import read_archive, write_archive
from ssanova.storage.records import RecordDecoder, RecordEncoder
from ssanova.storage.stored import StoredFit, fit_fields
from ssanova.storage.values import Unstorable
from ssanova.support.errors import SSANOVAError

Result = TypeVar("Result")


def write_fit(path: str | PathLike[str], fitted: Fitted, results: Mapping[str, Any]) -> None:
    encoder = RecordEncoder(len(fitted.dataset.frame))
    parts = {"fit": fit_fields(fitted), "results": results}
    try:
        document = {
            part: {name: encoder(value) for name, value in own.items()} for part, own in parts.items()
        }
    except Unstorable as error:
        (value,) = error.args
        raise SSANOVAError(
            f"A saved fit cannot hold a {type(value).__name__}, such as {value!r:.60}. Make levels and ids "
            "text, numbers or dates."
        ) from None
    write_archive(Path(path), {**document, "records": encoder.records}, encoder.arrays)


def read_fit(
    path: str | PathLike[str], context: Mapping[str, Any], make: Callable[[StoredFit, dict[str, Any]], Result]
) -> Result:
    with read_archive(Path(path)) as (document, arrays):
        decoder = RecordDecoder(arrays, document["records"], context)
        fit, results = (
            {name: decoder(own) for name, own in document[part].items()} for part in ("fit", "results")
        )
        return make(StoredFit(fit), results)
