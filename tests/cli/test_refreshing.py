"""`simulate --refresh`, and what `plan` says of refreshes."""

import json

from tests.support.command import JOB, rescind, silo_options
from tests.support.data import SILOS, person_id, write_tables
from tests.support.oracle import oracle_epsilon

REFRESHING = JOB.replace("rounds: 3", "rounds: 2, local_steps: 4") + "refresh: {times: 3}\n"


def test_a_refresh_takes_the_files_as_they_are_and_a_new_silo(tmp_path):
    (job := tmp_path / "job.yaml").write_text(REFRESHING)

    def simulate(silos, persons, *options):
        files = write_tables(tmp_path, silos, persons)
        return rescind(
            "simulate", job, *silo_options(files), "--dir", tmp_path / "run", "--json", *options
        )

    first = json.loads(
        simulate(SILOS[:3], 300, "--erase", f"person:bern:{person_id('bern', 1)}").stdout
    )
    assert [(e["method"], e["guarantee"], bool(e["exact_by"])) for e in first["erasures"]] == [
        ("fused", "certified", True)
    ]
    assert "A new silo joins with --refresh" in simulate(SILOS, 400).stdout
    assert "is not taken in" in simulate(SILOS, 200, "--refresh").stdout

    second = json.loads(simulate(SILOS, 400, "--refresh").stdout)
    assert [(e["method"], e["guarantee"]) for e in second["erasures"]] == [("retrain", "exact")]
    assert (second["refreshes"], second["training"]["rounds"], list(second["silos"])) == (
        1,
        2,
        list(SILOS),
    )
    encoding = json.loads((tmp_path / "run" / "model" / "encoding.json").read_text())
    assert second["evaluation"]["model"] == encoding["weights"]
    ledger = (tmp_path / "run" / "audit" / "ledgers" / "bern.jsonl").read_text()
    assert abs(second["silos"]["bern"]["epsilon"] - oracle_epsilon(ledger, 1e-5)) < 0.01


def test_a_job_without_the_section_is_not_refreshed(tmp_path):
    (job := tmp_path / "job.yaml").write_text(JOB)
    files = silo_options(write_tables(tmp_path, SILOS[:3], 9))
    result = rescind("simulate", job, *files, "--dir", tmp_path / "run", "--refresh")
    assert "no refresh section" in result.stderr
    assert not (tmp_path / "run").exists()


def test_plan_shows_the_price_of_refreshes_and_more_persons_bear_more(tmp_path):
    (job := tmp_path / "job.yaml").write_text(JOB + "refresh: {times: 12}\n")

    def plan(persons):
        sizes = silo_options(dict.fromkeys(SILOS, persons))
        return json.loads(rescind("plan", job, *sizes, "--json").stdout)

    small, large = plan(100), plan(20_000)
    price = large["refresh"]["noise_multiplier"] / large["refresh"]["single_noise_multiplier"]
    assert 2.5 < price < 12**0.5 + 0.01
    assert small["refresh"]["bearable"] < 12 < large["refresh"]["bearable"]
    training = [part["share"] for part in large["split"] if part["cohort"] != "holdout"]
    assert 0.99 < sum(training) <= 1
