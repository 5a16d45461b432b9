"""A silo's local training by DP-SGD, and the coordinator's strategies for a round's sum.

`grad_sample/` computes each example's gradient. `validation` checks that a plug-in can be trained.
"""
