"""A person's identity at a silo.

`ids` gives the canonical form of an id, and `known_persons` records who has been seen.
"""
