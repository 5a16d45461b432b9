"""What the administrator measures at the site. It reads rows past the gate, so it can send nothing.

An import contract keeps it from the network, and keeps the agent from it.

- `rows`, `held_model`: a job's rows, and the federated weights that the silo holds.
- `personalising`: the personalised model, and its comparison with the others.
- `membership`, `before_erasure`: the membership test of erased persons, and its first half.
"""
