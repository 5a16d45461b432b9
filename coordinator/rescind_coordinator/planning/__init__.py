"""From a job file to the job that silos approve.

`submission` records a job once it meets the `requirements`. `planner` splits its ε and calibrates
the noise, with `defaults` for what the file leaves open. `pretrained` checks initial weights, and
`estimate` is the preview that `rescind plan` shows.
"""
