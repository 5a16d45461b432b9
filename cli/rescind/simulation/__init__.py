"""A whole federation on one machine, for `rescind.simulate`, its command and `rescind demo`.

The daemons are the real ones, in their own processes and with mutual TLS. Only the people are
simulated. Start at `run`. `checks` validates the input, `parties` and `erasures` do what the
administrators would, `processes`, `launcher`, `preload` and `daemons` run the daemons, and
`outputs` and `warnings` give the results. `options` holds the options for the model and the
device, and `frames` passes data frames to the agents. `hospitals` and `console` belong to the
demo.
"""
