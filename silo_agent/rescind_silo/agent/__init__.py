"""The silo's daemon: it dials the coordinator, answers its commands, and takes part in secure
aggregation.
"""
