"""Tables as Markdown, LaTeX and CSV. Whatever a name holds, it stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from recap.experiments.tables.results import Figure
from recap.experiments.tables.table import Cell, LeftOut, Line, ResultsTable
from recap.metrics.predictions import as_spreadsheet_text

_MISSING = "\N{EN DASH}"
_FIGURE_PARTS = tuple(Figure.model_fields)
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)|(?<=www)\.")
_LATEX_SIGNS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # A bracket or a star would be read as an argument of the line break before it; the others form ligatures.
    **{sign: f"{{{sign}}}" for sign in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    _MISSING: r"\textendash{}",
}
_LATEX_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def _one_line(text: str) -> str:
    return " ".join("".join(sign if sign.isprintable() else " " for sign in text).split())


def _printed(cell: Cell) -> tuple[str, str]:
    """What a cell shows, and what stands below it."""
    if not isinstance(cell, Figure):
        return _MISSING if cell is None else f"{cell:,}" if isinstance(cell, int) else cell, ""
    below = "" if cell.low is None else f"[{cell.low:z.3f}, {cell.high:z.3f}]"
    if cell.p_value is not None:
        return f"{cell.value:+z.3f} (p {cell.p_value:.3f})", below
    return f"{cell.value:.3f}" + ("" if cell.deviation is None else f" ± {cell.deviation:.3f}"), below


def _groups(table: ResultsTable) -> Iterator[tuple[str, list[Line]]]:
    return ((group, list(lines)) for group, lines in groupby(table.lines, key=lambda line: line.group))


def _with_endnotes(tables: Sequence[ResultsTable | LeftOut]) -> tuple[list[ResultsTable | LeftOut], list[str], str]:
    """For a document: tables that refer to their notes by number, those notes, and the signature that they share."""
    shown = [table for table in tables if isinstance(table, ResultsTable)]
    notes = list(dict.fromkeys(note for table in shown for note in table.notes))

    def referring(table: ResultsTable) -> ResultsTable:
        numbers = ", ".join(map(str, sorted({notes.index(note) + 1 for note in table.notes})))
        return replace(table, notes=[f"Notes: {numbers}."] if numbers else [], signature="")

    return [referring(each) if isinstance(each, ResultsTable) else each for each in tables], notes, shown[0].signature


def markdown_text(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", _one_line(text))


def markdown(table: ResultsTable, *, level: int = 2, signed: bool = True) -> str:
    rows = [[markdown_text(head) for head in (table.corner, *table.columns)]]
    for group, lines in _groups(table):
        if group:
            rows.append([f"**{markdown_text(group)}**", *[""] * len(table.columns)])
        for line in lines:
            shown, below = zip(*map(_printed, line.cells), strict=True)
            rows.append([markdown_text(text) for text in (line.label, *shown)])
            if any(below):
                rows.append(["", *below])
    widths = [max(4, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    body = [f"| {' | '.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])} |" for row in rows]
    parts = [f"{'#' * level} {markdown_text(table.caption)}", "\n".join(body), markdown_text(" ".join(table.notes))]
    if signed and table.signature:
        parts.append(f"Signature: {markdown_code(table.signature)}")
    return "\n\n".join(filter(None, parts)) + "\n"


def markdown_document(tables: Sequence[ResultsTable | LeftOut], plots: Sequence[str]) -> str:
    tables, notes, signature = _with_endnotes(tables)
    parts = ["# Tables\n", f"Signature: {markdown_code(signature)}\n"]
    parts += [markdown(each) if isinstance(each, ResultsTable) else markdown_text(str(each)) + "\n" for each in tables]
    parts += ["## Notes\n", "".join(f"{number}. {markdown_text(note)}\n" for number, note in enumerate(notes, 1))]
    return "\n".join([*parts, *(f"![{name.removesuffix('.png')}]({name})\n" for name in plots)])


def markdown_code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {_one_line(text)} {fence}" if "`" in text else f"`{_one_line(text)}`"


def _latex_sign(sign: str) -> str:
    if sign in _LATEX_SIGNS or sign.isascii():
        return _LATEX_SIGNS.get(sign, sign)
    letter, *accents = list(unicodedata.normalize("NFD", sign))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _LATEX_ACCENTS:
        return f"\\{_LATEX_ACCENTS[accents[0]]}{{{letter}}}"
    return f"(U+{ord(sign):04X})"  # pdflatex stops at a character that its fonts lack.


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_sign, unicodedata.normalize("NFC", _one_line(text)))))


def _latex_figure(text: str) -> str:
    return re.sub(r"-(?=\d)", "$-$", latex_text(text))


def _latex_signature(signature: str) -> str:
    fields = r"\textbar{}\allowbreak{}".join(map(latex_text, signature.split("|")))
    return rf"\par\tiny Signature: {fields}\par" if signature else r"\par"


def latex(table: ResultsTable) -> str:
    """Needs booktabs and graphicx. A table that is too wide or too tall for the page shrinks to fit."""

    def row(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    body = [r"\toprule", row([latex_text(head) for head in (table.corner, *table.columns)])]
    for group, lines in _groups(table):
        body.append(r"\midrule")
        if group:
            body.append(row([rf"\multicolumn{{{1 + len(table.columns)}}}{{l}}{{\textit{{{latex_text(group)}}}}}"]))
        for line in lines:
            shown, below = zip(*map(_printed, line.cells), strict=True)
            body.append(row([latex_text(line.label), *map(_latex_figure, shown)]))
            if any(below):
                body.append(row(["", *(rf"{{\scriptsize {_latex_figure(text)}}}" for text in below)]))
    return "\n".join(
        [
            r"\begin{table}[!htbp]",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{latex_text(table.caption)}}}\smallskip",
            r"\resizebox*{!}{\ifdim\totalheight>0.8\textheight 0.8\textheight\else\totalheight\fi}{%",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
            *body,
            r"\bottomrule",
            r"\end{tabular}}}",
            rf"\par\smallskip\raggedright\footnotesize {latex_text(' '.join(table.notes))}",
            _latex_signature(table.signature),
            r"\end{table}",
            "",
        ]
    )


def latex_document(tables: Sequence[ResultsTable | LeftOut]) -> str:
    head = [
        r"\documentclass{article}",
        r"\usepackage[a4paper,margin=18mm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\makeatletter\renewcommand{\@makecaption}[2]{\textbf{#2}\par}\makeatother % The titles hold the numbers.",
        r"\begin{document}",
    ]
    tables, notes, signature = _with_endnotes(tables)
    left_out = [rf"\noindent {latex_text(str(table))}\par" for table in tables if isinstance(table, LeftOut)]
    shown = [latex(table) for table in tables if isinstance(table, ResultsTable)]
    listed = [rf"\noindent {number}. {latex_text(note)}\par" for number, note in enumerate(notes, 1)]
    ending = [r"\clearpage\section*{Notes}\raggedright", *listed, _latex_signature(signature)]
    return "\n".join([*head, *left_out, *shown, *ending, r"\end{document}", ""])


def csv_of(tables: Sequence[ResultsTable]) -> str:
    """One figure a line, so that a program need not take cells apart."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["table", "group", "row", "column", *_FIGURE_PARTS, "marks", "signature"])
    for table in tables:
        for line in table.lines:
            for column, cell in zip(table.columns, line.cells, strict=True):
                if cell is not None:
                    parts = cell.model_dump() if isinstance(cell, Figure) else {"value": cell}
                    cells = [table.title, line.group, line.label, column, *map(parts.get, _FIGURE_PARTS)]
                    cells += [" ".join(table.marks), table.signature]
                    writer.writerow(as_spreadsheet_text(_one_line(x)) if isinstance(x, str) else x for x in cells)
    return stream.getvalue()


def render(tables: Sequence[ResultsTable], form: str) -> str:
    """`form` is md, latex or csv."""
    return csv_of(tables) if form == "csv" else "\n".join(map(markdown if form == "md" else latex, tables))
