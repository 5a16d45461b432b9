"""What the coordinator hands over: a model with its card, and the audit export."""
