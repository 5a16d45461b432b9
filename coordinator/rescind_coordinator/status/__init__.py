"""The state of the federation, as the console and `rescind operator status` show it. Nothing here
changes anything.
"""
