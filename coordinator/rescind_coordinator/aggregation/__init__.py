"""The coordinator's side of secure aggregation: one sum over the silos, masked or encrypted with
CKKS.
"""
