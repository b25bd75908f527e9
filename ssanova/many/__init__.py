"""One model fitted to each of thousands of responses."""

from ssanova.many.api import fit_many
from ssanova.many.result import ManyResults

__all__ = ["ManyResults", "fit_many"]
