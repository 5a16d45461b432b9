"""What a silo agrees to do.

`policy` decides on a job, `signed_requests` on the requests that the coordinator relays, and
`row_filter` on the rows that a task may read. `task` is the task that they are applied to.
"""
