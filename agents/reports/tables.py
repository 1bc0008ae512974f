"""The table of a comparison: its cells, and those as Markdown and as LaTeX. A label stays text in both."""

import math
import re
from collections.abc import Sequence

from agents.reports.standings import Standing
from agents.scoring.statistics import format_score
from regression.terminal import printable

Rows = list[list[str]]

_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "≥": r"$\geq$"}
    | {"[": "{[}", "*": "{*}"}  # at the start of a row, either would be an argument of the line break before it
)


def caption(rules: str) -> str:
    return f"Final policies ({rules}): ± is the standard error, and IQM the interquartile mean"


def cells(standings: Sequence[Standing]) -> Rows:
    """The header, and a row for each agent."""
    has_points = not all(math.isnan(own.mean_points) for own in standings)
    rows = [
        [
            "agent",
            *(["points"] if has_points else []),
            "lines",
            "IQM [95%]",
            "less the first [95%]",
            "runs",
            "calls",
            "seconds",
        ]
    ]
    for own in standings:
        mean = format_score(own.mean_lines, own.std_error, own.is_lower_bound)
        middle = format_score(own.iqm, math.nan, own.is_lower_bound)
        if not own.is_lower_bound:
            middle += _interval(own.iqm_low, own.iqm_high, own.iqm, "")
        difference = ""
        if own is not standings[0] and not math.isnan(own.difference):
            difference = _number(own.difference, own.difference, "+")
            difference += _interval(own.difference_low, own.difference_high, own.difference, "+")
        effort = ["", ""] if own.fixed else [f"{own.calls:,.0f}", f"{own.seconds:.2f}"]
        points = format_score(own.mean_points, own.points_std_error, own.is_lower_bound)
        rows.append(
            [
                own.agent,
                *(["" if math.isnan(own.mean_points) else points] if has_points else []),
                mean,
                middle,
                difference,
                f"{own.replications:,}",
                *effort,
            ]
        )
    return rows


def _number(value: float, size: float, sign: str) -> str:
    return f"{value:{sign},.{1 if abs(size) < 100 else 0}f}"


def _interval(low: float, high: float, size: float, sign: str) -> str:
    return "" if math.isnan(low) else f" [{_number(low, size, sign)}, {_number(high, size, sign)}]"


def markdown(rows: Rows, notes: Sequence[str]) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", printable(cell))

    header, *body = ([text(cell) for cell in row] for row in rows)
    alignment = [":--", *["--:"] * (len(header) - 1)]
    table = [f"| {' | '.join(row)} |" for row in (header, alignment, *body)]
    return "\n".join([*table, "", *(f"- {text(note)}." for note in notes), ""])


def latex(rows: Rows, notes: Sequence[str]) -> str:
    """A tabular for `\\input`, with the notes beneath it."""

    def text(cell: str) -> str:
        return printable(cell).translate(_LATEX)

    def line(row: list[str]) -> str:
        numbers = (text(cell).replace("-", "$-$") for cell in row[1:])
        return " & ".join([text(row[0]), *numbers]) + r" \\"

    header, *body = rows
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"{\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            line(header),
            r"\midrule",
            *map(line, body),
            r"\bottomrule",
            r"\end{tabular}",
            r"\par\smallskip",
            *(f"{text(note)}." for note in notes),
            r"\par}",
            "",
        ]
    )
