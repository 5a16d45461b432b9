"""`rescind audit`: attacks on a throw-away federation, which give a lower bound on ε.

Start at `run`. `canaries` makes up the persons, `planting` adds their silo to the job, and `folder`
keeps it all away from real state. `release_attack` attacks what the gate releases, and
`model_attack` the model before and after an erasure. `guesses` turns scores into a bound.
"""
