"""How a result shows itself: as tables, in a notebook and at Python's prompt."""

from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from rescind.output.tables import lines
from rescind.output.terminal import plain
from rescind_ledger.figures.table import Table


class Displayed(ABC):
    """A result that displays as its tables. A dataclass must be declared with `repr=False`."""

    @abstractmethod
    def tables(self) -> Iterable[Table]: ...

    def __repr__(self) -> str:
        return plain("\n".join(lines(self.tables()))).lstrip("\n")

    def __str__(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading a user's text between two $ as a formula.
        parts = "".join(part for table in self.tables() for part in _html(table))
        return f'<div class="tex2jax_ignore mathjax_ignore">{parts}</div>'


def _html(table: Table) -> Iterator[str]:
    from rescind_report import plots

    yield f"<p><b>{escape(table.title)}</b></p>"
    if table.rows:
        body = "".join(_row("td", row) for row in table.rows)
        yield f"<table><thead>{_row('th', table.header)}</thead><tbody>{body}</tbody></table>"
    if plot := plots.of(table):
        # As an image, since a notebook that is opened again may strip SVG elements.
        source = f"data:image/svg+xml;base64,{b64encode(plot.encode()).decode()}"
        yield f'<img width="420" style="background:#fff" alt="Its plot" src="{source}">'
    yield from (f"<p><small>{escape(note)}</small></p>" for note in table.notes)


def _row(tag: str, cells: Sequence[str]) -> str:
    row = "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{row}</tr>" if cells else ""
