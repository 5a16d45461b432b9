"""The silo's calls to the coordinator.

`rpc` has the short calls, such as syncing the ledger, and `transfers` and `weights` the bulk ones.
`enrolment` joins and renews the certificate. `doctor` finds out why a call fails.
"""
