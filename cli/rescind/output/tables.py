"""Tables of figures in the terminal, with their plots as bars and marks."""

from collections.abc import Iterable, Iterator

from rescind.output.terminal import aligned, paragraph, say
from rescind_ledger.figures.table import Curves, Table

_BAR, _WIDTH, _HEIGHT = 30, 60, 10
_MARKS, _SHARED = "o+x*#@", "="


def show(tables: Iterable[Table]) -> None:
    for line in lines(tables):
        say(line)


def lines(tables: Iterable[Table]) -> Iterator[str]:
    """Yield the tables as text. Each begins with an empty line."""
    for table in tables:
        yield from ("", table.title)
        header, rows = table.header, table.rows
        if longest := max((bar.value for bar in table.bars if bar), default=0):
            bars = ("#" * round(_BAR * bar.value / longest) if bar else "" for bar in table.bars)
            header, rows = (*header, ""), [(*row, bar) for row, bar in zip(rows, bars, strict=True)]
        yield from aligned([header, *rows] if table.header else rows)
        if table.curves and any(table.curves.lines.values()):
            yield from ("", *_plot(table.curves))
        if table.notes:
            yield paragraph(" ".join(table.notes))


def _plot(curves: Curves) -> Iterator[str]:
    lines = list(zip(_MARKS, curves.lines.items(), strict=False))
    points = [(mark, x, y.value) for mark, (_, line) in lines for x, y in line]
    end, top = max(1e-9, *(x for _, x, _ in points)), 1.0
    legend = [f"{mark} {name}" for mark, (name, _) in lines]
    cells = [[" "] * (_WIDTH + 1) for _ in range(_HEIGHT + 1)]
    if curves.kind == "calibration":
        end = top = max(end, *(y for *_, y in points))
        for number, row in enumerate(cells):
            row[round(_WIDTH * (1 - number / _HEIGHT))] = "."
        legend.append(". if calibrated")
    for mark, x, y in points:
        row, place = cells[round(_HEIGHT * (1 - y / top))], round(_WIDTH * x / end)
        row[place] = mark if row[place] in (" ", ".", mark) else _SHARED
    if any(_SHARED in row for row in cells):
        legend.append(f"{_SHARED} several")
    if more := len(curves.lines) - len(lines):
        legend.append(f"({more} more in the table)")
    for number, row in enumerate(cells):
        height = f"{top * (1 - number / _HEIGHT):.2f}" if number % 5 == 0 else ""
        yield f"  {height:>5} |{''.join(row)}".rstrip()
    yield f"  {'':>5} +{'-' * (_WIDTH + 1)}"
    yield f"  {'':>5}  0{curves.across:^{_WIDTH - 8}}{end:>8.4g}"
    yield f"  {'':>5}  {'   '.join(legend)}"
