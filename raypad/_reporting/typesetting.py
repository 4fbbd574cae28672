"""A table as Markdown and as LaTeX."""

from collections.abc import Sequence

from raypad._reporting.escaping import as_latex, as_markdown
from raypad._reporting.report_table import Field, ReportTable


def markdown(table: ReportTable) -> str:
    """Small print goes in brackets."""
    number_columns = len(table.headers) - table.text_columns
    lines = [
        f"### {as_markdown(table.title)}",
        "",
        _markdown_row(table.headers),
        "|" + "---|" * table.text_columns + "--:|" * number_columns,
    ]
    for row in table.rows:
        texts = []
        for field in row:
            texts.append(f"{field.text} ({field.small_print})" if field.small_print else field.text)
            texts += [""] * (field.span - 1)
        lines.append(_markdown_row(texts))
    return "\n".join(lines) + "\n"


def _markdown_row(texts: Sequence[str]) -> str:
    return "| " + " | ".join(map(as_markdown, texts)) + " |"


def latex(table: ReportTable) -> str:
    """It needs the package booktabs. Small print gets a row of its own, which keeps the table narrow."""
    number_columns = len(table.headers) - table.text_columns
    alignment = "l" * table.text_columns + "r" * number_columns
    lines = [
        r"\begin{table*}\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{as_latex(table.title)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _latex_row([as_latex(header) for header in table.headers]),
        r"\midrule",
    ]
    for row in table.rows:
        lines.append(_latex_row([_latex_cell(field) for field in row]))
        if any(field.small_print for field in row):
            lines.append(_latex_row([rf"{{\tiny {as_latex(field.small_print)}}}" for field in row]))
    lines += [r"\bottomrule", r"\end{tabular}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_cell(field: Field) -> str:
    text = as_latex(field.text)
    if field.span == 1:
        return text
    return rf"\multicolumn{{{field.span}}}{{l}}{{{text}}}"
