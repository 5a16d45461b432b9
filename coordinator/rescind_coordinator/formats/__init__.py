"""What reads a coordinator's state that an earlier release stored, in one module for each format.

A rule that holds for several formats stands with the latest of them.
"""
