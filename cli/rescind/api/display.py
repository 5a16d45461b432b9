"""How a result shows itself: as tables, in a notebook and at Python's prompt."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from html import escape

from rescind_ledger.figures.table import Table


class Displayed(ABC):
    """A result that displays as its tables. A dataclass must be declared with `repr=False`."""

    @abstractmethod
    def tables(self) -> Iterable[Table]: ...

    def __repr__(self) -> str:
        return "\n".join(table.title for table in self.tables())

    def _repr_html_(self) -> str:
        return "".join(part for table in self.tables() for part in _html(table))


def _html(table: Table) -> Iterator[str]:
    yield escape(table.title)
