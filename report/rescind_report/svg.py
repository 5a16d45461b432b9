"""The parts that every chart is drawn from."""

import math
from collections.abc import Iterator, Sequence
from xml.sax.saxutils import escape

COLOURS = ("#1f6f8b", "#c2571a", "#4c8c2b", "#7a4fa3", "#a8324e", "#5b6770")
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 520, 220, 44, 508, 16, 180
INK, GRID = "#55616b", "#e2e7eb"


def frame(top: float) -> Iterator[str]:
    for step in range(6):
        yield line(LEFT, down(step / 5), RIGHT, down(step / 5), GRID)
        yield text(LEFT - 8, down(step / 5) + 4, f"{top * step / 5:.3g}", "end")


def round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(max(value, 1e-9)))
    return next(
        step * unit for step in (1.25, 1.5, 2, 2.5, 5, 7.5, 10, 12.5) if step * unit > 1.04 * value
    )


def across(share: float) -> float:
    return LEFT + share * (RIGHT - LEFT)


def down(share: float) -> float:
    return BOTTOM - min(1, max(0, share)) * (BOTTOM - TOP)


def line(x1: float, y1: float, x2: float, y2: float, colour: str, more: str = "") -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}"{more}/>'


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = INK) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{_escaped(words)}</text>'


def document(title: str, parts: Sequence[str], height: float = HEIGHT) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img" '
        f'font-family="Noto Sans, system-ui, sans-serif" font-size="12">'
        f"<title>{_escaped(title)}</title>{''.join(parts)}</svg>"
    )


def _escaped(words: str) -> str:
    """Keep a user's text from being markup. XML has no way to write a control character."""
    return escape("".join(letter if letter.isprintable() else " " for letter in words))
