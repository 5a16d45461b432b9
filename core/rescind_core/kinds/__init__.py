"""The closed lists that silos, the coordinator and the verifier agree on.

They are the kinds of task (`tasks`), the erasure methods (`methods`), the noise modes (`noise`),
the schemes of secure aggregation (`schemes`) and the risks that a silo's policy can allow
(`risks`). Each list has a table with a row of facts for each member. Code looks facts up there, so
a new member must state them and inherits no unsafe default. docs/contributing.md has the steps for
adding one.
"""
