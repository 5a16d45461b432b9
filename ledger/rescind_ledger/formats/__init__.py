"""What reads ledgers and exports that an earlier release stored, in one module for each format.

A rule that holds for several formats stands with the latest of them.
"""
