import subprocess
import sys

from tests.support.command import JOB
from tests.support.data import TRIO, person_id, write_tables

SCRIPT = f"""
import os, pandas, rescind

print("begun")
silos = {{name: pandas.read_csv(f"data/{{name}}.csv") for name in {list(TRIO)}}}
run = rescind.simulate("job.yaml", silos, "run", progress=False)
first, ids = run.model, [{person_id(TRIO[0], 1)!r}, {person_id(TRIO[0], 2)!r}]
print(len({{one.request for one in run.erase_persons(pandas.Series(ids), silo={TRIO[0]!r})}}))
try:
    run.erase(person=ids[0], silo={TRIO[1]!r})
except rescind.InputError as error:
    print("has nobody with that id" in error.cause, len(run.erasures))
print(run.erase(label="RED").erased_class, run.model is first)
found = pandas.DataFrame(run.model.predict(silos[{TRIO[0]!r}], keep="id", reasons=1).columns())
print(*found.columns, found.p_red.max(), "PYTHONSAFEPATH" in os.environ)
"""


def test_a_script_needs_no_main_guard(tmp_path):
    write_tables(tmp_path, persons=60)
    (tmp_path / "job.yaml").write_text(JOB + "erasure: {rounds: 1}\n")
    (tmp_path / "train.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True, timeout=170
    )
    predicted = "id prediction p_red p_green p_blue reason_1 effect_1 0.0 False"
    printed = ["begun", "2", "True 2", "red False", predicted]
    assert done.stdout.splitlines() == printed, done.stderr
    assert "training 1/3" not in done.stderr
