"""What a silo's administrator does.

`actions` registers data, sets the policy and approves jobs, and `amendments` approves new members.
`inbox` fetches what awaits an answer. `model_status` checks copies of a model. `backup` backs up,
restores and reconciles.
"""
