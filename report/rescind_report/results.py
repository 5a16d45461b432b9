"""The report on what was measured: each job's quality and statistics, and jobs side by side."""

from collections.abc import Iterator

from rescind_learning.job.job import Job
from rescind_ledger.entries.measurements import Described, Evaluated
from rescind_ledger.export.evidence import Evidence
from rescind_ledger.figures import comparison
from rescind_ledger.figures.results import Results
from rescind_ledger.figures.table import Table
from rescind_report import plots
from rescind_report.pdf import Block
from rescind_report.period import Period

MOST_COLUMNS = 60
_MOST_ACROSS = 7
_MOST_BESIDE_A_PLOT = 3


def results_of(evidence: Evidence, digest: str, job: Job, label: str) -> Results:
    """Return a job's results as they were at the end of the export's period."""
    if until := evidence.selection.until:
        evidence = evidence.until(until)
    own = (
        r.entry
        for r, entry in evidence.logged(object)
        if getattr(entry, "job_digest", "") == digest
    )
    return Results.of(label, job.spec.data.label_signature, own)


def section(period: Period) -> Iterator[Block]:
    found = {
        digest: Results.of(
            period.label(digest),
            job.spec.data.label_signature,
            (r.entry for r in period.log(digest)),
        )
        for digest, job in period.described.items()
    }
    tables = {job: list(one.tables(most_columns=MOST_COLUMNS)) for job, one in found.items()}
    if any(tables.values()):
        yield Block(kind="section", text="Quality and statistics")
    current = [one for one in found.values() if one.served and one.evaluation]
    if comparison.differences(current):
        yield from _blocks(comparison.table(current))
    for digest in filter(tables.__getitem__, found):
        yield Block(kind="subsection", text=period.label(digest))
        yield Block(kind="text", text=" ".join(_when_measured(period, digest, found[digest])))
        yield from (block for table in tables[digest] for block in _blocks(table))


def _when_measured(period: Period, digest: str, results: Results) -> Iterator[str]:
    if period.is_destroyed(digest) and results.evaluation:
        yield "The job has no model any more. These figures are of weights that were destroyed."
    shown = {
        "Measured on the holdout": results.evaluation,
        "Measured on new persons": results.on_new_persons,
        "Statistics released": results.statistics,
    }
    measured = [r for r in period.log(digest) if isinstance(r.entry, Evaluated | Described)]
    for what, entry in shown.items():
        if times := [record.time for record in measured if record.entry == entry]:
            yield f"{what} on {times[-1]:%Y-%m-%d}."


def _blocks(table: Table) -> Iterator[Block]:
    yield Block(kind="caption", text=table.title)
    rows = [table.header, *table.rows]
    plot, is_narrow = plots.of(table), len(table.header) <= _MOST_BESIDE_A_PLOT
    if plot:
        yield Block(kind="chart", text=plot, alt=table.title, rows=rows if is_narrow else [])
    columns = 0 if plot and is_narrow else len(table.header)
    for start in range(1, columns, _MOST_ACROSS):  # A wide table goes on below.
        part = [(row[0], *row[start : start + _MOST_ACROSS]) for row in rows]
        yield Block(kind="figures", rows=part)
    if table.notes:
        yield Block(kind="text", text=" ".join(table.notes))
