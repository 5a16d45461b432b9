"""The summary of an export, as text and as JSON. Every figure comes from a verified entry."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from rescind.output import statistics, tables
from rescind.output.certificate import show_certificate
from rescind.output.results import evaluation_json
from rescind.output.terminal import say, say_section, say_table
from rescind_core.kinds.noise import FROM_STORED
from rescind_core.kinds.tasks import Purpose
from rescind_ledger import wording
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.coordinator import ModelMade, Restricted, Restricting, Submitted, Summed
from rescind_ledger.entries.silo import Ending
from rescind_ledger.figures.results import Results
from rescind_ledger.figures.statistics import tables as statistics_tables
from rescind_ledger.figures.table import Table
from rescind_ledger.verify.verifier import Verified, ended_jobs

_RESTRICTED = "Restricted, which is no erasure: the old model is kept, so that this can be lifted"


def as_json(audit: Verified) -> dict[str, Any]:
    rounds, upload = _training(audit)
    measured = results_of(audit)
    return {
        "silos": spending_json(audit),
        "training": {"rounds": rounds, "upload_bytes_per_round": upload},
        "refreshes": sum(bool(made.refresh) for _, made in audit.evidence.logged(ModelMade)),
        "evaluation": evaluation_json(measured.evaluation),
        "statistics": statistics.as_json(measured.statistics),
        "kaplan_meier": statistics.survival_json(measured.statistics),
        "erasures": [
            {
                **certificate.model_dump(
                    include={
                        "scope",
                        "erased_class",
                        "erased_silo",
                        "method",
                        "guarantee",
                        "assumption",
                        "state",
                        "pending",
                        "check",
                        "probes_before",
                        "probes_after",
                    }
                ),
                "upload_bytes_per_round": (
                    certificate.repair.upload_bytes_per_round if certificate.repair else 0
                ),
                "exact_by": certificate.exact_by and certificate.exact_by.isoformat(),
                "flagged": certificate.is_flagged,
                "certificate": file,
            }
            for file, certificate in audit.certificates.items()
        ],
        "restrictions": [one.model_dump(exclude={"request"}) for one in restrictions(audit)],
    }


def spending_json(audit: Verified) -> dict[str, Any]:
    return {
        silo: {"epsilon": s.epsilon, "delta": s.delta} | ({"trusts": s.trusts} if s.trusts else {})
        for silo, s in audit.spending.items()
    }


def show(audit: Verified, *, with_superseded: bool = False) -> None:
    """Print the summary. `with_superseded` also prints what a refresh has replaced."""
    rounds, upload = _training(audit)
    if described := (measured := results_of(audit)).statistics:
        tables.show(statistics_tables(described))
        say()
    trained = _last_trained(audit)
    say(
        f"Training: {rounds} rounds"
        + (f", in refresh {trained.refresh}" if trained and trained.refresh else "")
    )
    rows = [("upload a round", f"{upload:,} bytes from each silo")] if rounds else []
    if not measured.evaluation and measured.latest:
        rows.append(("holdout", "not measured for the present model"))
    say_table(*rows)
    tables.show(measured.quality(in_detail=False))
    say("\nPrivacy spent so far")
    show_spending(audit)
    issued = {
        one.request: one for _, one in audit.evidence.logged(Certificate) if not one.supersedes
    }
    latest = list(audit.certificates.values())
    earlier = [issued[one.request] for one in latest if one.supersedes and with_superseded]
    for group in wording.by_run([*earlier, *latest]):
        say()
        show_certificate(*group, upload=upload, trained=rounds > 0)
    show_restrictions(audit)


def tables_of(audit: Verified, title: str) -> Iterator[Table]:
    """Yield the summary for a notebook, where `show` would be too long."""
    measured, trained = results_of(audit), _last_trained(audit)
    after = f", in refresh {trained.refresh}" if trained and trained.refresh else ""
    yield Table(
        title=f"{title}: {wording.counted(_training(audit)[0], 'round')}{after}",
        header=(),
        rows=(),
        notes=["The model is withdrawn."] * is_withdrawn(audit),
    )
    yield from statistics_tables(measured.statistics) if measured.statistics else ()
    yield from measured.quality(in_detail=False)
    yield Table(title="Privacy spent so far", header=(), rows=_spending(audit))
    erased = [
        (wording.subject_of_all([one, *others]), one.method, one.guarantee, wording.flag(one) or "")
        for one, *others in wording.by_run(audit.certificates.values())
    ]
    if erased:
        yield Table(title="Erasures", header=("of", "method", "guarantee", ""), rows=erased)
    if restricted := _restricted(audit):
        yield Table(title=_RESTRICTED, header=(), rows=restricted)


def show_restrictions(audit: Verified) -> None:
    say_section(_RESTRICTED, _restricted(audit))


def _restricted(audit: Verified) -> list[tuple[str, str, str]]:
    names = {one.job_digest: one.job for _, one in audit.evidence.logged(Submitted)}
    labels, alike = wording.job_labels(names), Counter[tuple[str, str | None, bool]]()
    for job, one in _in_force(audit):
        alike[job, one.restricted_class, one.repaired] += 1
    return [
        (
            labels[job],
            f"the class {name!r}" if name else wording.counted(count, "person"),
            "under an adapter" if repaired else "with no adapter",
        )
        for (job, name, repaired), count in alike.items()
    ]


def restrictions(audit: Verified) -> tuple[Restricting, ...]:
    return tuple(one for _, one in _in_force(audit))


def _in_force(audit: Verified) -> list[tuple[str, Restricting]]:
    latest = {entry.job_digest: entry for _, entry in audit.evidence.logged(Restricted)}
    over = {c.job_digest for c in audit.certificates.values() if c.model_after is None}
    over |= ended_jobs(audit.evidence).keys()
    return [(job, one) for job, e in latest.items() if job not in over for one in e.restrictions]


def ended(audit: Verified, how: Ending) -> dict[str, str]:
    """Return the names of the jobs that were cancelled, or retired, by digest."""
    jobs, submitted = ended_jobs(audit.evidence), audit.evidence.logged(Submitted)
    return {one.job_digest: one.job for _, one in submitted if jobs.get(one.job_digest) == how}


def is_withdrawn(audit: Verified) -> bool:
    return any(certificate.model_after is None for certificate in audit.certificates.values())


def show_spending(audit: Verified) -> None:
    say_table(*_spending(audit))


def _spending(audit: Verified) -> list[tuple[str, ...]]:
    return [
        (
            silo,
            one.dataset,
            f"ε = {one.epsilon:.2f} at δ = {one.cap.delta:g}" if one.cap else "unbounded",
            f"for each {one.unit}" if one.cap else "",
            f"(the worst of {len(one.intakes)} intakes)" * (len(one.intakes) > 1),
            ", ".join(f"with {FROM_STORED[party]} noise" for party in one.trusts),
        )
        for silo, budgets in audit.budgets.items()
        for one in budgets
    ]


def _training(audit: Verified) -> tuple[int, int]:
    run = trained.run if (trained := _last_trained(audit)) else None
    uploads = [
        entry.upload_bytes
        for record in audit.log
        if isinstance(entry := record.entry, Summed) and entry.purpose is Purpose.TRAINING
        if entry.run == run
    ]
    return len(uploads), round(fmean(uploads or [0]))


def _last_trained(audit: Verified) -> ModelMade | None:
    """Return the latest model that training or a refresh made, as opposed to an erasure."""
    made = [entry for _, entry in audit.evidence.logged(ModelMade)]
    return next((one for one in reversed(made) if one.refresh or not one.is_of_a_run), None)


def results_of(audit: Verified) -> Results:
    """Return the results of a simulation's job. After a refresh, only of weights in service."""
    jobs = [one.job_digest for _, one in audit.evidence.logged(Submitted)]
    own = (r.entry for r in audit.log if getattr(r.entry, "job_digest", None) in jobs[-1:])
    found, trained = Results.of("", "", own), _last_trained(audit)
    if trained and trained.refresh and not found.is_current:
        return found.model_copy(update={"evaluation": None})
    return found
