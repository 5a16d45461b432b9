"""`rescind verify`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from rescind.output.terminal import (
    JsonOption,
    errors_explained,
    say,
    say_json,
    say_paragraph,
    say_table,
)


def verify(
    export: Annotated[
        Path, typer.Argument(metavar="AUDIT_DIR", help="The export's folder, or its ZIP file.")
    ],
    trust: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]FINGERPRINT",
            help="A signer's fingerprint, as that party has confirmed it to you. Repeat it for the "
            "coordinator and each silo: the export fails if anyone else has signed it.",
        ),
    ] = None,
    trust_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A file with one value of --trust on each line."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check a compliance export offline, and recompute each silo's ε.

    It checks the signatures and hash chains of the ledgers and of the coordinator's log, each
    charge against its approval and the dataset's budget, and each erasure certificate.
    """
    from rescind.output import summary
    from rescind_core.file_errors import explained
    from rescind_ledger import wording
    from rescind_ledger.entries.coordinator import Restored, Submitted
    from rescind_ledger.export.reader import read_export
    from rescind_ledger.verify import verifier
    from rescind_ledger.verify.trust import COORDINATOR, read_trusted, require_trusted

    with errors_explained(as_json=as_json):
        trusted = read_trusted(trust or (), "--trust number")
        if trust_file:
            with explained(trust_file):
                lines = trust_file.read_text("utf-8-sig").splitlines()
            trusted |= read_trusted(lines, f"{trust_file}, line")
        audit = verifier.verify(read_export(export))
        if checks_signers := trust is not None or trust_file is not None:
            require_trusted(audit, trusted)
    exported, restored = audit.time, any(audit.evidence.logged(Restored))
    absent = audit.evidence.exported.absent if audit.evidence.exported else ()
    selection = audit.evidence.selection
    if as_json:
        signers = {"coordinator": audit.coordinator_fingerprint, "silos": audit.fingerprints}
        say_json(
            {
                "ok": True,
                "silos": summary.spending_json(audit),
                "datasets": [
                    {"silo": silo, "dataset": one.dataset, "unit": one.unit}
                    | {"epsilon": one.cap and one.epsilon, "delta": one.cap and one.cap.delta}
                    for silo, budgets in audit.budgets.items()
                    for one in budgets
                ],
                "erasures": [
                    one.model_dump(
                        mode="json",
                        include={
                            "job",
                            "request",
                            "scope",
                            "method",
                            "guarantee",
                            "deadline",
                            "sealed_at",
                            "exact_by",
                        },
                    )
                    for one in audit.certificates.values()
                ],
                "exported_at": exported.isoformat(),
                "period": selection.model_dump(mode="json", include={"since", "until"}),
                "erasures_outside_the_period": audit.certificates_outside_the_period,
                "open_requests": audit.open_requests,
                "overdue_refreshes": audit.overdue_refreshes,
                "missing_ledgers": audit.missing_ledgers,
                "absent": absent,
                "unconfirmed": audit.unconfirmed,
                "disagreeing_clocks": audit.disagreeing_clocks,
                "restored": restored,
                "orphaned_charges": audit.orphaned_charges,
                "fingerprints": signers,
                "trusted": checks_signers,
            }
        )
        return
    say("Verified: the hash chains are intact, and every charge was approved and within budget.")
    say(f"The export shows what had happened by {exported:%Y-%m-%d %H:%M} UTC.")
    if not audit.log:
        say("It is one silo's own export, so nothing shows that its ledger was not cut short.")
    if selection.since or selection.until:
        say(
            f"It covers only the period from {selection.since or 'the beginning'} to "
            f"{selection.until or 'its own date'}. Erasures outside that period, which are not "
            f"listed: {audit.certificates_outside_the_period}."
        )
    if digest := selection.job_digest:
        names = (submitted.job for _, submitted in audit.evidence.logged(Submitted))
        job = f"{next(names, '')} ({digest})"
        say(f"It covers only the job {job}. Other jobs' certificates were not checked.")
    say("\nPrivacy spent on each dataset, by all of its jobs, recomputed from the charges")
    summary.show_spending(audit)
    if certificates := audit.certificates.values():
        say("\nErasures")
        say_table(
            *(
                (
                    c.job,
                    wording.subject_of_all([c, *others]),
                    c.guarantee,
                    wording.short_method_of(c),
                    f"sealed {c.sealed_at:%Y-%m-%d}"
                    + ", late" * c.is_late
                    + (f", due to be exact by {c.exact_by:%Y-%m-%d}" if c.exact_by else ""),
                    _pending(c.pending),
                )
                for c, *others in wording.by_run(certificates)
            )
        )
        for c in (c for c in certificates if c.scope == "class" and c.repair and not c.supersedes):
            say_paragraph(f"{c.job}, {wording.subject_of(c)}: check {wording.verdict(c.check)}")
    for c, *others in wording.by_run(one for one in certificates if one.is_flagged):
        say_paragraph(f"{c.job}, {wording.subject_of_all([c, *others])}: {wording.flag(c)}")
    summary.show_restrictions(audit)
    if cancelled := _named(summary.ended(audit, "cancelled")):
        say(f"\nCancelled, and so without a model or further certificates: {cancelled}")
    if retired := _named(summary.ended(audit, "retired")):
        say(f"\nRetired, so that later requests do not concern them: {retired}")
    if audit.overdue_refreshes:
        say(f"\nErasures that were due to be exact by now, and are not: {audit.overdue_refreshes}")
    if audit.missing_ledgers:
        say(
            "\nSilos that were not checked, because the export lacks their ledgers: "
            f"{', '.join(audit.missing_ledgers)}"
        )
    if unconfirmed := ", ".join(audit.unconfirmed):
        say(
            "\nSilos that did not sign the end of their ledger for this export, so that later "
            f"entries may be missing: {unconfirmed}"
        )
    if clocks := ", ".join(audit.disagreeing_clocks):
        say(
            "\nThe certificates carry the coordinator's dates. The ledgers of these silos differ "
            f"from them by over an hour: {clocks}"
        )
    if restored:
        say("\nThe coordinator was restored from a backup, so its log may lack entries.")
        say(f"Silos' charges for rounds that its log has lost: {audit.orphaned_charges}")
    if audit.open_requests:
        say(f"\nErasure requests with no certificate yet: {audit.open_requests}")
    if checks_signers:
        say("\nSigners, all of them trusted")
    else:
        say(
            "\nSigners. Confirm each fingerprint with its party and pass it with --trust. "
            "Until then, the whole export could be forged."
        )
    everyone = {COORDINATOR: audit.coordinator_fingerprint, **audit.fingerprints}
    say_table(*((name, fingerprint) for name, fingerprint in everyone.items() if fingerprint))


def _pending(silos: tuple[str, ...]) -> str:
    return f"pending at {', '.join(silos)}" if silos else ""


def _named(jobs: Mapping[str, str]) -> str:
    """List jobs with the start of their digests, since their names may have been used again."""
    return ", ".join(f"{name} ({digest[:8]})" for digest, name in jobs.items())
