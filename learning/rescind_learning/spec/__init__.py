"""The job file: its keys, the values that they take, and reading it from YAML."""
