"""A job as the silos approve it, and what follows from it.

- `job`: the document, with its roster and its plan.
- `task_params`: each task's mechanism, learning rate and quantiser.
- `disclosure`, `reserve`: text on what leaves a silo, and on what a request would cost.
- `smallest_delta`: the smallest δ that a job may promise.
- `lineage`: recognising initial weights that another job trained.
"""
