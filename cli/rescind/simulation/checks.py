"""All that can be wrong with a simulation's input. It shows before anything is stored or spent."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rescind.simulation.erasures import require_a_class_to_remain
from rescind.targets import Orders, Silo
from rescind_coordinator.planning import planner
from rescind_core.errors import InputError
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.sources import read_source
from rescind_learning.spec.job_file import Spec
from rescind_learning.unlearning import methods
from rescind_ledger.entries.silo import Policy


def require_orders_to_fit(spec: Spec, orders: Orders, silos: Collection[str]) -> None:
    require_a_class_to_remain(spec, orders)
    if unknown := sorted(set(orders.accept_extracts) - set(silos)):
        raise InputError(
            f"--accept-extract names the silo {unknown[0]!r}, which has no file here.",
            f"Choose from {', '.join(silos)}.",
        )
    if orders.train_to is not None:
        planner.require_rounds(spec, orders.train_to)
    for target in orders.erase if orders.method else ():
        consented = not isinstance(target, Silo) or target.name in silos
        if error := orders.method and methods.objection(
            spec, target.scope, orders.method, consented=consented
        ):
            raise error


def require_known_silos(orders: Orders, roster: Collection[str]) -> None:
    if unknown := sorted(orders.leavers - set(roster)):
        raise InputError(
            f"--erase names the silo {unknown[0]!r}, which is not in this simulation.",
            f"Choose from {', '.join(roster)}.",
        )


def public_inputs(spec: Spec, path: Path) -> tuple[NDArray[np.float32], list[str]]:
    """Return the rows as the model takes them, and notes on what was tolerated."""
    encoder = Encoder(read_source(path, spec.data), spec.data)
    return encoder.inputs(), encoder.notes


def policy_for(spec: Spec, orders: Orders, *, threshold: int, remaining: int) -> Policy:
    """Return what each administrator must allow."""
    chosen = {
        methods.choose(spec, t.scope, orders.method) for t in orders.erase if t.scope != "class"
    }
    return Policy(
        allow_no_privacy=spec.privacy is None,
        allow_pairs=threshold < 3 or remaining == 2,
        allow_alone=bool(chosen & methods.SINGLING_OUT),
        allow_distributed_noise=spec.noise == "distributed",
        allow_central_noise=spec.noise == "central",
    )


def warnings(spec: Spec, policy: Policy) -> Iterator[str]:
    if policy.allow_no_privacy:
        yield "privacy is none, so nothing limits what the model reveals of a person."
    if policy.allow_pairs:
        yield "in a sum of two silos, each can work out the other's update."
    if policy.allow_alone:
        yield "with this method, one sum holds only what the filing silos have to forget."
    if policy.allow_distributed_noise:
        yield "with distributed noise, each silo's ε rests on the others adding their shares."
    if policy.allow_central_noise:
        yield (
            "with central noise, ε rests on trust in the coordinator. It takes dozens of silos to "
            "learn much: `rescind plan` shows the noise."
        )
    if spec.aggregation == "ckks":
        yield "with CKKS, the coordinator and any one silo could together read each update."
