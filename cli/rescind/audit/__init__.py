"""`rescind audit`: attacks on a throw-away federation, which give a lower bound on ε.

Start at `run`. `canaries` makes up the persons, `planting` adds their silo to the job, and `folder`
keeps it all away from real state. `release_attack` attacks what the gate releases, with
`lying_coordinator` and `watched_layer`. `model_attack` attacks the model before and after an
erasure. `guesses` turns scores into a bound, and `result` the bounds into a verdict.
"""
