"""What a result shows in a notebook, as HTML or as plain text. The HTML takes its colours from the notebook's theme."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

from raypad._reporting import svg_file, terminal
from raypad._reporting.formatting import header_hint
from raypad._reporting.plots import Plot
from raypad._reporting.report_table import ReportTable
from raypad._runtime.console import printable

# Without these, MathJax would take what lies between two dollar signs in a name for a formula.
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Figure:
    plot: Plot
    title: str


# A text is a paragraph.
Block = str | ReportTable | Figure


def as_text(blocks: Iterable[Block]) -> str:
    texts = []
    for block in blocks:
        if isinstance(block, str):
            texts.append(printable(block))
        elif isinstance(block, ReportTable):
            texts.append(terminal.table_as_text(block))
    return "\n".join(texts).strip()


def as_html(blocks: Iterable[Block]) -> str:
    root = Element("div", {"class": _NO_MATHEMATICS})
    for block in blocks:
        if isinstance(block, str):
            _add_paragraph(root, block)
        elif isinstance(block, ReportTable):
            _add_table(root, block)
        elif block.plot.lines:
            _add_figure(root, block)
    return tostring(root, encoding="unicode", method="html")


def _add_paragraph(root: Element, text: str) -> None:
    SubElement(root, "p", style="margin: 0.4em 0; max-width: 60em").text = text


def _add_table(root: Element, table: ReportTable) -> None:
    def alignment(position: int) -> str:
        if position < table.text_columns:
            return "text-align: left; vertical-align: top"
        return "text-align: right; vertical-align: top; white-space: nowrap"

    SubElement(SubElement(root, "p", style="margin: 1em 0 0.3em"), "b").text = table.title
    scroller = SubElement(root, "div", style="overflow-x: auto")
    element = SubElement(scroller, "table", style="margin: 0 0 0.5em; table-layout: auto")
    head = SubElement(SubElement(element, "thead"), "tr")
    for position, header in enumerate(table.headers):
        _fill_cell(SubElement(head, "th", style=alignment(position)), header, header_hint(header))
    body = SubElement(element, "tbody")
    for row in table.rows:
        cells = SubElement(body, "tr")
        for position, field in enumerate(row):
            cell = SubElement(cells, "td", style=alignment(position), colspan=str(field.span))
            _fill_cell(cell, field.text, field.small_print, strong=field.strong)
    if table.note:
        _add_paragraph(root, table.note)


def _fill_cell(cell: Element, text: str, small_print: str, *, strong: bool = False) -> None:
    SubElement(cell, "b" if strong else "span").text = text
    if small_print:
        SubElement(cell, "br")
        SubElement(cell, "small").text = small_print


def _add_figure(root: Element, figure: Figure) -> None:
    """As an image, since a notebook that is not trusted loses any SVG within its HTML."""
    plot = figure.plot
    encoded = base64.b64encode(svg_file.draw(plot, figure.title)).decode()
    labels = ", ".join(line.label for line in plot.lines)
    description = f"{figure.title}: {plot.y_title} against {plot.x_title}, for {labels}"
    style = "max-width: 100%; margin: 0.5em 0.5em 0.5em 0; vertical-align: top"
    SubElement(root, "img", src=f"data:image/svg+xml;base64,{encoded}", alt=description, style=style)
