"""Crashes amid a refresh or a retirement. `make chaos` kills real processes at these points."""

import itertools
import json
import os
from contextlib import contextmanager, suppress

from rescind_crypto.hashing import content_digest
from rescind_learning.bundle.files import FILES, LINEAGE, WEIGHTS
from rescind_silo.storage.model_copies import ModelCopies
from rescind_silo.storage.state_dir import StateDir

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
