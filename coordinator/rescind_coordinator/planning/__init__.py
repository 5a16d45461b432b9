"""From a job file to the job that silos approve.

`submission` records a job once it meets the `requirements`. `planner` splits its ε and calibrates
the noise, with `defaults` for what the file leaves open. `estimate` is the preview that `rescind
plan` shows, and `readiness` says why silos could not approve the job, such as its `cost`. `offers`
holds pretrained weights until their job comes, `pretrained` checks them, and `inventory` lists a
job's other files.
"""
