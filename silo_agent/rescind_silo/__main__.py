"""Run a silo's agent as several processes: `torchrun ... -m rescind_silo FOLDER [ADDRESS]`."""

import asyncio
import logging
import sys
from pathlib import Path

import torch.distributed as dist

from rescind_core.errors import RescindError
from rescind_silo.agent.daemon import Agent
from rescind_silo.gate import data_parallel
from rescind_silo.storage.state_dir import StateDir


def main(folder: str, address: str | None = None) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    logging.getLogger(__package__).setLevel(logging.INFO)
    state_dir = StateDir(Path(folder))
    if data_parallel.join() == 0:
        asyncio.run(Agent(state_dir, address, data_parallel.DataParallel()).run())
    try:
        data_parallel.run_helper(state_dir)
    except Exception as error:  # Its text may quote data.
        sys.exit(f"A helper process ended with {type(error).__name__}.")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or not dist.is_torchelastic_launched():
        sys.exit("Run: torchrun --standalone --nproc-per-node N -m rescind_silo FOLDER [ADDRESS]")
    try:
        main(*sys.argv[1:])
    except RescindError as error:
        sys.exit(f"Error: {error}")
