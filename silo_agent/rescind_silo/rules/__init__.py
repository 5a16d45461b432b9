"""What a silo agrees to do.

`policy` decides on a job, `signed_requests` on the requests that the coordinator relays, and
`row_filter` on the rows that a task may read. `trainings` begins a training or a refresh, and
`amendments` takes in new members. `task` is the task that they are applied to.
"""
