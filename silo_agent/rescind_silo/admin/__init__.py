"""What a silo's administrator does.

`actions` registers data, sets the policy and approves jobs. `inbox` fetches the jobs and proposals
that await an answer. `backup` backs up, restores and reconciles.
"""
