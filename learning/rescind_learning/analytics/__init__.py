"""Federated statistics and quality metrics, as counts that can be noised and summed."""
