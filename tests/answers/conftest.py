from tests.report.conftest import _close_figures  # noqa: F401
