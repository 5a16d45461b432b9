"""The PDF report for a data protection officer, which completes every audit export.

`contents` assembles it, and `pdf` typesets it. Every section reads the export through `period`.

- `findings/`: the first page.
- `jobs`, with `parties` and `refreshes`; `erasures`, with the open `requests`; `restrictions`;
  `datasets`; `results`; `access`; and `articles`, on the GDPR: the other sections.

The console shares `charts` and `plots`, which draw with `svg`, and the model card `early_end`.
"""

from collections.abc import Mapping
from datetime import datetime

from rescind_crypto.identity import Identity
from rescind_ledger.export import layout, tables
from rescind_ledger.export.manifest import with_manifest
from rescind_ledger.verify.verifier import read_evidence
from rescind_report import pdf
from rescind_report.contents import contents


def completed(
    signed: Mapping[str, bytes], signer: Identity, time: datetime, silo: str | None = None
) -> dict[str, bytes]:
    """Return the whole export: the signed files, with the tables, report and manifest added."""
    evidence = read_evidence(signed, silo)
    report = pdf.typeset(contents(evidence, time), time)
    files = {**signed, **tables.files_for_reading(evidence), layout.REPORT: report}
    return with_manifest(files, signer, time, silo)
