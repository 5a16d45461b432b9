"""Rules for reading ledgers and exports of earlier releases, in one module for each format.

A rule that holds for several formats is in the module of the latest of them.
"""
