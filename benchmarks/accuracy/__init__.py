"""Accuracy with DP, compared with training without it on the pooled data and at each site alone."""
