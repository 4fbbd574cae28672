"""Tables as Markdown."""

from collections.abc import Sequence

from raypad._reporting.escaping import as_markdown
from raypad._reporting.report_table import ReportTable


def markdown(table: ReportTable, explanation: str) -> str:
    """Small print goes in brackets."""
    number_columns = len(table.headers) - table.text_columns
    lines = [
        f"### {as_markdown(table.title)}",
        "",
        _row(table.headers),
        "|" + "---|" * table.text_columns + "--:|" * number_columns,
    ]
    for row in table.rows:
        lines.append(
            _row([f"{field.text} ({field.small_print})" if field.small_print else field.text for field in row])
        )
    if explanation:
        lines += ["", as_markdown(explanation)]
    return "\n".join(lines) + "\n"


def _row(texts: Sequence[str]) -> str:
    return "| " + " | ".join(map(as_markdown, texts)) + " |"
