import csv
import io
import json
import zipfile
from datetime import UTC, datetime
from unicodedata import normalize

import pytest

from rescind_core.archive import zipped
from rescind_core.private_files import write_files
from rescind_crypto.identity import Identity
from rescind_ledger.export.exported_chain import VerificationError
from rescind_ledger.export.manifest import MANIFEST, with_manifest
from rescind_ledger.verify.verifier import verify
from tests.support.command import rescind
from tests.support.exports import SILOS, exported_federation, report_text
from tests.support.federation import charges


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return exported_federation(tmp_path_factory.mktemp("export"))


def rows(files, **dialect):
    return list(csv.reader(io.StringIO(files["charges.csv"].decode("utf-8-sig")), **dialect))[1:]


def verified(tmp_path, files, *options):
    write_files(tmp_path / "audit", files)
    return rescind("verify", tmp_path / "audit", *options)


def test_the_table_has_every_charge_and_no_formula(made):
    everyone = (made.silos | made.others).values()
    assert len(rows(made.whole)) == sum(len(charges(silo)) for silo in everyone)
    for delimiter in ",;":
        cells = [cell for row in rows(made.whole, delimiter=delimiter) for cell in row]
        assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in cells)
    assert not any(b"PERSON" in data for data in made.whole.values())


def test_an_export_of_one_job_or_of_a_period(made):
    of_a_job, of_tomorrow = verify(made.of_a_job), verify(made.of_tomorrow)
    assert (of_a_job.spending.keys(), of_a_job.certificates) == (set(SILOS[:3]), {})
    assert {row[4] for row in rows(made.of_a_job)} == {"second"}
    assert (rows(made.of_tomorrow), of_tomorrow.certificates) == ([], {})
    assert of_tomorrow.spending == verify(made.whole).spending  # The chains are always whole.


@pytest.mark.parametrize("name", ["charges.csv", "approvals.json", "lineage.json"])
def test_not_even_the_coordinator_can_sign_a_table_that_the_chains_do_not_give(made, name):
    files = {n: data for n, data in made.whole.items() if n != MANIFEST}
    key = Identity((made.folder / "coordinator" / "identity.key").read_bytes())
    assert verify(with_manifest(files, key, datetime.now(UTC))).log
    files[name] = b"".join(files[name].splitlines(keepends=True)[:-1])
    with pytest.raises(VerificationError, match=name):
        verify(with_manifest(files, key, datetime.now(UTC)))


def test_a_report_that_another_key_has_signed_fails(made):
    files = {name: data for name, data in made.whole.items() if name != MANIFEST}
    forged = with_manifest(
        files | {"report.pdf": b"all is well"}, Identity.generate(), datetime.now(UTC)
    )
    with pytest.raises(VerificationError, match="signature is wrong"):
        verify(forged)


def test_a_list_of_trusted_signers_exposes_an_export_that_others_signed(made, tmp_path):
    listed = verified(tmp_path, made.whole).stdout.splitlines()[-5:]
    (trusted := tmp_path / "trusted.txt").write_text(
        "\r\n".join(["# Confirmed", *listed]), "utf-8-sig"
    )
    assert json.loads(verified(tmp_path, {}, "--trust-file", trusted, "--json").stdout)["trusted"]
    prints = [line.split()[-1] for line in listed]
    for given, status in (
        (prints, 0),
        ([*prints[1:], f"coordinator={prints[0]}"], 0),
        (prints[:-1], 1),
        ([*prints[1:], f"zug={prints[0]}"], 1),
        (["f" * 63], 2),
    ):
        assert verified(tmp_path, {}, *(f"--trust={one}" for one in given)).exit_code == status
    trusted.write_text("")
    assert verified(tmp_path, {}, "--trust-file", trusted).exit_code == 2


def test_a_copy_as_people_make_it_verifies_and_an_added_file_does_not(made, tmp_path):
    copied = {
        n: d if n.endswith(".pdf") else d.replace(b"\n", b"\r\n") for n, d in made.whole.items()
    }
    assert verified(tmp_path, copied | {".DS_Store": b"", "~$charges.csv": b""}).exit_code == 0
    assert "report-final.pdf" in verified(tmp_path, {"report-final.pdf": b""}).stderr
    packed, archive = (
        {normalize("NFD", f"audit/{name}"): data for name, data in made.whole.items()},
        tmp_path / "a.zip",
    )
    archive.write_bytes(zipped(packed))
    assert rescind("verify", archive).exit_code == 0
    archive.write_bytes(zipped(packed | {"audit/report.pdf": b"forged"}))
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("report.pdf", made.whole["report.pdf"])
    assert "outside the export" in rescind("verify", archive).stderr


def test_a_silo_exports_its_own_ledger_with_no_coordinator(made, tmp_path):
    assert (
        rescind(
            "silo", "export", "--dir", made.folder / "silos" / "zug", "--out", tmp_path / "own"
        ).exit_code
        == 0
    )
    result = json.loads(rescind("verify", tmp_path / "own", "--json").stdout)
    assert result["silos"]["zug"]["epsilon"] == verify(made.whole).spending["zug"].epsilon
    assert (result["open_requests"], result["fingerprints"]["coordinator"]) == (1, None)
    assert "a person at zug" in report_text((tmp_path / "own" / "report.pdf").read_bytes())
    (certificate,) = (tmp_path / "own").glob("certificates/*")
    certificate.write_text(certificate.read_text().replace('"certified"', '"exact"'))
    assert certificate.name in rescind("verify", tmp_path / "own").stderr
