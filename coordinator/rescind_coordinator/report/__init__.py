"""The report for a data protection officer, and the export's last step."""

from collections.abc import Mapping
from datetime import datetime

from rescind_coordinator.report import pdf
from rescind_coordinator.report.contents import contents
from rescind_crypto.identity import Identity
from rescind_ledger import export, tables
from rescind_ledger.manifest import with_manifest
from rescind_ledger.verifier import read_evidence


def completed(
    signed: Mapping[str, bytes], signer: Identity, time: datetime, silo: str | None = None
) -> dict[str, bytes]:
    """Add the tables, the report and the manifest to the chains and the jobs."""
    evidence = read_evidence(signed, silo)
    report = pdf.typeset(contents(evidence, time), time)
    files = {**signed, **tables.files_for_reading(evidence), export.REPORT: report}
    return with_manifest(files, signer, time, silo)
