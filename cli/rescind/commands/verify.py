"""`rescind verify`."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.terminal import JsonOption, errors_explained, say, say_json, say_table


def verify(
    folder: Annotated[Path, typer.Argument(metavar="AUDIT_DIR")], as_json: JsonOption = False
) -> None:
    """Check a compliance export offline, and recompute each silo's ε."""
    from rescind import summary
    from rescind_ledger.verifier import verify_folder

    with errors_explained(as_json=as_json):
        audit = verify_folder(folder)
    exported = audit.log[-1].time
    if as_json:
        signers = {"coordinator": audit.coordinator_fingerprint, "silos": audit.fingerprints}
        say_json(
            {
                "ok": True,
                "silos": summary.spending_json(audit),
                "exported_at": exported.isoformat(),
                "open_requests": audit.open_requests,
                "missing_ledgers": audit.missing_ledgers,
                "fingerprints": signers,
            }
        )
        return
    say("Verified: the chains are whole, and every charge was approved and within its cap.")
    say(f"It shows what had happened by {exported:%Y-%m-%d %H:%M} UTC.")
    say("\nPrivacy spent, recomputed from the charges")
    summary.show_spending(audit)
    if certificates := audit.certificates.values():
        say("\nErasures")
        say_table(
            *(
                (
                    summary.subject(c),
                    c.guarantee + (f", check {c.check.verdict}" if c.scope == "class" else ""),
                    f"sealed {c.sealed_at:%Y-%m-%d}",
                    _pending(c.pending),
                )
                for c in certificates
            )
        )
    summary.show_restrictions(audit)
    if audit.missing_ledgers:
        say(f"\nNot checked, as erased and without a ledger: {', '.join(audit.missing_ledgers)}")
    if audit.open_requests:
        say(f"\nErasure requests with no certificate yet: {audit.open_requests}")
    say("\nSigners. Confirm these fingerprints with each party, or all of it could be forged.")
    say_table(("(coordinator)", audit.coordinator_fingerprint), *audit.fingerprints.items())


def _pending(silos: tuple[str, ...]) -> str:
    return f"pending at {', '.join(silos)}" if silos else ""
