"""Users' text and tables of figures as Markdown."""

import re

from rescind_ledger.figures.table import Table


def escaped(name: str) -> str:
    """Escape a user's text, so that it is not read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|#&~!$:@])", r"\\\1", " ".join(name.split()))


def table(one: Table) -> str:
    rows = [
        map(escaped, one.header),
        ["---"] * len(one.header),
        *(map(escaped, r) for r in one.rows),
    ]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"\n### {escaped(one.title)}\n\n{lines}" + "".join(
        f"\n{escaped(n)}\n" for n in one.notes
    )
