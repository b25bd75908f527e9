"""The file itself: a zip of one JSON document and numbered arrays."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

FORMAT, VERSION = "ssanova fit", 1
MAX_BYTES, MAX_DOCUMENT_BYTES = 2_000_000_000, 200_000_000  # Unpacked.
_DOCUMENT = "fit.json"
_SIGNS_OF_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError)
_SIGNS_OF_DAMAGE += (AttributeError, ArithmeticError, RuntimeError, MemoryError, SyntaxError)  # type: ignore[assignment]


def write_archive(path: Path, document: dict[str, Any], arrays: Sequence[Array]) -> None:
    """An older file at `path` stays whole until the new one is."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **document}, allow_nan=False).encode()
    _check_size("The fit", len(text), len(text) + sum(array.nbytes for array in arrays))
    with TemporaryDirectory(prefix=f".{path.name}", dir=path.parent) as folder:
        with open(draft := Path(folder, path.name), "wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                with archive.open(_DOCUMENT, "w") as member:
                    member.write(text)
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w") as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


@contextmanager
def read_archive(path: Path) -> Iterator[tuple[dict[str, Any], list[Array]]]:
    """The document and the arrays. Whatever goes wrong in making sense of them is put down to damage."""
    content = io.BytesIO(_bounded_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
            _check_size(str(path), sizes[_DOCUMENT], sum(sizes.values()))
            document = json.loads(_member(archive, _DOCUMENT))
            _check_version(path, document)
            members = (io.BytesIO(_member(archive, f"{number}.npy")) for number in range(len(sizes) - 1))
            arrays = [np.lib.format.read_array(member, allow_pickle=False) for member in members]
        yield document, arrays
    except SSANOVAError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise SSANOVAError(f"{path} is damaged, or was not written by save(): {error!r:.120}.") from error


def _bounded_bytes(path: Path) -> bytes:
    _check_size(str(path), 0, path.stat().st_size)
    return path.read_bytes()


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than its stated size is unpacked."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def _check_size(what: str, document: int, whole: int) -> None:
    for part, size, limit in (("", whole, MAX_BYTES), (" of text", document, MAX_DOCUMENT_BYTES)):
        if size > limit:
            raise SSANOVAError(
                f"{what} holds {size / 1e6:,.0f} MB{part}; the limit is {limit / 1e6:,.0f} MB."
            )


def _check_version(path: Path, document: dict[str, Any]) -> None:
    if document["format"] != FORMAT or document["version"] < 1:
        raise ValueError(f"its format is not {FORMAT}")
    if document["version"] > VERSION:
        raise SSANOVAError(
            f"{path} is in version {document['version']} of the format, which is newer than this release of "
            f"ssanova: it reads up to version {VERSION}. Upgrade ssanova."
        )
