"""statsmodels' `Summary` and `SimpleTable`, made to keep users' text as text. Import this on first use."""

import csv
import html
import io
import textwrap
from collections.abc import Iterable, Sequence

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from ssanova.report.latex import for_latex
from ssanova.report.text import for_spreadsheet, one_line

WIDTH = 78
# MathJax would read dollar signs as mathematics.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


class Table(SimpleTable):
    """Rows of text. `aligns` is l or r for each column. Without `headers`, labels and values alternate."""

    def __init__(
        self, title: str, headers: Sequence[str] | None, rows: Iterable[Sequence[object]], aligns: str
    ) -> None:
        cells = [[one_line(cell) for cell in row] for row in rows]
        super().__init__(cells, headers and [one_line(header) for header in headers], title=one_line(title))
        self.aligns, self.has_headers = aligns, headers is not None

    def _is_label(self, row: int, column: int) -> bool:
        return (row == 0 or column == 0) if self.has_headers else column % 2 == 0

    def as_text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.data, strict=True)]
        spare = max(WIDTH - sum(widths) - 2 * (len(widths) - 1), 0)
        widths = [width + (spare + column) // len(widths) for column, width in enumerate(widths)]
        lines = [
            "  ".join(
                cell.ljust(width) if align == "l" else cell.rjust(width)
                for cell, width, align in zip(row, widths, self.aligns, strict=True)
            )
            for row in self.data
        ]
        width = len(lines[0])
        if self.has_headers:
            lines.insert(1, "-" * width)
        return "\n".join(
            line.rstrip() for line in [self.title.center(width), "=" * width, *lines, "=" * width]
        )

    def as_html(self) -> str:
        lines = [f'<table class="simpletable {_NO_MATHS}" style="margin: 0 0 1em 0">']
        caption = "caption-side: top; text-align: left; font-weight: bold; white-space: nowrap"
        lines.append(f'<caption style="{caption}">{html.escape(self.title)}</caption>')
        for row, cells in enumerate(self.data):
            line = ""
            for column, (cell, align) in enumerate(zip(cells, self.aligns, strict=True)):
                tag, side = "th" if self._is_label(row, column) else "td", "left" if align == "l" else "right"
                gap = "; padding-left: 2.5em" if column and tag == "th" and not self.has_headers else ""
                line += f'<{tag} style="text-align: {side}{gap}">{html.escape(cell)}</{tag}>'
            lines.append(f"<tr>{line}</tr>")
        return "\n".join([*lines, "</table>"])

    def as_latex_tabular(self, center: bool = True) -> str:
        rows = [" & ".join(map(for_latex, row)) + r" \\" for row in self.data]
        if self.has_headers:
            rows.insert(1, r"\midrule")
        title = rf"\multicolumn{{{len(self.aligns)}}}{{c}}{{\textbf{{{for_latex(self.title)}}}}} \\"
        lines = [rf"\begin{{tabular}}{{{self.aligns}}}", title, r"\toprule", *rows, r"\bottomrule"]
        table = "\n".join([*lines, r"\end{tabular}"])
        return f"\\begin{{center}}\n{table}\n\\end{{center}}" if center else table

    def as_csv(self) -> str:
        return _csv([[self.title], *self.data])

    def __repr__(self) -> str:
        return self.as_text()


class Report(Summary):
    """Tables, with lines of text before them (`lead`) and notes after them (`extra_txt`)."""

    def __init__(self, lead: Iterable[str], tables: Iterable[Table], notes: Iterable[str]) -> None:
        self.lead, self.tables = [one_line(line) for line in lead], list(tables)
        self.extra_txt = "\n".join(map(one_line, notes)) or None

    @property
    def notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_text(self) -> str:
        """The summary as plain text."""

        def filled(lines: list[str]) -> str:
            wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent="  ", break_on_hyphens=False)
            return "\n".join(map(wrapper.fill, lines))

        parts = [filled(self.lead), *(table.as_text() for table in self.tables), filled(self.notes)]
        return "\n\n".join(filter(None, parts))

    def as_html(self) -> str:
        """The summary as HTML."""

        def paragraphs(lines: list[str]) -> list[str]:
            return [f'<p style="margin: 0 0 0.5em 0">{html.escape(line)}</p>' for line in lines]

        parts = [
            *paragraphs(self.lead),
            *(table.as_html() for table in self.tables),
            *paragraphs(self.notes),
        ]
        return "\n".join([f'<div class="{_NO_MATHS}" style="max-width: 52em">', *parts, "</div>"])

    def as_latex(self) -> str:
        """The summary as LaTeX, which needs the booktabs package."""

        def paragraphs(lines: list[str]) -> list[str]:
            return [rf"\noindent {for_latex(line)}" for line in lines]

        tables = [table.as_latex_tabular() for table in self.tables]
        return "\n\n".join([*paragraphs(self.lead), *tables, *paragraphs(self.notes)])

    def as_csv(self) -> str:
        """The summary as CSV. Text that a spreadsheet would run as a formula gains a leading apostrophe."""
        lead, notes = (_csv([line] for line in lines) for lines in (self.lead, self.notes))
        return "\n".join(filter(None, [lead, *(table.as_csv() for table in self.tables), notes]))

    def __repr__(self) -> str:
        return self.as_text()


def _csv(rows: Iterable[Sequence[str]]) -> str:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(for_spreadsheet, row) for row in rows)
    return file.getvalue()
