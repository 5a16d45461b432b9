"""A federation with awkward names, two jobs and two erasure requests, and its exports."""

import asyncio
import io
from datetime import UTC, datetime, timedelta

from pypdf import PdfReader

from rescind_ledger.accounting.rdp import bound_for
from rescind_proto import pb
from tests.support.data import person_id, table_spec, write_tables
from tests.support.federation import Federation

SILOS = ("Zürich", "北京", "अपोलो", "zug")
FORMULA = '=HYPERLINK("x");@SUM(1) #set *it* $x$'
GOVERNANCE = {
    "purpose": "Screening\nfor colours",
    "legal_basis": "Art. 9(2)(j) GDPR",
    "coordinator": {"name": "Клиника 서울", "role": "processor"},
    "silos": {"zug": {"name": "مستشفى בית अस्पताल โรงพยาบาล", "role": "joint controller"}},
}


def exported_federation(folder):
    """Run it, and keep its exports as `whole`, `of_a_job` and `of_tomorrow`."""

    async def run():
        async with federation.running():
            await federation.train()
            await federation.model()
            await federation.file_person("zug", person_id("zug", 1))
            await federation.finish()
            await federation.file_class("red", ["zug"])
            federation.others = {"zug": federation.silos.pop("zug")}
            await federation.train(
                table_spec(name="second", privacy={"epsilon": 1}, aggregation="ckks")
            )
            tomorrow = str(datetime.now(UTC).date() + timedelta(days=1))
            selections = ({}, {"job_digest": "second"}, {"since": tomorrow})
            return [
                await federation.operator.export_audit(pb.Selection(**one)) for one in selections
            ]

    spec = table_spec(name=FORMULA, governance=GOVERNANCE)
    federation = Federation(
        folder, spec, write_tables(folder, SILOS, 60), bound_for(epsilon=8, delta=1e-5)
    )
    federation.whole, federation.of_a_job, federation.of_tomorrow = asyncio.run(run())
    return federation


def report_text(report):
    return " ".join(
        " ".join(page.extract_text() for page in PdfReader(io.BytesIO(report)).pages).split()
    )
