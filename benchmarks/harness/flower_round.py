"""One round of Flower's SecAgg+, timed. It runs in Flower's own environment.

The client's mod and the server's workflow are Flower's, with their defaults and every client a
neighbour of every other. Messages pass as objects, so Flower pays nothing for framing.
"""

import copy
import json
import logging
import statistics
import sys
from collections.abc import Iterable

import numpy as np
from flwr import __version__
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.compat.common import recorddict_compat as compat
from flwr.server import LegacyContext, SimpleClientManager
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD
from flwr.server.workflow.constant import Key as WorkflowKey
from flwr.supercore.task_identity import TaskIdentity

from benchmarks.harness.clock import COORDINATOR, NOBODY, Clock


class Clients:
    """The clients, in place of Flower's grid. The dropouts share keys, but send no vector."""

    def __init__(self, clock: Clock, update: np.ndarray, silos: int, dropouts: int) -> None:
        self._clock, self._update = clock, update
        self.contexts = {
            node: Context(1, node, {}, RecordDict(), {}) for node in range(2, silos + 2)
        }
        self.survivors = list(self.contexts)[dropouts:]

    def send_and_receive(self, messages: Iterable[Message], timeout: float) -> list[Message]:
        replies = []
        for message in messages:
            node = message.metadata.dst_node_id
            stage = message.content.config_records[RECORD_KEY_CONFIGS][Key.STAGE]
            if node in self.survivors or stage in (Stage.SETUP, Stage.SHARE_KEYS):
                with self._clock.running(NOBODY):
                    message = copy.deepcopy(message)
                    with self._clock.running(node):
                        replies.append(secaggplus_mod(message, self.contexts[node], self._fit))
        return replies

    def _fit(self, message: Message, context: Context) -> Message:
        with self._clock.running(NOBODY):
            result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters([self._update]), 1000, {})
            return Message(compat.fitres_to_recorddict(result, False), reply_to=message)


class Keeper(FedAvg):
    """A strategy that keeps the unmasked mean, so that no further averaging is timed for Flower."""

    def aggregate_fit(self, server_round: int, results: list, failures: list) -> tuple[None, dict]:
        self.mean = results[0][1].parameters
        return None, {}


def measure(weights: int, silos: int, threshold: int, dropouts: int) -> dict[str, object]:
    update = np.random.default_rng(0).uniform(-1, 1, weights).astype(np.float32)
    clock, manager, strategy = Clock(), SimpleClientManager(), Keeper()
    clients = Clients(clock, update, silos, dropouts)
    for node in clients.contexts:
        manager.register(GridClientProxy(node, clients, run_id=1))
    state = RecordDict(
        {
            MAIN_CONFIGS_RECORD: ConfigRecord({WorkflowKey.CURRENT_ROUND: 1}),
            MAIN_PARAMS_RECORD: compat.parameters_to_arrayrecord(ndarrays_to_parameters([]), True),
        }
    )
    context = LegacyContext(Context(1, 1, {}, state, {}), strategy=strategy, client_manager=manager)
    with clock.running(COORDINATOR):
        SecAggPlusWorkflow(num_shares=silos, reconstruction_threshold=threshold)(clients, context)
    if not np.allclose(parameters_to_ndarrays(strategy.mean)[0], update, atol=1e-4):
        raise SystemExit("Flower's round did not give the mean.")
    return {
        "version": __version__,
        "silo": statistics.median(clock.seconds[node] for node in clients.survivors),
        "coordinator": clock.seconds[COORDINATOR],
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    print(json.dumps(measure(*map(int, sys.argv[1:]))))
