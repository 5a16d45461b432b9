"""The silos' open connections, and sending commands over them.

`connection` is one silo's stream, and `pool` holds them all. A `session` sends commands to a set of
silos and tracks who drops out. `refusals` words the reasons, and `notifier` wakes waiters.
"""
