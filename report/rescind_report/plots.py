"""A table's figures as an SVG plot: bars or curves, each with its margin."""

from collections.abc import Iterator

from rescind_core.quality import Estimate
from rescind_ledger.figures.table import Curves, Table
from rescind_report import svg
from rescind_report.svg import BOTTOM, COLOURS, INK, LEFT, RIGHT

_MOST_BARS, _BAR, _NAMES, _MOST_LETTERS = 40, 16, 150, 22


def of(table: Table) -> str | None:
    if table.curves and any(table.curves.lines.values()):
        return _curves(table.title, table.curves)
    bars = [(row[0], bar) for row, bar in zip(table.rows, table.bars, strict=False) if bar]
    return _bars(table.title, bars) if 0 < len(bars) <= _MOST_BARS else None


def _bars(title: str, bars: list[tuple[str, Estimate]]) -> str:
    scale = (RIGHT - _NAMES) / max(1e-9, *(bar.value + bar.margin for _, bar in bars))
    parts = []
    for place, (name, bar) in enumerate(bars):
        y = _BAR * (place + 0.8)
        low, middle, high = (
            _NAMES + scale * max(0, bar.value + way * bar.margin) for way in (-1, 0, 1)
        )
        parts += [
            svg.text(_NAMES - 6, y + 4, _short(name), "end"),
            svg.line(_NAMES, y, middle, y, "#9cc6d6", f' stroke-width="{_BAR - 4}"'),
            svg.line(low, y, high, y, INK),
        ]
    return svg.document(title, parts, _BAR * (len(bars) + 0.6))


def _curves(title: str, curves: Curves) -> str:
    lines = list(curves.lines.items())[: len(COLOURS)]
    points = [point for _, line in lines for point in line]
    last = max(x for x, _ in points)
    end, top = (1.0 if 0.75 < last <= 1 else svg.round_up(last)), 1.0
    parts = []
    if curves.kind == "calibration":
        end = top = min(1, max(end, svg.round_up(max(y.value for _, y in points))))
        parts.append(svg.line(LEFT, BOTTOM, RIGHT, svg.TOP, INK, ' stroke-dasharray="5 4"'))
    parts += svg.frame(top)
    parts += (
        svg.text(svg.across(n / 5), BOTTOM + 16, f"{end * n / 5:g}", "end" if n == 5 else "middle")
        for n in range(6)
    )
    parts.append(svg.text(svg.across(0.5), BOTTOM + 32, curves.across))
    for place, (colour, (name, line)) in enumerate(zip(COLOURS, lines, strict=False)):
        start = [(0.0, Estimate(value=1, margin=0))] * (curves.kind == "survival")
        parts += _line(
            [(x / end, y.value / top, y.margin / top) for x, y in [*start, *line]], colour
        )
        row, column = divmod(place, 3)
        parts.append(
            svg.text(
                LEFT + 155 * column, BOTTOM + 50 + 15 * row, f"— {_short(name)}", "start", colour
            )
        )
    if more := len(curves.lines) - len(lines):
        parts.append(svg.text(RIGHT, BOTTOM + 32, f"{more} more are in the table", "end"))
    return svg.document(title, parts, BOTTOM + 57 + 15 * (len(lines) > 3))


def _line(points: list[tuple[float, float, float]], colour: str) -> Iterator[str]:
    def edge(way: int) -> list[str]:
        return [f"{svg.across(x):.1f},{svg.down(y + way * margin):.1f}" for x, y, margin in points]

    band = " ".join([*edge(1), *reversed(edge(-1))])
    yield f'<polygon points="{band}" fill="{colour}" opacity="0.15"/>'
    yield f'<polyline points="{" ".join(edge(0))}" fill="none" stroke="{colour}" stroke-width="2"/>'


def _short(name: str) -> str:
    return name if len(name) <= _MOST_LETTERS else name[: _MOST_LETTERS - 1] + "…"
