"""The offline verifier of an audit export.

- `verifier`: lists the checks, and runs them in order. Start here.
- `replay`: each ledger against its approvals and budgets.
- `log_checks`: the coordinator's log against the ledgers.
- `lineage`, `certificate_checks`, `repair_checks`: each job's models and certificates.
- `trust`: the signers against fingerprints that the auditor trusts.
"""
