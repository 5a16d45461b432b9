"""The status of the federation and of one job, as tables for the terminal and for notebooks."""

from collections.abc import Iterable, Iterator, Sequence

from rescind.output import tables
from rescind.output.terminal import say, say_paragraph, say_section
from rescind_coordinator.status.views import JobView, Status
from rescind_ledger.accounting.budget import Budget
from rescind_ledger.figures.table import Table
from rescind_ledger.wording import counted, figure, holder

_LATEST_ACTIONS = 5
_ABOUT_BUDGETS = (
    "The percentages are parts of the budget as Rényi DP counts it, and ε is not proportional to "
    "them. What is reserved is set aside for approved jobs and their erasures."
)


def show_federation(status: Status) -> None:
    _show(federation_tables(status))


def show_job(job: JobView) -> None:
    _show(job_tables(job))


def federation_tables(status: Status) -> Iterator[Table]:
    """Yield the tables of the whole federation. The first is only a title."""
    title = f"Coordinator at {status.address}, with the fingerprint {status.fingerprint}"
    yield Table(title=title, header=(), rows=())
    yield from _table(
        "Needs attention",
        (),
        [("!" if one.urgent else "-", " ".join(one.text.split())) for one in status.concerns],
    )
    yield from _table(
        "Silos",
        ("silo", "state", "fingerprint"),
        [(silo.name, silo.state, silo.fingerprint or "") for silo in status.silos],
    )
    budgets = [(silo.name, one) for silo in status.silos for one in silo.budgets]
    yield from _table(
        "Privacy budgets",
        ("silo", "dataset", "ε", "spent", "reserved", "left"),
        [(silo, one.dataset, *_budget(one)) for silo, one in budgets],
        notes=[_ABOUT_BUDGETS] * any(one.cap for _, one in budgets),
    )
    yield from _table(
        "Jobs",
        ("job", "state", "training"),
        [
            (
                job.label,
                job.state + ", with a flagged erasure" * bool(job.flags()),
                counted(job.rounds, "round") + ", ended early" * bool(job.ended_early),
            )
            for job in status.jobs
        ],
    )
    yield from _table("Users", ("name", "role"), [(one.name, one.role) for one in status.users])
    yield from _table(
        "Latest actions",
        ("when", "user", "action"),
        [
            (f"{one.time:%Y-%m-%d %H:%M}", one.by, one.what)
            for one in status.activity[:_LATEST_ACTIONS]
        ],
    )


def job_tables(job: JobView) -> Iterator[Table]:
    """Yield the tables of one job. The first has its state as title, and the reasons as notes."""
    progress = f", {job.stage} {job.done}/{job.total}" if job.total else ""
    notes = [job.step and f"Protocol step: {job.step}", job.why, job.ended_early, *job.flags()]
    yield Table(
        title=f"{job.label}: {job.state}{progress}",
        header=(),
        rows=[("dataset", job.dataset), ("digest", job.digest)],
        notes=[note for note in notes if note],
    )
    yield from _table("Refreshes", (), list(job.refresh.facts()) if job.refresh else [])
    yield from _table("Amendment", (), list(job.amendment.facts()) if job.amendment else [])
    yield from _table(
        "Approvals",
        ("silo", "answer", "rounds it was in"),
        [(silo, answer, str(job.rounds_of[silo])) for silo, answer in job.approvals.items()],
    )
    yield from _quality(job)
    yield from _table(
        "Models",
        ("weights", "made by", "state"),
        [(one.model[:12], one.made_by, one.state) for one in job.versions],
    )
    yield from _table(
        "Downloads",
        ("weights", "by", "when"),
        [(one.model[:12], holder(one.by), f"{one.time:%Y-%m-%d %H:%M}") for one in job.downloads],
    )
    yield from _table(
        "Requests",
        ("id", "request", "state", "deadline", "guarantee"),
        [
            (
                one.id,
                f"{'restrict' if one.restricts else 'erase'} {one.subject}",
                one.state + f", from {', '.join(one.awaited)}" * bool(one.awaited),
                f"{one.deadline:%Y-%m-%d}",
                one.guarantee_so_far(),
            )
            for one in job.requests
        ],
    )
    yield from _table(
        "Proposals",
        ("number", "proposal", "yet to sign"),
        [
            (str(one.number), f"{one.action} {one.subject}", ", ".join(one.awaited))
            for one in job.proposals
        ],
    )


def _quality(job: JobView) -> Iterator[Table]:
    notes = ["The current model has not been evaluated."] * (job.has_model and not job.quality)
    if job.results.evaluation or job.results.statistics:
        notes.append(f"`rescind operator results {job.name}` shows all figures, with their plots.")
    if job.quality or notes:
        yield Table(
            title=f"{job.metric} from model to model, on the classes that remain",
            header=("weights", "made by", job.metric) if job.quality else (),
            rows=[(one.model[:12], one.label, figure(one.figure)) for one in job.quality],
            notes=notes,
        )
    yield from job.results.quality(in_detail=False)


def _budget(one: Budget) -> tuple[str, ...]:
    if one.cap is None:
        return "unbounded", "", "", ""
    worst = f", at worst over {len(one.intakes)} intakes" * (len(one.intakes) > 1)
    shares = (f"{share:.0%}" for share in (one.spent, one.reserved, one.left))
    return f"{one.epsilon:.2f} of {one.cap.epsilon:g}{worst}", *shares


def _table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], notes: Sequence[str] = ()
) -> Iterator[Table]:
    """Yield a table, unless it has no rows."""
    if rows:
        yield Table(title=title, header=header, rows=rows, notes=notes)


def _show(found: Iterable[Table]) -> None:
    first, *others = found
    say(first.title)
    for note in first.notes:
        say(note)
    for name, text in first.rows:
        say(f"{name.capitalize()}: {text}")
    for table in others:
        if table.header:
            tables.show([table])
        elif table.rows:
            say_section(table.title, table.rows)
        else:
            say(f"\n{table.title}")
            say_paragraph(" ".join(table.notes))
