"""Erasure and restriction: unlearn the data, check the result, seal it, and certify it.

`workflow` has the steps in order: `batching` groups requests into a run, `methods/` unlearns (FUSED
and the others), `validation` measures the result, `sealing` destroys the old weights, and
`certificates` records it. "Repair" is the stored name of the unlearning step.

A `refresh` is a run of retraining that a `schedule` starts, and that passes a `comparison` with the
old model. A `retirement` is a last run, which destroys the model.

`runs` derives facts about a run, and `reserve` counts the budget left for runs. `restriction` is
the reversible kind of request, and `proposals` lets the operator ask the silos for one.
"""
