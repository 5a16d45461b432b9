"""`rescind operator`: all that the console does, from a shell on the coordinator's machine."""

from rescind.commands.operator import erasures, jobs, members, records, status
from rescind.commands.options import group

app = group("Operate a running coordinator, as the console does.")
for command in (
    *(status.status, members.invite, members.revoke),
    *(jobs.submit, jobs.follow, jobs.pause, jobs.resume, jobs.cancel, jobs.train, jobs.public_data),
    *(records.download, erasures.propose, erasures.retract, records.certificate, records.export),
    *(members.set_user, members.remove_user),
):
    app.command()(command)
