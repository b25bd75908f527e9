"""When the compiled loops repay their loading, which takes a second, or several if they must be compiled."""

from ssanova.support.compilation import can_compile

_FEWEST_ROWS = 8_000  # On fewer, the loops save nothing.
_ROWS_TO_REPAY = (
    200_000  # On so many, in one fit or in several, they save about as long as they take to load.
)
_rows_fitted = 0


def repays_loading(rows: int) -> bool:
    """Whether to use the loops for a pass over so many rows."""
    return rows >= _FEWEST_ROWS and max(rows, _rows_fitted) >= _ROWS_TO_REPAY and can_compile()


def count_fit(rows: int) -> None:
    """Note a fit that the loops could speed up, so that a series of mid-sized ones comes to use them."""
    global _rows_fitted
    _rows_fitted += rows if rows >= _FEWEST_ROWS else 0
