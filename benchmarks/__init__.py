"""The benchmarks. `make bench-NAME` runs the module NAME, which ends by printing one JSON object.

docs/reference/benchmarks.md has the figures and the methods.
"""
