"""The half of the membership test that goes with filing an erasure."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rescind.output.terminal import note

if TYPE_CHECKING:
    from rescind_silo.storage.state_dir import StateDir


@contextmanager
def testing_the_old_models(
    state_dirs: "Iterable[StateDir]", dataset: str, note: Callable[[str], None] = note
) -> Iterator[None]:
    """Read the models before the block files erasures, and test them once it has."""
    from rescind_silo.local.before_erasure import BeforeErasure

    held = [BeforeErasure(state_dir, dataset) for state_dir in state_dirs]
    yield
    sys.stdout.flush()
    for one in held:
        for text in one.test_new_requests():
            note(text)
