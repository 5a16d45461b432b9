"""Secure aggregation, as state machines without I/O.

`masking/` and `ckks/` are the two schemes, each with a silo's side and the coordinator's.
`attempt/` holds what they share, and `threshold` says how many silos a sum needs.
"""
