"""A table's figures as an SVG plot: bars or curves, each with its margin."""

from collections.abc import Iterator, Sequence

from rescind_core.quality import Estimate
from rescind_ledger.figures.table import Curves, Series, Table
from rescind_report import svg
from rescind_report.svg import BELOW, BOTTOM, COLOURS, GAP, INK, LINE, RIGHT, WIDTH, Frame, Label

_MOST_BARS, _BAR, _SWATCH = 40, "#9cc6d6", 14


def of(table: Table) -> str | None:
    if table.curves and any(table.curves.lines.values()):
        return _curves(table.title, table.curves)
    bars = [(row[0], bar) for row, bar in zip(table.rows, table.bars, strict=False) if bar]
    return _bars(table.title, bars) if 0 < len(bars) <= _MOST_BARS else None


def _bars(title: str, bars: Sequence[tuple[str, Estimate]]) -> str:
    names = [svg.shortened(name, WIDTH / 2) for name, _ in bars]
    left = GAP + max(map(svg.width_of, names))
    highest = max(bar.value + bar.margin for _, bar in bars)
    end, bottom = 1.0 if 0.75 < highest <= 1 else svg.round_up(highest), LINE * len(bars) + 4
    ticks = [(left + (RIGHT - left) * share, svg.number(end * share)) for share in (0, 0.5, 1)]
    parts = [svg.line(x, 0, x, bottom, svg.GRID) for x, _ in ticks]
    for place, (name, (_, bar)) in enumerate(zip(names, bars, strict=True)):
        y = LINE * (place + 0.6)
        low, middle, high = (
            left + (RIGHT - left) * max(0, bar.value + way * bar.margin) / end for way in (-1, 0, 1)
        )
        parts += [
            svg.text(left - GAP, y + 4, name, "end"),
            svg.line(left, y, middle, y, _BAR, f' stroke-width="{LINE - 5}"'),
            svg.line(low, y, high, y, INK),
        ]
    parts += svg.spaced([Label(x, bottom + LINE - 3, words) for x, words in ticks])
    return svg.document(title, parts, bottom + LINE - 3)


def _curves(title: str, curves: Curves) -> str:
    lines = list(curves.lines.items())[: len(COLOURS)]
    points = [point for _, line in lines for point in line]
    last = max(x for x, _ in points)
    end, frame, parts = (1.0 if 0.75 < last <= 1 else svg.round_up(last)), Frame(1.0), []
    if curves.kind == "calibration":
        frame = Frame(end := min(1, max(end, svg.round_up(max(y.value for _, y in points)))))
        parts.append(svg.line(frame.left, BOTTOM, RIGHT, svg.TOP, INK, svg.DASHED))
    parts += frame.grid()
    parts += frame.axis(((n / 5, svg.number(end * n / 5)) for n in range(6)), curves.across)
    start = [(0.0, Estimate(value=1, margin=0))] * (curves.kind == "survival")
    for colour, (_, line) in zip(COLOURS, lines, strict=False):
        parts += _line(frame, [(x / end, y) for x, y in [*start, *line]], colour)
    legend, y = _legend([name for name, _ in lines], BELOW + 2 * LINE + 2)
    if more := len(curves.lines) - len(lines):
        legend.append(svg.text(1, y := y + LINE, f"{more} more are in the table", "start"))
    return svg.document(title, [*parts, *legend], y)


def _line(frame: Frame, line: Series, colour: str) -> Iterator[str]:
    def edge(way: int) -> list[tuple[float, float]]:
        return [(frame.across(x), frame.down(y.value + way * y.margin)) for x, y in line]

    band = svg.points([*edge(1), *reversed(edge(-1))])
    yield f'<polygon points="{band}" fill="{colour}" opacity="0.15"/>'
    yield svg.polyline(edge(0), colour)


def _legend(names: Sequence[str], y: float) -> tuple[list[str], float]:
    """Return the names beside their colours, in rows from `y` on, and the height of the last."""
    parts, x, indent = [], 0.0, _SWATCH + GAP
    for colour, name in zip(COLOURS, names, strict=False):
        words = svg.shortened(name, WIDTH - indent)
        if x + (needed := indent + svg.width_of(words)) > WIDTH:
            x, y = 0, y + LINE
        parts += [
            svg.line(x, y - 4, x + _SWATCH, y - 4, colour, ' stroke-width="3"'),
            svg.text(x + indent, y, words, "start"),
        ]
        x += needed + 2 * GAP
    return parts, y
