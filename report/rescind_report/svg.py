"""The parts that every chart is drawn from.

A chart is as narrow as a phone's screen, so that its text is never scaled down there. The
console's charts.css and report.typ keep it from growing much beyond that.
"""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise
from typing import NamedTuple
from xml.sax.saxutils import escape

COLOURS = ("#1f6f8b", "#c2571a", "#4c8c2b", "#7a4fa3", "#a8324e", "#5b6770")
WIDTH, RIGHT, TOP, BOTTOM = 312, 306, 22, 162
FONT, LINE, GAP = 12, 17, 6
BELOW = BOTTOM + LINE + 4
"""Where the labels below a frame stand."""
INK, GRID = "#55616b", "#e2e7eb"
DASHED = ' stroke-dasharray="5 4"'


class Label(NamedTuple):
    x: float
    """Its centre."""
    y: float
    words: str


@dataclass(frozen=True)
class Frame:
    """The area that figures are plotted in, with a scale from 0 to `top` on its left."""

    top: float

    @cached_property
    def left(self) -> float:
        return GAP + max(width_of(number(self.top * step / 5)) for step in range(6))

    def across(self, share: float) -> float:
        return self.left + share * (RIGHT - self.left)

    def down(self, value: float) -> float:
        return BOTTOM - min(1, max(0, value / self.top)) * (BOTTOM - TOP)

    def grid(self) -> Iterator[str]:
        for value in (self.top * step / 5 for step in range(6)):
            yield line(self.left, self.down(value), RIGHT, self.down(value), GRID)
            yield text(self.left - GAP, self.down(value) + 4, number(value), "end")

    def axis(self, ticks: Iterable[tuple[float, str]], name: str) -> Iterator[str]:
        """Yield the labels below the frame. Each tick is a share of its width, and its words."""
        yield from spaced([Label(self.across(x), BELOW, words) for x, words in ticks])
        yield text(self.across(0.5), BELOW + LINE, name)


def round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(max(value, 1e-9)))
    return next(
        step * unit for step in (1.25, 1.5, 2, 2.5, 5, 7.5, 10, 12.5) if step * unit > 1.04 * value
    )


def number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def width_of(words: str) -> float:
    """Return a text's width in a wide font. The reader's system picks the font, not we."""
    return FONT * sum(map(_ems, words))


def _ems(letter: str) -> float:
    if letter in "fijlrtI .,:;'!()-":
        return 0.42
    if letter.isascii() and letter.isalnum() and letter not in "mwMW":
        return 0.79 if letter.isupper() else 0.64
    return 1.3 if unicodedata.category(letter) == "So" else 1.1  # "So" has the emoji.


def shortened(words: str, room: float) -> str:
    """Cut out the middle of a text that is too wide, as names often differ only at the end."""
    short, keep = words, min(len(words) // 2, int(room / GAP))
    while width_of(short) > room and keep:
        short, keep = f"{words[:keep]}…{words[-keep:]}", keep - 1
    return short


def spaced(labels: Sequence[Label], left: float = 0) -> Iterator[str]:
    """Yield a row of labels, or every n-th if they would touch. The last is always there."""
    halves = [width_of(one.words) / 2 for one in labels]
    placed = [
        (min(max(one.x, left + half), WIDTH - half), half, one)
        for one, half in zip(labels, halves, strict=True)
    ]
    thinned = (placed[::-stride] for stride in count(1))
    row = next(
        row
        for row in thinned
        if all(x - other >= half + rest + GAP for (x, half, _), (other, rest, _) in pairwise(row))
    )
    return (text(x, one.y, one.words) for x, _, one in reversed(row))


def line(x1: float, y1: float, x2: float, y2: float, colour: str, more: str = "") -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}"{more}/>'


def polyline(places: Iterable[tuple[float, float]], colour: str) -> str:
    return f'<polyline points="{points(places)}" fill="none" stroke="{colour}" stroke-width="2"/>'


def points(places: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in places)


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = INK) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{_escaped(words)}</text>'


def document(title: str, parts: Iterable[str], last_line: float) -> str:
    """Return the chart. `last_line` is the height at which its lowest text stands."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {last_line + GAP}" '
        f'class="chart" role="img" font-family="Noto Sans, system-ui, sans-serif" '
        f'font-size="{FONT}"><title>{_escaped(title)}</title>{"".join(parts)}</svg>'
    )


def _escaped(words: str) -> str:
    """Keep a user's text from being markup. XML has no way to write a control character."""
    return escape("".join(letter if letter.isprintable() else " " for letter in words))
