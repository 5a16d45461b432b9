"""What every package shares, and is not cryptography.

Errors with their remedy, the base of stored documents, private files and locks, the clock, the
version, and in `kinds/` the closed lists that all parties agree on.
"""
