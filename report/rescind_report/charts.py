"""The charts of a job's spending, and of its quality from model to model."""

from collections.abc import Sequence

from rescind_core.quality import Estimate
from rescind_report import svg
from rescind_report.svg import BELOW, COLOURS, GAP, LINE, RIGHT, WIDTH, Frame, Label

_CAP = "#b3261e"
_MOST_NUMBERED = 12

Series = Sequence[tuple[float, float]]


def spending(series: Sequence[Series], cap: float) -> str:
    """Draw each series' running ε after each charge, and the dataset's budget `cap` as a line."""
    frame = Frame(svg.round_up(max([cap, *(y for one in series for _, y in one)])))
    end, limit = max([1.0, *(x for one in series for x, _ in one)]), frame.down(cap)
    curves = (
        svg.polyline(((frame.across(x / end), frame.down(y)) for x, y in [(0, 0), *one]), colour)
        for colour, one in zip(COLOURS, series, strict=False)
    )
    parts = (
        *frame.grid(),
        *curves,
        svg.line(frame.left, limit, RIGHT, limit, _CAP, svg.DASHED),
        svg.text(frame.left + GAP, limit - GAP, f"budget: ε = {cap:g}", "start", _CAP),
        *frame.axis([(0, "0"), (1, f"{end:,.0f}")], "charges so far"),
    )
    title = f"Running ε against the dataset's budget of {cap:g}"
    return svg.document(title, parts, BELOW + LINE)


def quality(figures: Sequence[tuple[str, Estimate]], metric: str) -> str:
    """Draw each model's figure with its margin, and label as many as there is room for."""
    highest = max(figure.value + figure.margin for _, figure in figures)
    frame = Frame(svg.round_up(highest) if "error" in metric else 1.0)
    parts, names, values = list(frame.grid()), [], []
    step = (RIGHT - frame.left) / len(figures)
    radius = min(4, max(1.2, step / 3))
    for place, (name, figure) in enumerate(figures):
        x = frame.left + step * (place + 0.5)
        low, y, high = (frame.down(figure.value + way * figure.margin) for way in (-1, 0, 1))
        parts += [
            svg.line(x, low, x, high, COLOURS[0], f' stroke-width="{radius / 2:.1f}" opacity=".5"'),
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}" fill="{COLOURS[0]}"/>',
        ]
        names.append(Label(x, BELOW, svg.shortened(name, max(step - GAP, WIDTH / 3))))
        values.append(Label(x, min(high, y - radius) - 4, svg.number(figure.value)))
    if len(figures) > _MOST_NUMBERED:  # Among so many dots, a number would belong to none.
        values = [Label(RIGHT, svg.TOP - GAP - 2, f"the last: {values[-1].words}")]
    parts += (*svg.spaced(names), *svg.spaced(values, frame.left))
    return svg.document(f"{metric} on the holdout", parts, BELOW)
