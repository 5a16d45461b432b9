"""The mathematics of unlearning. The coordinator's `erasure/methods/` runs the rounds.

- `methods`: which method serves a request.
- `fused/`, `sisa`, `newton`: those methods.
- `distillation`: recovery after a subtraction.
- `closing`: barring the model from predicting an erased class.

FedQUIT, SCRUB and Bad Teaching differ only in their targets, which are in `training.losses`.
"""
