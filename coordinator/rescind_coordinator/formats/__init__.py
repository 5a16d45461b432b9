"""Reading the state that an earlier release stored, in one module for each stored format.

A rule that holds for several formats is in the module of the latest of them.
"""
