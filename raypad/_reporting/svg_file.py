"""A plot as an SVG file that stands alone. It takes a millisecond, where matplotlib takes a fifth of a second."""

from xml.etree.ElementTree import Element, SubElement, tostring

from raypad._metrics.curve import Floats
from raypad._reporting.escaping import shortened
from raypad._reporting.plots import Line, Pen, Plot

# In pixels.
_SIDE = 340
_LEFT = 62
_TOP = 36
_WIDTH = _LEFT + _SIDE + 28
_LEGEND_TOP = _TOP + _SIDE + 62
_LEGEND_ROW_HEIGHT = 17
_LINE_WIDTH = 1.6

_LONGEST_TEXT = 46


def draw(plot: Plot, title: str) -> bytes:
    """On white, so that it can be read on a dark page too."""
    height = _LEGEND_TOP + _LEGEND_ROW_HEIGHT * len(plot.lines)
    svg = Element(
        "svg",
        xmlns="http://www.w3.org/2000/svg",
        width=str(_WIDTH),
        height=str(height),
        viewBox=f"0 0 {_WIDTH} {height}",
        style="font: 12px sans-serif",
    )
    _add(svg, "rect", width="100%", height="100%", fill="white")
    _add_text(svg, title, x=_LEFT + _SIDE / 2, y=_TOP - 14, font_weight="bold")
    _add_axes(svg, plot)
    for number, line in enumerate(plot.lines):
        _add_curve(svg, line)
        y = _LEGEND_TOP + _LEGEND_ROW_HEIGHT * number
        _add(svg, "path", d=f"M{_LEFT} {y - 4}h32", **_stroke(line.pen))
        _add_text(svg, line.label, x=_LEFT + 40, y=y, anchor="start")
    return tostring(svg, encoding="unicode").encode()


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})


def _add_text(svg: Element, text: str, *, anchor: str = "middle", **attributes: object) -> None:
    _add(svg, "text", fill="#1b2330", text_anchor=anchor, **attributes).text = shortened(text, _LONGEST_TEXT)


def _x(position: float) -> float:
    return round(_LEFT + _SIDE * position, 1)


def _y(position: float) -> float:
    return round(_TOP + _SIDE * (1 - position), 1)


def _add_axes(svg: Element, plot: Plot) -> None:
    for x, text in plot.x_ticks:
        _add(svg, "path", d=f"M{_x(x)} {_TOP}v{_SIDE}", stroke="#e6e6e6")
        _add_text(svg, text, x=_x(x), y=_y(0) + 16)
    for y, text in plot.y_ticks:
        _add(svg, "path", d=f"M{_LEFT} {_y(y)}h{_SIDE}", stroke="#e6e6e6")
        _add_text(svg, text, x=_LEFT - 6, y=_y(y) + 4, anchor="end")
    for x, y, to_x, to_y in plot.guides:
        _add(svg, "path", d=f"M{_x(x)} {_y(y)}L{_x(to_x)} {_y(to_y)}", stroke="#8a8a8a", stroke_dasharray="3 3")
    _add(svg, "rect", x=_LEFT, y=_TOP, width=_SIDE, height=_SIDE, fill="none", stroke="#8a8a8a")
    _add_text(svg, plot.x_title, x=_x(0.5), y=_y(0) + 36)
    _add_text(svg, plot.y_title, transform=f"translate(18 {_y(0.5)}) rotate(-90)")


def _add_curve(svg: Element, line: Line) -> None:
    _add(svg, "polyline", points=_coordinates(line.points), fill="none", **_stroke(line.pen))
    for x, y in line.marks.tolist():
        _add(svg, "circle", cx=_x(x), cy=_y(y), r=3, fill="white", stroke=line.pen.colour, stroke_width=_LINE_WIDTH)


def _coordinates(points: Floats) -> str:
    return " ".join(f"{_x(x)},{_y(y)}" for x, y in points.tolist())


def _stroke(pen: Pen) -> dict[str, object]:
    dashes = " ".join(f"{dash * _LINE_WIDTH:.1f}" for dash in pen.dashes)
    return {"stroke": pen.colour, "stroke_width": _LINE_WIDTH, "stroke_dasharray": dashes or "none"}
