"""The silo's calls to the coordinator: enrolment, ledger entries, weights, and finding out why a
call fails.
"""
