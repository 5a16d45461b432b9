"""Training a job: `rounds` is one round, and `fedavg` runs them all and evaluates the model."""
