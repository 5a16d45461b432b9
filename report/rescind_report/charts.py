"""Small SVG charts for the console and the report. They hold no text that a user wrote."""

import math
from collections.abc import Iterator, Sequence
from xml.sax.saxutils import escape

from rescind_ledger.entries.coordinator import Estimate

COLOURS = ("#1f6f8b", "#c2571a", "#4c8c2b", "#7a4fa3", "#a8324e", "#5b6770")
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 220, 44, 508, 16, 180
_INK, _GRID, _CAP = "#55616b", "#e2e7eb", "#b3261e"

Series = Sequence[tuple[float, float]]


def spending(series: Sequence[Series], cap: float) -> str:
    """Draw each series' running ε after each charge, and the dataset's budget `cap` as a line."""
    top = _round_up(max([cap, *(y for one in series for _, y in one)]))
    end = max([1.0, *(x for one in series for x, _ in one)])
    parts = list(_frame(top))
    for colour, one in zip(COLOURS, series, strict=False):
        points = " ".join(f"{_x(x / end):.1f},{_y(y / top):.1f}" for x, y in [(0, 0), *one])
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
    parts += [
        _line(_LEFT, _y(cap / top), _RIGHT, _y(cap / top), _CAP, ' stroke-dasharray="5 4"'),
        _text(_LEFT + 6, _y(cap / top) - 5, f"budget: ε = {cap:g}", "start", _CAP),
        _text(_LEFT, _BOTTOM + 16, "0"),
        _text(_RIGHT, _BOTTOM + 16, f"{end:,.0f}", "end"),
        _text(_x(0.5), _BOTTOM + 32, "charges so far"),
    ]
    return _svg(f"Running ε against the dataset's budget of {cap:g}", parts)


def quality(figures: Sequence[tuple[str, Estimate]], metric: str) -> str:
    """Draw each figure with the margin of its privacy noise."""
    highest = max(figure.value + figure.margin for _, figure in figures)
    top = 1.0 if metric == "Accuracy" else _round_up(highest)
    parts, shown = list(_frame(top)), figures[-6:]
    for place, (label, figure) in enumerate(shown):
        x, y = _x((place + 0.5) / len(shown)), _y(figure.value / top)
        low, high = (_y((figure.value + way * figure.margin) / top) for way in (-1, 1))
        parts += [
            _line(x, low, x, high, COLOURS[0], ' stroke-width="2" opacity="0.45"'),
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4.5" fill="{COLOURS[0]}"/>',
            _text(x + 9, y + 4, f"{figure.value:.3g}", "start"),
            _text(x, _BOTTOM + 16, label),
        ]
    return _svg(f"{metric} on the holdout", parts)


def _frame(top: float) -> Iterator[str]:
    for step in range(6):
        yield _line(_LEFT, _y(step / 5), _RIGHT, _y(step / 5), _GRID)
        yield _text(_LEFT - 8, _y(step / 5) + 4, f"{top * step / 5:.3g}", "end")


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(max(value, 1e-9)))
    return next(
        step * unit for step in (1.25, 1.5, 2, 2.5, 5, 7.5, 10, 12.5) if step * unit > 1.04 * value
    )


def _x(share: float) -> float:
    return _LEFT + share * (_RIGHT - _LEFT)


def _y(share: float) -> float:
    return _BOTTOM - min(1, max(0, share)) * (_BOTTOM - _TOP)


def _line(x1: float, y1: float, x2: float, y2: float, colour: str, more: str = "") -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}"{more}/>'


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = _INK) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(text)}</text>'


def _svg(title: str, parts: Sequence[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'font-family="Noto Sans, system-ui, sans-serif" font-size="12">'
        f"<title>{escape(title)}</title>{''.join(parts)}</svg>"
    )
