"""The coordinator: it runs jobs over the silos, and learns only sums and noised dataset sizes.

`daemon` holds the running state, and has one `runner` for each job. A runner calls:

- `training/` for the rounds of federated averaging;
- `evaluation/` for measuring a model;
- `erasure/` for unlearning, with FUSED and the other methods in `erasure/methods/`;
- `aggregation/`, through those, for secure aggregation by masking or CKKS.

These build on `jobs/` (a job's roster, requests and stages), `replicas/` (copies of the silos'
ledgers), `connections/`, `storage/`, `formats/` and `auth/`.

Users come in through `rpc/` and `console/`, which share `operations/`. It checks each
user's role, and calls `planning/` to submit a job, `enrolment` to admit a silo, `status/` to
report, and `exports/` for downloads. `webhook/` passes the alerts on.
"""
