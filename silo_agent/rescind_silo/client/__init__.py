"""The silo's calls to the coordinator.

`rpc` has the short calls, such as syncing the ledger, and `transfers` and `weights` the bulk ones.
`served_model` fetches the signed model for use at the site.
`enrolment` joins and renews the certificate. `doctor` finds out why a call fails.
"""
