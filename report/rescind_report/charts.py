"""The charts of a job's spending, and of its quality from model to model."""

from collections.abc import Sequence

from rescind_core.quality import Estimate
from rescind_report import svg
from rescind_report.svg import COLOURS

_CAP = "#b3261e"

Series = Sequence[tuple[float, float]]


def spending(series: Sequence[Series], cap: float) -> str:
    """Draw each series' running ε after each charge, and the dataset's budget `cap` as a line."""
    top = svg.round_up(max([cap, *(y for one in series for _, y in one)]))
    end = max([1.0, *(x for one in series for x, _ in one)])
    parts = list(svg.frame(top))
    for colour, one in zip(COLOURS, series, strict=False):
        points = " ".join(
            f"{svg.across(x / end):.1f},{svg.down(y / top):.1f}" for x, y in [(0, 0), *one]
        )
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
    parts += [
        svg.line(
            svg.LEFT,
            svg.down(cap / top),
            svg.RIGHT,
            svg.down(cap / top),
            _CAP,
            ' stroke-dasharray="5 4"',
        ),
        svg.text(svg.LEFT + 6, svg.down(cap / top) - 5, f"budget: ε = {cap:g}", "start", _CAP),
        svg.text(svg.LEFT, svg.BOTTOM + 16, "0"),
        svg.text(svg.RIGHT, svg.BOTTOM + 16, f"{end:,.0f}", "end"),
        svg.text(svg.across(0.5), svg.BOTTOM + 32, "charges so far"),
    ]
    return svg.document(f"Running ε against the dataset's budget of {cap:g}", parts)


def quality(figures: Sequence[tuple[str, Estimate]], metric: str) -> str:
    """Draw each figure with its margin."""
    highest = max(figure.value + figure.margin for _, figure in figures)
    top = svg.round_up(highest) if "error" in metric else 1.0
    parts, shown = list(svg.frame(top)), figures[-6:]
    for place, (label, figure) in enumerate(shown):
        x, y = svg.across((place + 0.5) / len(shown)), svg.down(figure.value / top)
        low, high = (svg.down((figure.value + way * figure.margin) / top) for way in (-1, 1))
        parts += [
            svg.line(x, low, x, high, COLOURS[0], ' stroke-width="2" opacity="0.45"'),
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4.5" fill="{COLOURS[0]}"/>',
            svg.text(x + 9, y + 4, f"{figure.value:.3g}", "start"),
            svg.text(x, svg.BOTTOM + 16, label),
        ]
    return svg.document(f"{metric} on the holdout", parts)
