"""Training a job by federated averaging.

`rounds` is one round. `fedavg` runs them all and evaluates the model, `shards` trains SISA's shards
and replays them, and `statistics` sums column statistics before the first round.
"""
