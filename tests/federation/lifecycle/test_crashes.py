"""Crashes amid a refresh or a retirement. `make chaos` kills real processes at these points."""

import itertools
import json
import os
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from rescind_coordinator.connections.connection import Connection, NoAnswerError
from rescind_coordinator.erasure import comparison
from rescind_coordinator.storage.store import Store
from rescind_core.errors import RescindError
from rescind_crypto.hashing import content_digest
from rescind_learning.bundle.files import FILES, LINEAGE, WEIGHTS
from rescind_ledger.entries.coordinator import RefreshHeld, RefreshStopped
from rescind_proto import pb
from rescind_silo.storage.model_copies import ModelCopies
from rescind_silo.storage.state_dir import StateDir
from rescind_silo.storage.totals import Totals
from tests.support.erasure import deliver, refreshing, stored_models
from tests.support.federation import logged

JOB = "a" * 64


class Crash(BaseException):
    """No handler of the product's catches it."""


def crashes(monkeypatch):
    """Yield blocks that crash at their first `fsync`, their second and so on, until one ends."""
    ended = []

    @contextmanager
    def block(last):
        count = itertools.count()

        def fsync(descriptor):
            if next(count) == last:
                raise Crash

        with monkeypatch.context() as patch, suppress(Crash):
            patch.setattr(os, "fsync", fsync)
            yield
            ended.append(last)

    for last in itertools.takewhile(lambda _: not ended, itertools.count()):
        yield block(last)
    assert ended[0] > 0


def model_files(version):
    files = {name: f"{name} {version}".encode() for name in FILES}
    return files | {LINEAGE: json.dumps([{"job_digest": JOB, "version": version}]).encode()}


def test_a_copy_of_the_model_is_replaced_whole_after_a_crash_at_any_point(tmp_path, monkeypatch):
    copies = ModelCopies(StateDir.open_or_create(tmp_path / "bern", "bern"), JOB)
    copies.add(folder := tmp_path / "copy")
    old, new = model_files(1), model_files(2)
    model = content_digest(new[WEIGHTS])

    def replace():
        copies.destroy(apart_from=model)
        for behind in copies.behind(model):
            copies.write(behind, new)

    for crashing in crashes(monkeypatch):
        copies.write(folder, old)
        with crashing:
            replace()
        replace()
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == new


def add_update(folder, run, value):
    Totals(folder).hold(task := bytes([value]) * 32, run, np.full(3, value, np.float32))
    Totals(folder).settle(pb.Round(task=task, weight=1))


def test_a_seal_that_is_repeated_after_a_crash_leaves_no_old_running_total(tmp_path, monkeypatch):
    def seal(folder):
        Totals(folder).seal(b"run", places=np.arange(3), length=3, afresh=True, close=np.copy)

    for number, crashing in enumerate(crashes(monkeypatch)):
        add_update(folder := tmp_path / str(number), b"", 1)
        add_update(folder, b"run", 2)
        with crashing:
            seal(folder)
        seal(folder)
        assert len(list(folder.glob("*.safetensors*"))) == 1
        rounds = [pb.Round(task=bytes([2]) * 32, weight=1)]
        assert Totals(folder).of_the_model(rounds, 3).tolist() == [2, 2, 2]


def test_a_first_update_that_a_crash_has_left_is_destroyed(tmp_path, monkeypatch):
    for number, crashing in enumerate(crashes(monkeypatch)):
        with crashing:
            add_update(tmp_path / str(number), b"", 1)
        Totals(tmp_path / str(number)).destroy()
        assert not list(tmp_path.rglob("*.safetensors*"))


async def test_a_refresh_is_not_skipped_because_the_answer_on_news_was_lost(tmp_path, monkeypatch):
    federation, ask = refreshing(tmp_path, persons=60, training={"rounds": 1}), Connection.ask

    async def losing_news(self, command, bulk):
        if (reply := await ask(self, command, bulk)).has_news:
            raise NoAnswerError
        return reply

    async with federation.running():
        await federation.train()
        deliver(federation, 90, ["bern"])
        with monkeypatch.context() as patch:
            patch.setattr(Connection, "ask", losing_news)
            with pytest.raises(RescindError, match="bern lost its connection"):
                await federation.refresh()
        await federation.operator.steer(federation.job, "resume")
        await federation.finish()
        view = (await federation.view()).refresh
    assert (view.number, view.stopped) == (1, None)


async def test_a_declined_model_is_declined_once_and_destroyed_through_crashes(
    tmp_path, monkeypatch
):
    federation, save = refreshing(tmp_path, persons=60, training={"rounds": 1}), Store.save

    def failing_after_each_step(self, *changes, **options):
        save(self, *changes, **options)
        if isinstance(changes[0], RefreshStopped) or getattr(changes[0], "settled", False):
            raise RescindError("It has crashed.", "Start it again.")

    monkeypatch.setattr(comparison, "how_worse", lambda *_, **__: "It is worse.")
    async with federation.running():
        await federation.train()
        old = stored_models(federation, "coordinator")
        await federation.refresh(even_if_unchanged=True)
        monkeypatch.setattr(Store, "save", failing_after_each_step)
        await federation.operator.choose_model(federation.job, "old")
        for _ in range(2):
            with pytest.raises(RescindError, match="It has crashed"):
                await federation.finish()
            await federation.operator.steer(federation.job, "resume")
        monkeypatch.setattr(Store, "save", save)
        await federation.finish()
        audit = await federation.audit()
    assert (len(logged(audit, RefreshHeld)), len(logged(audit, RefreshStopped))) == (1, 1)
    assert stored_models(federation, "coordinator") == old
