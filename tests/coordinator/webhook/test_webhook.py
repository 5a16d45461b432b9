import asyncio
import hmac
import json
import logging
from contextlib import asynccontextmanager

import pytest

from rescind_coordinator.status.views import Alert
from rescind_coordinator.webhook import sender
from rescind_coordinator.webhook.messages import text_of
from rescind_coordinator.webhook.sender import Webhook, WebhookSettings, calling_webhook
from tests.support.command import rescind
from tests.support.site import Site

OFFLINE = Alert(urgent=False, topic="silos", text="bern is offline.")
STALLED = Alert(urgent=True, topic="jobs", job="0f", text="heart: zug refused it.")


class Receiver:
    """Answers each call with the next of its `answers`, and then with 204. None is silence."""

    def __init__(self):
        self.answers, self.calls = [], asyncio.Queue()

    async def handle(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        body = await reader.readexactly(int(headers["Content-Length"]))
        self.calls.put_nowait((first.split()[1], headers, body))
        if status := self.answers.pop(0) if self.answers else 204:
            writer.write(b"HTTP/1.0 %d X\r\nLocation: /moved\r\n\r\n" % status)
        await reader.read()
        writer.close()

    def messages(self):
        return [json.loads(self.calls.get_nowait()[2]) for _ in range(self.calls.qsize())]

    def changes(self):
        return [
            tuple([Alert(**one) for one in message[kind]] for kind in ("appeared", "ended"))
            for message in self.messages()
        ]


@asynccontextmanager
async def receiving():
    receiver = Receiver()
    async with await asyncio.start_server(receiver.handle, "127.0.0.1", 0) as server:
        receiver.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/opensesame"
        yield receiver


async def look(site, url, *looks):
    """Start a webhook as the coordinator does, and show it these alerts in turn."""
    hook = Webhook(site.coordinator, WebhookSettings(url=url), None)
    async with hook.client:
        return [await hook.tell(alerts) for alerts in looks]


async def test_each_change_is_told_once_even_across_restarts(tmp_path):
    both = [OFFLINE, STALLED]
    async with Site(tmp_path).running() as site, receiving() as receiver:
        await look(site, receiver.url, [OFFLINE], [], [OFFLINE], [])
        assert receiver.changes() == []
        await look(site, receiver.url, both, both, both, [STALLED], both)
        assert receiver.changes() == [([STALLED, OFFLINE], [])]
        await look(site, receiver.url, [], both, both, [STALLED], [STALLED], both, both)
        assert receiver.changes() == [([], [OFFLINE]), ([OFFLINE], [])]
        await look(site, f"{receiver.url}/another", both, both)
        assert receiver.changes() == [([STALLED, OFFLINE], [])]


async def test_a_failed_call_is_repeated_and_logged_without_its_url(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sender, "_TIME_LIMIT_S", 1)
    caplog.set_level(logging.INFO, "rescind_coordinator")
    async with Site(tmp_path).running() as site:
        async with receiving() as receiver:
            receiver.answers = [500, 307, None]
            taken = await look(site, receiver.url, *[[STALLED]] * 6)
        assert taken == [True, False, False, False, True, True]
        first, *again = receiver.messages()
        assert again == [first] * 3  # The redirect was not followed.
        assert await look(site, receiver.url, [], []) == [True, False]
    for problem in ("answered 500", "answered 307", "did not answer", "cannot be reached"):
        assert problem in caplog.text
    assert "opensesame" not in caplog.text
    assert not any(b"opensesame" in data for data in site.files("coordinator").values())


async def test_a_call_that_may_have_arrived_is_repeated_as_it_was(tmp_path):
    async with Site(tmp_path).running() as site, receiving() as receiver:
        receiver.answers = [502]
        await look(site, receiver.url, [OFFLINE], [OFFLINE], [STALLED], [STALLED])
    assert receiver.changes() == [([OFFLINE], []), ([OFFLINE], []), ([STALLED], [OFFLINE])]


async def test_it_sends_what_overview_shows_signed_and_with_no_persons_id(tmp_path, monkeypatch):
    def has_come_to_rest(status):
        return all(any(words in one.text for one in status.concerns) for words in lasting)

    lasting = ("zug is offline", "zug must still confirm the erasure of a person at bern")
    monkeypatch.setattr(sender, "_SHORTEST_PAUSE_S", 0.01)
    monkeypatch.setattr(sender, "_PAUSE_PER_WORK", 1)
    async with Site(tmp_path).running(absence=0.1) as site, receiving() as receiver:
        await site.join("bern", "chur", "zug")
        await site.train()
        await site.stop_agent("zug")
        await site.file_person("bern", "P-1042")
        await site.until(has_come_to_rest)
        settings = WebhookSettings(url=receiver.url)
        async with calling_webhook(site.coordinator, settings, "https://console.invalid"):
            path, headers, body = await receiver.calls.get()
        shown = (await site.operator.look()).concerns
    message = json.loads(body)
    assert (path, {Alert(**one) for one in message["appeared"]}) == ("/opensesame", set(shown))
    assert all(words in message["text"] for words in lasting)
    assert "Notice: zug is offline" in message["text"]
    assert b"P-1042" not in body
    secret = (tmp_path / "coordinator" / "webhook.secret").read_bytes().strip()
    signed = headers["Rescind-Timestamp"].encode() + b"." + body
    assert headers["Rescind-Signature"] == hmac.new(secret, signed, "sha256").hexdigest()


def test_the_text_is_short_and_a_users_words_do_nothing_in_a_chat():
    named = Alert(urgent=False, topic="jobs", text="<!channel> @all [a](b)\nUrgent: " + "x" * 999)
    text = text_of([named] * 40, [], "host:7443", None)
    assert len(text) < 4000
    assert text.endswith("And 30 more.")
    assert not any(live in text for live in ("<", "@all", "](", "\nUrgent"))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--webhook-url http://chat.invalid/opensesame", "not an https:// address"),
        ("--webhook-url https://chat.invalid:port/opensesame", "not an https:// address"),
        ("--webhook-url-file short", "not an https:// address"),
        ("--webhook-url https://chat.invalid --webhook-url-file short", "Set only one"),
        ("--webhook-url https://chat.invalid --webhook-secret-file short", "shorter than 16"),
        ("--webhook-secret-file short", "there is no webhook"),
    ],
)
def test_wrong_settings_are_refused_before_anything_starts(options, problem, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rescind.daemon.end_quietly_until_started", lambda: None)
    monkeypatch.setattr("rescind.daemon.run_until_signalled", lambda _: pytest.fail("it started"))
    (tmp_path / "short").write_text("opensesame\n")
    result = rescind("coordinator", "run", "--dir", "state", *options.split())
    assert (result.exit_code, problem in result.stderr) == (2, True)
    assert "opensesame" not in result.stderr
