"""Building a model from a job file: architectures, plug-ins, initial weights and checkpoints."""
