"""Privacy accounting: what a silo's ledger says that each dataset and job has spent.

`rdp` is the formula, `state` applies the entries in order, and `journal` keeps them on disk.
"""
