"""Measuring a job's models.

- `measuring`: one evaluation, by secure sums on the holdout or on new persons.
- `on_demand`: the evaluations that the operator asks for.
- `probes`: the operator's own rows, on which the coordinator scores each model.
"""
