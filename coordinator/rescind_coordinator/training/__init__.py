"""Training a job by federated averaging.

`intakes` collects the sizes that begin a training, `rounds` is one round, and `scaling` the first.
`fedavg` runs them all, `shards` trains SISA's shards and replays them, and
`statistics` sums column statistics before the first round.
"""
