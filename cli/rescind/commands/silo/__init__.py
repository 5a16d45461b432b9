"""`rescind silo`: running the agent, and all that a silo's administrator decides.

The commands are in `setup` (joining and policy), `datasets`, `agent`, `status`, `jobs`, `models`,
`comparison`, `requests` (erasures and restrictions), `membership` and `records` (the ledger,
exports and backups). `local_state` opens the silo for them.
"""

from rescind.commands.options import group
from rescind.commands.silo import (
    agent,
    comparison,
    datasets,
    jobs,
    membership,
    models,
    records,
    requests,
    setup,
    status,
)

app = group(
    "Run a silo, and decide what its data is used for.\n\nTo set up a silo, use join, register "
    "and run, in that order, and then approve each job."
)
for command in (
    *(
        setup.join,
        datasets.register,
        datasets.unregister,
        datasets.accept_extract,
        setup.policy,
        setup.pin,
    ),
    *(agent.run, agent.health, agent.doctor, status.status),
    *(jobs.review, jobs.approve, jobs.refuse, jobs.withdraw, models.model, models.predict),
    comparison.compare,
    *(requests.erase, requests.restrict, requests.lift, requests.accept, requests.receipt),
    membership.membership,
    *(records.ledger, records.export, records.backup, records.restore, records.reconcile),
):
    app.command()(command)
