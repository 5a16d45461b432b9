"""The mathematics of unlearning, and in `methods` the choice of a method for a request.

The coordinator's `erasure/methods/` has the rounds that use them.
"""
