"""What the fork server imports, once for all the daemons."""

import gc

# Importing makes many objects that stay. Collecting garbage among them only takes
# time, and in each forked daemon it would copy the pages that they lie on.
gc.disable()
import rescind.simulation.daemons  # noqa: E402, F401

gc.freeze()
gc.enable()
