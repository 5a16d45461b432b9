"""The `rescind` command of the distribution in verifier/: `verify` and `--version` alone."""

from rescind.commands.root import root_command
from rescind.commands.verify import verify

app = root_command("Check Rescind's compliance exports. This install has the verifier alone.")
app.command()(verify)
