"""The administrator's command, run for real, with a stand-in for the coordinator's inbox."""

import json

import pytest

from rescind import RescindError, Silo
from rescind_silo.admin import inbox
from rescind_silo.admin.actions import Administrator
from rescind_silo.agent.notifier import Notifier
from tests.support.command import rescind
from tests.support.data import table_rows, write_table
from tests.support.desk import Desk

ROWS, DIGEST = table_rows("bern", 40), "ab" * 32


class Site:
    def __init__(self, folder, monkeypatch):
        self.desk, self.jobs, self.log = Desk(folder, rows=ROWS), {}, folder / "events"
        self.silo, self.broken = Silo(self.desk.silo.state_dir.folder), folder / "broken"
        script = 'if [ -e "$1" ]; then echo no mail >&2; exit 3; fi; cat >> "$0"'
        self.silo.set_notify_command(["sh", "-c", script, self.log, self.broken])
        self.log.touch()
        self.restart()

        async def fetch(*_):
            return inbox.Inbox(dict(self.jobs), {}, {})

        monkeypatch.setattr(inbox, "fetch", fetch)

    def restart(self):
        self.notifier = Notifier(self.desk.silo.state_dir, None)

    async def new_events(self):
        self.log.write_text("")
        for _ in range(3):
            await self.notifier.tell_what_is_new()
        return [json.loads(line) for line in self.log.read_text().splitlines()]


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)


async def test_a_job_is_told_once_and_its_name_stays_text(site, tmp_path):
    site.jobs[DIGEST] = f'"; $(touch {tmp_path.name})\nBcc: x'
    (event,) = await site.new_events()
    assert (event["event"], event["id"], event["silo"]) == ("job", DIGEST, "bern")
    assert event["job"] == site.jobs[DIGEST].replace("\n", "?")
    assert "touch" not in event["message"]
    site.restart()
    assert await site.new_events() == []
    site.jobs.clear()
    await site.new_events()
    site.jobs[DIGEST] = "back again"
    assert await site.new_events() == []


async def test_a_failure_is_shown_and_tried_again_later(site, clock):
    site.broken.touch()
    site.jobs[DIGEST] = "colours"
    assert await site.new_events() == []
    assert "ended with status 3. It said: no mail" in site.silo.notify_command().failure
    site.broken.unlink()
    assert await site.new_events() == []
    clock.advance(11)
    assert len(await site.new_events()) == 1
    assert site.silo.notify_command().failure is None


async def test_a_refused_extract_and_a_frozen_ledger_are_told_with_nothing_from_a_row(site):
    assert await site.new_events() == []
    write_table(site.desk.file, ROWS[:10])
    (event,) = await site.new_events()
    assert (event["event"], event["dataset"]) == ("extract", "colours")
    assert not any(c.isdigit() for c in json.dumps(event | {"id": None}))
    site.restart()
    assert await site.new_events() == []
    write_table(site.desk.file, ROWS[:11])
    assert [one["event"] for one in await site.new_events()] == ["extract"]
    write_table(site.desk.file, ROWS)
    assert await site.new_events() == []

    ledger = site.silo.dir / "ledger" / "ledger.jsonl"
    ledger.write_bytes(ledger.read_bytes()[:200])
    assert [one["event"] for one in await site.new_events()] == ["frozen-ledger"]
    site.restart()
    assert await site.new_events() == []


async def test_an_erasure_does_not_have_the_extract_read_again(site, monkeypatch):
    await site.new_events()
    site.desk.silo.requests("colours").erase_person(ROWS[0][0])
    monkeypatch.setattr(Administrator, "faults", lambda *_: pytest.fail("it was read"))
    assert await site.new_events() == []


def test_setting_testing_and_ending_the_command(site):
    def notify(*arguments):
        return rescind("silo", "notify", "--dir", site.silo.dir, *arguments)

    assert notify("--test").exit_code == 0
    assert json.loads(site.log.read_text())["event"] == "test"
    assert "no shell reads the command" in notify("mail -s hello").stderr
    assert notify("--timeout", 0.05, "--", "sh", "-c", "tail -f /dev/null; :").exit_code == 0
    with pytest.raises(RescindError, match=r"stopped after 0\.05 seconds"):
        site.silo.test_notify_command()
    assert "runs no program" in notify("--off").stdout
