"""The silo's daemon.

`daemon` keeps the connection to the coordinator, and `handlers` answers each command. `secure_sum`
takes the silo's steps in secure aggregation. `heartbeat` shows that the agent is running.
"""
