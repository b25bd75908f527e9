"""Whether loops can be compiled, and how their machine code is kept. Imports numba on first use."""

import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def can_compile() -> bool:
    """False if numba is switched off. Callers then use numpy, as the loops would crawl or fail."""
    return os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")


def compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, without the GIL, and with a cache on disk wherever one can be written."""
    from numba import njit

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            # numba files machine code under this name, and watches only the function's own source file.
            function.__qualname__ += f"_{_digest_of_callees(function)}"
            return njit(function, cache=True, nogil=True, **options)
        except (OSError, RuntimeError):  # There are no source files, or no folder is writable.
            return njit(function, nogil=True, **options)

    return decorate


def _digest_of_callees(function: Callable[..., Any]) -> str:
    """A digest of the package's other modules from which the function's module imports functions."""
    package = function.__module__.partition(".")[0]
    homes = {str(getattr(value, "__module__", "")) for value in function.__globals__.values()}
    digest = hashlib.sha256()
    for home in sorted(homes - {function.__module__}):
        if home.startswith(f"{package}."):
            digest.update(Path(str(sys.modules[home].__file__)).read_bytes())
    return digest.hexdigest()[:12]
