"""A silo: the agent that runs beside the data, and what its administrator does.

All that derives from the data leaves through `Gate.release`, in `gate/gate.py`.

- `agent/`: the daemon, which answers the coordinator's commands, approves by a standing approval,
  and tells the administrator what awaits them
- `admin/`: the administrator's actions
- `local/`: what the administrator measures at the site, which cannot be sent
- `gate/`: checking a task, computing its noised answer, and charging the budget
- `erasure/`: requests, destroying old weights, certificates and receipts
- `data/`, `persons/`: reading the rows, and telling whose they are
- `rules/`: the policy, signed requests, and which rows a task may read
- `client/`: calls to the coordinator
- `storage/`, `formats/`: the state folder, and its earlier formats
"""
