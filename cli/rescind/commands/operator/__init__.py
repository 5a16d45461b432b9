"""`rescind operator`: all that the console does, from a shell on the coordinator's machine.

The commands are in `status`, `members` (silos and users), `jobs`, `refreshes`, `evidence`,
`erasures` and
`records` (models, certificates and exports). Each reaches the coordinator through `calling`.
"""

from rescind.commands.operator import erasures, evidence, jobs, members, records, refreshes, status
from rescind.commands.options import group

app = group(
    "Manage silos, jobs and erasures at the coordinator.\n\nThese commands do what the web "
    "console does. They need the coordinator to be running on this machine, and read access to "
    "its state folder."
)
for command in (
    *(status.status, members.invite, members.revoke),
    *(jobs.submit, jobs.follow, jobs.pause, jobs.resume, jobs.cancel, jobs.train, jobs.public_data),
    *(evidence.results, evidence.evaluate, evidence.probe, evidence.retrain),
    *(refreshes.refresh, refreshes.amend, jobs.retire),
    *(records.download, erasures.propose, erasures.retract, records.certificate, records.export),
    *(members.set_user, members.remove_user),
):
    app.command()(command)
