"""The closed lists that silos, the coordinator and the verifier agree on.

Each module has one list, and a table with a row of facts for each member. Code asks the table, so
a new member has to state every fact, and none is taken for granted. docs/contributing.md has the
steps for adding one.
"""
