"""From a job file to the job that silos approve: defaults, the split of ε, and an estimate of its
cost.
"""
