"""Accuracy under DP, beside pooled training without privacy and each site alone."""
