"""A table for the page, for CSV and for LaTeX. Users' text stays text in each."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass

from praxis_eval.report.phrases import number

Value = str | int | float | None

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
    | {character: f"{{{character}}}" for character in "[*"}  # A line break would take them.
)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Value]]

    def csv(self) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerows(map(_inert, row) for row in (self.header, *self.rows))
        return text.getvalue().encode("utf-8-sig")  # Spreadsheets read UTF-8 only with the mark.

    def latex(self) -> bytes:
        header, *rows = (
            " & ".join(number(value).translate(_LATEX) for value in row) + r" \\"
            for row in (self.header, *self.rows)
        )
        begin = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        lines = [begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""]
        return "\n".join(lines).encode()


def _inert(value: Value) -> Value:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value
