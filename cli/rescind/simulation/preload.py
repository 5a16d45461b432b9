"""What the fork server imports and builds, once for all the daemons."""

import gc

# Importing makes many objects that stay. Collecting garbage among them only takes
# time, and in each forked daemon it would copy the pages that they lie on.
gc.disable()
# Each daemon would otherwise load these at its first task.
import cryptography.hazmat.backends.openssl  # noqa: E402, F401
import numpy.ma  # noqa: E402
import numpy.random  # noqa: E402, F401

import rescind.simulation.daemons  # noqa: E402, F401
from rescind_core.schema import Document  # noqa: E402


def _build_validators(kind: type[Document]) -> None:
    for one in kind.__subclasses__():
        one.model_rebuild()
        _build_validators(one)


_build_validators(Document)
gc.freeze()
gc.enable()
