"""A console with three silos that await a job, and filling in its form for one."""

import re
from contextlib import asynccontextmanager

from rescind_ledger.accounting.rdp import bound_for
from tests.support.console import console_of
from tests.support.data import TRIO, table_spec, write_tables
from tests.support.federation import Federation


@asynccontextmanager
async def console_for_new_jobs(folder):
    files, cap = write_tables(folder, TRIO, persons=3), bound_for(epsilon=9, delta=1e-5)
    federation = Federation(folder, table_spec(), files, cap)
    async with federation.running(), console_of(federation) as browser:
        await federation.connected()
        yield federation, browser


async def preview(client, job, **form):
    return await client.send_form("/jobs/new", job=job, persons=500, **form)


def token_of(previewed):
    return re.search(r'name="submit" value="(\w+)"', previewed.text)[1]


async def submit(client, job, **form):
    """Preview a job and submit it. Return the address of its page."""
    token = token_of(await preview(client, job, **form))
    return (await preview(client, job, submit=token, **form)).headers["location"]
