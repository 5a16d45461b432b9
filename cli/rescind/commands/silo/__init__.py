"""`rescind silo`: the agent, and all that its administrator decides."""

from rescind.commands.options import group
from rescind.commands.silo import agent, jobs, records, requests, setup, status

app = group("Run a silo's agent, and decide what its data is used for.")
for command in (
    *(setup.join, setup.register, setup.accept_extract, setup.policy, setup.pin),
    *(agent.run, agent.health, agent.doctor, status.status),
    *(jobs.review, jobs.approve, jobs.refuse, jobs.withdraw),
    *(requests.erase, requests.restrict, requests.lift, requests.accept, requests.receipt),
    *(records.ledger, records.export, records.backup, records.restore, records.reconcile),
):
    app.command()(command)
