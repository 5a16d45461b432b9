"""The report on what was measured: each job's quality and statistics, and jobs side by side."""

from collections.abc import Iterator, Mapping

from rescind_learning.job.job import Job
from rescind_ledger.export.evidence import Evidence
from rescind_ledger.figures import comparison
from rescind_ledger.figures.results import Results
from rescind_ledger.figures.table import Table
from rescind_report import plots
from rescind_report.pdf import Block

MOST_COLUMNS = 60
_MOST_ACROSS = 7


def results_of(evidence: Evidence, digest: str, job: Job, label: str) -> Results:
    """Return a job's results as they were at the end of the export's period."""
    until = evidence.selection.until
    own = (
        record.entry
        for record, entry in evidence.logged(object)
        if getattr(entry, "job_digest", "") == digest and not (until and record.time.date() > until)
    )
    return Results.of(label, job.spec.data.label_signature, own)


def section(
    evidence: Evidence, jobs: Mapping[str, Job], labels: Mapping[str, str]
) -> Iterator[Block]:
    found = [results_of(evidence, digest, job, labels[digest]) for digest, job in jobs.items()]
    tables = [(one.label, list(one.tables(most_columns=MOST_COLUMNS))) for one in found]
    if any(own for _, own in tables):
        yield Block(kind="section", text="Quality and statistics")
    if comparison.differences(current := [one for one in found if one.served and one.evaluation]):
        yield from _blocks(comparison.table(current))
    for label, own in tables:
        if own:
            yield Block(kind="subsection", text=label)
            yield from (block for table in own for block in _blocks(table))


def _blocks(table: Table) -> Iterator[Block]:
    yield Block(kind="caption", text=table.title)
    if plot := plots.of(table):
        yield Block(kind="chart", text=plot, alt=table.title)
    rows = [table.header, *table.rows]
    for start in range(1, len(table.header), _MOST_ACROSS):  # A wide table goes on below.
        part = [(row[0], *row[start : start + _MOST_ACROSS]) for row in rows]
        yield Block(kind="figures", rows=part)
    if table.notes:
        yield Block(kind="text", text=" ".join(table.notes))
