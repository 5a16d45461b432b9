"""Serving an erasure request: unlearn, check, seal and certify.

`workflow` has the steps in order, and `methods/` the rounds of FUSED and the other methods.
"""
