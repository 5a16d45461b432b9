"""The silo's state folder. It holds no rows.

`state_dir` opens it, with its keys, ledger and jobs. `settings` has the datasets and suppression
lists, `model_files` the plug-ins and initial weights, `model_copies` the signed models that the
administrator has fetched, and `totals` the running totals of updates.
"""
