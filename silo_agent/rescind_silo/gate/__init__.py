"""The gate: the one way out for anything that derives from a silo's data.

`gate.Gate.release` checks a task (`validation`), charges the ledger, and only then computes the
noised vector (`queries`).
"""
