"""A submitted job: its roster, requests, stages and models, and pausing or cancelling it."""
