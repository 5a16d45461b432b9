"""The silo's state folder: settings, keys, ledger, cached models and running totals. It holds no
rows.
"""
